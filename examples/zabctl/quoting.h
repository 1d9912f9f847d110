/* Splits a line of input into words. */
#ifndef ZABCTL_QUOTING_H
#define ZABCTL_QUOTING_H

#include <stddef.h>

enum { WORDS_MAX = 16 };

typedef struct word_list {
    char *words[WORDS_MAX + 1]; /* then NULL */
    size_t sizes[WORDS_MAX];    /* a word may hold zero bytes, and has one after it */
    size_t count;
} word_list;

/* Works in place, and may overwrite the byte after the line. Returns an exit code. */
int split_words(word_list *out, char *line, size_t size);

#endif
