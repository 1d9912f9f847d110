/* Every *_fuzz.c file is a libFuzzer program: it defines these two functions. */
#ifndef TEST_FUZZ_FUZZ_H
#define TEST_FUZZ_FUZZ_H

#include "zab/base/codec.h"

#include <zab/tree.h>

/* Gives fuzz_seed inputs that reach deep, made by the product itself where it can. */
void fuzz_make_seeds(void);
void fuzz_one(zab_reader *input);

/* Adds the buffer to the corpus, and frees it. */
void fuzz_seed(zab_buf *seed);
void fuzz_require(bool holds, const char *what);

/* The clock moves only by this variable, and the random numbers repeat in every run. */
extern uint64_t fuzz_now_us;
extern zab_env fuzz_env;

/* Runs turns until none is due. */
void fuzz_settle(zab_broadcast *broadcast);
/* Opens member `id` of `count`, with small snapshots. NULL if it refuses. */
zab_tree *fuzz_open_tree(uint32_t id, size_t count, const zab_transport *transport,
                         const zab_storage *storage);
/* Opens a session, and submits some of every kind of write. */
void fuzz_use_tree(zab_tree *tree);

#endif
