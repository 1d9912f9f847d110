/* Consistent caches on the members' own sessions, and writes under their paths. After every turn,
 * each valid view anywhere must be a state that the tree had at or after the last completed write
 * that its cache covers. A cache on the root also delays every other write of the workload, whose
 * checks of order go on as ever. */
#include "test/sim/clients.h"

#include "tree/session/path.h"

#include <inttypes.h>
#include <stdlib.h>
#include <zab/view.h>

enum { ZNODES = 4, CACHES = 2 /* of each member */ };

/* Parents come first. */
static const char *const paths[ZNODES] = {"/v", "/v/a", "/v/b", "/v/a/x"};

typedef struct state {
    zab_zxid zxid;
    zab_zxid mzxids[ZNODES]; /* 0 if it is missing */
    bool hidden[ZNODES];     /* by its own ACL */
} state;

typedef struct viewer {
    zab_cache *cache;
    const char *path;
    uint32_t depth;
} viewer;

struct views {
    sim *sim;
    zab_buf states;
    zab_zxid completed[ZNODES]; /* the last such write of each */
    viewer viewers[SIM_MEMBERS_MAX + 1][CACHES];
};

static const state *last_state(const views *all)
{
    return (const state *)(const void *)(all->states.data + all->states.size) - 1;
}

static bool is_at_or_below(const char *path, const char *top)
{
    size_t size = strlen(top);
    return size == 1 ||
           (strncmp(path, top, size) == 0 && (path[size] == '\0' || path[size] == '/'));
}

static bool covers(const viewer *who, size_t znode)
{
    size_t end = zab_path_depth(zab_text(who->path)) + who->depth;
    return is_at_or_below(paths[znode], who->path) &&
           (who->depth == 0 || zab_path_depth(zab_text(paths[znode])) < end);
}

static bool shows(const viewer *who, const zab_view *view, const state *then)
{
    for (size_t i = 0; i < ZNODES; i++) {
        bool is_seen = covers(who, i);
        for (size_t above = 0; above <= i; above++) {
            is_seen &= !covers(who, above) || !is_at_or_below(paths[i], paths[above]) ||
                       !then->hidden[above];
        }
        const zab_view_node *node = zab_view_find(view, paths[i]);
        if ((node != NULL ? node->stat.mzxid : 0) != (is_seen ? then->mzxids[i] : 0)) {
            return false;
        }
    }
    return true;
}

static void check_view(const views *all, sim_member *m, const viewer *who, const zab_view *view)
{
    zab_zxid floor = 0;
    for (size_t i = 0; i < ZNODES; i++) {
        floor = covers(who, i) ? zab_max(floor, all->completed[i]) : floor;
    }
    const state *then = last_state(all);
    while (!shows(who, view, then)) {
        if (then->zxid <= floor) {
            sim_fail(m->sim, m->id, "a valid view of %s lacks the completed write %" PRIx64,
                     who->path, floor);
            return;
        }
        then--;
    }
}

void views_check(views *all)
{
    for (uint32_t id = 1; all != NULL && id <= all->sim->count; id++) {
        for (const viewer *who = all->viewers[id]; who < all->viewers[id] + CACHES; who++) {
            if (who->cache == NULL) {
                continue;
            }
            const zab_view *view = zab_view_take(who->cache);
            zab_view_info info;
            zab_view_get_info(view, &info);
            /* A member that halts in the middle of a new entry leaves it out of the history. */
            bool is_recorded = all->sim->members[id].status.role != ZAB_HALTED ||
                               info.zxid <= sim_last_entry(all->sim);
            if (zab_view_is_valid(view) && is_recorded) {
                check_view(all, &all->sim->members[id], who, view);
            }
            zab_view_give_back(view);
        }
    }
}

void views_applied(views *all, sim_member *m, zab_zxid zxid)
{
    if (all == NULL) {
        return;
    }
    state now = {.zxid = zxid};
    bool differs = false;
    for (size_t i = 0; i < ZNODES; i++) {
        zab_stat stat;
        zab_bytes value;
        if (peek_znode(m, paths[i], &stat, &value)) {
            now.mzxids[i] = stat.mzxid;
            now.hidden[i] = !peek_may_read(m, paths[i], NULL);
        }
        differs |= now.mzxids[i] != last_state(all)->mzxids[i] ||
                   now.hidden[i] != last_state(all)->hidden[i];
    }
    if (differs) {
        zab_put_raw(&all->states, &now, sizeof now);
    }
}

static void on_written(void *arg, const zab_result *result)
{
    zab_zxid *completed = arg;
    if (result->error == ZAB_OK) {
        *completed = zab_max(*completed, result->zxid);
    }
}

static void write_somewhere(views *all, zab_session *session)
{
    sim *s = all->sim;
    size_t znode = sim_below(s, ZNODES);
    const char *path = paths[znode];
    zab_acl acl = {ZAB_MAY_ALL & ~(sim_one_in(s, 4) ? ZAB_MAY_READ : 0), "world", "anyone"};
    zab_op pair[] = {{ZAB_SET_DATA, .path = path}, {ZAB_GET_DATA, .path = paths[0]}};
    zab_op op = pair[0];
    uint64_t kind = sim_below(s, 10);
    if (last_state(all)->mzxids[znode] == 0) {
        op = (zab_op){ZAB_CREATE, .path = path, .acl = &acl, .acl_count = 1};
    } else if (kind == 0) {
        op = (zab_op){ZAB_SET_ACL, .path = path, .acl = &acl, .acl_count = 1};
    } else if (kind == 1) {
        op.type = ZAB_DELETE;
    } else if (kind == 2) {
        op = (zab_op){ZAB_MULTI, .ops = pair, .op_count = ZAB_COUNT_OF(pair)};
    }
    (void)zab_submit(session, &op, on_written, &all->completed[znode]);
}

static int error_of(zab_cache *cache, bool *is_valid)
{
    const zab_view *view = zab_view_take(cache);
    zab_view_info info;
    zab_view_get_info(view, &info);
    *is_valid = zab_view_is_valid(view);
    zab_view_give_back(view);
    return info.error;
}

static void release(viewer *who)
{
    zab_cache_release(who->cache);
    who->cache = NULL;
}

bool views_act(views *all, const actor *h)
{
    static const char *const tops[] = {"/", "/v", "/v", "/v/a"};
    if (all == NULL || h == NULL || h->session == NULL || !sim_one_in(all->sim, 3)) {
        return false;
    }
    sim *s = all->sim;
    viewer *who = &all->viewers[h->member->id][sim_below(s, CACHES)];
    if (who->cache == NULL) {
        who->path = tops[sim_below(s, ZAB_COUNT_OF(tops))];
        who->depth = (uint32_t)sim_below(s, 3);
        zab_cache_options options = {.size = sizeof options,
                                     .path = who->path,
                                     .depth = who->depth,
                                     .lease_ms = 250U << sim_below(s, 5)};
        (void)zab_cache_start(h->session, &options, &who->cache);
    } else if (sim_one_in(s, 32) || error_of(who->cache, &(bool){0}) == ZAB_ECLOSED) {
        release(who);
    }
    write_somewhere(all, h->session);
    return true;
}

void views_close(views *all, sim_member *m)
{
    for (size_t i = 0; all != NULL && i < CACHES; i++) {
        release(&all->viewers[m->id][i]);
    }
}

const char *views_drain(views *all)
{
    const char *left = NULL;
    for (uint32_t id = 1; all != NULL && id <= all->sim->count; id++) {
        for (viewer *who = all->viewers[id]; who < all->viewers[id] + CACHES; who++) {
            bool is_valid = false;
            int error = who->cache != NULL ? error_of(who->cache, &is_valid) : ZAB_ECLOSED;
            bool is_refused = error == ZAB_ECLOSED || error == ZAB_ENOAUTH || error == ZAB_EFULL;
            if (is_valid || is_refused) {
                release(who);
            } else {
                left = "a consistent cache does not become valid";
            }
        }
    }
    return left;
}

uint64_t views_count_znodes(const sim_member *m)
{
    return peek_count_existing(m, paths, ZNODES);
}

views *views_create(sim *s)
{
    views *all = s->config.consistent_caches ? calloc(1, sizeof *all) : NULL;
    if (all != NULL) {
        all->sim = s;
        all->states.env = &s->env;
        zab_put_raw(&all->states, &(state){0}, sizeof(state));
    }
    return all;
}

void views_destroy(views *all)
{
    if (all != NULL) {
        zab_buf_free(&all->states);
        free(all);
    }
}
