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
    uint8_t level; /* the highest so far */
    int error;
} loader;

/* What follows a level that this release lacks may be unreadable, so the load stops there. */
static int note_level(loader *load, uint8_t level)
{
    load->level = (uint8_t)zab_max(load->level, level);
    return load->level > load->core->settings.levels.highest ? ZAB_EUNSUPPORTED : ZAB_OK;
}

/* The member starts as if it had promised an epoch beyond the old ensemble's. Its adverts then take
 * the other founders there too. A stored state has got further, and replaces this. */
static void load_seed(zab_core *core, const zab_seed *seed)
{
    core->log.seed_level = seed->level;
    if (seed->after_epoch != 0) {
        core->state.accepted_epoch = seed->after_epoch + ZAB_SEED_EPOCH_STEP;
    }
}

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
    if (load->error == ZAB_OK) {
        load->error = note_level(load, config.level);
    }
    zab_seed seed;
    if (zab_parse_seed_head(piece->bytes, &seed)) {
        load_seed(load->core, &seed);
    }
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
    if (load->error == ZAB_OK) {
        load->error = note_level(load, config.level);
    }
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
        core->log.configs.size = core->mending.holes.size = 0;
        core->log.ensemble = 0;
        core->log.seed_level = 0;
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
    if (zab_check_level(&broadcast->env, load->level, "the stored data", why) != ZAB_OK) {
        return ZAB_EUNSUPPORTED;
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
    core->settings.seed_epoch = zab_choose_seed_epoch(zab_zxid_epoch(core->history.last),
                                                      broadcast->env.wall_ms(broadcast->env.arg));
    broadcast->context.now_us = zab_now_us(&broadcast->env);
    if (core->settings.joins && core->settings.listed.count < 2 && core->state.ensemble == 0) {
        return ZAB_FAIL(why, ZAB_EINVAL,
                        "this member joins and has no data, so it must list the ensemble's members "
                        "beside itself");
    }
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
