/* One simulated machine: its environment, and the starts, turns and deaths of its process. */
#include "test/kit/ensemble.h"

#include <inttypes.h>

enum {
    SCHEDULING_MAX_US = 40,
    DISK_MIN_US = 50,
    DISK_SPREAD_US = 500,
    DRIVE_MAX_US = 1000, /* so that a wait with a time-out ends on time */
    RETRY_US = 1000000,
    SEGMENT_BYTES = 16 << 10
};

#define WALL_START_MS INT64_C(1700000000000)

static void *host_reallocate(void *arg, void *memory, size_t size)
{
    const zab_env *env = &((zab_sim_host *)arg)->sim->env;
    return env->reallocate(env->arg, memory, size);
}

static void host_log(void *arg, zab_log_level level, const char *line)
{
    (void)level;
    const zab_sim_host *host = arg;
    zab_sim_note(host->sim, host->member.id, "logs: %s", line);
}

static uint64_t host_now_us(void *arg)
{
    return ((zab_sim_host *)arg)->sim->now_us;
}

static int64_t host_wall_ms(void *arg)
{
    return WALL_START_MS + (int64_t)(host_now_us(arg) / ZAB_SIM_US_PER_MS);
}

static int host_random(void *arg, void *out, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        ((uint8_t *)out)[i] = (uint8_t)zab_prng_next(&((zab_sim_host *)arg)->sim->prng);
    }
    return ZAB_OK;
}

static void host_drive(void *arg)
{
    zab_sim *sim = ((zab_sim_host *)arg)->sim;
    zab_sim_step(sim, sim->now_us + DRIVE_MAX_US);
}

int zab_sim_host_init(zab_sim_host *host, zab_sim *sim, uint32_t id)
{
    /* libc's allocator ignores its argument, so a result may outlive the simulation. */
    bool own_heap = sim->options.env != NULL;
    *host = (zab_sim_host){.member.id = id,
                           .sim = sim,
                           .env = {.size = sizeof host->env,
                                   .arg = host,
                                   .reallocate = own_heap ? host_reallocate : sim->env.reallocate,
                                   .log = host_log,
                                   .now_us = host_now_us,
                                   .wall_ms = host_wall_ms,
                                   .random = host_random,
                                   .drive = host_drive},
                           .start_us = sim->now_us};
    host->files = zab_sim_storage_new(&host->env, zab_prng_next(&sim->prng));
    return host->files != NULL ? ZAB_OK : ZAB_ENOMEM;
}

static void wake(void *arg)
{
    zab_sim_host *host = arg;
    zab_sim *sim = host->sim;
    host->turn_us = zab_min(host->turn_us, sim->now_us + 1 + zab_sim_below(sim, SCHEDULING_MAX_US));
}

static void on_status(void *arg, const zab_status *status)
{
    zab_sim_host *host = arg;
    zab_sim *sim = host->sim;
    host->leading_epoch = status->role == ZAB_LEADING ? status->epoch : 0;
    if (status->role == ZAB_HALTED) {
        sim->halt_error = sim->halt_error != ZAB_OK ? sim->halt_error : status->error;
        zab_sim_note(sim, status->id, "halts: %s", status->why.text);
    } else if (status->role == ZAB_LOOKING) {
        zab_sim_note(sim, status->id, "looks for a leader");
    } else if (status->role == ZAB_LEADING) {
        zab_sim_note(sim, status->id, "leads epoch %" PRIu32, status->epoch);
    } else {
        zab_sim_note(sim, status->id, "follows m%" PRIu32 " in epoch %" PRIu32, status->leader,
                     status->epoch);
    }
    if (sim->options.on_status != NULL) {
        sim->options.on_status(host->member.service, status);
    }
}

/* `machine` is NULL for the tree. */
static int open_replica(zab_sim_host *host, const zab_machine *machine, zab_reason *why)
{
    zab_sim *sim = host->sim;
    zab_sim_member *member = &host->member;
    zab_file_storage_options files = {.size = sizeof files,
                                      .env = &host->env,
                                      .id = member->id,
                                      .segment_bytes = SEGMENT_BYTES,
                                      .wake = wake,
                                      .wake_arg = host};
    zab_storage storage;
    int error = zab_sim_storage_open(host->files, &files, &storage, why);
    if (error != ZAB_OK) {
        return error;
    }
    zab_transport transport;
    (void)zab_sim_net_join(sim->net, member->id, &transport); /* the id is valid and free */
    zab_member members[ZAB_VOTERS_MAX];
    for (uint32_t i = 0; i < sim->options.members; i++) {
        members[i] = (zab_member){.id = i + 1};
    }
    zab_broadcast_options options = {.size = sizeof options,
                                     .env = &host->env,
                                     .id = member->id,
                                     .members = members,
                                     .member_count = sim->options.members,
                                     .transport = &transport,
                                     .storage = &storage,
                                     .machine = machine,
                                     .on_status = on_status,
                                     .wake = wake,
                                     .arg = host,
                                     .timeout_ms = sim->options.timeout_ms,
                                     .snapshot_bytes = sim->options.snapshot_bytes};
    if (machine != NULL) {
        return zab_broadcast_open(&options, &member->broadcast, why);
    }
    error = zab_tree_open(&options, &sim->tree, &member->tree, why);
    member->broadcast = error == ZAB_OK ? zab_tree_broadcast(member->tree) : NULL;
    return error;
}

/* The world is cut off first, so the callbacks that closing runs can only free memory. */
static void end_process(zab_sim_host *host, bool lost_power)
{
    zab_sim *sim = host->sim;
    zab_sim_member *member = &host->member;
    member->crashed = true;
    host->leading_epoch = 0;
    if (member->broadcast != NULL) {
        if (lost_power) {
            zab_sim_net_vanish(sim->net, member->id);
        }
        zab_sim_storage_die(host->files);
        (void)(member->tree != NULL ? zab_tree_close(member->tree)
                                    : zab_broadcast_close(member->broadcast));
        member->tree = NULL;
        member->broadcast = NULL;
    }
    zab_sim_storage_reboot(host->files, lost_power);
    if (sim->options.stop != NULL) {
        sim->options.stop(sim->options.arg, member);
    }
}

static int begin_process(zab_sim_host *host, zab_reason *why)
{
    const zab_sim_options *options = &host->sim->options;
    zab_sim_member *member = &host->member;
    zab_machine machine = {.size = sizeof machine};
    int error = options->machine != NULL ? options->machine(options->arg, member, &machine) : 0;
    if (error != ZAB_OK) {
        return ZAB_FAIL(why, error, "`machine` failed: %s", zab_error_text(error));
    }
    error = open_replica(host, options->machine != NULL ? &machine : NULL, why);
    if (error != ZAB_OK || options->start == NULL) {
        return error;
    }
    error = options->start(options->arg, member);
    return error != ZAB_OK ? ZAB_FAIL(why, error, "`start` failed: %s", zab_error_text(error))
                           : ZAB_OK;
}

static void set_in_transit(zab_sim_host *host, bool in_transit)
{
    host->in_transit = in_transit;
    host->sim->depth = in_transit ? host->sim->depth + 1 : host->sim->depth - 1;
}

static int start(zab_sim_host *host, zab_reason *why)
{
    zab_sim *sim = host->sim;
    uint32_t id = host->member.id;
    zab_sim_note(sim, id, "starts");
    host->member = (zab_sim_member){.id = id, .env = &host->env};
    host->start_us = host->disk_us = ZAB_NEVER;
    host->turn_us = sim->now_us;
    host->resume_us = 0;
    set_in_transit(host, true);
    int error = begin_process(host, why);
    if (error != ZAB_OK) {
        zab_explain(why, "member %" PRIu32 " cannot start: %s", id, why->text);
        zab_sim_note(sim, id, "exits: %s", why->text);
        end_process(host, false);
    }
    set_in_transit(host, false);
    return error;
}

int zab_sim_restart(zab_sim *sim, uint32_t id)
{
    zab_sim_host *host = zab_sim_host_of(sim, id);
    if (host == NULL || sim->closing) {
        return ZAB_EINVAL;
    }
    if (host->member.broadcast != NULL || host->in_transit) {
        return ZAB_EINUSE;
    }
    return start(host, &(zab_reason){""});
}

int zab_sim_crash(zab_sim *sim, uint32_t id, zab_sim_fault how)
{
    zab_sim_host *host = zab_sim_host_of(sim, id);
    if (host == NULL || (how != ZAB_SIM_CRASH && how != ZAB_SIM_POWER_LOSS)) {
        return ZAB_EINVAL;
    }
    if (host->in_turn || host->in_transit) {
        return ZAB_EDEADLOCK;
    }
    if (host->member.broadcast == NULL) {
        return ZAB_ECLOSED;
    }
    zab_sim_note(sim, id, "%s",
                 sim->closing           ? "ends"
                 : how == ZAB_SIM_CRASH ? "crashes"
                                        : "loses power");
    set_in_transit(host, true);
    end_process(host, how == ZAB_SIM_POWER_LOSS);
    set_in_transit(host, false);
    return ZAB_OK;
}

static uint64_t turn_due_us(const zab_sim_host *host)
{
    return zab_min(host->turn_us, zab_sim_net_due_us(host->sim->net, host->member.id));
}

/* One whose callback waits on another member stands still meanwhile, as its thread would. */
uint64_t zab_sim_host_due_us(const zab_sim_host *host)
{
    if (host->member.broadcast == NULL) {
        return host->sim->closing ? ZAB_NEVER : host->start_us;
    }
    if (host->in_turn || host->member.crashed) {
        return ZAB_NEVER;
    }
    return host->resume_us != 0 ? host->resume_us : zab_min(turn_due_us(host), host->disk_us);
}

static void take_turn(zab_sim_host *host)
{
    host->turn_us = ZAB_NEVER;
    host->in_turn = true;
    uint64_t deadline_us = zab_broadcast_process(host->member.broadcast);
    host->in_turn = false;
    host->turn_us = zab_min(host->turn_us, zab_max(deadline_us, host->sim->now_us + 1));
}

void zab_sim_host_run(zab_sim_host *host)
{
    zab_sim *sim = host->sim;
    if (host->member.broadcast == NULL) {
        zab_reason why = {""};
        int error = start(host, &why);
        if (error != ZAB_OK) {
            sim->start_error = error;
            sim->start_why = why;
            host->start_us = sim->now_us + RETRY_US;
        }
        return;
    }
    if (host->resume_us != 0) {
        host->resume_us = 0;
        zab_sim_note(sim, host->member.id, "resumes");
    } else if (host->disk_us <= sim->now_us) {
        host->disk_us = ZAB_NEVER;
        zab_sim_storage_step(host->files);
    } else {
        take_turn(host);
    }
    if (host->disk_us == ZAB_NEVER && zab_sim_storage_has_work(host->files)) {
        host->disk_us = sim->now_us + DISK_MIN_US + zab_sim_below(sim, DISK_SPREAD_US);
    }
}
