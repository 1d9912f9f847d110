/* What our storages do beyond the duties of <zab/storage.h>, on memory, on the simulated disk and
 * on a real folder. kit_storage_test.c has the duties. */
#include "test/unit/log/rig.h"

static void restart_if_durable(log_rig *rig)
{
    if (rig->kind != RIG_MEMORY) {
        assert_ok(rig_restart(rig));
        rig_check_load(rig);
    }
}

TEST_EACH(reads_start_anywhere_and_stop_when_told, 0, RIG_KINDS)
{
    log_rig *rig = rig_start((rig_kind)_i, 1);
    for (size_t i = 0; i < 40; i++) {
        assert_ok(rig_append(rig, i % 5, i * i * 3, zab_model_last(&rig->done)));
    }
    for (int pass = 0; pass < 2; pass++) {
        for (zab_zxid after = 0; after <= zab_model_last(&rig->done) + 1; after++) {
            assert_ok(rig_read(rig, after, after % 4));
        }
        restart_if_durable(rig);
    }
    rig_free(rig);
}

TEST_EACH(truncation_lands_inside_a_flush, 0, RIG_KINDS)
{
    log_rig *rig = rig_start((rig_kind)_i, 3);
    for (size_t kept = 6; kept > 0; kept--) {
        assert_ok(rig_append(rig, 10, 50, 0));
        assert_ok(rig_truncate(rig, rig->done.records[kept].previous));
        assert_ok(rig_read(rig, 0, 0));
    }
    restart_if_durable(rig);
    assert_ok(rig_truncate(rig, 0));
    assert_ok(rig_append(rig, 2, 50, 0));
    restart_if_durable(rig);
    assert_ok(rig_read(rig, 0, 0));
    rig_free(rig);
}

TEST_EACH(a_purge_drops_older_snapshots, 0, RIG_KINDS)
{
    log_rig *rig = rig_start((rig_kind)_i, 4);
    assert_ok(rig_append(rig, 2, 10, 0));
    zab_zxid older = rig->done.records[0].zxid;
    assert_ok(rig_snapshot(rig, ZAB_STORE_SNAPSHOT_SAVE, older));
    assert_ok(rig_snapshot(rig, ZAB_STORE_SNAPSHOT_SAVE, zab_model_last(&rig->done)));
    assert_ok(rig_purge(rig, rig->done.newest.zxid));
    zab_taken taken;
    zab_storage_request read = {
        .op = ZAB_STORE_SNAPSHOT_READ, .zxid = older, .sink = zab_taken_sink(&taken, 0)};
    ck_assert_int_ne(rig_run(rig, &read), ZAB_OK);
    rig_free(rig);
}

TEST_EACH(a_record_over_the_limit_is_refused, 0, RIG_KINDS)
{
    log_rig *rig = rig_start((rig_kind)_i, 2);
    assert_error(rig_append(rig, 1, ZAB_RECORD_MAX + 1, 0), ZAB_ETOOBIG);
    rig_free(rig);
}

static int refuse(void *arg, const zab_record *record)
{
    (void)arg, (void)record;
    return ZAB_ENOMEM;
}

TEST_EACH(a_bad_request_fails_and_so_do_all_after_it, 0, RIG_KINDS)
{
    const zab_record stray = {200, 150, {NULL, 0}};
    const zab_storage_request bad[] = {
        {.op = 99, .error = ZAB_EUNSUPPORTED},
        {.op = ZAB_STORE_STATE, .bytes = {"", ZAB_STATE_MAX + 1}, .error = ZAB_ETOOBIG},
        {.op = ZAB_STORE_APPEND, .records = &stray, .record_count = 1, .error = ZAB_EINVAL},
        {.op = ZAB_STORE_TRUNCATE, .zxid = 150, .error = ZAB_EINVAL},
        {.op = ZAB_STORE_TRUNCATE, .zxid = 5, .error = ZAB_EINVAL},
        {.op = ZAB_STORE_READ, .zxid = 5, .error = ZAB_EINVAL},
        {.op = ZAB_STORE_READ, .zxid = 10, .sink.take = refuse, .error = ZAB_ENOMEM},
        {.op = ZAB_STORE_SNAPSHOT_WRITE, .zxid = 11, .error = ZAB_EINVAL},
        {.op = ZAB_STORE_SNAPSHOT_SAVE, .zxid = 11, .error = ZAB_EINVAL},
    };
    for (size_t i = 0; i < ZAB_COUNT_OF(bad); i++) {
        log_rig *rig = rig_start((rig_kind)_i, 7);
        assert_ok(rig_snapshot(rig, ZAB_STORE_SNAPSHOT_INSTALL, 10));
        assert_ok(rig_append(rig, 3, 10, 0));
        zab_storage_request request = bad[i];
        request.error = ZAB_OK;
        assert_error(rig_run(rig, &request), bad[i].error);
        assert_error(rig_run(rig, &(zab_storage_request){.op = ZAB_STORE_CLEAR}), bad[i].error);
        restart_if_durable(rig);
        rig_free(rig);
    }
}

TEST_EACH(each_allocation_may_fail, 0, RIG_KINDS)
{
    int error = ZAB_ENOMEM;
    for (long failing = 1; error != ZAB_OK; failing++) {
        log_rig *rig = rig_new((rig_kind)_i, 9);
        rig->heap.fail_at = failing;
        error = rig_restart(rig);
        for (int i = 1; error == ZAB_OK && i <= (_i == RIG_REAL ? 4 : 100); i++) {
            error = i % 25 == 0 && _i != RIG_MEMORY ? rig_restart(rig) : rig_random_request(rig);
        }
        assert_error(error, rig->heap.made >= failing ? ZAB_ENOMEM : ZAB_OK);
        rig->heap.fail_at = 0;
        restart_if_durable(rig);
        rig_free(rig);
    }
}
