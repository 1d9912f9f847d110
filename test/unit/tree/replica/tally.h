/* A host's machine for tests. A command is "+N" to add, "-N" to take away no more than there is,
 * or "halt". It answers with the total. */
#ifndef TEST_UNIT_TREE_REPLICA_TALLY_H
#define TEST_UNIT_TREE_REPLICA_TALLY_H

#include "test/unit/test.h"

#include <zab/tree.h>

typedef struct tally_state {
    int64_t total; /* also its footprint */
    uint64_t commands;
    uint64_t members;
} tally_state;

/* It starts as zeros. */
typedef struct tally {
    tally_state state;
    tally_state saved; /* a snapshot is one byte of this in each piece */
    size_t saved_bytes;
    size_t restored_bytes;
    size_t restores;
    size_t ticks;
    char answer[32];
    void (*on_apply)(const zab_entry *entry); /* optional */
} tally;

zab_machine tally_machine(tally *self);

#define COMMAND(text)                                                                              \
    {                                                                                              \
        .type = ZAB_COMMAND, .data = (text), .size = sizeof(text) - 1                              \
    }
#define MULTI(...)                                                                                 \
    {                                                                                              \
        .type = ZAB_MULTI, .ops = (zab_op[]){__VA_ARGS__},                                         \
        .op_count = sizeof((zab_op[]){__VA_ARGS__}) / sizeof(zab_op)                               \
    }

#endif
