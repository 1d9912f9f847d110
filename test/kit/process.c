/* The process of a member in a host's simulation: its start, its changes of role and its death,
 * each with a line in the trace.
 *
 * A process is a replica and the host's service on it. It is cut off from its disk and the network
 * before it is closed, so the callbacks that closing runs can only free memory. */
#include "test/kit/ensemble.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

enum { RETRY_US = 1000000, LAST_OPERATIONS_MAX = 4 };

void zab_sim_note(const zab_sim *sim, uint32_t id, const char *format, ...)
{
    if (sim->options.trace == NULL) {
        return;
    }
    zab_reason line;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line.text, sizeof line.text, format, arguments);
    va_end(arguments);
    uint64_t now_us = sim->world.now_us;
    zab_explain(&line, "%4" PRIu64 ".%06" PRIu64 " %s%.0" PRIu32 " %s", now_us / ZAB_SIM_SECOND,
                now_us % ZAB_SIM_SECOND, id != 0 ? "m" : "--", id, line.text);
    sim->options.trace(sim->options.arg, line.text);
}

uint32_t zab_sim_leader(const zab_sim *sim)
{
    uint32_t leader = 0;
    for (uint32_t id = 1; id <= sim->world.count; id++) {
        if (sim->processes[id].leading_epoch > sim->processes[leader].leading_epoch) {
            leader = id;
        }
    }
    return leader;
}

zab_sim_member *zab_sim_get(zab_sim *sim, uint32_t id)
{
    zab_sim_process *process = zab_sim_process_of(sim, id);
    return process != NULL && process->server.broadcast != NULL ? &process->member : NULL;
}

static void on_status(void *arg, const zab_status *status)
{
    zab_sim_process *process = arg;
    zab_sim *sim = process->sim;
    process->leading_epoch = status->role == ZAB_LEADING ? status->epoch : 0;
    if (status->role == ZAB_HALTED) {
        if (sim->halt_error == ZAB_OK) {
            sim->halt_error = status->error;
        }
        zab_sim_note(sim, status->id, "halts: %s", status->why.text);
    } else if (status->role == ZAB_LOOKING) {
        zab_sim_note(sim, status->id, "looks for a leader");
    } else if (status->role == ZAB_REMOVED) {
        zab_sim_note(sim, status->id, "has been removed");
    } else if (status->role == ZAB_LEADING) {
        sim->founded = true;
        zab_sim_note(sim, status->id, "leads epoch %" PRIu32, status->epoch);
    } else {
        zab_sim_note(sim, status->id, "follows m%" PRIu32 " in epoch %" PRIu32, status->leader,
                     status->epoch);
    }
    if (sim->options.on_status != NULL) {
        sim->options.on_status(process->member.service, status);
    }
}

/* `machine` is NULL for a plain tree. */
static int open_replica(zab_sim_process *process, const zab_machine *machine, zab_reason *why)
{
    const zab_sim *sim = process->sim;
    zab_sim_member *member = &process->member;
    zab_broadcast_options options;
    int error = zab_sim_boot(&process->server, &options, why);
    if (error != ZAB_OK) {
        return error;
    }
    /* Founders must list just each other. Once spares may have taken their places, a member lists
     * everyone, so that it finds the leader whatever changes it has missed. */
    uint32_t founders = sim->options.members + sim->options.observers;
    options.join = member->id > founders || (sim->founded && sim->options.spares > 0);
    options.member_count = options.join ? sim->world.count : founders;
    zab_member members[ZAB_MEMBERS_MAX];
    for (uint32_t i = 0; i < options.member_count; i++) {
        members[i] = (zab_member){.id = i + 1, .observer = i >= sim->options.members};
    }
    options.members = members;
    options.machine = machine;
    options.on_status = on_status;
    options.timeout_ms = sim->options.timeout_ms;
    options.snapshot_bytes = sim->options.snapshot_bytes;
    options.read_lease_ms = options.observer_lease_max_ms = sim->options.read_lease_ms;
    options.observer_trust = sim->options.observer_trust;
    options.priority = sim->options.priorities[member->id - 1];
    if (machine != NULL && !sim->options.with_tree) {
        error = zab_broadcast_open(&options, &member->broadcast, why);
    } else if ((error = zab_tree_open(&options, &sim->tree, &member->tree, why)) == ZAB_OK) {
        member->broadcast = zab_tree_broadcast(member->tree);
    }
    process->server.broadcast = member->broadcast;
    return error;
}

/* The process dies within a few disk operations, so perhaps in the middle of a request. */
static void run_last_operations(zab_sim_server *server)
{
    zab_sim_disk_die_after(server->disk, zab_sim_below(server->world, LAST_OPERATIONS_MAX));
    (void)(zab_file_storage_run(&server->files, ZAB_LANE_LOG) ||
           zab_file_storage_run(&server->files, ZAB_LANE_SNAPSHOT));
}

void zab_sim_process_close(zab_sim_server *server)
{
    zab_sim_member *member = &((zab_sim_process *)server)->member;
    (void)(member->tree != NULL ? zab_tree_close(member->tree)
                                : zab_broadcast_close(member->broadcast));
    member->tree = NULL;
    member->broadcast = NULL;
}

static void end_process(zab_sim_process *process, bool loses_power)
{
    const zab_sim_options *options = &process->sim->options;
    process->member.crashed = true;
    process->leading_epoch = 0;
    process->server.paused_until_us = 0;
    if (process->server.broadcast != NULL) {
        run_last_operations(&process->server);
    }
    zab_sim_kill(&process->server, loses_power);
    if (options->stop != NULL) {
        options->stop(options->arg, &process->member);
    }
}

static int begin_process(zab_sim_process *process, zab_reason *why)
{
    const zab_sim_options *options = &process->sim->options;
    zab_sim_member *member = &process->member;
    zab_machine machine = {.size = sizeof machine};
    int error = options->machine != NULL ? options->machine(options->arg, member, &machine) : 0;
    if (error != ZAB_OK) {
        return ZAB_FAIL(why, error, "`machine` failed: %s", zab_error_text(error));
    }
    error = open_replica(process, options->machine != NULL ? &machine : NULL, why);
    if (error != ZAB_OK || options->start == NULL) {
        return error;
    }
    error = options->start(options->arg, member);
    return error != ZAB_OK ? ZAB_FAIL(why, error, "`start` failed: %s", zab_error_text(error))
                           : ZAB_OK;
}

static void set_in_transit(zab_sim_process *process, bool in_transit)
{
    process->in_transit = in_transit;
    process->sim->depth = in_transit ? process->sim->depth + 1 : process->sim->depth - 1;
}

static int start(zab_sim_process *process, zab_reason *why)
{
    uint32_t id = process->server.id;
    process->server.restart_us = ZAB_NEVER;
    if (process->sim->closing) {
        return ZAB_EINVAL;
    }
    zab_sim_note(process->sim, id, "starts");
    process->member = (zab_sim_member){.id = id, .env = &process->server.env};
    set_in_transit(process, true);
    int error = begin_process(process, why);
    if (error != ZAB_OK) {
        zab_explain(why, "member %" PRIu32 " cannot start: %s", id, why->text);
        zab_sim_note(process->sim, id, "exits: %s", why->text);
        end_process(process, false);
    }
    set_in_transit(process, false);
    return error;
}

void zab_sim_process_start(zab_sim_server *server)
{
    zab_sim_process *process = (zab_sim_process *)server;
    zab_reason why = {""};
    int error = start(process, &why);
    if (error != ZAB_OK) {
        process->sim->start_error = error;
        process->sim->start_why = why;
        server->restart_us = server->world->now_us + RETRY_US;
    }
}

int zab_sim_restart(zab_sim *sim, uint32_t id)
{
    zab_sim_process *process = zab_sim_process_of(sim, id);
    if (process == NULL || sim->closing) {
        return zab_sim_refuse(sim, "no member has this id, or the simulation is closing");
    }
    if (process->server.broadcast != NULL || process->in_transit) {
        return ZAB_EINUSE;
    }
    return start(process, &(zab_reason){""});
}

int zab_sim_crash(zab_sim *sim, uint32_t id, zab_sim_fault how)
{
    zab_sim_process *process = zab_sim_process_of(sim, id);
    if (process == NULL || (how != ZAB_SIM_CRASH && how != ZAB_SIM_POWER_LOSS)) {
        return zab_sim_refuse(
            sim, "a crash needs a member's id, and ZAB_SIM_CRASH or ZAB_SIM_POWER_LOSS");
    }
    if (process->server.in_turn || process->in_transit) {
        return ZAB_EDEADLOCK;
    }
    if (process->server.broadcast == NULL) {
        return ZAB_ECLOSED;
    }
    const char *death = how == ZAB_SIM_CRASH ? "crashes" : "loses power";
    zab_sim_note(sim, id, "%s", sim->closing ? "ends" : death);
    set_in_transit(process, true);
    end_process(process, how == ZAB_SIM_POWER_LOSS);
    set_in_transit(process, false);
    return ZAB_OK;
}
