/* The simulated servers, and the choice of what runs next.
 *
 * Each step does the one thing that is due first, on the lowest id if several are. All chance comes
 * from seeded generators, so the same seed and calls give the same run. That also means that one
 * draw more or less here changes the history of every seed.
 *
 * Nobody can tell how often a storage request will flush until it has run. So it runs at once, and
 * then its lane stays busy, and its completion is held back, for the time of those flushes. */
#include "test/kit/scheduler.h"

#include <string.h>

enum { SCHEDULING_MAX_US = 40, DISK_MIN_US = 10 };

#define WALL_START_MS INT64_C(1700000000000)

/* Both conversions take whole seconds apart, so that no product overflows in a long run. */
static uint64_t server_now_us(void *arg)
{
    const zab_sim_server *server = arg;
    uint64_t now_us = server->world->now_us;
    return server->clock_base_us + now_us / ZAB_SIM_MILLION * server->clock_rate_ppm +
           now_us % ZAB_SIM_MILLION * server->clock_rate_ppm / ZAB_SIM_MILLION;
}

uint64_t zab_sim_true_time_us(const zab_sim_server *server, uint64_t clock_us)
{
    if (clock_us == ZAB_NEVER) {
        return ZAB_NEVER;
    }
    uint64_t rate = server->clock_rate_ppm;
    uint64_t elapsed = zab_max(clock_us, server->clock_base_us) - server->clock_base_us;
    return elapsed / rate * ZAB_SIM_MILLION + (elapsed % rate * ZAB_SIM_MILLION + rate - 1) / rate;
}

int64_t zab_sim_wall_ms(const zab_sim_server *server, uint64_t true_us)
{
    return WALL_START_MS + server->wall_offset_ms + (int64_t)(true_us / ZAB_SIM_MS);
}

static int64_t server_wall_ms(void *arg)
{
    return zab_sim_wall_ms(arg, ((zab_sim_server *)arg)->world->now_us);
}

static int server_random(void *arg, void *out, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        ((uint8_t *)out)[i] = (uint8_t)zab_prng_next(&((zab_sim_server *)arg)->world->prng);
    }
    return ZAB_OK;
}

static uint64_t server_memory_bytes(void *arg)
{
    return ((const zab_sim_server *)arg)->memory_bytes;
}

void zab_sim_add_server(zab_sim_world *world, zab_sim_server *server, zab_env env)
{
    *server = (zab_sim_server){.world = world,
                               .id = ++world->count,
                               .env = {.size = sizeof env,
                                       .arg = server,
                                       .reallocate = env.reallocate,
                                       .log = env.log,
                                       .now_us = server_now_us,
                                       .wall_ms = server_wall_ms,
                                       .random = server_random,
                                       .drive = env.drive,
                                       .memory_bytes = server_memory_bytes},
                               .memory_bytes = UINT64_C(16) << 30,
                               .clock_rate_ppm = ZAB_SIM_MILLION,
                               .restart_us = ZAB_NEVER};
    world->servers[server->id] = server;
}

static void wake(void *arg)
{
    zab_sim_server *server = arg;
    uint64_t delay_us = 1 + zab_sim_below(server->world, SCHEDULING_MAX_US);
    server->turn_us = zab_min(server->turn_us, server->world->now_us + delay_us);
}

static int storage_load(void *self, zab_sink head, zab_sink log, zab_stored *stored,
                        zab_reason *why)
{
    const zab_storage *files = &((zab_sim_server *)self)->files;
    return files->load(files->self, head, log, stored, why);
}

static void storage_submit(void *self, zab_storage_request *request)
{
    const zab_storage *files = &((zab_sim_server *)self)->files;
    files->submit(files->self, request);
}

static zab_storage_request *storage_next(void *self)
{
    return zab_requests_shift(&((zab_sim_server *)self)->completed);
}

static void storage_close(void *self)
{
    const zab_storage *files = &((zab_sim_server *)self)->files;
    files->close(files->self);
}

int zab_sim_boot(zab_sim_server *server, zab_broadcast_options *options, zab_reason *why)
{
    server->restart_us = ZAB_NEVER;
    server->lane_us[ZAB_LANE_LOG] = server->lane_us[ZAB_LANE_SNAPSHOT] = ZAB_NEVER;
    server->paused_until_us = 0;
    server->turn_us = server->world->now_us;
    zab_file_storage_options files = {.size = sizeof files,
                                      .env = &server->env,
                                      .id = server->id,
                                      .segment_bytes = server->world->segment_bytes,
                                      .wake = wake,
                                      .wake_arg = server};
    server->storage = (zab_storage){sizeof(zab_storage), server,       storage_load,
                                    storage_submit,      storage_next, storage_close};
    *options = (zab_broadcast_options){.size = sizeof *options,
                                       .env = &server->env,
                                       .id = server->id,
                                       .transport = &server->transport,
                                       .storage = &server->storage,
                                       .wake = wake,
                                       .arg = server};
    int error =
        zab_file_storage_open_on(&files, zab_sim_disk_seam(server->disk), &server->files, why);
    if (error == ZAB_OK) {
        /* This cannot fail, since the id is valid and free. */
        (void)zab_sim_net_join(server->world->net, server->id, &server->transport);
    }
    return error;
}

/* Closing sends nothing, so to the others it is a crash. */
void zab_sim_stop(zab_sim_server *server)
{
    if (server->broadcast != NULL) {
        server->broadcast = NULL;
        server->world->hooks.close(server);
    }
    server->completed = (zab_requests){0};
    memset(server->flushing, 0, sizeof server->flushing);
    zab_sim_disk_crash(server->disk);
}

/* The disk dies first, so that closing cannot mark the log's end as clean. */
void zab_sim_kill(zab_sim_server *server, bool loses_power)
{
    if (server->broadcast != NULL && loses_power) {
        zab_sim_net_vanish(server->world->net, server->id);
    }
    zab_sim_disk_die(server->disk);
    zab_sim_stop(server);
    if (loses_power) {
        zab_sim_disk_lose_power(server->disk);
    }
}

void zab_sim_schedule_lanes(zab_sim_server *server)
{
    zab_sim_world *world = server->world;
    for (int lane = 0; lane < ZAB_LANES; lane++) {
        bool idle = server->lane_us[lane] == ZAB_NEVER && server->flushing[lane].request == NULL;
        if (idle && zab_file_storage_runnable(&server->files, (zab_lane)lane)) {
            server->lane_us[lane] =
                world->now_us + DISK_MIN_US + zab_sim_below(world, world->disk_max_us);
        }
    }
}

static uint64_t lane_due_us(const zab_sim_server *server, zab_lane lane)
{
    const zab_sim_flushing *work = &server->flushing[lane];
    if (work->request == NULL) {
        return zab_max(server->lane_us[lane], server->stalled_until_us);
    }
    if (work->follows_other || (work->flushes > 0 && server->flush_us == ZAB_NEVER)) {
        return ZAB_NEVER;
    }
    return work->since_us + work->flushes * server->flush_us;
}

/* Runs the lane's next request, or completes the one that has been flushing. */
static void run_lane(zab_sim_server *server, zab_lane lane)
{
    uint64_t now_us = server->world->now_us;
    zab_sim_flushing *work = &server->flushing[lane];
    zab_sim_flushing *other = &server->flushing[ZAB_LANES - 1 - lane];
    if (work->request != NULL) {
        wake(server);
    } else {
        uint64_t flushes_before = server->disk->flushes;
        server->lane_us[lane] = ZAB_NEVER;
        if (!zab_file_storage_run(&server->files, lane)) {
            return;
        }
        work->request = server->files.next(server->files.self);
        work->since_us = now_us;
        work->flushes = server->disk->flushes - flushes_before;
        /* This is the order that the file storage keeps between its lanes. */
        work->follows_other = other->request != NULL && (zab_op_is_barrier(other->request->op) ||
                                                         zab_op_passes_nothing(work->request->op));
    }
    if (lane_due_us(server, lane) <= now_us) {
        zab_requests_push(&server->completed, work->request);
        work->request = NULL;
        if (other->follows_other) {
            other->follows_other = false;
            other->since_us = now_us;
        }
    }
}

static uint64_t turn_due_us(const zab_sim_server *server)
{
    if (server->in_turn) {
        return ZAB_NEVER;
    }
    return zab_min(server->turn_us, zab_sim_net_due_us(server->world->net, server->id));
}

static uint64_t due_us(const zab_sim_server *server)
{
    if (server->broadcast == NULL) {
        return server->restart_us;
    }
    uint64_t disk_us =
        zab_min(lane_due_us(server, ZAB_LANE_LOG), lane_due_us(server, ZAB_LANE_SNAPSHOT));
    return zab_max(zab_min(turn_due_us(server), disk_us), server->paused_until_us);
}

static void take_turn(zab_sim_server *server)
{
    server->turn_us = ZAB_NEVER;
    server->in_turn = true;
    uint64_t deadline_us = zab_sim_true_time_us(server, zab_broadcast_process(server->broadcast));
    server->in_turn = false;
    server->turn_us = zab_min(server->turn_us, zab_max(deadline_us, server->world->now_us + 1));
}

static void run_server(zab_sim_server *server)
{
    const zab_sim_world *world = server->world;
    bool takes_turn = server->broadcast != NULL && turn_due_us(server) <= world->now_us;
    if (takes_turn) {
        take_turn(server);
    } else if (server->broadcast == NULL) {
        world->hooks.start(server);
    } else {
        bool log_is_due = lane_due_us(server, ZAB_LANE_LOG) <= world->now_us;
        run_lane(server, log_is_due ? ZAB_LANE_LOG : ZAB_LANE_SNAPSHOT);
    }
    if (world->hooks.after_step != NULL) {
        world->hooks.after_step(server, takes_turn);
    }
    if (server->broadcast != NULL) {
        zab_sim_schedule_lanes(server);
    }
}

bool zab_sim_world_step(zab_sim_world *world, uint64_t end_us)
{
    zab_sim_server *next = NULL;
    uint64_t next_us = end_us;
    for (uint32_t id = 1; id <= world->count; id++) {
        uint64_t at_us = due_us(world->servers[id]);
        if (at_us < next_us) {
            next = world->servers[id];
            next_us = at_us;
        }
    }
    world->now_us = zab_max(world->now_us, next_us);
    if (next != NULL) {
        run_server(next);
    }
    return next != NULL;
}

void zab_sim_shape_links(zab_sim_world *world, uint32_t a, uint32_t b, zab_sim_shape shape)
{
    for (uint32_t other = 1; other <= world->count; other++) {
        if (b == 0 || other == b) {
            zab_sim_net_shape(world->net, a, other, shape);
        }
    }
}

uint64_t zab_sim_draw_flush_us(zab_sim_world *world)
{
    return 100 * ZAB_SIM_MS + zab_sim_below(world, 4900 * ZAB_SIM_MS >> zab_sim_below(world, 5));
}

zab_sim_shape zab_sim_draw_shape(zab_sim_world *world)
{
    uint64_t period_us = 2 * ZAB_SIM_SECOND + zab_sim_below(world, 6 * ZAB_SIM_SECOND);
    switch (zab_sim_below(world, 3)) {
    case 0:
        return (zab_sim_shape){.bytes_per_s = UINT64_C(2000) << zab_sim_below(world, 6)};
    case 1:
        return (zab_sim_shape){.silent_us = zab_sim_below(world, period_us / 2),
                               .silent_every_us = period_us};
    default:
        return (zab_sim_shape){.reset_every_us = period_us / 2};
    }
}
