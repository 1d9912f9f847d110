/* Works out the role, and the reason for having none, and shares them with other threads.
 *
 * A member takes a serving role only once its machine has caught up with what the leader began
 * with, so a host that goes by the role never serves from an older state. */
#include "zab/driver/status.h"

#include <inttypes.h>

const char *zab_role_name(zab_role role)
{
    static const char *const names[] = {"looking", "following", "observing",
                                        "leading", "halted",    "removed"};
    return (size_t)role < ZAB_COUNT_OF(names) ? names[role] : "unknown";
}

static const char for_repair[] = "waiting for a leader to repair from";
static const char for_copy[] = "waiting for a member that has a sound copy";
static const char for_admission[] = "not a member: it was removed, or waits to be added";
static const char for_founders[] = "no data yet: waiting for a leader, or for all voters to meet";

static bool is_refused_for_release(const zab_core *core)
{
    for (const zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        if (peer->known && !zab_peer_speaks_level_of(core->self, peer)) {
            return true;
        }
    }
    return false;
}

static zab_wait find_wait(const zab_core *core)
{
    const zab_config_member *member = zab_config_find(&core->config, core->self->id);
    bool is_out = member == NULL || (member->in[ZAB_NEW].role == ZAB_ABSENT && !core->self->voter);
    zab_wait wait = {.words = "waiting for a quorum"};
    if (core->self->stalled) {
        wait.words = "waiting for the disk, which has stalled";
    } else if (core->leader == core->self) {
        return (zab_wait){.words = "standing for election"};
    } else if (core->leader != NULL) {
        bool is_guest = member == NULL && core->log.commit >= core->ready;
        return (zab_wait){.words = is_guest ? for_admission : "synchronising with a leader"};
    } else if (is_refused_for_release(core)) {
        return (zab_wait){.words = "its release does not speak the ensemble's level"};
    } else if (core->mending.has_diverged) {
        return (zab_wait){.words =
                              "its digest differs from a quorum's: fetching a snapshot of theirs"};
    } else if (zab_core_is_mending(core)) {
        wait.words = for_copy;
        wait.hole = zab_core_last_hole(core);
    } else if (is_out || (core->settings.joins && core->history.last == 0)) {
        return (zab_wait){.words = for_admission};
    } else if ((core->state.recovering & ZAB_LOST_LOG) != 0) {
        wait.words = for_repair;
    } else if (core->state.recovering != 0 && core->self->voter) {
        wait.words = for_founders;
    }
    for (size_t i = 0, count = 0; i < core->peer_count; i++) {
        const zab_peer *peer = &core->peers[i];
        bool helps = wait.words == for_founders ? peer->known : zab_peer_counts(peer);
        helps = helps && zab_peer_speaks_level_of(peer, core->self);
        if (peer->voter && peer != core->self && !helps) {
            wait.missing[count++] = peer->id;
        }
    }
    return wait;
}

/* With the lock, unless it is called on the driving thread. */
static void explain_wait(const zab_reporter *reporter, zab_wait wait, zab_reason *why)
{
    zab_explain(why, "%s", wait.words);
    if (wait.words == for_copy) {
        zab_explain(why, "%s of the records after zxid 0x%" PRIx64 " through 0x%" PRIx64, why->text,
                    wait.hole.after, wait.hole.through);
    }
    const char *separator = "; voters absent or recovering: ";
    for (size_t i = 0; i < ZAB_COUNT_OF(wait.missing) && wait.missing[i] != 0; i++) {
        zab_explain(why, "%s%s%" PRIu32, why->text, separator, zab_member_number(wait.missing[i]));
        separator = ", ";
    }
    if ((wait.words == for_repair || wait.words == for_copy) && reporter->damage.text[0] != '\0') {
        zab_explain(why, "%s; %s", why->text, reporter->damage.text);
    }
}

/* A leaver is listed, with no role, in the last configurations that it gets. */
static bool is_leaver(const zab_core *core)
{
    const zab_config_member *member = zab_config_find(&core->config, core->self->id);
    return member != NULL && member->in[ZAB_NEW].role == ZAB_ABSENT &&
           member->in[zab_config_current_set(&core->config)].role == ZAB_ABSENT;
}

static zab_role find_role(const zab_reporter *reporter)
{
    const zab_core *core = reporter->context->core;
    if (reporter->context->error != ZAB_OK) {
        return ZAB_HALTED;
    }
    if (reporter->context->applied < core->ready || zab_applier_is_restoring(reporter->applier)) {
        return ZAB_LOOKING;
    }
    /* A voter loses its vote when it logs its removal, but does not become an observer by that. */
    bool is_leaving_voter = reporter->context->role == ZAB_FOLLOWING && is_leaver(core);
    if (core->phase == ZAB_PHASE_FOLLOWER && (core->self->voter || is_leaving_voter)) {
        return ZAB_FOLLOWING;
    }
    if (core->phase == ZAB_PHASE_FOLLOWER) { /* one that only a list names serves nobody yet */
        return zab_config_find(&core->config, core->self->id) != NULL ? ZAB_OBSERVING : ZAB_LOOKING;
    }
    return core->phase == ZAB_PHASE_LEADER ? ZAB_LEADING : ZAB_LOOKING;
}

/* One that is catching up may be passing an old removal, after which it was added again. */
static bool is_removed(const zab_reporter *reporter)
{
    const zab_core *core = reporter->context->core;
    if (core->self->voter || reporter->context->error != ZAB_OK ||
        reporter->context->applied < core->config.version) {
        return false;
    }
    bool is_catching_up =
        core->phase == ZAB_PHASE_FOLLOWER && core->history.last < core->following.sync_end;
    return is_leaver(core) && (reporter->removed || !is_catching_up);
}

/* Counts within the newest epoch only, since the zxids do not tell how long an earlier one was. */
static uint64_t find_lag(const zab_reporter *reporter)
{
    const zab_core *core = reporter->context->core;
    zab_zxid known = zab_max(core->log.commit, core->following.commit);
    zab_zxid from = zab_max(reporter->context->applied, zab_zxid_of(zab_zxid_epoch(known), 0));
    return known > from ? known - from : 0;
}

/* A voter on its way out may lead, though it is in no quorum. */
static uint32_t find_quorum_write_ms(const zab_core *core)
{
    return core->pace.quorum_ms != UINT32_MAX ? core->pace.quorum_ms : core->pace.disk.recent_ms;
}

static bool has_leader(zab_role role)
{
    return role == ZAB_FOLLOWING || role == ZAB_OBSERVING || role == ZAB_LEADING;
}

/* With the lock. It runs in every turn, so it sets the fields in place and leaves the large reason
 * alone. */
static void describe(zab_reporter *reporter, zab_role role, zab_status *status)
{
    const zab_core *core = reporter->context->core;
    status->id = core->self->id;
    status->role = role;
    status->serves = has_leader(role);
    status->leader = status->serves ? core->leader->id : 0;
    status->epoch = status->serves ? core->state.accepted_epoch : 0;
    status->voters = core->voter_count;
    status->observers = (uint32_t)core->config.count - core->voter_count;
    status->recovering = core->state.recovering != 0 || core->self->advert.recovering != 0;
    status->votes = role != ZAB_HALTED && zab_peer_counts(core->self);
    status->lag = find_lag(reporter);
    status->quorum_write_ms = role == ZAB_LEADING ? find_quorum_write_ms(core) : 0;
    status->applied = reporter->context->applied;
    status->committed = core->log.commit;
    status->logged = core->history.last;
    status->flushed = core->log.durable;
    status->checkpoint = core->agreement.checkpoint;
    status->digest = core->agreement.digest;
    status->agreed = core->agreement.is_agreed;
    status->footprint_bytes = reporter->gauge->footprint_bytes;
    status->capacity_bytes = core->capacity_bytes;
    status->limit_bytes = zab_core_limit_bytes(core);
    status->possible_level = zab_core_possible_level(core);
    status->followers = status->synced_voters = status->synced_observers = 0;
    for (const zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        status->followers += peer->progress.attached;
        if (peer->progress.attached && peer->progress.durable >= core->ready) {
            status->synced_voters += peer->voter;
            status->synced_observers += !peer->voter;
        }
    }
    zab_health_describe(&reporter->health, core, status);
}

static void share(zab_reporter *reporter, zab_role role)
{
    zab_context *context = reporter->context;
    zab_status *status = &reporter->shared.status;
    zab_context_lock(context);
    describe(reporter, reporter->removed ? ZAB_REMOVED : role, status);
    reporter->shared.wait = status->role == ZAB_LOOKING ? find_wait(context->core) : (zab_wait){0};
    context->metrics.leader_losses += !has_leader(role) && context->leader != 0;
    if (status->serves && status->epoch != reporter->served_epoch) {
        reporter->served_epoch = status->epoch;
        context->metrics.elections++;
    }
    context->role = role;
    context->leader = has_leader(role) ? context->core->leader->id : 0;
    context->epoch = has_leader(role) ? context->core->state.accepted_epoch : 0;
    context->shared.closed |= role == ZAB_HALTED;
    reporter->shared.metrics = context->metrics;
    reporter->shared.metrics.open_proposals = reporter->outbox->shared.open_count;
    zab_context_unlock(context);
}

/* A step never leads from one leader straight to another, so the role tells it all. */
bool zab_status_update(zab_reporter *reporter)
{
    zab_role role = find_role(reporter);
    bool removed = is_removed(reporter);
    if (reporter->announced && role == reporter->context->role && removed == reporter->removed) {
        return false;
    }
    reporter->removed = removed;
    reporter->announced = true;
    share(reporter, role);
    return true;
}

void zab_status_share_lease(zab_reporter *reporter)
{
    const zab_core *core = reporter->context->core;
    if (core->lease.wanted_ms != 0) {
        bool current = reporter->context->error == ZAB_OK &&
                       reporter->context->applied >= zab_max(core->history.last, core->lease.floor);
        reporter->shared.current_until_us = current ? core->lease.until_us : 0;
    }
}

static void log_disk(zab_reporter *reporter)
{
    bool hangs = reporter->context->core->pace.disk.overdue;
    if (hangs != reporter->disk_hangs) {
        reporter->disk_hangs = hangs;
        zab_log(reporter->context->env, hangs ? ZAB_LOG_WARNING : ZAB_LOG_INFO, "its disk %s",
                hangs ? "hangs: a request is overdue" : "answers again");
    }
}

/* Only a wait that lasts is worth a line; an ordinary election is not. */
uint64_t zab_status_publish(zab_reporter *reporter)
{
    share(reporter, reporter->context->role);
    log_disk(reporter);
    const zab_wait *wait = &reporter->shared.wait;
    if (memcmp(wait, &reporter->wait, sizeof *wait) != 0) {
        reporter->wait = *wait;
        reporter->wait_log_due_us =
            reporter->context->now_us + 2 * reporter->context->core->settings.timeout_us;
    }
    if (wait->words == NULL) {
        return ZAB_NEVER;
    }
    if (reporter->context->now_us >= reporter->wait_log_due_us) {
        zab_reason why;
        explain_wait(reporter, *wait, &why);
        zab_log(reporter->context->env, ZAB_LOG_WARNING, "%s", why.text);
        reporter->wait_log_due_us = ZAB_NEVER;
    }
    return reporter->wait_log_due_us;
}

void zab_status_read(zab_reporter *reporter, zab_status *status)
{
    zab_context_lock(reporter->context);
    *status = reporter->shared.status;
    status->level = reporter->context->level; /* so that the callback of a raise sees it */
    if (status->role == ZAB_LOOKING) {
        explain_wait(reporter, reporter->shared.wait, &status->why);
    }
    zab_context_unlock(reporter->context);
    if (status->role == ZAB_HALTED) { /* these two never change again */
        status->error = reporter->context->error;
        status->why = reporter->context->why;
    } else if (status->role == ZAB_REMOVED) {
        zab_explain(&status->why, "a change of members has taken it out of the ensemble");
    } else if (status->serves && !status->healthy) {
        zab_explain(&status->why, status->recovering ? "it is still recovering its data"
                                                     : "its disk has stalled");
    } else if (status->role == ZAB_OBSERVING) {
        zab_explain(&status->why, "it is an observer");
    }
}
