/* Reads what storage holds into the core, and starts it.
 *
 * A storage that heals gives all that is intact, and the gaps become the core's holes. From any
 * other storage, a log that is damaged or has a gap is not trusted at all, and the core starts
 * empty and repairs itself from a leader. Only a member that has nobody to ask fails. */
#include "zab/driver/driver.h"

#include "zab/driver/member_list.h"
#include "zab/driver/rules.h"

#include <inttypes.h>

typedef struct loader {
    zab_core *core;
    const zab_machine *machine;
    zab_survey survey;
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
    zab_bytes ends;
    load->error = zab_parse_snapshot_head(piece->bytes, &config, &origins, &ends);
    if (load->error == ZAB_OK && config.count > 0) {
        zab_history_add_ends(&load->core->history, ends);
        load->error = load_config(load->core, &config);
    }
    return load->error;
}

static int load_record(void *arg, const zab_record *record)
{
    loader *load = arg;
    zab_batch batch;
    zab_config config;
    load->error = zab_parse_record(record->zxid, record->previous, record->bytes, &batch, &config);
    if (load->error == ZAB_OK && record->previous < load->survey.last) {
        load->error = ZAB_ECORRUPT;
    }
    if (load->error == ZAB_OK && config.count > 0) {
        load->error = load_config(load->core, &config);
    }
    if (load->error == ZAB_OK && batch.count > 0) {
        load->error = zab_check_batch_kind(load->machine, &batch);
    }
    if (record->previous > load->survey.last) {
        zab_history_add(&load->core->history, record->previous, 0);
    }
    zab_history_add(&load->core->history, record->zxid, zab_record_mark(record->bytes));
    zab_survey_add(&load->survey, record);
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

static void resume(zab_broadcast *broadcast, const zab_stored *stored)
{
    zab_core *core = &broadcast->core;
    /* A seed has no configuration, and is not committed until an ensemble is founded on it. */
    bool on_seed = zab_configs_at(&core->log.configs, stored->snapshot).size == 0;
    core->log.commit = zab_max(on_seed ? 0 : stored->snapshot, stored->committed);
    if (core->log.ensemble == 0 && zab_core_is_mending(core)) {
        core->log.ensemble = core->state.ensemble;
    }
    broadcast->context.worn = stored->worn;
    zab_saver_resume(&broadcast->saver, stored);
    zab_writer_resume(&broadcast->writer);
    zab_applier_restart(&broadcast->applier, stored->snapshot);
}

/* Says what the member will do about the damage, and fails if it can do nothing. */
static int judge_damage(zab_broadcast *broadcast, zab_reason *why)
{
    const zab_core *core = &broadcast->core;
    zab_reason *damage = &broadcast->reporter.damage;
    if (damage->text[0] == '\0') {
        zab_explain(damage, "part of the log is missing");
    }
    broadcast->context.metrics.damage_found++;
    if (!core->log.damaged && !zab_core_is_mending(core)) {
        zab_log(&broadcast->env, ZAB_LOG_WARNING, "%s; nothing is lost", damage->text);
        return ZAB_OK;
    }
    const zab_config *listed = &core->settings.listed;
    zab_config stored;
    zab_config_parse(zab_configs_at(&core->log.configs, UINT64_MAX), &stored);
    bool has_no_voters =
        is_sole_voter(listed, core->self->id) && is_sole_voter(&stored, core->self->id);
    bool has_no_lenders = core->log.damaged || zab_max(listed->count, stored.count) == 1;
    if (has_no_voters && has_no_lenders) {
        return ZAB_FAIL(why, ZAB_ECORRUPT,
                        "%s, and no other voter has a copy; salvage can give back the history "
                        "through zxid 0x%" PRIx64,
                        damage->text, zab_core_intact_end(core));
    }
    zab_log(&broadcast->env, ZAB_LOG_ERROR, "%s; this member will repair itself from %s",
            damage->text, core->log.damaged ? "a leader" : "the others");
    return ZAB_OK;
}

static int adopt_stored(zab_broadcast *broadcast, loader *load, const zab_stored *stored,
                        zab_reason *why)
{
    zab_core *core = &broadcast->core;
    bool ends_early = load->survey.last != 0 && load->survey.last < stored->snapshot;
    core->history.base = zab_survey_finish(&load->survey, stored, &core->mending.holes);
    zab_history_add(&core->history, stored->snapshot, 0);
    zab_history_add(&core->history, load->survey.last, 0);
    bool has_gap = !stored->heals && (ends_early || zab_core_is_mending(core));
    broadcast->jobs.heals = core->settings.storage_heals = stored->heals;
    if (stored->damaged || has_gap || zab_log_was_emptied(&core->state, core->history.last)) {
        zab_history_reset(&core->history, 0);
        core->log.configs.size = core->log.ensemble = core->mending.holes.size = 0;
        core->log.damaged = true;
    } else {
        core->log.damaged = stored->end_lost;
        resume(broadcast, stored);
    }
    bool is_sound = !core->log.damaged && !zab_core_is_mending(core) && stored->worn == 0;
    if (is_sound) {
        broadcast->reporter.damage.text[0] = '\0';
        return ZAB_OK;
    }
    return judge_damage(broadcast, why);
}

static int read_storage(zab_broadcast *broadcast, loader *load, zab_stored *stored, zab_reason *why)
{
    int error =
        broadcast->storage.load(broadcast->storage.self, (zab_sink){load_head, load},
                                (zab_sink){load_record, load}, stored, &broadcast->reporter.damage);
    if (error != ZAB_OK && load->error == ZAB_OK) {
        const char *cause = broadcast->reporter.damage.text;
        return ZAB_FAIL(why, error, "%s", cause[0] != '\0' ? cause : zab_error_text(error));
    }
    error = load->error;
    if (error == ZAB_OK && stored->state_size > 0) {
        error =
            zab_parse_state((zab_bytes){stored->state, stored->state_size}, &broadcast->core.state);
    }
    if (error == ZAB_EMACHINE) {
        return ZAB_FAIL(why, error, "%s", zab_error_text(error));
    }
    if (error == ZAB_ENOMEM) {
        return ZAB_FAIL(why, error, "the stored data does not fit in memory");
    }
    if (error != ZAB_OK) {
        return ZAB_FAIL(why, error, "the stored data %s",
                        error == ZAB_EUNSUPPORTED ? "was written by a later release of libzab"
                                                  : "is not in libzab's format");
    }
    return adopt_stored(broadcast, load, stored, why);
}

/* An ensemble founded on a seed must begin above every epoch of the one that the seed came from.
 * That one may have gone on for any number of epochs, and may itself have begun from a seed. But it
 * has hardly had an election every two seconds, so the epoch is taken from the wall clock. Where
 * the clock cannot be right, a long leap must do. */
static uint32_t choose_seed_epoch(const zab_broadcast *broadcast)
{
    enum { AHEAD_MAX = 256, LEAP = 1 << 16, MS_PER_EPOCH = 2000 };
    const int64_t start_of_2024_ms = 1704067200000;
    int64_t elapsed_ms = broadcast->env.wall_ms(broadcast->env.arg) - start_of_2024_ms;
    uint64_t by_clock = elapsed_ms > 0 ? (uint64_t)elapsed_ms / MS_PER_EPOCH : 0;
    uint64_t epoch = zab_zxid_epoch(broadcast->core.history.last);
    bool clock_fits = by_clock > LEAP && by_clock + AHEAD_MAX > epoch;
    return (uint32_t)zab_min(zab_max(by_clock, epoch + (clock_fits ? ZAB_SEED_EPOCH_STEP : LEAP)),
                             INT32_MAX - LEAP);
}

int zab_driver_load(zab_broadcast *broadcast, zab_reason *why)
{
    zab_core *core = &broadcast->core;
    zab_stored stored = {0};
    loader load = {
        .core = core, .machine = &broadcast->machine, .survey.gaps.env = &broadcast->env};
    int error = read_storage(broadcast, &load, &stored, why);
    zab_buf_free(&load.survey.gaps);
    if (error != ZAB_OK) {
        return error;
    }
    core->settings.seed_epoch = choose_seed_epoch(broadcast);
    broadcast->context.now_us = zab_now_us(&broadcast->env);
    zab_gauge_start(&broadcast->gauge);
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
        zab_log(&broadcast->env, ZAB_LOG_WARNING, "the stored members differ from those listed, %s",
                core->settings.list_rules
                    ? "and will change once a quorum of them runs, and all the listed voters"
                    : "and rule; only a change of members alters them");
    }
    zab_driver_act(broadcast);
    return broadcast->context.error == ZAB_OK
               ? ZAB_OK
               : ZAB_FAIL(why, broadcast->context.error, "%s", broadcast->context.why.text);
}
