/* A pass reads the older snapshot, the newest, and then the committed log. Its replay notes any
 * damage for the saver, which has the state in memory and so needs nothing from the disk.
 *
 * The scrub pins nothing: it skips what has been purged meanwhile. It runs only while the member
 * serves and storage is not known to be damaged, and it gives way to other reads. */
#include "zab/driver/scrub.h"

enum { READS_PER_TIMEOUT = 8, RESTS_PER_PASS = 3 };

static void rest(zab_scrub *scrub)
{
    const zab_context *context = scrub->context;
    uint64_t least_us = context->limits->scrub_rest_timeouts * context->core->settings.timeout_us;
    uint64_t pass_us = scrub->stage != ZAB_SCRUB_RESTING ? context->now_us - scrub->began_us : 0;
    scrub->due_us = context->now_us + zab_max(least_us, RESTS_PER_PASS * pass_us);
    scrub->stage = ZAB_SCRUB_RESTING;
    zab_replay_seek(&scrub->replay, 0, false);
}

/* Moves on if it has finished a snapshot, or if what it stands in is gone. */
static void find_place(zab_scrub *scrub, zab_zxid newest, zab_zxid older)
{
    zab_replay *replay = &scrub->replay;
    zab_zxid base = scrub->context->core->history.base;
    bool is_inside = replay->in_snapshot && replay->position >= base;
    if (scrub->stage == ZAB_SCRUB_SNAPSHOTS && !is_inside) {
        zab_zxid next = older > replay->position && older >= base ? older : newest;
        if (next > replay->position) {
            zab_replay_seek(replay, next, true);
            return;
        }
        scrub->stage = ZAB_SCRUB_LOG;
        zab_replay_seek(replay, base, false);
    } else if (scrub->stage == ZAB_SCRUB_LOG && replay->position < base) {
        zab_replay_seek(replay, base, false);
    }
}

/* Takes what has been read, or starts a read. Returns the cost of what it took. */
static uint64_t read_on(zab_scrub *scrub)
{
    zab_context *context = scrub->context;
    zab_replay *replay = &scrub->replay;
    uint64_t cost = 0;
    do {
        zab_piece piece = {0};
        zab_record record = {0};
        if (replay->in_snapshot ? !zab_replay_piece(replay, &piece)
                                : !zab_replay_record(replay, scrub->end, &record)) {
            break;
        }
        context->metrics.scrubbed_bytes += piece.size + record.bytes.size;
        cost += zab_scrub_cost(context->limits, piece.size + record.bytes.size);
    } while (replay->taken < replay->fetched.size);
    return cost;
}

uint64_t zab_scrub_pump(zab_scrub *scrub, zab_zxid newest, zab_zxid older)
{
    zab_context *context = scrub->context;
    const zab_core *core = context->core;
    if (!scrub->replay.jobs->heals) {
        return ZAB_NEVER;
    }
    bool is_replaced =
        scrub->stage != ZAB_SCRUB_RESTING && scrub->generation != core->log.generation;
    if (scrub->due_us == 0 || is_replaced || context->worn != 0) {
        rest(scrub);
    }
    bool disk_is_busy = scrub->replay.jobs->awaited > 1; /* with more than the writer's request */
    if (!zab_context_has_leader(context) || scrub->replay.job.busy || disk_is_busy) {
        return ZAB_NEVER;
    }
    if (context->now_us < scrub->due_us) {
        return scrub->due_us;
    }
    if (scrub->stage == ZAB_SCRUB_RESTING) {
        scrub->stage = ZAB_SCRUB_SNAPSHOTS;
        scrub->generation = core->log.generation;
        scrub->began_us = context->now_us;
        scrub->end = context->applied;
    }
    find_place(scrub, newest, older);
    scrub->due_us = context->now_us + read_on(scrub) * core->settings.timeout_us /
                                          READS_PER_TIMEOUT / context->limits->scrub_bytes;
    if (scrub->stage == ZAB_SCRUB_LOG && scrub->replay.position >= scrub->end) {
        context->metrics.scrubs++;
        rest(scrub);
    }
    return scrub->replay.job.busy ? ZAB_NEVER : scrub->due_us;
}
