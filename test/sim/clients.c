/* A workload on the tree. Every member has a session on the registers and one that makes claims,
 * and remote clients move their sessions about. It checks what sessions promise: that none ends
 * while it is held, and that ephemerals end with it. */
#include "test/sim/clients.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct path_text {
    char text[32];
} path_text;

static path_text ephemeral_path(uint64_t id)
{
    path_text path = {"/e"};
    for (size_t i = 0; i < 16; i++) {
        path.text[2 + i] = (char)('a' + (id >> (60 - 4 * i) & 15));
    }
    return path;
}

static void on_connected(actor *h)
{
    clients *all = h->member->sim->work;
    zab_session_info info;
    zab_session_get_info(h->session, &info);
    if (h->id != info.id) {
        zab_put_u64(&all->sessions, info.id);
    }
    h->id = info.id;
    h->connected = true;
    h->connected_us = all->sim->now_us;
    if (h->roamer != NULL && h->roamer->handle == h) {
        h->roamer->client.id = info.id;
        memcpy(h->roamer->client.password, info.password, sizeof info.password);
    }
    /* It was opened after those had connected, so its move comes after theirs in the log. */
    for (uint32_t i = 0; i < all->handle_count && h->roamer != NULL; i++) {
        actor *other = &all->handles[i];
        other->superseded |= other->id == h->id && other->connected_us < h->opened_us;
    }
    zab_submit(h->session, &(zab_op){ZAB_CREATE, ZAB_EPHEMERAL, .path = ephemeral_path(h->id).text},
               NULL, NULL);
    if (h != all->contenders[h->member->id]) {
        registers_watch(h);
    }
}

static void on_session_event(void *arg, const zab_event *event)
{
    actor *h = arg;
    sim_member *m = h->member;
    if (h->session == NULL || event->type == ZAB_EVENT_RENEWED) {
        return;
    }
    h->connected = false;
    h->broken = h->roamer != NULL && event->type != ZAB_EVENT_CONNECTED;
    if (event->type == ZAB_EVENT_CONNECTED) {
        on_connected(h);
        sim_note(m->sim, m->id, "session %" PRIx64 " is connected", h->id);
    } else if (event->type == ZAB_EVENT_IN_DOUBT) {
        sim_note(m->sim, m->id, "session %" PRIx64 " is in doubt", h->id);
    } else if (event->type == ZAB_EVENT_EXPIRED) {
        sim_note(m->sim, m->id, "session %" PRIx64 " has expired", h->id);
        registers_forget_watches(h);
        if (h->roamer != NULL && h->roamer->handle == h) {
            h->roamer->client.id = 0;
        }
    } else {
        h->session = NULL;
    }
}

static actor *open_handle(sim_member *m, roamer *r)
{
    clients *all = m->sim->work;
    if (all->handle_count == HANDLES_MAX) {
        return NULL;
    }
    actor *h = &all->handles[all->handle_count];
    *h = (actor){.member = m, .roamer = r, .opened_us = m->sim->now_us};
    h->id_asked = r != NULL ? r->client.id : 0;
    h->seen = r != NULL ? r->client.last_zxid : 0;
    zab_session_options options = {sizeof options, sim_session_timeout_ms(m), on_session_event, h,
                                   .client = r != NULL ? &r->client : NULL};
    if (zab_tree_open_session(m->tree, &options, &h->session) != ZAB_OK) {
        return NULL;
    }
    all->handle_count++;
    return h;
}

static void drop_handle(actor *h, zab_op_type how)
{
    if (h != NULL && h->session != NULL) {
        zab_session *session = h->session;
        h->session = NULL;
        h->ended = how == ZAB_END;
        SIM_CHECK(h->member, zab_submit(session, &(zab_op){.type = how}, NULL, NULL) == ZAB_OK,
                  "refuses to end a session");
    }
}

/* Opens whatever the member lacks; an allocation may have failed the last time. */
static void equip(sim_member *m)
{
    clients *all = m->sim->work;
    if (all->own[m->id] == NULL) {
        all->own[m->id] = open_handle(m, NULL);
    }
    if (all->contenders[m->id] == NULL) {
        all->contenders[m->id] = open_handle(m, NULL);
    }
    if (all->contenders[m->id] != NULL) {
        claims_equip(m, all->contenders[m->id]->session);
    }
}

static int open_tree(sim_member *m, const zab_broadcast_options *options, zab_reason *why)
{
    zab_tree_options settings = {sizeof settings, .enforce_quotas = true,
                                 .history_bytes = (size_t)1024 << sim_below(m->sim, 10),
                                 .container_interval_ms = m->sim->config.timeout_ms};
    int error = zab_tree_open(options, &settings, &m->tree, why);
    if (error == ZAB_OK) {
        m->broadcast = zab_tree_broadcast(m->tree);
        /* Small, so that even this tree changes between the pieces of a snapshot. */
        peek_set_piece_bytes(m, (size_t)64 << sim_below(m->sim, 7));
        equip(m);
    }
    return error;
}

static void close_tree(sim_member *m)
{
    clients *all = m->sim->work;
    for (uint32_t i = 0; i < all->handle_count; i++) {
        all->handles[i].session = all->handles[i].member == m ? NULL : all->handles[i].session;
    }
    all->own[m->id] = NULL;
    all->contenders[m->id] = NULL;
    zab_tree_close(m->tree);
    claims_close(m);
    tasks_close(all->tasks, m);
    registers_check(all);
}

/* The earlier handle is often left open, as a connection that is half dead would be. */
static void roam(sim_member *m, roamer *r)
{
    actor *h = r->handle;
    if (h != NULL && h->session != NULL && !h->broken && !sim_one_in(m->sim, 12)) {
        if (sim_is_awake(h->member)) {
            registers_act(h, false);
        }
        return;
    }
    if (h != NULL && (h->broken || sim_one_in(m->sim, 2))) {
        drop_handle(h, sim_one_in(m->sim, 8) ? ZAB_END : ZAB_DETACH);
    }
    r->handle = open_handle(m, r);
}

static void use_stale_handle(sim_member *m)
{
    clients *all = m->sim->work;
    for (uint32_t i = 0; i < all->handle_count; i++) {
        actor *h = &all->handles[i];
        if (h->member != m || h->session == NULL || h->roamer == NULL || h->roamer->handle == h) {
            continue;
        }
        if (h->broken) {
            drop_handle(h, ZAB_DETACH);
        } else {
            registers_act(h, true);
        }
    }
}

static void act(sim_member *m, bool probe)
{
    clients *all = m->sim->work;
    uint64_t kind = probe ? UINT64_MAX : sim_below(m->sim, 200);
    equip(m);
    if (!probe && all->contenders[m->id] != NULL &&
        tasks_act(all->tasks, m, all->contenders[m->id]->session)) {
        return;
    }
    if (kind < 1) {
        drop_handle(all->own[m->id], sim_one_in(m->sim, 2) ? ZAB_END : ZAB_DETACH);
        all->own[m->id] = NULL;
    } else if (kind < 15) {
        use_stale_handle(m);
    } else if (kind < 70) {
        roam(m, &all->roamers[kind % ROAMERS]);
    } else if (kind < 90 && all->contenders[m->id] != NULL) {
        claims_act(m, all->contenders[m->id]->session);
    } else if (kind >= 162 && kind < 170 && all->own[m->id] != NULL) {
        streams_act(all->own[m->id]);
    } else if (kind >= 170 && !probe && all->own[m->id] != NULL) {
        lifetimes_act(all->own[m->id]);
    } else if (all->own[m->id] != NULL) {
        registers_act(all->own[m->id], probe);
    }
    equip(m);
}

static void check_not_held(const clients *all, uint64_t id)
{
    for (uint32_t i = 0; i < all->handle_count; i++) {
        const actor *h = &all->handles[i];
        if (h->id_asked == id && h->ended) {
            return; /* the client itself asked for the end */
        }
    }
    for (uint32_t i = 0; i < all->handle_count; i++) {
        const actor *h = &all->handles[i];
        zab_session_info info;
        if (h->id == id && h->session != NULL) {
            zab_session_get_info(h->session, &info);
            SIM_CHECK(h->member, info.id != id || info.held_until_us <= info.now_us,
                      "session %" PRIx64 " expires while it is held", id);
        }
    }
}

static void check_ended_sessions(sim_member *m)
{
    clients *all = m->sim->work;
    for (size_t at = 0; at < all->sessions.size;) {
        uint8_t *slot = all->sessions.data + at;
        uint64_t id = zab_load_u64(slot);
        if (peek_session(m, id)) {
            at += sizeof id;
            continue;
        }
        zab_stat stat;
        zab_bytes value;
        SIM_CHECK(m, !peek_znode(m, ephemeral_path(id).text, &stat, &value),
                  "an ephemeral outlives session %" PRIx64, id);
        check_not_held(all, id);
        all->sessions.size -= sizeof id;
        memmove(slot, all->sessions.data + all->sessions.size, sizeof id);
    }
}

static int apply(sim_member *m, const zab_entry *entry, bool is_new)
{
    int error = m->seen.machine.apply(m->seen.machine.arg, entry);
    if (is_new && error == ZAB_OK) {
        sim_add_entry(m->sim, entry->zxid);
        registers_applied(m, entry->zxid);
        lifetimes_applied(m, entry);
        claims_applied(m, entry);
        tasks_applied(((clients *)m->sim->work)->tasks, m, entry->zxid);
        check_ended_sessions(m);
    }
    return error;
}

static void after_turn(sim_member *m)
{
    registers_check(m->sim->work);
    claims_after_turn(m);
}

/* Left alone, the remote clients' sessions must expire, and the members' own must not. */
static const char *unsettled(sim *s)
{
    const clients *all = s->work;
    uint64_t sessions = 0;
    uint64_t folders = 0;
    zab_tree_counts counts = {0};
    for (uint32_t id = 1; id <= s->count; id++) {
        if (all->contenders[id] != NULL) {
            claims_equip(&s->members[id], all->contenders[id]->session);
        }
        const actor *own[] = {all->own[id], all->contenders[id]};
        for (size_t i = 0; i < ZAB_COUNT_OF(own); i++) {
            if (own[i] != NULL && !own[i]->connected) {
                return "a session has not connected";
            }
            sessions += own[i] != NULL;
        }
        if (s->members[id].tree != NULL) {
            zab_tree_count(s->members[id].tree, &counts);
            folders = claims_count_folders(&s->members[id]);
        }
    }
    const char *unserved = claims_drain(s);
    unserved = unserved != NULL ? unserved : tasks_drain(all->tasks);
    if (all->open > 0) {
        return "a request has not completed";
    }
    if (counts.sessions != sessions) {
        return "a session that nobody holds has not expired";
    }
    if (lifetimes_are_overdue(s)) {
        return "a container or TTL znode is overdue";
    }
    if (unserved != NULL) {
        return unserved;
    }
    counts.znodes -= lifetimes_count_znodes(all) + tasks_count_znodes(all->tasks);
    counts.znodes -= all->claims.delays[0].ms > 0; /* the twin of the leader's place */
    /* The built-in four, the registers, the claims' folders, and for each member two ephemerals
     * and a place in the election. */
    if (counts.znodes > 4 + REGISTERS + folders + sessions / 2 * 3) {
        return "a znode is left over";
    }
    return NULL;
}

static void *create(sim *s)
{
    clients *all = calloc(1, sizeof *all);
    all->sim = s;
    all->tasks = tasks_create(s);
    all->requests = malloc(REQUESTS_MAX * sizeof *all->requests);
    all->handles = malloc(HANDLES_MAX * sizeof *all->handles);
    all->sessions.env = all->sightings.env = all->observations.env = &s->env;
    for (size_t reg = 0; reg < REGISTERS; reg++) {
        all->changes[reg].env = &s->env;
    }
    return all;
}

static void destroy(sim *s)
{
    clients *all = s->work;
    if (all->open > 0) {
        sim_fail(s, 0, "%" PRIu32 " requests never completed", all->open);
    }
    for (size_t reg = 0; reg < REGISTERS; reg++) {
        zab_buf_free(&all->changes[reg]);
    }
    zab_buf_free(&all->sessions);
    zab_buf_free(&all->sightings);
    zab_buf_free(&all->observations);
    tasks_destroy(all->tasks);
    free(all->requests);
    free(all->handles);
    free(all);
}

const sim_workload sim_clients = {create,     open_tree,   close_tree, act,    apply,
                                  after_turn, peek_digest, unsettled,  destroy};
