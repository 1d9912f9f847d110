/* Checks the options, builds a replica from its modules, and takes it apart again. The host's
 * transport and storage are closed exactly once, whichever step fails. */
#include "zab/driver/driver.h"

#include "zab/base/machine_kind.h"
#include "zab/base/memory.h"
#include "zab/base/vtables.h"
#include "zab/driver/member_list.h"

#include <inttypes.h>

enum {
    TIMEOUT_DEFAULT_MS = 1000,
    TIMEOUT_MAX_MS = 600000,
    LEASE_MIN_MS = 20,
    SNAPSHOT_DEFAULT_BYTES = 64 << 20
};

static int check_options(const zab_broadcast *broadcast, zab_reason *why)
{
    const zab_broadcast_options *options = &broadcast->options;
    const zab_transport *transport = &broadcast->transport;
    const zab_storage *storage = &broadcast->storage;
    const zab_machine *machine = &broadcast->machine;
    bool needs_transport = options->member_count > 1 || options->transport != NULL;
    bool has_transport = transport->set_peers != NULL && transport->send != NULL &&
                         transport->reset != NULL && transport->next != NULL;
    if (needs_transport && !has_transport) {
        return ZAB_FAIL(why, ZAB_EINVAL, "a transport needs set_peers, send, reset and next");
    }
    if (storage->load == NULL || storage->submit == NULL || storage->next == NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL, "a storage needs load, submit and next");
    }
    if (machine->apply == NULL || machine->save == NULL || machine->restore == NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL, "a machine needs apply, save and restore");
    }
    uint32_t timeout_ms = options->timeout_ms;
    if (timeout_ms < ZAB_TIMEOUT_MIN_MS || timeout_ms > TIMEOUT_MAX_MS) {
        return ZAB_FAIL(why, ZAB_EINVAL, "the peer time-out must be from %d to %d ms, not %" PRIu32,
                        ZAB_TIMEOUT_MIN_MS, TIMEOUT_MAX_MS, timeout_ms);
    }
    uint32_t lease_ms = options->read_lease_ms;
    bool lease_fits = lease_ms >= LEASE_MIN_MS && lease_ms <= ZAB_LEASE_MAX_MS;
    if (lease_ms != 0 && !lease_fits) {
        return ZAB_FAIL(why, ZAB_EINVAL, "a read lease must be from %d to %d ms", LEASE_MIN_MS,
                        ZAB_LEASE_MAX_MS);
    }
    if ((unsigned)options->observer_trust > ZAB_TRUST_NONE) {
        return ZAB_FAIL(why, ZAB_EINVAL, "`observer_trust` is not one of zab_trust");
    }
    return zab_member_list_check(options->members, options->member_count, why);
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
    options->observer_trust =
        options->observer_trust != 0 ? options->observer_trust : ZAB_TRUST_CLIENTS;
    return check_options(broadcast, why);
}

/* A module starts as zeros, but for the modules that it calls and the env of its buffers. Returns
 * false if memory runs out. Every module can be freed even then. */
static bool init_modules(zab_broadcast *broadcast)
{
    const zab_env *env = &broadcast->env;
    zab_context *context = &broadcast->context;
    *context = (zab_context){.env = env,
                             .options = &broadcast->options,
                             .transport = &broadcast->transport,
                             .machine = &broadcast->machine,
                             .limits = &broadcast->limits,
                             .core = &broadcast->core,
                             .broadcast = broadcast,
                             .step = zab_driver_step,
                             .review_role = zab_driver_review_role};
    pthread_mutex_init(&context->shared.lock, NULL);
    context->shared.driver = pthread_self();
    zab_jobs *jobs = &broadcast->jobs;
    zab_channels *channels = &broadcast->channels;
    zab_outbox *outbox = &broadcast->outbox;
    zab_replay replay = {.context = context,
                         .jobs = jobs,
                         .tail = &broadcast->tail,
                         .patches = &broadcast->patches,
                         .fetched.env = env};

    *jobs = (zab_jobs){.context = context, .storage = &broadcast->storage};
    broadcast->tail = broadcast->patches = (zab_tail){.writes.env = env};
    bool has_feeds = zab_feeds_init(&broadcast->feeds, context, channels, replay);
    *channels = (zab_channels){.context = context,
                               .of = zab_zalloc(env, ZAB_PEERS_MAX * sizeof *channels->of)};
    broadcast->members = (zab_applied_members){.context = context, .shared.config.env = env};
    zab_notes *notes = &broadcast->notes;
    *notes = (zab_notes){.context = context, .channels = channels, .members = &broadcast->members};
    notes->in_round.env = notes->waiting.env = notes->shared.added.env = env;
    *outbox = (zab_outbox){.context = context,
                           .channels = channels,
                           .notes = notes,
                           .shared.open_share_bytes = UINT64_MAX};
    broadcast->change_request = (zab_change_request){.context = context};
    broadcast->own_list =
        (zab_own_list){.context = context, .change_request = &broadcast->change_request};
    broadcast->applier = (zab_applier){.context = context,
                                       .outbox = outbox,
                                       .members = &broadcast->members,
                                       .change_request = &broadcast->change_request,
                                       .replay = replay};
    broadcast->backup =
        (zab_backup){.context = context, .outbox = outbox, .replay = replay, .bytes.env = env};
    broadcast->scrub = (zab_scrub){.context = context, .replay = replay};
    broadcast->scrub.replay.scrubs = true;
    broadcast->gauge = (zab_gauge){.context = context, .jobs = jobs};
    broadcast->saver = (zab_saver){.context = context,
                                   .jobs = jobs,
                                   .applier = &broadcast->applier,
                                   .feeds = &broadcast->feeds,
                                   .writer = &broadcast->writer,
                                   .gauge = &broadcast->gauge,
                                   .backup = &broadcast->backup,
                                   .scrub = &broadcast->scrub};
    broadcast->saver.head.env = broadcast->saver.piece.env = env;
    broadcast->writer = (zab_writer){
        .context = context, .jobs = jobs, .tail = &broadcast->tail, .records.env = env};
    broadcast->writer.stopwatch.timeout_us = broadcast->core.settings.timeout_us;
    broadcast->reporter = (zab_reporter){.context = context,
                                         .applier = &broadcast->applier,
                                         .outbox = outbox,
                                         .gauge = &broadcast->gauge};
    return has_feeds && channels->of != NULL;
}

/* A queue has its full size in a process with 2 GiB of memory, and less in a smaller one. */
static uint32_t fit_queue(const zab_env *env, uint32_t full_bytes)
{
    enum { FULL_MEMORY_BYTES = 1920 << 20, LEAST_BYTES = 1 << 20 };
    return (uint32_t)zab_memory_share(env, FULL_MEMORY_BYTES / full_bytes, LEAST_BYTES, full_bytes);
}

static int set_up(zab_broadcast *broadcast, zab_reason *why)
{
    const zab_broadcast_options *options = &broadcast->options;
    const zab_env *env = &broadcast->env;
    zab_core *core = &broadcast->core;
    core->actions.env = core->history.ends.env = core->introduction.hint.env = env;
    core->log.configs.env = core->log.scratch.env = env;
    core->following.ends.env = core->mending.holes.env = env;
    broadcast->limits = (zab_limits){.batch_count = 128,
                                     .turn_entries = 2048,
                                     .open_count = ZAB_OPEN_COUNT_MAX,
                                     .open_bytes = fit_queue(env, ZAB_OPEN_BYTES_MAX),
                                     .append_bytes = fit_queue(env, 8 << 20),
                                     .window_bytes = fit_queue(env, 8 << 20),
                                     .tail_min_bytes = 256 << 10,
                                     .tail_max_bytes = fit_queue(env, 32 << 20),
                                     .link_window_min_bytes = 8 << 10,
                                     .scrub_bytes = 128 << 10,
                                     .scrub_rest_timeouts = 30,
                                     .cushion_bytes = 8 << 20,
                                     .slack_min_bytes = 96 << 10,
                                     .shrink_min_bytes = 8 << 20};
    core->settings.backlog_max_bytes = broadcast->limits.window_bytes;
    core->settings.timeout_us = (uint64_t)options->timeout_ms * 1000;

    size_t listed_bytes = options->member_count * sizeof *broadcast->listed;
    broadcast->listed = zab_alloc(env, listed_bytes);
    if (!init_modules(broadcast) || broadcast->listed == NULL) {
        return ZAB_FAIL(why, ZAB_ENOMEM, "out of memory");
    }
    zab_config_make(&core->settings.listed,
                    memcpy(broadcast->listed, options->members, listed_bytes),
                    options->member_count);
    if (zab_config_find(&core->settings.listed, options->id) == NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL, "id %" PRIu32 " is not among the members",
                        zab_member_number(options->id));
    }
    core->self = &core->peers[core->peer_count++];
    core->self->id = options->id;
    core->lease.wanted_ms = options->read_lease_ms;
    core->settings.joins = options->join;
    core->settings.list_rules = options->members_rule || options->transport == NULL;
    core->settings.priority = options->priority;
    core->settings.trusts_observers = options->observer_trust == ZAB_TRUST_FULL;
    core->settings.observer_lease_max_ms = options->observer_lease_max_ms;
    core->settings.counter_max = UINT32_MAX;
    core->settings.found_with_majority = options->found_with_majority;
    core->settings.runs_tree = (broadcast->machine.flags & ZAB_FLAG_OF_TREE) != 0;
    core->settings.levels = zab_release_levels(env);
    core->settings.has_digest = broadcast->machine.digest != NULL;

    uint64_t random[2];
    if (env->random(env->arg, random, sizeof random) != ZAB_OK) {
        return ZAB_FAIL(why, ZAB_EIO, "the random source failed");
    }
    core->election.prng.state = random[0];
    broadcast->outbox.origin = (zab_origin){.id = options->id, .incarnation = random[1]};
    broadcast->feeds.last_transfer = random[1];
    return ZAB_OK;
}

static void destroy(zab_broadcast *broadcast)
{
    zab_env env = broadcast->env;
    /* This comes first, because storage may still be using the modules' buffers. */
    zab_close_vtables(&broadcast->transport, &broadcast->storage);
    zab_writer_free(&broadcast->writer);
    zab_buf_free(&broadcast->saver.head);
    zab_buf_free(&broadcast->saver.piece);
    zab_replay_free(&broadcast->scrub.replay);
    zab_replay_free(&broadcast->backup.replay);
    zab_buf_free(&broadcast->backup.bytes);
    zab_replay_free(&broadcast->applier.replay);
    zab_notes_drop(&broadcast->notes);
    zab_buf_free(&broadcast->members.shared.config);
    zab_feeds_free(&broadcast->feeds);
    zab_channels_free(&broadcast->channels);
    zab_tail_free(&broadcast->patches);
    zab_tail_free(&broadcast->tail);
    zab_buf_free(&broadcast->core.mending.holes);
    zab_buf_free(&broadcast->core.following.ends);
    zab_buf_free(&broadcast->core.actions);
    zab_buf_free(&broadcast->core.history.ends);
    zab_buf_free(&broadcast->core.log.configs);
    zab_buf_free(&broadcast->core.log.scratch);
    zab_buf_free(&broadcast->core.introduction.hint);
    pthread_mutex_destroy(&broadcast->context.shared.lock);
    zab_fork_guard_close(broadcast->fork_guard);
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
        zab_close_vtables(&draft.transport, &draft.storage);
        return error != ZAB_OK ? error : ZAB_FAIL(why, ZAB_ENOMEM, "out of memory");
    }
    *opened = draft;
    error = set_up(opened, why);
    if (error == ZAB_OK) {
        error = zab_fork_guard_open(&opened->env, &opened->fork_guard, why);
    }
    if (error == ZAB_OK) {
        error = zab_driver_load(opened, why);
    }
    if (error != ZAB_OK) {
        destroy(opened);
        return error;
    }
    zab_status_publish(&opened->reporter);
    *broadcast = opened;
    return ZAB_OK;
}

int zab_broadcast_close(zab_broadcast *broadcast)
{
    if (broadcast == NULL) {
        return ZAB_OK;
    }
    if (zab_is_inherited(broadcast->fork_guard)) {
        return ZAB_EFORKED;
    }
    if (!zab_context_enter(&broadcast->context)) {
        return ZAB_EDEADLOCK;
    }
    zab_driver_end_requests(broadcast);
    destroy(broadcast);
    return ZAB_OK;
}
