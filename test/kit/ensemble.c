/* Opens, runs and closes a host's simulation.
 *
 * Time passes only in `step`, which zab_sim_run calls, and blocking calls too, through the `drive`
 * of a member's environment. `depth` counts the calls on the stack that may call the host, so that
 * a callback cannot run or close the simulation under them. */
#include "test/kit/ensemble.h"

#include <inttypes.h>

enum {
    MEMBERS_DEFAULT = 3,
    SNAPSHOT_DEFAULT_BYTES = 16 << 10,
    SEGMENT_BYTES = 16 << 10,
    BLOCK_BYTES = 512,
    DISK_MAX_US = 500,
    DRIVE_MAX_US = 1000 /* so that a wait with a time-out ends on time */
};

/* Does the next thing that is due by `end_us`, or moves the clock there and returns false. */
static bool step(zab_sim *sim, uint64_t end_us)
{
    uint64_t fault_us = zab_sim_faults_due_us(sim);
    sim->depth++;
    bool stepped = zab_sim_world_step(&sim->world, zab_min(fault_us, end_us));
    if (!stepped && fault_us <= end_us) {
        zab_sim_faults_run(sim);
        stepped = true;
    }
    sim->depth--;
    return stepped;
}

int zab_sim_run(zab_sim *sim, uint32_t limit_ms, bool (*until)(void *arg), void *arg)
{
    if (sim == NULL || sim->depth > 0) {
        return sim == NULL ? ZAB_EINVAL : ZAB_EDEADLOCK;
    }
    uint64_t end_us = sim->world.now_us + limit_ms * ZAB_SIM_MS;
    bool held = false;
    sim->depth++;
    for (bool more = true; sim->halt_error == ZAB_OK; more = step(sim, end_us)) {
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
    return sim->world.now_us;
}

static void *member_reallocate(void *arg, void *memory, size_t size)
{
    const zab_env *env = &((zab_sim_process *)arg)->sim->env;
    return env->reallocate(env->arg, memory, size);
}

static void member_log(void *arg, zab_log_level level, const char *line)
{
    (void)level;
    const zab_sim_process *process = arg;
    zab_sim_note(process->sim, process->server.id, "logs: %s", line);
}

static void member_drive(void *arg)
{
    zab_sim *sim = ((zab_sim_process *)arg)->sim;
    step(sim, sim->world.now_us + DRIVE_MAX_US);
}

static int read_options(zab_sim_options *options, const zab_sim_options *given, zab_reason *why)
{
    int error = zab_options_copy(options, sizeof *options, given, "zab_sim_options", why);
    if (error != ZAB_OK) {
        return error;
    }
    options->members = options->members != 0 ? options->members : MEMBERS_DEFAULT;
    options->snapshot_bytes =
        options->snapshot_bytes != 0 ? options->snapshot_bytes : SNAPSHOT_DEFAULT_BYTES;
    if (options->members > ZAB_VOTERS_MAX) {
        return ZAB_FAIL(why, ZAB_EINVAL, "a simulation has at most %d members, not %" PRIu32,
                        ZAB_VOTERS_MAX, options->members);
    }
    if ((uint64_t)options->members + options->observers + options->spares > ZAB_MEMBERS_MAX) {
        return ZAB_FAIL(why, ZAB_EINVAL, "members, observers and spares exceed %d",
                        ZAB_MEMBERS_MAX);
    }
    return ZAB_OK;
}

/* Returns false if memory runs out. */
static bool build_world(zab_sim *sim)
{
    const zab_sim_options *options = &sim->options;
    zab_sim_world *world = &sim->world;
    *world =
        (zab_sim_world){.hooks = {.start = zab_sim_process_start, .close = zab_sim_process_close},
                        .prng = {options->seed},
                        .now_us = ZAB_SIM_SECOND,
                        .disk_max_us = DISK_MAX_US,
                        .segment_bytes = SEGMENT_BYTES};
    /* libc's allocator ignores its argument, so a result may outlive the simulation. */
    zab_env env = {.reallocate = options->env != NULL ? member_reallocate : sim->env.reallocate,
                   .log = member_log,
                   .drive = member_drive};
    for (uint32_t id = 1; id <= options->members + options->observers + options->spares; id++) {
        zab_sim_server *server = &sim->processes[id].server;
        sim->processes[id].sim = sim;
        zab_sim_add_server(world, server, env);
        server->restart_us = world->now_us;
        server->flush_us = options->flush_ms * ZAB_SIM_MS;
        server->disk = zab_sim_disk_new(&server->env, zab_prng_next(&world->prng), BLOCK_BYTES);
        if (server->disk == NULL) {
            return false;
        }
    }
    /* No clock drifts here, so any member's will do for the network. */
    zab_sim_net_options net = {.env = &world->servers[1]->env, .seed = zab_prng_next(&world->prng)};
    return zab_sim_net_open(&net, &world->net) == ZAB_OK;
}

static int start_all(zab_sim *sim, zab_reason *why)
{
    int error =
        zab_options_copy(&sim->tree, sizeof sim->tree, sim->options.tree, "zab_tree_options", why);
    if (error != ZAB_OK) {
        return error;
    }
    if (!build_world(sim)) {
        return ZAB_FAIL(why, ZAB_ENOMEM, "no memory for the simulation");
    }
    /* All are due at once, so a `start` that waits for a quorum has the others started meanwhile.
     */
    for (uint32_t id = 1; id <= sim->world.count; id++) {
        while (sim->start_error == ZAB_OK && sim->world.servers[id]->restart_us != ZAB_NEVER) {
            step(sim, sim->world.now_us + 1);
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
    zab_sim_options copy;
    zab_env env;
    int error = read_options(&copy, options, why);
    if (error != ZAB_OK || (error = zab_env_init(&env, copy.env, why)) != ZAB_OK) {
        return error;
    }
    *sim = zab_alloc(&env, sizeof **sim);
    if (*sim == NULL) {
        return ZAB_FAIL(why, ZAB_ENOMEM, "no memory for the simulation");
    }
    zab_sim *fresh = *sim;
    *fresh = (zab_sim){.env = env, .options = copy, .heal_us = ZAB_NEVER, .fault_us = ZAB_NEVER};
    error = start_all(fresh, why);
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
    for (uint32_t id = 1; id <= sim->world.count; id++) {
        (void)zab_sim_crash(sim, id, ZAB_SIM_CRASH);
    }
    for (uint32_t id = 1; id <= sim->world.count; id++) {
        zab_sim_disk_free(sim->world.servers[id]->disk);
    }
    zab_sim_net_close(sim->world.net);
    zab_env env = sim->env;
    zab_free(&env, sim);
    return ZAB_OK;
}
