/* The tree's snapshot, then requests from the log. A tree that results must survive being saved and
 * restored. The files around a snapshot are log_fuzz.c's. */
#include "test/fuzz/fuzz.h"
#include "tree/replica/replica.h"

static void ignore_change(void *arg, zab_event_type type, const zab_znode *node,
                          const zab_stat *stat, zab_bytes value)
{
    (void)stat, (void)value;
    (void)arg;
    (void)type;
    (void)node;
}

static void ignore_attach(void *arg, zab_session_record *session)
{
    (void)arg;
    (void)session;
}

static void ignore_detach(void *arg, const zab_session_record *session, int cause)
{
    (void)arg;
    (void)session;
    (void)cause;
}

static void ignore_quota(void *arg, zab_bytes path, const char *measure, uint64_t usage,
                         uint64_t limit)
{
    (void)arg, (void)path, (void)measure, (void)usage, (void)limit;
}

static void open_store(zab_store *store)
{
    zab_store_init(
        store, &fuzz_env,
        (zab_store_observer){NULL, ignore_change, ignore_attach, ignore_detach, ignore_quota});
    store->piece_bytes = 200;
}

static void check_round_trip(zab_store *store)
{
    zab_store copy;
    open_store(&copy);
    for (zab_piece piece = {.first = true}; !piece.last; piece.first = false) {
        fuzz_require(zab_store_save(store, &piece) == ZAB_OK &&
                         zab_store_restore(&copy, &piece) == ZAB_OK,
                     "a tree cannot be restored from its own snapshot");
    }
    fuzz_require(zab_store_digest(store) == zab_store_digest(&copy), "a snapshot changes the tree");
    zab_store_free(&copy);
}

void fuzz_one(zab_reader *input)
{
    zab_store store;
    open_store(&store);
    int error = ZAB_OK;
    for (zab_piece piece = {.first = true}; !piece.last && error == ZAB_OK; piece.first = false) {
        piece.last = zab_get_u8(input) != 0 || input->left == 0;
        zab_bytes bytes = zab_get_bytes(input);
        piece.data = bytes.data;
        piece.size = bytes.size;
        error = zab_store_restore(&store, &piece);
    }
    zab_buf scratch = {.env = &fuzz_env};
    while (error == ZAB_OK && input->left > 0) {
        zab_request request;
        zab_result result;
        zab_bytes bytes = zab_get_bytes(input);
        zab_entry entry = {.data = bytes.data, .size = bytes.size, .limit_bytes = 1 << 20};
        if (zab_parse_request(&entry, &scratch, &request) == ZAB_OK) {
            error = zab_store_apply(&store, store.zxid + 1, &request, &result);
        }
    }
    if (error == ZAB_OK) {
        check_round_trip(&store);
    }
    zab_buf_free(&scratch);
    zab_store_free(&store);
}

static void put_request(zab_buf *seed, const zab_session_record *session, zab_request request,
                        const zab_op *op)
{
    zab_buf payload = {.env = &fuzz_env};
    zab_buf identities = payload;
    zab_identities_start(&identities, NULL);
    request.identities = zab_buf_bytes(&identities);
    request.session = session->id.number;
    request.fence = session->fence;
    zab_put_request(&payload, &request);
    if (op != NULL) {
        zab_put_op(&payload, op, NULL);
    }
    zab_put_bytes(seed, payload.data, payload.size);
    zab_buf scratch = {.env = &fuzz_env};
    zab_entry entry = {.data = payload.data, .size = payload.size};
    fuzz_require(zab_parse_request(&entry, &scratch, &request) == ZAB_OK, "a seed is malformed");
    zab_buf_free(&scratch);
    zab_buf_free(&identities);
    zab_buf_free(&payload);
}

static zab_request lease_request(zab_lease_action action, uint64_t number)
{
    return (zab_request){
        .kind = ZAB_REQUEST_CACHE_LEASE,
        .path = zab_text("/b"),
        .lease = {.action = action, .terms = {.number = number, .length_ms = 100, .levels = 2}}};
}

void fuzz_make_seeds(void)
{
    static const zab_op ops[] = {{ZAB_CREATE, ZAB_SEQUENTIAL | ZAB_EPHEMERAL, .path = "/e"},
                                 {ZAB_CREATE, 0, "/c", "value", .size = 5},
                                 {ZAB_SET_DATA, ZAB_IF_VERSION, "/c", "other", .size = 5},
                                 {ZAB_DELETE, .path = "/c"},
                                 {ZAB_CREATE, ZAB_CONTAINER, .path = "/b"},
                                 {ZAB_CREATE, .path = "/b/t", .ttl_ms = 1},
                                 {ZAB_CREATE, .path = "/zookeeper/quota/b"},
                                 {ZAB_CREATE, 0, "/zookeeper/quota/b/zookeeper_limits",
                                  "count=1,byteHardLimit=1", .size = 23},
                                 {ZAB_CREATE, .path = "/zookeeper/quota/b/zookeeper_stats"},
                                 {ZAB_SET_DATA, 0, "/b/t", "value", .size = 5}};
    zab_storage storage;
    zab_memory_storage_open(&fuzz_env, &storage);
    zab_tree *tree = fuzz_open_tree(1, 1, NULL, &storage);
    fuzz_use_tree(tree);
    fuzz_settle(zab_tree_broadcast(tree));
    zab_store *store = &tree->store;
    const zab_session_record *session = zab_store_next_session(store, NULL);
    zab_request hold = lease_request(ZAB_LEASE_HOLD, 1);
    hold.session = session->id.number;
    hold.fence = session->fence;
    zab_result held;
    hold.limit_bytes = UINT64_MAX;
    zab_store_apply(store, store->zxid + 1, &hold, &held);
    fuzz_require(held.error == ZAB_OK, "the seed has no lease");
    zab_buf seed = {.env = &fuzz_env};
    store->piece_bytes = 300;
    for (zab_piece piece = {.first = true}; !piece.last; piece.first = false) {
        zab_store_save(store, &piece);
        zab_put_u8(&seed, piece.last);
        zab_put_bytes(&seed, piece.data, piece.size);
    }
    const zab_request write = {.kind = ZAB_REQUEST_WRITE};
    put_request(&seed, session, lease_request(ZAB_LEASE_HOLD, 2), NULL);
    put_request(&seed, session, write,
                &(zab_op){ZAB_MULTI, .ops = ops, .op_count = ZAB_COUNT_OF(ops)});
    put_request(&seed, session, write, &ops[1]);
    for (zab_lease_action action = ZAB_LEASE_HOLD; action <= ZAB_LEASE_DROP; action++) {
        put_request(&seed, session, lease_request(action, action), NULL);
    }
    put_request(&seed, session, (zab_request){.kind = ZAB_REQUEST_CLOSE}, NULL);
    zab_tree_close(tree);
    fuzz_seed(&seed);
}
