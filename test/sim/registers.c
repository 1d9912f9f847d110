/* Reads, writes and watches a few znodes, and checks every result against their committed history.
 * Each write has a value of its own and each result a zxid, so no search for an order is needed:
 * the history is linearizable if that one order agrees with real time. */
#include "test/sim/clients.h"

#include <inttypes.h>

static const char *const paths[REGISTERS] = {"/r0", "/r1", "/r2"};

typedef struct observation {
    enum { RESULT, PERSISTENT_EVENT, ONE_SHOT_EVENT, GAP, WATCHES_GONE } kind;
    actor *handle;
    request *request;
    uint32_t reg;
    int error;
    zab_zxid zxid;
    zab_stat stat;
    uint32_t value;
} observation;

static clients *clients_of(const actor *h)
{
    return h->member->sim->work;
}

static uint32_t value_of(zab_bytes bytes)
{
    return bytes.size >= 4 ? zab_load_u32(bytes.data) : 0;
}

/* How many changes the register had at `zxid`. */
static size_t changes_through(const clients *all, uint32_t reg, zab_zxid zxid)
{
    const change *changes = (const void *)all->changes[reg].data;
    size_t count = all->changes[reg].size / sizeof *changes;
    while (count > 0 && changes[count - 1].zxid > zxid) {
        count--;
    }
    return count;
}

static change change_at(const clients *all, uint32_t reg, size_t index)
{
    const change *changes = (const void *)all->changes[reg].data;
    return index < all->changes[reg].size / sizeof *changes ? changes[index]
                                                            : (change){UINT64_MAX, 0};
}

change registers_next_change(const clients *all, uint32_t reg, zab_zxid after)
{
    return change_at(all, reg, changes_through(all, reg, after));
}

static zab_zxid next_change(const clients *all, uint32_t reg, zab_zxid after)
{
    return registers_next_change(all, reg, after).zxid;
}

static void record_write(sim_member *m, request *r, zab_zxid zxid, const zab_stat *stat)
{
    SIM_CHECK(m, r->applied == 0 || r->applied == zxid, "applies a write twice");
    SIM_CHECK(m, !r->refused, "applies a write that was reported as not applied");
    SIM_CHECK(m, !r->fenced, "applies a write that came through a session's earlier member");
    SIM_CHECK(m, !r->conditional || stat->version == r->version + 1, "ignores a write's condition");
    r->applied = zxid;
    const sim_member *leader = sim_leader_of(m->sim, zxid);
    SIM_CHECK(m,
              leader->wall_set_us >= r->submit_us ||
                  (stat->mtime_ms >= zab_sim_wall_ms(&leader->server, r->submit_us) &&
                   stat->mtime_ms <= zab_sim_wall_ms(&leader->server, m->sim->world.now_us)),
              "the time of %" PRIx64 " is not from its leader's clock", zxid);
}

void registers_applied(sim_member *m, zab_zxid zxid)
{
    clients *all = m->sim->work;
    uint32_t changed = 0;
    const request *writer = NULL;
    for (uint32_t reg = 0; reg < REGISTERS; reg++) {
        zab_stat stat;
        zab_bytes bytes;
        if (!peek_znode(m, paths[reg], &stat, &bytes) || stat.mzxid != zxid) {
            continue;
        }
        change made = {zxid, value_of(bytes)};
        SIM_CHECK(m, (size_t)stat.version == changes_through(all, reg, zxid), "skips a version");
        zab_put_raw(&all->changes[reg], &made, sizeof made);
        if (made.value == 0 || made.value > all->request_count) {
            sim_fail(m->sim, m->id, "stores a value that nobody wrote");
            return;
        }
        record_write(m, &all->requests[made.value], zxid, &stat);
        writer = &all->requests[made.value];
        changed++;
    }
    SIM_CHECK(m, writer == NULL || changed == (writer->type == ZAB_MULTI ? 2 : 1),
              "applies part of a multi");
}

static void observe(observation seen)
{
    zab_put_raw(&clients_of(seen.handle)->observations, &seen, sizeof seen);
}

static void observe_event(actor *h, const zab_event *event, bool one_shot)
{
    if (event->type == ZAB_EVENT_GAP && !one_shot) {
        observe((observation){GAP, h, .zxid = event->zxid});
    }
    for (uint32_t reg = 0; reg < REGISTERS && event->path != NULL; reg++) {
        if (strcmp(event->path, paths[reg]) == 0) {
            observe((observation){one_shot ? ONE_SHOT_EVENT : PERSISTENT_EVENT, h, .reg = reg,
                                  .zxid = event->type == ZAB_EVENT_GAP ? 0 : event->zxid});
        }
    }
}

static void read_from_another_thread(const actor *beside);

static void on_persistent_event(void *arg, const zab_event *event)
{
    actor *h = arg;
    observe_event(h, event, false);
    if (!secrets_check_event(h, event)) {
        order_check_event(h, event);
    }
    if (h->member->sim->config.blocking && sim_one_in(h->member->sim, 16)) {
        read_from_another_thread(h);
    }
}

static void on_one_shot_event(void *arg, const zab_event *event)
{
    observe_event(arg, event, true);
}

void registers_forget_watches(actor *h)
{
    observe((observation){WATCHES_GONE, .handle = h});
}

static void on_done(void *arg, const zab_result *result)
{
    request *r = arg;
    actor *h = r->handle;
    SIM_CHECK(h->member, !r->done, "a request completes twice");
    r->done = true;
    clients_of(h)->open--;
    observe((observation){RESULT, h, r, r->reg, result->error, result->zxid, result->stat,
                          value_of((zab_bytes){result->data, result->size})});
    if (r->blocking) {
        return; /* this may run under the tree's lock */
    }
    lives_note_trust(h);
    if (h->session != NULL && result->error == ZAB_OK && sim_one_in(h->member->sim, 8)) {
        registers_act(h, false);
    }
}

static void submit_as(actor *h, const zab_op *op, uint32_t reg, bool blocking)
{
    clients *all = clients_of(h);
    request *r = &all->requests[all->request_count + 1];
    if (all->request_count + 1 == REQUESTS_MAX) {
        return;
    }
    *r = (request){h,
                   op->type,
                   reg,
                   (op->flags & ZAB_IF_VERSION) != 0,
                   op->watch != NULL,
                   (op->flags & ZAB_LINEARIZABLE) != 0,
                   blocking,
                   h->superseded,
                   op->version,
                   all->sim->world.now_us,
                   .floor = sim_last_entry(all->sim)};
    int error =
        blocking ? peek_submit_blocking(h, op, on_done, r) : zab_submit(h->session, op, on_done, r);
    if (error == ZAB_OK) {
        all->request_count++;
        all->open++;
    }
}

static void submit(actor *h, const zab_op *op, uint32_t reg)
{
    sim *s = h->member->sim;
    submit_as(h, op, reg, s->config.blocking && op->type == ZAB_GET_DATA && sim_one_in(s, 2));
}

/* While one session's callback runs, the events of the member's others may still be waiting. */
static void read_from_another_thread(const actor *beside)
{
    clients *all = clients_of(beside);
    uint32_t reg = (uint32_t)sim_below(all->sim, REGISTERS);
    actor *others[] = {all->own[beside->member->id], all->roamers[0].handle,
                       all->roamers[1].handle};
    for (size_t i = 0; i < ZAB_COUNT_OF(others); i++) {
        actor *h = others[i];
        if (h != NULL && h != beside && h->member == beside->member && h->session != NULL) {
            submit_as(h, &(zab_op){ZAB_GET_DATA, .path = paths[reg]}, reg, true);
        }
    }
}

void registers_watch(actor *h)
{
    submit(
        h,
        &(zab_op){ZAB_ADD_WATCH, ZAB_RECURSIVE, "/", .watch = on_persistent_event, .watch_arg = h},
        0);
}

void registers_act(actor *h, bool probe)
{
    static uint8_t value[1 << 20];
    clients *all = clients_of(h);
    sim *s = all->sim;
    uint32_t reg = (uint32_t)sim_below(s, REGISTERS);
    zab_store_u32(value, all->request_count + 1);
    zab_op op = {all->changes[reg].size == 0 ? ZAB_CREATE : ZAB_SET_DATA, 0, paths[reg], value,
                 .size = 4 + sim_below(s, s->config.payload_max)};
    zab_op pair[2] = {op, op};
    switch (probe || op.type == ZAB_CREATE ? 0 : sim_below(s, 9)) {
    case 1:
        op.flags = ZAB_IF_VERSION;
        op.version = h->versions[reg];
        break;
    case 2:
        pair[1].path = paths[(reg + 1) % REGISTERS];
        op = (zab_op){ZAB_MULTI, .ops = pair, .op_count = 2};
        break;
    case 3:
        op = (zab_op){ZAB_GET_DATA, 0, paths[reg], .watch = on_one_shot_event, .watch_arg = h};
        break;
    case 4:
        submit(h, &(zab_op){.type = ZAB_SYNC}, reg);
        /* fall through */
    case 5:
        op = (zab_op){ZAB_GET_DATA, .path = paths[reg]};
        break;
    case 6:
        op = (zab_op){ZAB_GET_DATA, ZAB_LINEARIZABLE, .path = paths[reg]};
        break;
    default:
        break;
    }
    submit(h, &op, reg);
}

static void check_no_later_write_shows(const clients *all, const observation *seen)
{
    for (const request *r = seen->request; r <= &all->requests[all->request_count]; r++) {
        SIM_CHECK(seen->handle->member,
                  r->handle != seen->handle || r->applied == 0 || r->applied > seen->zxid,
                  "a read shows its session's later write %" PRIx64, r->applied);
    }
}

static void check_read(clients *all, const observation *seen)
{
    actor *h = seen->handle;
    size_t count = changes_through(all, seen->reg, seen->zxid);
    check_no_later_write_shows(all, seen);
    SIM_CHECK(h->member, seen->zxid >= h->synced,
              "a read after sync is at %" PRIx64 ", behind %" PRIx64, seen->zxid, h->synced);
    SIM_CHECK(h->member, !seen->request->linearizable || seen->zxid >= seen->request->floor,
              "a linearizable read is at %" PRIx64 ", behind %" PRIx64, seen->zxid,
              seen->request->floor);
    if (seen->error == ZAB_ENONODE || count == 0) {
        SIM_CHECK(h->member, seen->error == ZAB_ENONODE && count == 0, "a read misses a creation");
        return;
    }
    change latest = change_at(all, seen->reg, count - 1);
    SIM_CHECK(h->member, seen->value == latest.value && seen->stat.mzxid == latest.zxid,
              "a read at %" PRIx64 " does not show the write at %" PRIx64, seen->zxid, latest.zxid);
    h->versions[seen->reg] = seen->stat.version;
}

static void check_write(clients *all, const observation *seen)
{
    const request *r = seen->request;
    sim_member *m = seen->handle->member;
    SIM_CHECK(m, r->applied == seen->zxid,
              "acknowledges %" PRIx64 " for a write applied at %" PRIx64, seen->zxid, r->applied);
    SIM_CHECK(m, seen->zxid > r->floor, "a write takes effect before it was made");
    SIM_CHECK(m, seen->zxid > seen->handle->seen, "a write overtakes a request of its session");
    all->sim->acknowledged++;
    all->sim->acknowledged_submit_us[m->id] =
        zab_max(all->sim->acknowledged_submit_us[m->id], r->submit_us);
}

/* A result that shows a change must come after the event for it. */
static void check_watches_first(const clients *all, const observation *seen)
{
    const actor *h = seen->handle;
    uint32_t reg = seen->reg;
    SIM_CHECK(h->member, !h->watching || next_change(all, reg, h->told[reg]) > seen->zxid,
              "a result comes before the persistent watch's event");
    SIM_CHECK(h->member,
              h->one_shot[reg] == 0 || next_change(all, reg, h->one_shot[reg]) > seen->zxid,
              "a result comes before the one-shot watch's event");
}

static void restart_persistent_watch(actor *h, zab_zxid zxid)
{
    for (uint32_t reg = 0; reg < REGISTERS; reg++) {
        h->told[reg] = zxid;
    }
}

static void check_result(clients *all, const observation *seen)
{
    actor *h = seen->handle;
    request *r = seen->request;
    uint32_t number = (uint32_t)(r - all->requests);
    SIM_CHECK(h->member, number > h->last_done, "a session's requests complete out of order");
    h->last_done = number;
    if (seen->error != ZAB_OK && !(r->type == ZAB_GET_DATA && seen->error == ZAB_ENONODE)) {
        r->refused = seen->error != ZAB_EUNKNOWN;
        if (seen->error == ZAB_EFULL) { /* which is a verdict, and so took a commit */
            uint64_t *latest_us = &all->sim->acknowledged_submit_us[h->member->id];
            *latest_us = zab_max(*latest_us, r->submit_us);
            SIM_CHECK(h->member, all->sim->has_filled_disk, "refuses a write though it has room");
        }
        SIM_CHECK(h->member, !r->refused || r->applied == 0, "reports %s for an applied write",
                  zab_error_name(seen->error));
        return;
    }
    SIM_CHECK(h->member, seen->zxid >= h->seen, "a session goes back from %" PRIx64 " to %" PRIx64,
              h->seen, seen->zxid);
    if (r->type == ZAB_SYNC) {
        h->synced = r->floor;
    } else if (r->type == ZAB_ADD_WATCH && !h->watching) {
        h->watching = true;
        restart_persistent_watch(h, seen->zxid);
    } else if (r->type != ZAB_ADD_WATCH) {
        (r->type == ZAB_GET_DATA ? check_read : check_write)(all, seen);
        check_watches_first(all, seen);
    }
    if (r->type == ZAB_GET_DATA && r->watches && seen->error == ZAB_OK) {
        h->one_shot[r->reg] = seen->zxid;
    }
    h->seen = seen->zxid;
    if (h->roamer != NULL) {
        h->roamer->client.last_zxid = zab_max(h->roamer->client.last_zxid, seen->zxid);
    }
}

static void check_event(const clients *all, const observation *seen)
{
    actor *h = seen->handle;
    bool one_shot = seen->kind == ONE_SHOT_EVENT;
    zab_zxid *since = one_shot ? &h->one_shot[seen->reg] : &h->told[seen->reg];
    SIM_CHECK(h->member, one_shot ? *since != 0 : h->watching, "an event comes with no watch set");
    /* A member that halts in the middle of a new entry leaves it out of the history. */
    bool unrecorded = seen->zxid > sim_last_entry(all->sim) && h->member->status.role == ZAB_HALTED;
    SIM_CHECK(h->member,
              seen->zxid == 0 || unrecorded || seen->zxid == next_change(all, seen->reg, *since),
              "a watch reports %" PRIx64 ", which is not the next change after %" PRIx64,
              seen->zxid, *since);
    *since = one_shot ? 0 : seen->zxid;
}

void registers_check(clients *all)
{
    const observation *seen = (const void *)all->observations.data;
    for (size_t i = 0; i < all->observations.size / sizeof *seen; i++) {
        actor *h = seen[i].handle;
        if (seen[i].kind == RESULT) {
            check_result(all, &seen[i]);
        } else if (seen[i].kind == GAP) {
            restart_persistent_watch(h, seen[i].zxid);
        } else if (seen[i].kind == WATCHES_GONE) {
            h->watching = false;
            memset(h->one_shot, 0, sizeof h->one_shot);
        } else {
            check_event(all, &seen[i]);
        }
    }
    all->observations.size = 0;
    continuous_check(all);
}
