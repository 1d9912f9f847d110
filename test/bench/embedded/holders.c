/* What consistent caches cost a write. The size is the number of holders, each on a remote session
 * of its own. Each work returns the time of one write. */
#include "test/bench/embedded/rig.h"

enum { HOLDERS_MAX = 100, LEASE_MS = 10000 };

static zab_cache *caches[HOLDERS_MAX];

static void start_holders(uint32_t count)
{
    if (count > HOLDERS_MAX) {
        errx(1, "too many holders");
    }
    rig_create("/cached");
    rig_create("/elsewhere");
    for (uint32_t i = 0; i < count; i++) {
        zab_cache_options options = {
            .size = sizeof options, .path = "/cached", .lease_ms = LEASE_MS};
        rig_check(zab_cache_start(rig_remote_session(), &options, &caches[i]), "a cache");
        rig_check(zab_cache_wait(caches[i], 0), "a lease");
    }
}

static zab_op setting(const char *path)
{
    return (zab_op){ZAB_SET_DATA, .path = path, .data = rig_value, .size = sizeof rig_value};
}

static void write_cached(uint32_t holders)
{
    zab_zxid zxid = rig_call(rig_session, setting("/cached"));
    for (uint32_t i = 0; i < holders; i++) {
        const zab_view *view = zab_view_take(caches[i]);
        if (!zab_view_is_valid(view) || zab_view_find(view, "/cached")->stat.mzxid != zxid) {
            errx(1, "a view is not valid, or lacks a completed write");
        }
        zab_view_give_back(view);
    }
}

static void submit_cached(uint32_t holders)
{
    (void)holders;
    rig_submit(rig_session, setting("/cached"));
}

static void write_elsewhere(uint32_t holders)
{
    (void)holders;
    rig_call(rig_session, setting("/elsewhere"));
}

static void submit_elsewhere(uint32_t holders)
{
    (void)holders;
    rig_submit(rig_session, setting("/elsewhere"));
}

static double under_holders(uint32_t holders)
{
    start_holders(holders);
    return rig_repeat(write_cached, holders);
}

static double many_under_holders(uint32_t holders)
{
    start_holders(holders);
    return rig_repeat(submit_cached, holders);
}

static double beside_holders(uint32_t holders)
{
    start_holders(holders);
    return rig_repeat(write_elsewhere, holders);
}

static double many_beside_holders(uint32_t holders)
{
    start_holders(holders);
    return rig_repeat(submit_elsewhere, holders);
}

const work holder_works[] = {{"under-holders", RIG_TRIO, under_holders},
                             {"many-under-holders", RIG_TRIO, many_under_holders},
                             {"beside-holders", RIG_TRIO, beside_holders},
                             {"many-beside-holders", RIG_TRIO, many_beside_holders},
                             {0}};
