/* Continuous watches on the registers. A reader moves from member to member, each time resuming
 * where it was, and all that it gets, joined, must be exactly the committed history. */
#include "test/sim/clients.h"

#include <inttypes.h>

typedef struct sighting {
    reader *who;
    sim_member *member;
    zab_event_type type; /* 0 for the result of the request */
    int error;
    zab_zxid zxid;
    uint32_t reg; /* REGISTERS for another znode */
    uint32_t value;
    int32_t version;
    bool more;
    bool is_repairing; /* the member, after it has diverged */
} sighting;

static void sight(const stream *watch, sighting seen)
{
    clients *all = watch->member->sim->work;
    if (watch->who->stream == watch) {
        seen.who = watch->who;
        seen.member = watch->member;
        seen.is_repairing = watch->member->seen.repaired == seen.zxid;
        zab_put_raw(&all->sightings, &seen, sizeof seen);
    }
}

static void on_event(void *arg, const zab_event *event)
{
    const stream *watch = arg;
    secrets_check_event(watch->handle, event);
    bool is_register =
        event->stat != NULL && strncmp(event->path, "/r", 2) == 0 && strlen(event->path) == 3;
    sight(arg, (sighting){.type = event->type,
                          .zxid = event->zxid,
                          .reg = is_register ? (uint32_t)(event->path[2] - '0') : REGISTERS,
                          .value = event->size >= 4 ? zab_load_u32(event->data) : 0,
                          .version = event->stat != NULL ? event->stat->version : 0,
                          .more = event->more});
}

static void on_added(void *arg, const zab_result *result)
{
    sight(arg, (sighting){.error = result->error, .zxid = result->zxid});
}

/* The first watches the whole tree, the second a range of the root's children, the third one znode.
 */
static bool covers(const clients *all, const reader *who, uint32_t reg)
{
    return reg >= (uint32_t)(who - all->readers);
}

void continuous_act(actor *h)
{
    static const zab_range range = {.from = "r1", .prefix = "r"};
    clients *all = h->member->sim->work;
    size_t which = sim_below(all->sim, READERS);
    reader *who = &all->readers[which];
    continuous_check(all);
    if (all->stream_count == STREAMS_MAX) {
        return;
    }
    if (who->stream != NULL && who->stream->handle->session != NULL &&
        sim_is_awake(who->stream->member)) {
        zab_op remove = {ZAB_REMOVE_WATCH, .watch = on_event, .watch_arg = who->stream};
        (void)zab_submit(who->stream->handle->session, &remove, NULL, NULL);
    }
    who->stream = &all->streams[all->stream_count++];
    *who->stream = (stream){who, h, h->member};
    zab_op add = {ZAB_ADD_WATCH,
                  ZAB_CONTINUOUS | (which == 0 ? ZAB_RECURSIVE : 0),
                  which == 2 ? "/r2" : "/",
                  .watch = on_event,
                  .watch_arg = who->stream,
                  .since = zab_max(who->position, 1),
                  .range = which == 1 ? &range : NULL};
    (void)zab_submit(h->session, &add, on_added, who->stream);
}

static void check_nothing_missed(const clients *all, const sighting *seen)
{
    reader *who = seen->who;
    for (uint32_t reg = 0; reg < REGISTERS; reg++) {
        SIM_CHECK(seen->member,
                  !covers(all, who, reg) || (who->partial >> reg & 1) != 0 ||
                      registers_next_change(all, reg, who->position).zxid > seen->zxid,
                  "a continuous watch reaches %" PRIx64 " without a change of register %" PRIu32,
                  seen->zxid, reg);
    }
    who->position = zab_max(who->position, seen->zxid);
    who->partial = 0;
}

static void check_change(const clients *all, const sighting *seen)
{
    reader *who = seen->who;
    SIM_CHECK(seen->member, seen->zxid > who->position, "a continuous watch repeats %" PRIx64,
              seen->zxid);
    SIM_CHECK(seen->member,
              seen->reg < REGISTERS ? covers(all, who, seen->reg) : who == all->readers,
              "a continuous watch gets a change outside its scope");
    if (seen->reg < REGISTERS) {
        change next = registers_next_change(all, seen->reg, who->position);
        SIM_CHECK(seen->member,
                  next.zxid == seen->zxid && next.value == seen->value &&
                      (who->partial >> seen->reg & 1) == 0 &&
                      (seen->type == ZAB_EVENT_CREATED) == (seen->version == 0),
                  "a continuous watch gets %" PRIx64
                  ", which is not the next change after %" PRIx64,
                  seen->zxid, who->position);
        who->partial |= 1U << seen->reg;
    }
    if (!seen->more) {
        check_nothing_missed(all, seen);
    }
}

void continuous_check(clients *all)
{
    const sighting *seen = (const void *)all->sightings.data;
    for (size_t left = all->sightings.size / sizeof *seen; left > 0; left--, seen++) {
        reader *who = seen->who;
        /* A member that halts in the middle of a new entry leaves it out of the history. */
        if (seen->zxid > sim_last_entry(all->sim) && seen->member->status.role == ZAB_HALTED) {
            who->partial = 0;
        } else if (seen->type == ZAB_EVENT_COMPACTED || seen->error == ZAB_ECOMPACTED) {
            SIM_CHECK(seen->member, seen->zxid + seen->is_repairing > who->position,
                      "a continuous watch is compacted for no reason");
            who->position = seen->zxid;
        } else if (seen->type == ZAB_EVENT_PROGRESS || (seen->type == 0 && seen->error == ZAB_OK)) {
            check_nothing_missed(all, seen);
        } else if (seen->type != 0) {
            check_change(all, seen);
        }
    }
    all->sightings.size = 0;
}
