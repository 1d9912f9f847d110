/* Checks the options, loads what storage holds, and takes a replica apart again. */
#include "zab/driver/driver.h"

#include <inttypes.h>

enum {
    TIMEOUT_DEFAULT_MS = 1000,
    TIMEOUT_MAX_MS = 600000,
    LEASE_MIN_MS = 20,
    SNAPSHOT_DEFAULT_BYTES = 64 << 20
};

static int check_options(const zab_broadcast *broadcast, zab_reason *why)
{
    const zab_transport *transport = &broadcast->transport;
    const zab_storage *storage = &broadcast->storage;
    const zab_machine *machine = &broadcast->machine;
    bool needs_transport =
        broadcast->options.member_count > 1 || broadcast->options.transport != NULL;
    if (needs_transport && (transport->set_peers == NULL || transport->send == NULL ||
                            transport->reset == NULL || transport->next == NULL)) {
        return ZAB_FAIL(why, ZAB_EINVAL, "a transport needs set_peers, send, reset and next");
    }
    if (storage->load == NULL || storage->submit == NULL || storage->next == NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL, "a storage needs load, submit and next");
    }
    if (machine->apply == NULL || machine->save == NULL || machine->restore == NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL, "a machine needs apply, save and restore");
    }
    uint32_t timeout_ms = broadcast->options.timeout_ms;
    if (timeout_ms < ZAB_TIMEOUT_MIN_MS || timeout_ms > TIMEOUT_MAX_MS) {
        return ZAB_FAIL(why, ZAB_EINVAL, "the peer time-out must be from %d to %d ms, not %" PRIu32,
                        ZAB_TIMEOUT_MIN_MS, TIMEOUT_MAX_MS, timeout_ms);
    }
    const zab_broadcast_options *options = &broadcast->options;
    if (options->read_lease_ms > ZAB_LEASE_MAX_MS ||
        (options->read_lease_ms != 0 && options->read_lease_ms < LEASE_MIN_MS)) {
        return ZAB_FAIL(why, ZAB_EINVAL, "a read lease must be from %d to %d ms", LEASE_MIN_MS,
                        ZAB_LEASE_MAX_MS);
    }
    if (options->join && options->member_count < 2) {
        return ZAB_FAIL(why, ZAB_EINVAL,
                        "a member that joins must list the ensemble's members beside itself");
    }
    return zab_members_check(options->members, options->member_count, why);
}

/* The vtables come first, so that they can be closed whatever else is wrong. */
static int copy_options(zab_broadcast *broadcast, const zab_broadcast_options *given,
                        zab_reason *why)
{
    zab_broadcast_options *options = &broadcast->options;
    int errors[5];
    errors[0] = zab_options_copy(options, sizeof *options, given, "zab_broadcast_options", why);
    errors[1] = zab_options_copy(&broadcast->transport, sizeof broadcast->transport,
                                 options->transport, "zab_transport", why);
    errors[2] = zab_options_copy(&broadcast->storage, sizeof broadcast->storage, options->storage,
                                 "zab_storage", why);
    errors[3] = zab_options_copy(&broadcast->machine, sizeof broadcast->machine, options->machine,
                                 "zab_machine", why);
    errors[4] = zab_env_init(&broadcast->env, options->env, why);
    for (size_t i = 0; i < ZAB_COUNT_OF(errors); i++) {
        if (errors[i] != ZAB_OK) {
            return errors[i];
        }
    }
    options->timeout_ms = options->timeout_ms != 0 ? options->timeout_ms : TIMEOUT_DEFAULT_MS;
    options->snapshot_bytes =
        options->snapshot_bytes != 0 ? options->snapshot_bytes : SNAPSHOT_DEFAULT_BYTES;
    return check_options(broadcast, why);
}

static void close_vtables(const zab_broadcast *broadcast)
{
    if (broadcast->transport.close != NULL) {
        broadcast->transport.close(broadcast->transport.self);
    }
    if (broadcast->storage.close != NULL) {
        broadcast->storage.close(broadcast->storage.self);
    }
}

static int set_up(zab_broadcast *broadcast, zab_reason *why)
{
    const zab_broadcast_options *options = &broadcast->options;
    const zab_env *env = &broadcast->env;
    zab_core *core = &broadcast->core;
    core->actions.env = core->history.ends.env = broadcast->writer.records.env = env;
    broadcast->tail.writes.env = broadcast->saver.head.env = broadcast->saver.piece.env = env;
    broadcast->backup.bytes.env = broadcast->shared.notes.env = broadcast->shared.config.env =
        core->log.configs.env = core->introduction.hint.env = core->log.scratch.env = env;
    broadcast->applying.rest.env = broadcast->notes.waiting.env = broadcast->notes.in_round.env =
        env;
    broadcast->limits = (zab_limits){.batch_count = 128,
                                     .turn_entries = 2048,
                                     .open_count = ZAB_OPEN_COUNT_MAX,
                                     .append_bytes = 8 << 20,
                                     .read_bytes = 1 << 20,
                                     .window_bytes = 8 << 20,
                                     .tail_min_bytes = 256 << 10,
                                     .tail_max_bytes = 32 << 20,
                                     .link_window_min_bytes = 8 << 10};
    core->settings.backlog_max_bytes = broadcast->limits.window_bytes;
    pthread_mutex_init(&broadcast->shared.lock, NULL);
    broadcast->shared.driver = pthread_self();

    size_t listed_bytes = options->member_count * sizeof *broadcast->listed;
    broadcast->listed = zab_alloc(env, listed_bytes);
    broadcast->feeds = zab_zalloc(env, ZAB_PEERS_MAX * sizeof *broadcast->feeds);
    broadcast->channels = zab_zalloc(env, ZAB_PEERS_MAX * sizeof *broadcast->channels);
    if (broadcast->listed == NULL || broadcast->feeds == NULL || broadcast->channels == NULL) {
        return ZAB_FAIL(why, ZAB_ENOMEM, "out of memory");
    }
    zab_config_make(&core->settings.listed,
                    memcpy(broadcast->listed, options->members, listed_bytes),
                    options->member_count);
    if (zab_config_find(&core->settings.listed, options->id) == NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL, "id %" PRIu32 " is not among the members", options->id);
    }
    core->self = &core->peers[core->peer_count++];
    core->self->id = options->id;
    core->lease.wanted_ms = options->read_lease_ms;
    core->settings.joins = options->join;
    core->settings.timeout_us = broadcast->stopwatch.timeout_us =
        (uint64_t)options->timeout_ms * 1000;
    core->settings.counter_max = UINT32_MAX;
    core->settings.found_with_majority = options->found_with_majority;

    uint64_t random[2];
    if (env->random(env->arg, random, sizeof random) != ZAB_OK) {
        return ZAB_FAIL(why, ZAB_EIO, "the random source failed");
    }
    core->election.prng.state = random[0];
    broadcast->outbox.origin = (zab_origin){.id = options->id, .incarnation = random[1]};
    return ZAB_OK;
}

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
    load->error =
        load->error == ZAB_OK && config.count > 0 ? load_config(load->core, &config) : load->error;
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

/* Storage vouches for each part; this checks that the parts fit together. */
static bool has_hole(const zab_core *core, const zab_stored *stored)
{
    bool emptied =
        core->state.ensemble != 0 && core->state.recovering == 0 && core->history.last == 0;
    return emptied || core->history.base > stored->snapshot ||
           core->history.last < zab_max(stored->snapshot, stored->committed);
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
    if (!stored->damaged && has_hole(core, stored)) {
        zab_explain(&broadcast->damage, "part of the log is missing");
    } else if (!stored->damaged) {
        broadcast->damage.text[0] = '\0';
        bool on_seed = zab_configs_at(&core->log.configs, stored->snapshot).size == 0;
        core->log.commit = zab_max(on_seed ? 0 : stored->snapshot, stored->committed);
        broadcast->saver.saved[0] = stored->snapshot;
        broadcast->saver.newest_bytes = stored->snapshot_bytes;
        broadcast->saver.log_bytes = stored->log_bytes;
        broadcast->writer.noted_commit = core->log.commit;
        broadcast->writer.unsealed = core->history.last > core->log.commit;
        zab_replay_seek(&broadcast->applier, stored->snapshot, stored->snapshot != 0);
        return ZAB_OK;
    }
    if (is_sole_voter(&core->settings.listed, core->self->id)) {
        return ZAB_FAIL(why, ZAB_ECORRUPT, "%s, and no other voter has a copy",
                        broadcast->damage.text);
    }
    zab_log(&broadcast->env, ZAB_LOG_ERROR, "%s; this member will repair itself from a leader",
            broadcast->damage.text);
    zab_history_reset(&core->history, 0);
    core->log.configs.size = core->log.ensemble = 0;
    core->log.damaged = true;
    return ZAB_OK;
}

/* The ensemble that a seed came from may have gone on for any number of epochs, and may itself have
 * begun from a seed. But it has hardly had an election every two seconds. Where the clock cannot be
 * right, a long leap must do. */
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

static int load(zab_broadcast *broadcast, zab_reason *why)
{
    zab_core *core = &broadcast->core;
    zab_stored stored = {0};
    loader seen = {.core = core};
    int error =
        broadcast->storage.load(broadcast->storage.self, (zab_sink){load_head, &seen},
                                (zab_sink){load_record, &seen}, &stored, &broadcast->damage);
    if (error != ZAB_OK && seen.error == ZAB_OK) {
        const char *cause = broadcast->damage.text;
        return ZAB_FAIL(why, error, "%s", cause[0] != '\0' ? cause : zab_error_text(error));
    }
    error = seen.error;
    if (error == ZAB_OK && stored.state_size > 0) {
        error = zab_parse_state((zab_bytes){stored.state, stored.state_size}, &core->state);
    }
    if (error != ZAB_OK) {
        return ZAB_FAIL(why, error, "the stored data %s",
                        error == ZAB_ENOMEM         ? "does not fit in memory"
                        : error == ZAB_EUNSUPPORTED ? "was written by a later release of libzab"
                                                    : "is not in libzab's format");
    }
    error = adopt_stored(broadcast, &stored, why);
    if (error != ZAB_OK) {
        return error;
    }
    core->settings.seed_epoch = choose_seed_epoch(broadcast);
    broadcast->now_us = zab_now_us(&broadcast->env);
    zab_core_start(core, stored.state_size > 0, broadcast->now_us);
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
    if (zab_members_check_list(core, why) != ZAB_OK) {
        return ZAB_EINVAL;
    }
    if (zab_config_digest(&core->config) != core->settings.listed_digest) {
        zab_log(&broadcast->env, ZAB_LOG_WARNING,
                "the stored members differ from those listed, and rule; only a change of members "
                "alters them");
    }
    zab_driver_act(broadcast);
    return broadcast->error == ZAB_OK ? ZAB_OK
                                      : ZAB_FAIL(why, broadcast->error, "%s", broadcast->why.text);
}

static void destroy(zab_broadcast *broadcast)
{
    zab_env env = broadcast->env;
    close_vtables(broadcast); /* first: storage may still be using the buffers below */
    zab_writer_free(broadcast);
    zab_notes_drop(&broadcast->notes);
    for (size_t i = 0; i < broadcast->core.peer_count; i++) {
        zab_buf_free(&broadcast->feeds[i].replay.fetched);
        zab_buf_free(&broadcast->feeds[i].transfer.cursors);
        zab_channel_close(&broadcast->channels[i]);
    }
    zab_buf_free(&broadcast->applier.fetched);
    zab_buf_free(&broadcast->backup.replay.fetched);
    zab_buf_free(&broadcast->backup.bytes);
    zab_buf_free(&broadcast->saver.head);
    zab_buf_free(&broadcast->saver.piece);
    zab_buf_free(&broadcast->core.actions);
    zab_buf_free(&broadcast->core.history.ends);
    zab_buf_free(&broadcast->core.log.configs);
    zab_buf_free(&broadcast->core.log.scratch);
    zab_buf_free(&broadcast->core.introduction.hint);
    zab_buf_free(&broadcast->shared.config);
    pthread_mutex_destroy(&broadcast->shared.lock);
    zab_free(&env, broadcast->feeds);
    zab_free(&env, broadcast->channels);
    zab_free(&env, broadcast->listed);
    zab_free(&env, broadcast);
}

int zab_broadcast_open(const zab_broadcast_options *options, zab_broadcast **broadcast,
                       zab_reason *why)
{
    zab_broadcast draft = {0};
    *broadcast = NULL;
    int error = copy_options(&draft, options, why);
    zab_broadcast *opened = error == ZAB_OK ? zab_alloc(&draft.env, sizeof draft) : NULL;
    if (opened == NULL) {
        close_vtables(&draft);
        return error != ZAB_OK ? error : ZAB_FAIL(why, ZAB_ENOMEM, "out of memory");
    }
    *opened = draft;
    error = set_up(opened, why);
    error = error == ZAB_OK ? load(opened, why) : error;
    if (error != ZAB_OK) {
        destroy(opened);
        return error;
    }
    zab_status_publish(opened);
    *broadcast = opened;
    return ZAB_OK;
}

int zab_broadcast_close(zab_broadcast *broadcast)
{
    if (broadcast == NULL) {
        return ZAB_OK;
    }
    if (!zab_driver_enter(broadcast)) {
        return ZAB_EDEADLOCK;
    }
    zab_outbox_close(broadcast);
    destroy(broadcast);
    return ZAB_OK;
}
