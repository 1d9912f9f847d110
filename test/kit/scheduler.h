/* The one simulator, on which both <zab/sim.h> and the seeds and scripts of test/sim run.
 *
 * A world is a virtual clock, a seeded generator, a network and some servers. A server has a clock
 * and a disk of its own, and runs one replica at a time. The world's owner decides what a replica
 * is, through the hooks, and causes faults by setting the times in a server. */
#ifndef TEST_KIT_SCHEDULER_H
#define TEST_KIT_SCHEDULER_H

#include "log/file_storage.h"
#include "log/request.h"
#include "test/kit/sim_disk.h"
#include "test/kit/sim_net.h"
#include "zab/base/prng.h"

#include <zab/broadcast.h>

enum { ZAB_SIM_IDS = ZAB_MEMBERS_MAX + 1, ZAB_SIM_MILLION = 1000000 };

#define ZAB_SIM_MS UINT64_C(1000)
#define ZAB_SIM_SECOND UINT64_C(1000000)

typedef struct zab_sim_world zab_sim_world;

/* A storage request that has run, and whose flushes are taking their time. */
typedef struct zab_sim_flushing {
    zab_storage_request *request; /* NULL if the lane is free */
    uint64_t since_us;
    uint64_t flushes;
    bool follows_other; /* its time starts when the other lane's request completes */
} zab_sim_flushing;

/* The argument of its environment and of its replica's callbacks. An owner makes it the first field
 * of a struct of its own. All times but `clock_base_us` are on the world's clock. */
typedef struct zab_sim_server {
    zab_sim_world *world;
    uint32_t id;
    zab_env env;
    zab_sim_disk *disk;
    zab_broadcast *broadcast; /* NULL while it is down; the owner sets it after a boot */

    /* The owner may set these at any time. A boot ends a pause and calls off a restart. */
    uint64_t clock_base_us;
    uint64_t clock_rate_ppm;
    int64_t wall_offset_ms;
    uint64_t memory_bytes;     /* that its env reports */
    uint64_t flush_us;         /* for each flush, those under way too; ZAB_NEVER hangs them */
    uint64_t stalled_until_us; /* no storage request begins before this */
    uint64_t paused_until_us;
    uint64_t restart_us; /* while it is down; ZAB_NEVER to leave it so */

    /* What the replica is opened on. `storage` is `files` with its completions held back. */
    zab_transport transport;
    zab_storage storage;
    zab_storage files;

    bool in_turn; /* its `process` is on the stack */
    uint64_t turn_us;
    uint64_t lane_us[ZAB_LANES];
    zab_sim_flushing flushing[ZAB_LANES];
    zab_requests completed;
} zab_sim_server;

typedef struct zab_sim_hooks {
    /* `restart_us` has come. Boots the server and opens a replica on it. */
    void (*start)(zab_sim_server *server);
    /* Closes the replica of a server that is being killed. */
    void (*close)(zab_sim_server *server);
    /* Optional. The server has started, taken a turn or run a storage request. */
    void (*after_step)(zab_sim_server *server, bool took_turn);
} zab_sim_hooks;

/* The owner fills in all but the servers. */
struct zab_sim_world {
    zab_sim_hooks hooks;
    zab_prng prng;
    uint64_t now_us;
    uint64_t disk_max_us; /* the longest wait of a storage request, apart from its flushes */
    size_t segment_bytes;
    zab_sim_net *net;
    uint32_t count;
    zab_sim_server *servers[ZAB_SIM_IDS]; /* by id */
};

static inline uint64_t zab_sim_below(zab_sim_world *world, uint64_t bound)
{
    return zab_prng_below(&world->prng, bound);
}

/* Adds a server with the next id, down and with a true clock. `env` has its allocator, log and
 * `drive`. The owner then gives it a disk, and frees that in the end. */
void zab_sim_add_server(zab_sim_world *world, zab_sim_server *server, zab_env env);

/* Opens the storage and the transport of a server that is down, and fills in the part of `options`
 * that names them and the server. Opening a replica with those hands both over. */
int zab_sim_boot(zab_sim_server *server, zab_broadcast_options *options, zab_reason *why);
/* Closes the replica, if there is one, and leaves the disk as a crash or a power loss would. */
void zab_sim_kill(zab_sim_server *server, bool loses_power);
/* The same, but the storage is closed on a living disk: a clean stop. */
void zab_sim_stop(zab_sim_server *server);

/* Does the next thing that is due before `end_us`, or moves the clock there and returns false. It
 * may be called inside a step: a server whose turn is on the stack waits, and its disk goes on. */
bool zab_sim_world_step(zab_sim_world *world, uint64_t end_us);
/* Gives a time to the storage requests that can run. Every step of the server ends with this. */
void zab_sim_schedule_lanes(zab_sim_server *server);

/* The world's time at which the server's clock shows `clock_us`. */
uint64_t zab_sim_true_time_us(const zab_sim_server *server, uint64_t clock_us);
/* What the server's wall clock, as it is set now, shows at a time of the world. */
int64_t zab_sim_wall_ms(const zab_sim_server *server, uint64_t true_us);

/* Shapes the links between a server and one other, or all others if `b` is 0. */
void zab_sim_shape_links(zab_sim_world *world, uint32_t a, uint32_t b, zab_sim_shape shape);
/* A slow flush, of 0.1 to 5 s. */
uint64_t zab_sim_draw_flush_us(zab_sim_world *world);
/* A link that is thin, often silent, or often reset. */
zab_sim_shape zab_sim_draw_shape(zab_sim_world *world);

#endif
