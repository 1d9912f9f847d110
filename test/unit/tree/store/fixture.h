/* A store with one session, to which a test applies requests as the log would. */
#ifndef TEST_UNIT_TREE_STORE_FIXTURE_H
#define TEST_UNIT_TREE_STORE_FIXTURE_H

#include "test/unit/test.h"
#include "tree/store/store.h"

typedef struct store_fixture {
    test_heap heap; /* the store's; the buffers below are not on it */
    zab_env env;
    zab_env plain_env;
    zab_store store;
    uint64_t session; /* the sender, with its fence and identities */
    zab_zxid fence;
    uint64_t limit_bytes; /* of each entry; at first there is none */
    zab_buf identities;
    zab_buf payload; /* the last request */
    zab_buf changes;
    zab_buf output;
    zab_result result; /* of the last request or read */
    size_t events;
    size_t warnings; /* of quotas */
} store_fixture;

/* The fixture must not move while it is open. Closing checks that nothing leaked. */
void fixture_open(store_fixture *fixture);
void fixture_close(store_fixture *fixture);

/* These give the verdict, or the store's own error. The time of a write is its zxid. */
int fixture_apply(store_fixture *fixture, zab_bytes payload);
int fixture_request(store_fixture *fixture, zab_request request);
int fixture_op(store_fixture *fixture, const zab_op *op);
#define fixture_do(fixture, ...) fixture_op(fixture, &(zab_op){__VA_ARGS__})
/* Starts a session, which becomes the sender. */
int fixture_start_session(store_fixture *fixture);

/* Moves one piece of a snapshot, and sets `last`. Gives the error of either store. */
int fixture_copy_piece(store_fixture *from, store_fixture *to, bool first, bool *last);

#endif
