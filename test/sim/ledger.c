/* A workload on the broadcast API alone. The machine hashes what it applies; the workload checks
 * that each proposal applies once and in order, and that every completion tells the truth. */
#include "test/sim/sim.h"

#include <inttypes.h>
#include <stdlib.h>

enum { CALLS_MAX = 1 << 16, PAYLOAD_BYTES_MAX = 1 << 20 };

/* A note has its number, and then these bytes. */
enum { NOTE_TO = 4, NOTE_IS_STALE, NOTE_BYTES };

typedef struct call {
    sim_member *member;
    uint32_t run;
    uint32_t epoch;
    uint64_t submit_us;
    zab_zxid floor;        /* the last entry applied anywhere when it was made */
    uint32_t earlier_open; /* for a barrier: the member's last proposal before it */
    uint32_t earlier_note; /* and its last note to the leader */
    uint32_t note_role;
    zab_zxid applied;
    bool refused; /* reported as never to be applied */
    bool done;
} call;

typedef struct ledger {
    sim_member *member;
    uint64_t hash;
    uint8_t piece[SIM_BALLAST_BYTES];
    size_t piece_bytes;
    uint32_t pieces_left;
    uint32_t pieces_awaited; /* by a restore */
    uint32_t last_made;
    uint32_t last_done;
    uint32_t last_applied;
    uint32_t notes_sent;
    uint32_t last_note; /* to the leader */
    uint32_t note_role; /* the count of the member's changes of role at that time */
} ledger;

typedef struct work {
    ledger ledgers[SIM_MEMBERS_MAX + 1];
    uint32_t notes_heard[SIM_MEMBERS_MAX + 1][SIM_MEMBERS_MAX + 1][2]; /* to the leader, or by id */
    uint32_t count;
    uint32_t open;
    call *calls; /* from 1 */
} work;

static ledger *ledger_of(sim_member *m)
{
    return &((work *)m->sim->work)->ledgers[m->id];
}

static int ledger_apply(void *arg, const zab_entry *entry)
{
    ledger *l = arg;
    zab_prng mixer = {l->hash ^ entry->zxid ^ (uint64_t)zab_load_u32(entry->data) << 20 ^
                      entry->size};
    l->hash = zab_prng_next(&mixer);
    return ZAB_OK;
}

/* Each piece holds the hash as it was at the first, and ballast the count of those to come. */
static int ledger_save(void *arg, zab_piece *piece)
{
    ledger *l = arg;
    SIM_CHECK(l->member, piece->first == (l->pieces_left == 0), "a save starts inside another");
    if (piece->first) {
        zab_store_u64(l->piece, l->hash);
        uint32_t ballast = l->member->sim->ballast_pieces;
        l->pieces_left = 1 + ballast + (uint32_t)sim_below(l->member->sim, 5);
        l->piece_bytes = ballast != 0 ? sizeof l->piece : sizeof l->hash;
    }
    zab_store_u32(l->piece + sizeof l->hash, --l->pieces_left);
    *piece = (zab_piece){l->piece, l->piece_bytes, piece->first, l->pieces_left == 0};
    return ZAB_OK;
}

static int ledger_restore(void *arg, const zab_piece *piece)
{
    ledger *l = arg;
    SIM_CHECK(l->member, l->pieces_left == 0, "a restore starts inside a save");
    SIM_CHECK(l->member, piece->first || l->hash == zab_load_u64(piece->data),
              "restores pieces of two snapshots");
    l->hash = zab_load_u64(piece->data);
    if (piece->size != sizeof l->piece) {
        return piece->size == sizeof l->hash ? ZAB_OK : ZAB_ECORRUPT;
    }
    uint32_t to_come = zab_load_u32((const uint8_t *)piece->data + sizeof l->hash);
    SIM_CHECK(l->member, piece->first || to_come + 1 == l->pieces_awaited,
              "skips or repeats a piece of a snapshot");
    l->pieces_awaited = to_come;
    return ZAB_OK;
}

static void ledger_message(void *arg, uint32_t from, const void *data, size_t size)
{
    sim_member *m = ((ledger *)arg)->member;
    const uint8_t *note = data;
    if (size != NOTE_BYTES) {
        sim_fail(m->sim, m->id, "gets a note that nobody sent");
        return;
    }
    bool by_id = note[NOTE_TO] != 0;
    uint32_t *heard = &((work *)m->sim->work)->notes_heard[m->id][from][by_id];
    SIM_CHECK(m, zab_load_u32(note) > *heard, "gets a note twice or out of order");
    SIM_CHECK(m, !by_id || !note[NOTE_IS_STALE], "gets a note that a deposed leader wrote");
    *heard = zab_load_u32(note);
}

static uint64_t ledger_digest(void *arg)
{
    return ((const ledger *)arg)->hash;
}

static int open_ledger(sim_member *m, const zab_broadcast_options *given, zab_reason *why)
{
    ledger *l = ledger_of(m);
    *l = (ledger){.member = m, .notes_sent = l->notes_sent, .last_applied = l->last_applied};
    zab_machine machine = {sizeof machine,         l,
                           ledger_apply,           ledger_save,
                           ledger_restore,         .message = ledger_message,
                           .digest = ledger_digest};
    zab_broadcast_options options = *given;
    options.machine = &machine;
    return zab_broadcast_open(&options, &m->broadcast, why);
}

static void close_ledger(sim_member *m)
{
    zab_broadcast_close(m->broadcast);
}

static uint32_t finish(call *c)
{
    work *w = c->member->sim->work;
    SIM_CHECK(c->member, !c->done, "a call completes twice");
    c->done = true;
    w->open--;
    return (uint32_t)(c - w->calls);
}

static void on_proposed(void *arg, int error, zab_zxid zxid)
{
    call *c = arg;
    sim_member *m = c->member;
    uint32_t number = finish(c);
    SIM_CHECK(m, number > ledger_of(m)->last_done, "proposals complete out of order");
    ledger_of(m)->last_done = number;
    if (error == ZAB_OK) {
        SIM_CHECK(m, zxid == c->applied && zxid > c->floor,
                  "acknowledges %" PRIx64 " for a proposal applied at %" PRIx64, zxid, c->applied);
        m->sim->acknowledged++;
        m->sim->acknowledged_submit_us[m->id] = c->submit_us;
    } else if (error == ZAB_EUNKNOWN) {
        bool covered = m->broadcast->context.applied == m->broadcast->saver.saved[0];
        SIM_CHECK(m, m->dying || m->may_halt || covered, "an outcome is unknown for no reason");
    } else {
        SIM_CHECK(m, c->applied == 0, "reports %s for an applied proposal", zab_error_name(error));
        SIM_CHECK(m, error == ZAB_ECLOSED || c->epoch != 0, "a proposal fails for no reason");
        c->refused = true;
    }
}

static void on_barrier(void *arg, int error, zab_zxid zxid)
{
    call *c = arg;
    sim_member *m = c->member;
    finish(c);
    if (error == ZAB_OK) {
        SIM_CHECK(m, zxid >= c->floor && m->seen.entry >= c->floor,
                  "passes a barrier at %" PRIx64 ", behind %" PRIx64, zxid, c->floor);
        SIM_CHECK(m, ledger_of(m)->last_done >= c->earlier_open, "a barrier overtakes a proposal");
        const work *w = m->sim->work;
        SIM_CHECK(m,
                  c->note_role != m->role_changes || m->status.role == ZAB_REMOVED ||
                      w->notes_heard[m->status.leader][m->id][false] >= c->earlier_note,
                  "a barrier passes a note that the leader has not heard");
    } else {
        SIM_CHECK(m, m->dying || m->may_halt, "a barrier fails for no reason");
    }
}

static void send_note(sim_member *m)
{
    ledger *l = ledger_of(m);
    uint8_t note[NOTE_BYTES];
    zab_store_u32(note, ++l->notes_sent);
    uint32_t to =
        m->status.role == ZAB_LEADING ? (uint32_t)sim_below(m->sim, m->sim->count + 1) : 0;
    note[NOTE_TO] = (uint8_t)to;
    note[NOTE_IS_STALE] = m->status.epoch < sim_last_epoch(m->sim);
    if (zab_broadcast_send(m->broadcast, to, note, sizeof note) == ZAB_OK && to == 0) {
        l->last_note = l->notes_sent;
        l->note_role = m->role_changes;
    }
}

static void act(sim_member *m, bool probe)
{
    static uint8_t payload[4 + PAYLOAD_BYTES_MAX];
    sim *s = m->sim;
    work *w = s->work;
    uint64_t kind = probe ? UINT64_MAX : sim_below(s, 12);
    if (kind == 0 || w->count + 1 == CALLS_MAX) {
        send_note(m);
        return;
    }
    call *c = &w->calls[w->count + 1];
    *c = (call){m,
                m->run,
                kind == 3 ? m->status.epoch : 0,
                s->world.now_us,
                sim_last_entry(s),
                .earlier_open = ledger_of(m)->last_made,
                .earlier_note = ledger_of(m)->last_note,
                .note_role = ledger_of(m)->note_role};
    int error;
    if (kind <= 2) {
        error = zab_broadcast_barrier(m->broadcast, on_barrier, c);
    } else {
        zab_store_u32(payload, w->count + 1);
        error =
            zab_broadcast_propose(m->broadcast, payload, 4 + sim_below(s, s->config.payload_max),
                                  c->epoch, on_proposed, c);
        ledger_of(m)->last_made = error == ZAB_OK ? w->count + 1 : ledger_of(m)->last_made;
    }
    w->count += error == ZAB_OK;
    w->open += error == ZAB_OK;
}

static int apply(sim_member *m, const zab_entry *entry, bool is_new)
{
    work *w = m->sim->work;
    uint32_t number = entry->size >= 4 ? zab_load_u32(entry->data) : 0;
    if (number == 0 || number > w->count) {
        sim_fail(m->sim, m->id, "applies what nobody proposed");
        return ZAB_OK;
    }
    call *c = &w->calls[number];
    SIM_CHECK(m, entry->arg == (c->member == m && c->run == m->run ? c : NULL),
              "an entry has the wrong argument");
    if (is_new) {
        ledger *origin = ledger_of(c->member);
        SIM_CHECK(m, c->applied == 0, "applies proposal %" PRIu32 " twice", number);
        SIM_CHECK(m, !c->refused, "applies a proposal that was reported as not applied");
        SIM_CHECK(m, number > origin->last_applied, "applies one member's proposals out of order");
        SIM_CHECK(m, c->epoch == 0 || c->epoch == zab_zxid_epoch(entry->zxid),
                  "applies a proposal outside the epoch to which it was bound");
        origin->last_applied = number;
        c->applied = entry->zxid;
        sim_add_entry(m->sim, entry->zxid);
    }
    return m->seen.machine.apply(m->seen.machine.arg, entry);
}

static void after_turn(sim_member *m)
{
    (void)m;
}

static uint64_t digest(sim_member *m)
{
    return ledger_of(m)->hash;
}

static void spoil(sim_member *m)
{
    ledger_of(m)->hash++;
}

static const char *unsettled(sim *s)
{
    return ((work *)s->work)->open > 0 ? "a call has not completed" : NULL;
}

static void *create(sim *s)
{
    (void)s;
    work *w = calloc(1, sizeof *w);
    w->calls = malloc(CALLS_MAX * sizeof *w->calls);
    return w;
}

static void destroy(sim *s)
{
    work *w = s->work;
    if (w->open > 0) {
        sim_fail(s, 0, "%" PRIu32 " calls never completed", w->open);
    }
    free(w->calls);
    free(w);
}

const sim_workload sim_ledger = {"ledger",   create, open_ledger, close_ledger, act,    apply,
                                 after_turn, digest, spoil,       unsettled,    destroy};
