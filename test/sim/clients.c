/* A workload on the tree. Every member has a session on the registers and one that makes claims,
 * and remote clients move their sessions about. */
#include "test/sim/clients.h"

#include <inttypes.h>
#include <stdlib.h>

enum { SESSION_TIMEOUT_MIN_MS = 1500 };

typedef struct path_text {
    char text[32];
} path_text;

/* A session makes its ephemerals in this order, which is not that of their names. */
static path_text ephemeral_path(uint64_t id, uint32_t index)
{
    path_text path = {"/e"};
    for (size_t i = 0; i < 16; i++) {
        path.text[2 + i] = (char)('a' + (id >> (60 - 4 * i) & 15));
    }
    path.text[2 + 16] = "zam"[index];
    return path;
}

bool clients_has_ephemeral(const sim_member *m, uint64_t session)
{
    zab_stat stat;
    zab_bytes value;
    bool found = false;
    for (uint32_t i = 0; i <= m->sim->config.extra_ephemerals; i++) {
        found |= peek_znode(m, ephemeral_path(session, i).text, &stat, &value);
    }
    return found;
}

static void on_connected(actor *h)
{
    clients *all = h->member->sim->work;
    zab_session_info info;
    zab_session_get_info(h->session, &info);
    h->id = info.id;
    h->connected = true;
    h->connected_us = all->sim->world.now_us;
    lives_begin(h);
    lives_note_trust(h);
    if (h->roamer != NULL && h->roamer->handle == h) {
        h->roamer->client.id = info.id;
        memcpy(h->roamer->client.password, info.password, sizeof info.password);
    }
    /* It was opened after those had connected, so its move comes after theirs in the log. */
    for (uint32_t i = 0; i < all->handle_count && h->roamer != NULL; i++) {
        actor *other = &all->handles[i];
        other->superseded |= other->id == h->id && other->connected_us < h->opened_us;
    }
    for (uint32_t i = 0; i <= all->sim->config.extra_ephemerals; i++) {
        path_text path = ephemeral_path(h->id, i);
        zab_submit(h->session, &(zab_op){ZAB_CREATE, ZAB_EPHEMERAL, .path = path.text}, NULL, NULL);
    }
    if (h != all->contenders[h->member->id] && h != all->witnesses[h->member->id].reader) {
        registers_watch(h);
    }
}

static void on_session_event(void *arg, const zab_event *event)
{
    actor *h = arg;
    sim_member *m = h->member;
    if (h->session == NULL || event->type == ZAB_EVENT_RENEWED) {
        lives_note_trust(h);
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

static uint32_t draw_timeout_ms(sim_member *m)
{
    uint32_t longest_ms = sim_session_timeout_ms(m);
    if (!m->sim->config.mixed_timeouts) {
        return longest_ms;
    }
    return (uint32_t)zab_max(longest_ms >> sim_below(m->sim, 3), SESSION_TIMEOUT_MIN_MS);
}

actor *clients_open(sim_member *m, roamer *r)
{
    clients *all = m->sim->work;
    if (all->handle_count == HANDLES_MAX) {
        return NULL;
    }
    actor *h = &all->handles[all->handle_count];
    *h = (actor){.member = m, .roamer = r, .opened_us = m->sim->world.now_us};
    h->id_asked = r != NULL ? r->client.id : 0;
    h->seen = r != NULL ? r->client.last_zxid : 0;
    zab_session_options options = {sizeof options, draw_timeout_ms(m), on_session_event, h,
                                   .client = r != NULL ? &r->client : NULL};
    if (zab_tree_open_session(m->tree, &options, &h->session) != ZAB_OK) {
        return NULL;
    }
    all->handle_count++;
    secrets_log_in(h);
    return h;
}

void clients_drop(actor *h, zab_op_type how)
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
        all->own[m->id] = clients_open(m, NULL);
    }
    if (all->contenders[m->id] == NULL) {
        all->contenders[m->id] = clients_open(m, NULL);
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
    views_close(all->views, m);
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
        clients_drop(h, sim_one_in(m->sim, 8) ? ZAB_END : ZAB_DETACH);
    }
    r->handle = clients_open(m, r);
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
            clients_drop(h, ZAB_DETACH);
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
    if (!probe && views_act(all->views, all->own[m->id])) {
        return;
    }
    if (kind < 1) {
        clients_drop(all->own[m->id], sim_one_in(m->sim, 2) ? ZAB_END : ZAB_DETACH);
        all->own[m->id] = NULL;
    } else if (kind < 15) {
        use_stale_handle(m);
    } else if (kind < 70) {
        roam(m, &all->roamers[kind % ROAMERS]);
    } else if (kind < 90 && all->contenders[m->id] != NULL) {
        claims_act(m, all->contenders[m->id]->session);
    } else if (kind >= 135 && kind < 162 && m->sim->config.secrets && all->own[m->id] != NULL) {
        secrets_act(all->own[m->id]);
    } else if (kind >= 162 && kind < 170 && all->own[m->id] != NULL) {
        continuous_act(all->own[m->id]);
    } else if (kind >= 170 && !probe && all->own[m->id] != NULL) {
        lifetimes_act(all->own[m->id]);
    } else if (all->own[m->id] != NULL) {
        registers_act(all->own[m->id], probe);
    }
    equip(m);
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
        views_applied(((clients *)m->sim->work)->views, m, entry->zxid);
        lives_applied(m);
    }
    return error;
}

static void after_turn(sim_member *m)
{
    registers_check(m->sim->work);
    views_check(((clients *)m->sim->work)->views);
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
        if (s->members[id].tree != NULL && all->contenders[id] != NULL && s->has_filled_disk) {
            claims_equip(&s->members[id],
                         all->contenders[id]->session); /* it may have been refused */
        }
        if (s->members[id].tree != NULL) {
            zab_tree_count(s->members[id].tree, &counts);
            folders = claims_count_folders(&s->members[id]) + secrets_count_znodes(&s->members[id]);
            folders += views_count_znodes(&s->members[id]);
        }
    }
    const char *unserved = claims_drain(s);
    unserved = unserved != NULL ? unserved : tasks_drain(all->tasks);
    unserved = unserved != NULL ? unserved : views_drain(all->views);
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
    /* The built-in four, the registers, the folders, each session's ephemerals, and for each
     * member a place in the election. */
    uint64_t ephemerals = sessions * (1 + s->config.extra_ephemerals);
    if (counts.znodes > 4 + REGISTERS + folders + ephemerals + sessions / 2) {
        return "a znode is left over";
    }
    return NULL;
}

static void *create(sim *s)
{
    clients *all = calloc(1, sizeof *all);
    all->sim = s;
    all->tasks = tasks_create(s);
    all->views = views_create(s);
    all->requests = malloc(REQUESTS_MAX * sizeof *all->requests);
    all->handles = malloc(HANDLES_MAX * sizeof *all->handles);
    all->lives.env = all->events.env = all->sightings.env = all->observations.env = &s->env;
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
    zab_buf_free(&all->lives);
    zab_buf_free(&all->events);
    zab_buf_free(&all->sightings);
    zab_buf_free(&all->observations);
    tasks_destroy(all->tasks);
    views_destroy(all->views);
    free(all->requests);
    free(all->handles);
    free(all);
}

const sim_workload sim_clients = {"clients",  create,      open_tree,  close_tree, act,    apply,
                                  after_turn, peek_digest, peek_spoil, unsettled,  destroy};
