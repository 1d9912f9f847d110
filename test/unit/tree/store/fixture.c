#include "test/unit/tree/store/fixture.h"

#include "tree/store/identity.h"
#include "tree/session/session.h"

static void on_changed(void *arg, zab_event_type type, const zab_znode *node, const zab_stat *stat,
                       zab_bytes value)
{
    ck_assert(type == ZAB_EVENT_DELETED || stat->data_size == value.size);
    (void)node;
    ((store_desk *)arg)->events++;
}

static void on_attached(void *arg, zab_session_record *session)
{
    store_desk *desk = arg;
    desk->session = session->id.number;
    desk->fence = session->fence;
}

static void on_detached(void *arg, const zab_session_record *session, int cause)
{
    (void)arg;
    (void)session;
    ck_assert(cause == ZAB_EMOVED || cause == ZAB_EEXPIRED);
}

static void on_over_quota(void *arg, zab_bytes path, const char *measure, uint64_t usage,
                          uint64_t limit)
{
    (void)path;
    (void)measure;
    ck_assert_uint_gt(usage, limit);
    ((store_desk *)arg)->warnings++;
}

void desk_open(store_desk *desk)
{
    memset(desk, 0, sizeof *desk);
    desk->env = test_env(&desk->heap);
    assert_ok(zab_env_init(&desk->plain_env, NULL, NULL));
    desk->identities = desk->payload = desk->changes = desk->output =
        (zab_buf){.env = &desk->plain_env};
    assert_ok(zab_identities_start(&desk->identities, NULL));
    assert_ok(zab_store_init(
        &desk->store, &desk->env,
        (zab_store_observer){desk, on_changed, on_attached, on_detached, on_over_quota}));
    assert_ok(desk_start_session(desk));
}

void desk_close(store_desk *desk)
{
    zab_store_free(&desk->store);
    zab_buf_free(&desk->identities);
    zab_buf_free(&desk->payload);
    zab_buf_free(&desk->changes);
    zab_buf_free(&desk->output);
    ck_assert_int_eq(desk->heap.live, 0);
}

int desk_apply(store_desk *desk, zab_bytes payload)
{
    zab_request request;
    zab_entry entry = {
        .data = payload.data, .size = payload.size, .time_ms = (int64_t)desk->store.zxid + 1};
    int error = zab_parse_request(&entry, &desk->changes, &request);
    if (error == ZAB_OK) {
        error = zab_store_apply(&desk->store, desk->store.zxid + 1, &request, &desk->result);
    }
    return error != ZAB_OK ? error : desk->result.error;
}

int desk_request(store_desk *desk, zab_request request)
{
    desk->payload.size = 0;
    zab_put_request(&desk->payload, &request);
    return desk_apply(desk, zab_buf_bytes(&desk->payload));
}

int desk_op(store_desk *desk, const zab_op *op)
{
    zab_bytes identities = zab_buf_bytes(&desk->identities);
    if (zab_op_is_read(op->type)) {
        desk->result = (zab_result){.type = op->type};
        zab_query query = {zab_text(op->path), desk->session, identities, .flags = op->flags};
        zab_store_read(&desk->store, &query, &desk->output, &desk->result);
        return desk->result.error;
    }
    desk->payload.size = 0;
    zab_put_request(&desk->payload, &(zab_request){.kind = ZAB_REQUEST_WRITE,
                                                   .session = desk->session,
                                                   .fence = desk->fence,
                                                   .identities = identities,
                                                   .enforces_quotas = true});
    zab_put_op(&desk->payload, op, NULL);
    return desk_apply(desk, zab_buf_bytes(&desk->payload));
}

int desk_start_session(store_desk *desk)
{
    zab_terms terms = {.owner = desk->store.zxid % 3, .timeout_ms = 1000};
    return desk_request(desk, (zab_request){ZAB_REQUEST_ATTACH, .terms = terms});
}

int desk_copy_piece(store_desk *from, store_desk *to, bool first, bool *last)
{
    zab_piece piece = {.first = first, .last = true};
    int error = zab_store_save(&from->store, &piece);
    ck_assert_uint_le(piece.size, ZAB_PAYLOAD_MAX);
    *last = piece.last;
    return error == ZAB_OK ? zab_store_restore(&to->store, &piece) : error;
}
