/* Sends one four-letter word to one address. */
#ifndef ZABCTL_WORD_H
#define ZABCTL_WORD_H

#include <netdb.h>
#include <zab/wrapper.h>

enum { ANSWER_BYTES = 4096 };

typedef struct word_target {
    const struct addrinfo *address;
    const char *host;           /* that the address is of */
    const zab_wrapper *wrapper; /* or NULL */
    uint64_t deadline_us;
} word_target;

/* Blocks until the server has ended its answer, which is cut short at ANSWER_BYTES. */
bool ask_word(const word_target *target, const char *word, char answer[ANSWER_BYTES],
              zab_reason *why);

#endif
