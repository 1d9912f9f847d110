/* What the host is told: the role, the reason for having none, and a halt. */
#include "zab/driver/driver.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

const char *zab_role_name(zab_role role)
{
    static const char *const names[] = {"looking", "following", "observing", "leading", "halted"};
    return (size_t)role < ZAB_COUNT_OF(names) ? names[role] : "unknown";
}

void zab_driver_halt(zab_broadcast *broadcast, int error, const char *format, ...)
{
    if (broadcast->error != ZAB_OK) {
        return;
    }
    zab_reason cause;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause.text, sizeof cause.text, format, arguments);
    va_end(arguments);
    zab_explain(&broadcast->why, "%s", cause.text);
    broadcast->error = error;
}

void zab_driver_out_of_memory(zab_broadcast *broadcast)
{
    zab_driver_halt(broadcast, ZAB_ENOMEM, "out of memory");
}

static zab_wait find_wait(const zab_core *core)
{
    const zab_config_member *member = zab_config_find(&core->config, core->self->id);
    zab_wait wait = {.kind = ZAB_WAIT_QUORUM};
    if (core->self->stalled) {
        wait.kind = ZAB_WAIT_DISK;
    } else if (core->leader != NULL) {
        return (zab_wait){.kind = core->leader == core->self ? ZAB_WAIT_ELECTION : ZAB_WAIT_SYNC};
    } else if (member == NULL || (member->in[ZAB_NEW].role == ZAB_ABSENT && !core->self->voter) ||
               (core->settings.joins && core->history.last == 0)) {
        return (zab_wait){.kind = ZAB_WAIT_ADMISSION};
    } else if ((core->state.recovering & ZAB_LOST_LOG) != 0) {
        wait.kind = ZAB_WAIT_REPAIR;
    } else if (core->state.recovering != 0 && core->self->voter) {
        wait.kind = ZAB_WAIT_FOUNDERS;
    }
    for (size_t i = 0, count = 0; i < core->peer_count; i++) {
        const zab_peer *peer = &core->peers[i];
        bool helps = wait.kind == ZAB_WAIT_FOUNDERS ? peer->known : zab_peer_counts(peer);
        if (peer->voter && peer != core->self && !helps) {
            wait.missing[count++] = peer->id;
        }
    }
    return wait;
}

static void explain_wait(const zab_broadcast *broadcast, zab_wait wait, zab_reason *why)
{
    static const char *const words[] = {
        [ZAB_WAIT_NOTHING] = "",
        [ZAB_WAIT_QUORUM] = "waiting for a quorum",
        [ZAB_WAIT_FOUNDERS] = "no data yet: waiting for a leader, or for all voters to meet",
        [ZAB_WAIT_REPAIR] = "waiting for a leader to repair from",
        [ZAB_WAIT_DISK] = "waiting for the disk, which has stalled",
        [ZAB_WAIT_SYNC] = "synchronising with a leader",
        [ZAB_WAIT_ELECTION] = "standing for election",
        [ZAB_WAIT_ADMISSION] = "not a member: it was removed, or waits to be added",
    };
    zab_explain(why, "%s", words[wait.kind]);
    const char *separator = "; voters absent or recovering: ";
    for (size_t i = 0; i < ZAB_COUNT_OF(wait.missing) && wait.missing[i] != 0; i++) {
        zab_explain(why, "%s%s%" PRIu32, why->text, separator, wait.missing[i]);
        separator = ", ";
    }
    if (wait.kind == ZAB_WAIT_REPAIR && broadcast->damage.text[0] != '\0') {
        zab_explain(why, "%s; %s", why->text, broadcast->damage.text);
    }
}

static zab_role find_role(const zab_broadcast *broadcast)
{
    const zab_core *core = &broadcast->core;
    if (broadcast->error != ZAB_OK) {
        return ZAB_HALTED;
    }
    if (broadcast->applied < core->ready || broadcast->applier.in_snapshot) {
        return ZAB_LOOKING;
    }
    if (core->phase == ZAB_PHASE_FOLLOWER) {
        return core->self->voter ? ZAB_FOLLOWING : ZAB_OBSERVING;
    }
    return core->phase == ZAB_PHASE_LEADER ? ZAB_LEADING : ZAB_LOOKING;
}

/* How many writes an earlier epoch still held is not known here. */
static uint64_t find_lag(const zab_broadcast *broadcast)
{
    const zab_core *core = &broadcast->core;
    zab_zxid known = zab_max(core->log.commit, core->following.commit);
    zab_zxid from = zab_max(broadcast->applied, zab_zxid_of(zab_zxid_epoch(known), 0));
    return known > from ? known - from : 0;
}

/* A voter on its way out may lead, though it is in no quorum. */
static uint32_t find_quorum_write_ms(const zab_core *core)
{
    return core->pace.quorum_ms != UINT32_MAX ? core->pace.quorum_ms : core->pace.disk.recent_ms;
}

static void share_summary(zab_broadcast *broadcast, zab_role role)
{
    const zab_core *core = &broadcast->core;
    bool led = role != ZAB_LOOKING && role != ZAB_HALTED;
    broadcast->metrics.leader_losses += !led && broadcast->summary.leader != 0;
    if (led && core->state.accepted_epoch != broadcast->served_epoch) {
        broadcast->served_epoch = core->state.accepted_epoch;
        broadcast->metrics.elections++;
    }
    broadcast->summary = (zab_summary){
        .role = role,
        .leader = led ? core->leader->id : 0,
        .epoch = led ? core->state.accepted_epoch : 0,
        .voters = core->voter_count,
        .observers = (uint32_t)core->config.count - core->voter_count,
        .recovering = core->state.recovering != 0,
        .votes = role != ZAB_HALTED && zab_peer_counts(core->self),
        .lag = find_lag(broadcast),
        .quorum_write_ms = role == ZAB_LEADING ? find_quorum_write_ms(core) : 0,
        .applied = broadcast->applied,
        .committed = core->log.commit,
        .logged = core->history.last,
        .wait = role == ZAB_LOOKING ? find_wait(core) : (zab_wait){.kind = ZAB_WAIT_NOTHING},
    };
    for (const zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        broadcast->summary.followers += peer->progress.attached;
        broadcast->summary.synced[peer->voter] +=
            peer->progress.attached && peer->progress.durable >= core->ready;
    }
    pthread_mutex_lock(&broadcast->shared.lock);
    broadcast->shared.summary = broadcast->summary;
    zab_metrics_share(broadcast);
    broadcast->shared.closed |= role == ZAB_HALTED;
    pthread_mutex_unlock(&broadcast->shared.lock);
}

/* A step never leads from one leader straight to another, so the role tells it all. */
void zab_status_update(zab_broadcast *broadcast)
{
    zab_role role = find_role(broadcast);
    if (broadcast->announced && role == broadcast->summary.role) {
        return;
    }
    broadcast->announced = broadcast->again = true;
    share_summary(broadcast, role);
    zab_outbox_rewind(broadcast);
    zab_notes_drop(&broadcast->notes);
    broadcast->change_request_due = true;
    if (broadcast->options.on_status != NULL) {
        zab_status status;
        zab_broadcast_status(broadcast, &status);
        broadcast->options.on_status(broadcast->options.arg, &status);
    }
}

void zab_status_share_lease(zab_broadcast *broadcast)
{
    const zab_core *core = &broadcast->core;
    if (core->lease.wanted_ms != 0) {
        bool current = broadcast->error == ZAB_OK &&
                       broadcast->applied >= zab_max(core->history.last, core->lease.floor);
        broadcast->shared.current_until_us = current ? core->lease.until_us : 0;
    }
}

bool zab_broadcast_is_current(zab_broadcast *broadcast)
{
    uint64_t until_us = broadcast != NULL ? broadcast->shared.current_until_us : 0;
    return until_us != 0 && zab_now_us(&broadcast->env) < until_us;
}

void zab_broadcast_end_lease(zab_broadcast *broadcast)
{
    broadcast->shared.ending_lease = true;
    zab_broadcast_wake(broadcast);
}

/* Only a wait that lasts is worth a line; an ordinary election is not. */
uint64_t zab_status_publish(zab_broadcast *broadcast)
{
    share_summary(broadcast, broadcast->summary.role);
    zab_wait wait = broadcast->summary.wait;
    if (memcmp(&wait, &broadcast->wait, sizeof wait) != 0) {
        broadcast->wait = wait;
        broadcast->wait_log_due_us = broadcast->now_us + 2 * broadcast->core.settings.timeout_us;
    }
    if (wait.kind == ZAB_WAIT_NOTHING) {
        return ZAB_NEVER;
    }
    if (broadcast->now_us >= broadcast->wait_log_due_us) {
        zab_reason why;
        explain_wait(broadcast, wait, &why);
        zab_log(&broadcast->env, ZAB_LOG_WARNING, "%s", why.text);
        broadcast->wait_log_due_us = ZAB_NEVER;
    }
    return broadcast->wait_log_due_us;
}

void zab_broadcast_status(zab_broadcast *broadcast, zab_status *status)
{
    if (broadcast == NULL) {
        *status = (zab_status){0};
        return;
    }
    pthread_mutex_lock(&broadcast->shared.lock);
    zab_summary summary = broadcast->shared.summary;
    pthread_mutex_unlock(&broadcast->shared.lock);
    *status = (zab_status){
        .id = broadcast->options.id,
        .role = summary.role,
        .leader = summary.leader,
        .epoch = summary.epoch,
        .voters = summary.voters,
        .observers = summary.observers,
        .followers = summary.followers,
        .synced_voters = summary.synced[true],
        .synced_observers = summary.synced[false],
        .recovering = summary.recovering,
        .votes = summary.votes,
        .serves = summary.leader != 0,
        .lag = summary.lag,
        .quorum_write_ms = summary.quorum_write_ms,
        .applied = summary.applied,
        .committed = summary.committed,
        .logged = summary.logged,
    };
    if (summary.role == ZAB_HALTED) { /* these two never change again */
        status->error = broadcast->error;
        status->why = broadcast->why;
    } else if (summary.role == ZAB_LOOKING) {
        explain_wait(broadcast, summary.wait, &status->why);
    } else if (!summary.votes) {
        zab_explain(&status->why, summary.role == ZAB_OBSERVING ? "it is an observer"
                                  : summary.recovering          ? "it is still recovering its data"
                                                                : "its disk has stalled");
    }
}
