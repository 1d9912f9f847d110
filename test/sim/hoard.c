/* A workload that fills the tree on members with small disks and little memory, and empties it
 * again. A member's allocations and writes fail beyond what it has, and the monitor allows no halt
 * for that. The digests show that every member refuses the same writes. */
#include "test/sim/clients.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    NAMES = 400,
    CALLS_MAX = 1 << 16,
    OPEN_MAX = 100, /* or a probe would wait behind minutes of work on a tight disk */
    VALUE_BYTES_MAX = 2048,
    ZNODE_BYTES_MAX = VALUE_BYTES_MAX + 512,
    CALLS_IN_A_SEASON = 500 /* three seasons of creating, then one of deleting */
};

typedef struct call {
    sim_member *member;
    uint64_t submit_us;
    bool may_grow;
} call;

typedef struct hoard {
    zab_session *sessions[SIM_MEMBERS_MAX + 1];
    uint64_t spare_bytes[SIM_MEMBERS_MAX + 1]; /* under the limit, at the member's last entry */
    uint32_t count;
    uint32_t open;
    call calls[CALLS_MAX];
} hoard;

static int open_tree(sim_member *m, const zab_broadcast_options *options, zab_reason *why)
{
    zab_tree_options settings = {.size = sizeof settings, .history_bytes = 4096};
    int error = zab_tree_open(options, &settings, &m->tree, why);
    if (error == ZAB_OK) {
        m->broadcast = zab_tree_broadcast(m->tree);
        peek_set_piece_bytes(m, 4096);
    }
    return error;
}

static void close_tree(sim_member *m)
{
    ((hoard *)m->sim->work)->sessions[m->id] = NULL;
    zab_tree_close(m->tree);
}

static void on_done(void *arg, const zab_result *result)
{
    const call *c = arg;
    sim_member *m = c->member;
    hoard *h = m->sim->work;
    h->open--;
    if (result->error == ZAB_OK) {
        m->sim->acknowledged++;
        m->sim->acknowledged_submit_us[m->id] = c->submit_us;
    } else if (result->error == ZAB_EFULL) {
        m->sim->refused++;
        SIM_CHECK(m, c->may_grow, "refuses a write that does not grow the tree");
        SIM_CHECK(m, h->spare_bytes[m->id] < ZNODE_BYTES_MAX, "refuses a write that would fit");
    }
}

static zab_op_type draw_type(sim *s, uint32_t calls_so_far)
{
    bool is_emptying = calls_so_far / CALLS_IN_A_SEASON % 4 == 3;
    if (sim_one_in(s, 4)) {
        return ZAB_SET_DATA;
    }
    return is_emptying || sim_one_in(s, 8) ? ZAB_DELETE : ZAB_CREATE;
}

static void submit_one(sim_member *m, bool probe)
{
    static const char value[VALUE_BYTES_MAX];
    sim *s = m->sim;
    hoard *h = s->work;
    zab_session **session = &h->sessions[m->id];
    zab_session_options options = {.size = sizeof options, .timeout_ms = sim_session_timeout_ms(m)};
    if (h->count == CALLS_MAX || (h->open >= OPEN_MAX && !probe) ||
        (*session == NULL && zab_tree_open_session(m->tree, &options, session) != ZAB_OK)) {
        return;
    }
    char path[16];
    (void)snprintf(path, sizeof path, "/%" PRIu64, sim_below(s, NAMES));
    zab_op op = {.type = ZAB_SET_DATA, .path = "/", .data = value};
    if (!probe) {
        op.type = draw_type(s, h->count);
        op.path = path;
        op.data = op.type != ZAB_DELETE ? value : NULL;
        op.size = op.type != ZAB_DELETE ? sim_below(s, 2 * (uint64_t)s->config.payload_max) : 0;
    }
    call *c = &h->calls[h->count];
    *c = (call){m, s->world.now_us, .may_grow = op.type == ZAB_CREATE || op.size > 0};
    int error = zab_submit(*session, &op, on_done, c);
    h->count += error == ZAB_OK;
    h->open += error == ZAB_OK;
    if (error == ZAB_EEXPIRED) {
        (void)zab_submit(*session, &(zab_op){.type = ZAB_END}, NULL, NULL);
        *session = NULL;
    }
}

static void act(sim_member *m, bool probe)
{
    for (uint64_t burst = probe ? 1 : 1 + sim_below(m->sim, 3); burst > 0; burst--) {
        submit_one(m, probe);
    }
}

static int apply(sim_member *m, const zab_entry *entry, bool is_new)
{
    const zab_machine *machine = &m->seen.machine;
    uint64_t before = machine->footprint(machine->arg);
    ((hoard *)m->sim->work)->spare_bytes[m->id] =
        entry->limit_bytes - zab_min(before, entry->limit_bytes);
    int error = machine->apply(machine->arg, entry);
    if (is_new && error == ZAB_OK) {
        sim_add_entry(m->sim, entry->zxid);
    }
    return error;
}

static void after_turn(sim_member *m)
{
    (void)m;
}

static const char *unsettled(sim *s)
{
    return ((hoard *)s->work)->open > 0 ? "a call has not completed" : NULL;
}

/* Either memory or the disk is the smaller, and members differ by up to a half. */
static void *create(sim *s)
{
    uint64_t memory_bytes = (uint64_t)(400 << 10) << sim_below(s, 3);
    uint64_t disk_bytes = (uint64_t)(100 << 10) << sim_below(s, 3);
    for (sim_member *m = &s->members[1]; m <= &s->members[s->count]; m++) {
        bool may_be_small = (s->voters_now >> m->id & 1) != 0 && s->config.spares == 0;
        uint64_t sixteenths = may_be_small ? 16 + sim_below(s, 9) : 24;
        m->server.memory_bytes = memory_bytes * sixteenths / 16;
        m->disk_bytes = disk_bytes * sixteenths / 16;
        zab_sim_disk_set_capacity(m->server.disk, m->disk_bytes);
    }
    return calloc(1, sizeof(hoard));
}

static void destroy(sim *s)
{
    free(s->work);
}

const sim_workload sim_hoard = {"hoard",    create,      open_tree,  close_tree, act,    apply,
                                after_turn, peek_digest, peek_spoil, unsettled,  destroy};
