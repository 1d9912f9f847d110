/* Applies requests to a store as the log would. */
#include "test/unit/tree/store/fixture.h"

#include "tree/session/session.h"
#include "tree/store/identity.h"

static void on_changed(void *arg, zab_event_type type, const zab_znode *node, const zab_stat *stat,
                       zab_bytes value)
{
    ck_assert(type == ZAB_EVENT_DELETED || stat->data_size == value.size);
    (void)node;
    ((store_fixture *)arg)->events++;
}

static void on_attached(void *arg, zab_session_record *session)
{
    store_fixture *fixture = arg;
    fixture->session = session->id.number;
    fixture->fence = session->fence;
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
    ((store_fixture *)arg)->warnings++;
}

void fixture_open(store_fixture *fixture)
{
    memset(fixture, 0, sizeof *fixture);
    fixture->limit_bytes = UINT64_MAX;
    fixture->env = test_env(&fixture->heap);
    assert_ok(zab_env_init(&fixture->plain_env, NULL, NULL));
    fixture->identities = fixture->payload = fixture->changes = fixture->output =
        (zab_buf){.env = &fixture->plain_env};
    assert_ok(zab_identities_start(&fixture->identities, NULL));
    assert_ok(zab_store_init(
        &fixture->store, &fixture->env,
        (zab_store_observer){fixture, on_changed, on_attached, on_detached, on_over_quota}));
    assert_ok(fixture_start_session(fixture));
}

void fixture_close(store_fixture *fixture)
{
    zab_store_free(&fixture->store);
    zab_buf_free(&fixture->identities);
    zab_buf_free(&fixture->payload);
    zab_buf_free(&fixture->changes);
    zab_buf_free(&fixture->output);
    ck_assert_int_eq(fixture->heap.live, 0);
}

int fixture_apply(store_fixture *fixture, zab_bytes payload)
{
    zab_request request;
    zab_entry entry = {.data = payload.data,
                       .size = payload.size,
                       .time_ms = (int64_t)fixture->store.zxid + 1,
                       .limit_bytes = fixture->limit_bytes};
    int error = zab_parse_request(&entry, &fixture->changes, &request);
    if (error == ZAB_OK) {
        error =
            zab_store_apply(&fixture->store, fixture->store.zxid + 1, &request, &fixture->result);
    }
    return error != ZAB_OK ? error : fixture->result.error;
}

int fixture_request(store_fixture *fixture, zab_request request)
{
    fixture->payload.size = 0;
    zab_put_request(&fixture->payload, &request);
    return fixture_apply(fixture, zab_buf_bytes(&fixture->payload));
}

int fixture_op(store_fixture *fixture, const zab_op *op)
{
    zab_bytes identities = zab_buf_bytes(&fixture->identities);
    if (zab_op_is_read(op->type)) {
        fixture->result = (zab_result){.type = op->type};
        zab_query query = {zab_text(op->path), fixture->session, identities, .flags = op->flags};
        zab_store_read(&fixture->store, &query, &fixture->output, &fixture->result);
        return fixture->result.error;
    }
    fixture->payload.size = 0;
    zab_put_request(&fixture->payload, &(zab_request){.kind = ZAB_REQUEST_WRITE,
                                                      .session = fixture->session,
                                                      .fence = fixture->fence,
                                                      .identities = identities,
                                                      .enforces_quotas = true});
    zab_put_op(&fixture->payload, op, NULL);
    return fixture_apply(fixture, zab_buf_bytes(&fixture->payload));
}

int fixture_start_session(store_fixture *fixture)
{
    zab_terms terms = {.owner = fixture->store.zxid % 3, .timeout_ms = 1000};
    return fixture_request(fixture, (zab_request){ZAB_REQUEST_ATTACH, .terms = terms});
}

int fixture_copy_piece(store_fixture *from, store_fixture *to, bool first, bool *last)
{
    zab_piece piece = {.first = first, .last = true};
    int error = zab_store_save(&from->store, &piece);
    ck_assert_uint_le(piece.size, ZAB_PAYLOAD_MAX);
    *last = piece.last;
    return error == ZAB_OK ? zab_store_restore(&to->store, &piece) : error;
}
