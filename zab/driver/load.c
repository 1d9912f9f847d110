/* Reads what storage holds into the core, and starts it.
 *
 * A member whose log is damaged or has a gap trusts none of it. It starts empty and marked as
 * damaged, and the core repairs it from a leader. Only a sole voter has nobody to ask, and fails.
 */
#include "zab/driver/driver.h"

#include "zab/driver/member_list.h"
#include "zab/driver/rules.h"

typedef struct loader {
    zab_core *core;
    int error;
} loader;

static int load_config(zab_core *core, const zab_config *config)
{
    zab_buf_rewind(&core->log.scratch, 0);
    zab_put_config(&core->log.scratch, config);
    if (!core->log.scratch.failed &&
        zab_configs_add(&core->log.configs, config->since, zab_buf_bytes(&core->log.scratch))) {
        core->log.ensemble = config->ensemble;
    }
    return core->log.scratch.failed || core->log.configs.failed ? ZAB_ENOMEM : ZAB_OK;
}

static int load_head(void *arg, const zab_record *piece)
{
    loader *load = arg;
    zab_config config;
    zab_origins origins;
    load->error = zab_parse_snapshot_head(piece->bytes, &config, &origins);
    if (load->error == ZAB_OK && config.count > 0) {
        load->error = load_config(load->core, &config);
    }
    return load->error;
}

static int load_record(void *arg, const zab_record *record)
{
    loader *load = arg;
    zab_history *history = &load->core->history;
    zab_batch batch;
    zab_config config;
    if (history->last == 0) {
        zab_history_reset(history, record->previous);
    }
    load->error = zab_parse_record(record->zxid, record->previous, record->bytes, &batch, &config);
    if (load->error == ZAB_OK && record->previous != history->last) {
        load->error = ZAB_ECORRUPT;
    }
    if (load->error == ZAB_OK && config.count > 0) {
        load->error = load_config(load->core, &config);
    }
    zab_history_end_at(history, record->zxid);
    return load->error;
}

static bool is_sole_voter(const zab_config *config, uint32_t id)
{
    bool sole = true;
    for (const zab_config_member *member = config->members;
         member < config->members + config->count; member++) {
        sole &= (member->in[0].role == ZAB_VOTER) == (member->id == id);
    }
    return sole;
}

static int adopt_stored(zab_broadcast *broadcast, const zab_stored *stored, zab_reason *why)
{
    zab_core *core = &broadcast->core;
    if (core->history.last == 0) {
        zab_history_reset(&core->history, stored->snapshot);
    }
    if (!stored->damaged &&
        zab_stored_has_gap(stored, &core->state, core->history.base, core->history.last)) {
        zab_explain(&broadcast->reporter.damage, "part of the log is missing");
    } else if (!stored->damaged) {
        broadcast->reporter.damage.text[0] = '\0';
        /* A seed has no configuration, and is not committed until an ensemble is founded on it. */
        bool on_seed = zab_configs_at(&core->log.configs, stored->snapshot).size == 0;
        core->log.commit = zab_max(on_seed ? 0 : stored->snapshot, stored->committed);
        zab_saver_resume(&broadcast->saver, stored);
        zab_writer_resume(&broadcast->writer);
        zab_applier_restart(&broadcast->applier, stored->snapshot);
        return ZAB_OK;
    }
    if (is_sole_voter(&core->settings.listed, core->self->id)) {
        return ZAB_FAIL(why, ZAB_ECORRUPT, "%s, and no other voter has a copy",
                        broadcast->reporter.damage.text);
    }
    zab_log(&broadcast->env, ZAB_LOG_ERROR, "%s; this member will repair itself from a leader",
            broadcast->reporter.damage.text);
    zab_history_reset(&core->history, 0);
    core->log.configs.size = core->log.ensemble = 0;
    core->log.damaged = true;
    return ZAB_OK;
}

/* An ensemble founded on a seed must begin above every epoch of the one that the seed came from.
 * That one may have gone on for any number of epochs, and may itself have begun from a seed. But it
 * has hardly had an election every two seconds, so the epoch is taken from the wall clock. Where
 * the clock cannot be right, a long leap must do. */
static uint32_t choose_seed_epoch(const zab_broadcast *broadcast)
{
    enum { STEP = 16, AHEAD_MAX = 256, LEAP = 1 << 16, MS_PER_EPOCH = 2000 };
    const int64_t start_of_2024_ms = 1704067200000;
    int64_t elapsed_ms = broadcast->env.wall_ms(broadcast->env.arg) - start_of_2024_ms;
    uint64_t by_clock = elapsed_ms > 0 ? (uint64_t)elapsed_ms / MS_PER_EPOCH : 0;
    uint64_t epoch = zab_zxid_epoch(broadcast->core.history.last);
    bool clock_fits = by_clock > LEAP && by_clock + AHEAD_MAX > epoch;
    return (uint32_t)zab_min(zab_max(by_clock, epoch + (clock_fits ? STEP : LEAP)),
                             INT32_MAX - LEAP);
}

int zab_driver_load(zab_broadcast *broadcast, zab_reason *why)
{
    zab_core *core = &broadcast->core;
    zab_stored stored = {0};
    loader seen = {.core = core};
    int error = broadcast->storage.load(broadcast->storage.self, (zab_sink){load_head, &seen},
                                        (zab_sink){load_record, &seen}, &stored,
                                        &broadcast->reporter.damage);
    if (error != ZAB_OK && seen.error == ZAB_OK) {
        const char *cause = broadcast->reporter.damage.text;
        return ZAB_FAIL(why, error, "%s", cause[0] != '\0' ? cause : zab_error_text(error));
    }
    error = seen.error;
    if (error == ZAB_OK && stored.state_size > 0) {
        error = zab_parse_state((zab_bytes){stored.state, stored.state_size}, &core->state);
    }
    if (error == ZAB_ENOMEM) {
        return ZAB_FAIL(why, error, "the stored data does not fit in memory");
    }
    if (error != ZAB_OK) {
        return ZAB_FAIL(why, error, "the stored data %s",
                        error == ZAB_EUNSUPPORTED ? "was written by a later release of libzab"
                                                  : "is not in libzab's format");
    }
    error = adopt_stored(broadcast, &stored, why);
    if (error != ZAB_OK) {
        return error;
    }
    core->settings.seed_epoch = choose_seed_epoch(broadcast);
    broadcast->context.now_us = zab_now_us(&broadcast->env);
    zab_core_start(core, stored.state_size > 0, broadcast->context.now_us);
    if (core->config.count > 1 && broadcast->transport.set_peers == NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL,
                        "the stored data belongs to an ensemble, so it needs the list of members");
    }
    if (stored.state_size == 0 && core->log.configs.size == 0 && core->history.last != 0 &&
        (core->settings.joins || !core->self->voter)) {
        return ZAB_FAIL(why, ZAB_EINVAL,
                        "this member has a seed, but only voters that do not join found from one; "
                        "start it with an empty folder");
    }
    if (zab_member_list_check_founders(core, why) != ZAB_OK) {
        return ZAB_EINVAL;
    }
    if (zab_config_digest(&core->config) != core->settings.listed_digest) {
        zab_log(&broadcast->env, ZAB_LOG_WARNING,
                "the stored members differ from those listed, and rule; only a change of members "
                "alters them");
    }
    zab_driver_act(broadcast);
    return broadcast->context.error == ZAB_OK
               ? ZAB_OK
               : ZAB_FAIL(why, broadcast->context.error, "%s", broadcast->context.why.text);
}
