/* A store with one session, to which a test applies requests as the log would. */
#ifndef TEST_UNIT_TREE_STORE_FIXTURE_H
#define TEST_UNIT_TREE_STORE_FIXTURE_H

#include "test/unit/test.h"
#include "tree/store/store.h"

typedef struct store_desk {
    test_heap heap; /* the store's; the buffers below are not on it */
    zab_env env;
    zab_env plain_env;
    zab_store store;
    uint64_t session; /* the sender, with its fence and identities */
    zab_zxid fence;
    zab_buf identities;
    zab_buf payload; /* the last request */
    zab_buf changes;
    zab_buf output;
    zab_result result; /* of the last request or read */
    size_t events;
    size_t warnings; /* of quotas */
} store_desk;

/* The desk must not move while it is open. Closing checks that nothing leaked. */
void desk_open(store_desk *desk);
void desk_close(store_desk *desk);

/* These give the verdict, or the store's own error. The time of a write is its zxid. */
int desk_apply(store_desk *desk, zab_bytes payload);
int desk_request(store_desk *desk, zab_request request);
int desk_op(store_desk *desk, const zab_op *op);
#define desk_do(desk, ...) desk_op(desk, &(zab_op){__VA_ARGS__})
/* Starts a session, which becomes the sender. */
int desk_start_session(store_desk *desk);

/* Moves one piece of a snapshot, and sets `last`. Gives the error of either store. */
int desk_copy_piece(store_desk *from, store_desk *to, bool first, bool *last);

#endif
