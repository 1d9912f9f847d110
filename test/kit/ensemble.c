/* A simulation's life, its clock and its trace. */
#include "test/kit/ensemble.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

enum { MEMBERS_DEFAULT = 3, SNAPSHOT_DEFAULT_BYTES = 16 << 10, SECOND_US = 1000000 };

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
    zab_explain(&line, "%4" PRIu64 ".%06" PRIu64 " %s%.0" PRIu32 " %s", sim->now_us / SECOND_US,
                sim->now_us % SECOND_US, id != 0 ? "m" : "--", id, line.text);
    sim->options.trace(sim->options.arg, line.text);
}

bool zab_sim_step(zab_sim *sim, uint64_t end_us)
{
    zab_sim_host *next = NULL;
    uint64_t next_us = zab_sim_faults_due_us(sim);
    for (uint32_t id = 1; id <= sim->options.members; id++) {
        uint64_t due_us = zab_sim_host_due_us(&sim->hosts[id]);
        if (due_us < next_us) {
            next = &sim->hosts[id];
            next_us = due_us;
        }
    }
    sim->now_us = zab_max(sim->now_us, zab_min(next_us, end_us));
    if (next_us > end_us || sim->now_us > end_us) {
        return false;
    }
    sim->depth++;
    if (next != NULL) {
        zab_sim_host_run(next);
    } else {
        zab_sim_faults_run(sim);
    }
    sim->depth--;
    return true;
}

int zab_sim_run(zab_sim *sim, uint32_t limit_ms, bool (*until)(void *arg), void *arg)
{
    if (sim == NULL || sim->depth > 0) {
        return sim == NULL ? ZAB_EINVAL : ZAB_EDEADLOCK;
    }
    uint64_t end_us = sim->now_us + (uint64_t)limit_ms * ZAB_SIM_US_PER_MS;
    bool held = false;
    sim->depth++;
    for (bool more = true; sim->halt_error == ZAB_OK; more = zab_sim_step(sim, end_us)) {
        held = until != NULL && until(arg);
        if (held || !more) {
            break;
        }
    }
    sim->depth--;
    int error = sim->halt_error;
    sim->halt_error = ZAB_OK;
    return error == ZAB_OK && until != NULL && !held ? ZAB_ETIMEDOUT : error;
}

uint64_t zab_sim_now_us(const zab_sim *sim)
{
    return sim->now_us;
}

uint32_t zab_sim_leader(const zab_sim *sim)
{
    uint32_t leader = 0;
    for (uint32_t id = 1; id <= sim->options.members; id++) {
        if (sim->hosts[id].leading_epoch > sim->hosts[leader].leading_epoch) {
            leader = id;
        }
    }
    return leader;
}

zab_sim_member *zab_sim_get(zab_sim *sim, uint32_t id)
{
    zab_sim_host *host = zab_sim_host_of(sim, id);
    return host != NULL && host->member.broadcast != NULL && !host->member.crashed ? &host->member
                                                                                   : NULL;
}

static int read_options(zab_sim *sim, const zab_sim_options *given, zab_reason *why)
{
    zab_sim_options *options = &sim->options;
    int error = zab_options_copy(options, sizeof *options, given, "zab_sim_options", why);
    if (error != ZAB_OK) {
        return error;
    }
    if (options->members > ZAB_VOTERS_MAX) {
        return ZAB_FAIL(why, ZAB_EINVAL, "a simulation has at most %d members, not %" PRIu32,
                        ZAB_VOTERS_MAX, options->members);
    }
    options->members = options->members != 0 ? options->members : MEMBERS_DEFAULT;
    options->snapshot_bytes =
        options->snapshot_bytes != 0 ? options->snapshot_bytes : SNAPSHOT_DEFAULT_BYTES;
    sim->prng.state = options->seed;
    error = zab_options_copy(&sim->tree, sizeof sim->tree, options->tree, "zab_tree_options", why);
    return error != ZAB_OK ? error : zab_env_init(&sim->env, options->env, why);
}

static int build(zab_sim *sim, zab_reason *why)
{
    int error = ZAB_OK;
    for (uint32_t id = 1; error == ZAB_OK && id <= sim->options.members; id++) {
        error = zab_sim_host_init(&sim->hosts[id], sim, id);
    }
    zab_sim_net_options net = {.env = &sim->hosts[1].env, .seed = zab_prng_next(&sim->prng)};
    error = error != ZAB_OK ? error : zab_sim_net_open(&net, &sim->net);
    return error != ZAB_OK ? ZAB_FAIL(why, error, "no memory for the simulation") : ZAB_OK;
}

/* All are due at once, so a `start` that waits for a quorum has the others started meanwhile. */
static int start_all(zab_sim *sim, zab_reason *why)
{
    for (uint32_t id = 1; id <= sim->options.members; id++) {
        while (sim->start_error == ZAB_OK && sim->hosts[id].start_us != ZAB_NEVER) {
            zab_sim_step(sim, sim->now_us);
        }
    }
    return sim->start_error != ZAB_OK ? ZAB_FAIL(why, sim->start_error, "%s", sim->start_why.text)
                                      : ZAB_OK;
}

int zab_sim_open(const zab_sim_options *options, zab_sim **sim, zab_reason *why)
{
    if (sim == NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL, "`sim` is NULL");
    }
    *sim = NULL;
    zab_sim draft = {.now_us = SECOND_US, .heal_us = ZAB_NEVER, .fault_us = ZAB_NEVER};
    int error = read_options(&draft, options, why);
    if (error != ZAB_OK) {
        return error;
    }
    zab_sim *fresh = zab_alloc(&draft.env, sizeof draft);
    if (fresh == NULL) {
        return ZAB_FAIL(why, ZAB_ENOMEM, "no memory for the simulation");
    }
    *fresh = draft;
    *sim = fresh;
    error = build(fresh, why);
    error = error != ZAB_OK ? error : start_all(fresh, why);
    if (error != ZAB_OK) {
        (void)zab_sim_close(fresh);
        *sim = NULL;
    }
    return error;
}

int zab_sim_close(zab_sim *sim)
{
    if (sim == NULL || sim->depth > 0) {
        return sim == NULL ? ZAB_OK : ZAB_EDEADLOCK;
    }
    sim->closing = true;
    for (uint32_t id = 1; id <= sim->options.members; id++) {
        (void)zab_sim_crash(sim, id, ZAB_SIM_CRASH);
    }
    for (uint32_t id = 1; id <= sim->options.members; id++) {
        zab_sim_storage_free(sim->hosts[id].files);
    }
    zab_sim_net_close(sim->net);
    zab_env env = sim->env;
    zab_free(&env, sim);
    return ZAB_OK;
}
