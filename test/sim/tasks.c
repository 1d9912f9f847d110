/* A queue, a counter and a view of both, under faults. What tasks report is held against what the
 * log did, and every view against the subtree as it was at the view's zxid. */
#include "test/sim/tasks.h"

#include "test/sim/clients.h"
#include "test/unit/tree/recipes/classic_session.h"
#include "tree/replica/replica.h"
#include "tree/session/path.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <zab/recipes.h>

#define ROOT "/t"
#define COUNTER ROOT "/n"
#define QUEUE ROOT "/q"

enum { SEED_SHARE = 5, JOBS = 3, ITEMS_MAX = 512, MIRROR_MAX = 2 * ITEMS_MAX, PATH_SIZE = 128 };

static const char *const folders[] = {ROOT, COUNTER, QUEUE, QUEUE "/items", QUEUE "/takers"};

typedef struct item {
    int put_error;
    bool queued;
    bool removed;
    bool taken;
    bool maybe_taken;
} item;

typedef struct job {
    sim_member *member;
    zab_task_kind kind; /* 0 unless it is running */
    zab_task *task;
    uint32_t item;
} job;

typedef struct follower {
    sim_member *member;
    zab_cache *cache;
    classic_session classic;
    zab_zxid zxid;
    size_t count;
    struct mirrored {
        uint64_t path;
        uint64_t state;
    } mirror[MIRROR_MAX];
} follower;

typedef struct era {
    zab_zxid zxid;
    uint64_t us; /* when it was first applied */
    uint64_t digest;
} era;

struct tasks {
    sim *sim;
    job jobs[SIM_MEMBERS_MAX + 1][JOBS];
    follower followers[SIM_MEMBERS_MAX + 1];
    item items[ITEMS_MAX];
    uint32_t item_count;
    uint32_t order[ITEMS_MAX]; /* the items by their place in the queue */
    uint32_t head;
    uint32_t tail;
    zab_zxid applied; /* the last entry */
    uint64_t count;   /* the counter, after the last entry */
    uint64_t adds;
    uint64_t unknown_adds;
    uint64_t folder_count;
    zab_buf eras; /* one for each state that the subtree has had */
    zab_buf scratch;
};

static tasks *tasks_of(const sim_member *m)
{
    return ((clients *)m->sim->work)->tasks;
}

static uint64_t hash(uint64_t state, zab_bytes bytes)
{
    for (size_t i = 0; i < bytes.size; i++) {
        state = (state ^ ((const uint8_t *)bytes.data)[i]) * 0x100000001b3;
    }
    return zab_prng_next(&(zab_prng){state});
}

static uint64_t digest_of(const char *path, const zab_stat *stat, zab_bytes value)
{
    return hash(hash(stat->czxid * 31 + stat->mzxid, zab_text(path)), value);
}

static uint64_t digest_znode(const sim_member *m, const char *path)
{
    zab_stat stat;
    zab_bytes value;
    return peek_znode(m, path, &stat, &value) ? digest_of(path, &stat, value) : 0;
}

static uint64_t digest_tree(tasks *all, const sim_member *m)
{
    uint64_t digest = digest_znode(m, ROOT);
    all->folder_count = 0;
    for (size_t i = 0; i < ZAB_COUNT_OF(folders); i++) {
        zab_result list = {.type = ZAB_GET_CHILDREN};
        zab_buf_rewind(&all->scratch, 0);
        zab_store_read(&m->tree->store, &(zab_query){.path = zab_text(folders[i])}, &all->scratch,
                       &list);
        all->folder_count += list.error == ZAB_OK;
        for (size_t k = 0; k < list.child_count; k++) {
            char path[PATH_SIZE];
            (void)snprintf(path, sizeof path, "%s/%s", folders[i], list.children[k]);
            digest += digest_znode(m, path);
        }
    }
    return digest;
}

static void mirror_change(follower *f, zab_event_type type, const zab_view_node *node)
{
    uint64_t path = hash(0, zab_text(node->path));
    size_t at = 0;
    while (at < f->count && f->mirror[at].path != path) {
        at++;
    }
    if ((at == f->count) != (type == ZAB_EVENT_CREATED) || at == MIRROR_MAX) {
        sim_fail(f->member->sim, f->member->id, "a subscriber cannot apply a change");
    } else if (type == ZAB_EVENT_DELETED) {
        f->mirror[at] = f->mirror[--f->count];
    } else {
        f->mirror[at] = (struct mirrored){path, digest_of(node->path, &node->stat, node->value)};
        f->count += at == f->count;
    }
}

/* Gives the view's digest, and copies it to the mirror unless that is NULL. */
static uint64_t walk_view(const zab_view *view, follower *mirror)
{
    uint64_t digest = 0;
    for (size_t i = 0; i <= ZAB_COUNT_OF(folders); i++) {
        const char *folder = i > 0 ? folders[i - 1] : "/";
        for (const zab_view_node *at = NULL; (at = zab_view_next_child(view, folder, at));) {
            digest += digest_of(at->path, &at->stat, at->value);
            if (mirror != NULL) {
                mirror_change(mirror, ZAB_EVENT_CREATED, at);
            }
        }
    }
    return digest;
}

static const era *last_era(const tasks *all)
{
    return (const era *)(const void *)(all->eras.data + all->eras.size) - 1;
}

/* Returns whether it is of the present era. */
static bool check_view(follower *f, const zab_view *view)
{
    const tasks *all = tasks_of(f->member);
    zab_view_info info;
    zab_view_get_info(view, &info);
    const era *then = last_era(all);
    while (then->zxid > info.zxid) {
        then--;
    }
    uint64_t mirrored = 0;
    for (size_t i = 0; i < f->count; i++) {
        mirrored += f->mirror[i].state;
    }
    uint64_t digest = walk_view(view, NULL);
    SIM_CHECK(f->member, digest == then->digest, "a view is not the subtree at its zxid");
    SIM_CHECK(f->member, digest == mirrored && f->count == info.node_count,
              "a subscriber's copy differs from the view");
    SIM_CHECK(f->member, info.zxid >= f->zxid, "a view goes back");
    f->zxid = info.zxid;
    /* An eighth allows for the member's clock. */
    uint64_t stale_us = then != last_era(all) ? all->sim->world.now_us - then[1].us : 0;
    SIM_CHECK(f->member, info.age_us >= stale_us - stale_us / 8, "a view is older than it says");
    return then == last_era(all) && info.zxid != 0;
}

static bool check_latest(follower *f)
{
    const zab_view *view = zab_view_take(f->cache);
    bool current = check_view(f, view);
    zab_view_give_back(view);
    return current;
}

static void on_update(void *arg, const zab_view_update *update)
{
    follower *f = arg;
    /* A stream tells of an entry while it is being applied, perhaps for the first time anywhere. */
    tasks_applied(tasks_of(f->member), f->member, f->member->tree->store.zxid);
    if (update->resync) {
        f->count = 0;
        walk_view(update->view, f);
    }
    for (size_t i = 0; i < update->change_count; i++) {
        mirror_change(f, update->changes[i].type, update->changes[i].node);
    }
    check_view(f, update->view);
}

static void on_done(void *arg, const zab_task_result *result)
{
    job *work = arg;
    sim_member *m = work->member;
    tasks *all = tasks_of(m);
    int error = result->error;
    sim_note(m->sim, m->id, "a task of kind %d ends with %s", work->kind, zab_error_name(error));
    SIM_CHECK(m,
              error == ZAB_OK || error == ZAB_EUNKNOWN || error == ZAB_ETIMEDOUT ||
                  error == ZAB_ECANCELLED || (error == ZAB_EFULL && m->sim->has_filled_disk) ||
                  m->dying || m->may_halt,
              "a task fails with %s", zab_error_name(error));
    if (work->kind == ZAB_TASK_ADD) {
        all->adds += error == ZAB_OK;
        all->unknown_adds += error == ZAB_EUNKNOWN;
    } else if (work->kind == ZAB_TASK_PUT) {
        all->items[work->item].put_error = error;
    } else if (result->item.size == sizeof(uint32_t)) {
        item *got = &all->items[zab_load_u32(result->item.data)];
        SIM_CHECK(m, error != ZAB_OK || !got->taken, "an item is taken twice");
        got->taken |= error == ZAB_OK;
        got->maybe_taken |= error == ZAB_EUNKNOWN;
    }
    work->kind = 0;
}

static void cancel(job *work)
{
    zab_task_cancel(work->task);
    work->task = NULL;
}

static void start(tasks *all, sim_member *m, job *work, zab_session *session)
{
    static const zab_task_kind kinds[] = {ZAB_TASK_ADD, ZAB_TASK_PUT, ZAB_TASK_TAKE};
    uint8_t value[sizeof(uint32_t)];
    zab_task_options options = {sizeof options, kinds[sim_below(m->sim, 3)], .path = QUEUE};
    options.timeout_ms = sim_one_in(m->sim, 4) ? 1U << sim_below(m->sim, 13) : 0;
    *work = (job){m, options.kind, .item = all->item_count};
    if (options.kind == ZAB_TASK_ADD) {
        options.path = COUNTER;
        options.amount = 1;
    } else if (options.kind == ZAB_TASK_PUT) {
        zab_store_u32(value, all->item_count);
        options.data = (zab_bytes){value, sizeof value};
    }
    int error = zab_task_start(session, &options, on_done, work, &work->task);
    all->item_count += error == ZAB_OK && options.kind == ZAB_TASK_PUT;
    work->kind = error == ZAB_OK ? work->kind : 0;
}

bool tasks_act(tasks *all, sim_member *m, zab_session *session)
{
    if (all == NULL || all->item_count == ITEMS_MAX || !sim_one_in(m->sim, 4)) {
        return false;
    }
    follower *f = &all->followers[m->id];
    if (f->cache == NULL) {
        f->member = m;
        f->count = f->zxid = 0;
        zab_cache_options options = {sizeof options, ROOT, .on_update = on_update, .arg = f};
        /* Those with an even id must read again, as on ZooKeeper. */
        (void)zab_cache_start(m->id % 2 == 0 ? classic_wrap(&f->classic, session) : session,
                              &options, &f->cache);
    } else if (sim_one_in(m->sim, 64)) {
        zab_cache_release(f->cache);
        f->cache = NULL;
    } else {
        check_latest(f);
    }
    job *work = &all->jobs[m->id][sim_below(m->sim, JOBS)];
    if (work->kind == 0) {
        cancel(work);
        start(all, m, work, session);
    } else if (sim_one_in(m->sim, 8)) {
        cancel(work);
    }
    return true;
}

static bool peek_item(const sim_member *m, uint32_t place, zab_bytes *value)
{
    char path[PATH_SIZE];
    zab_stat stat;
    (void)snprintf(path, sizeof path, QUEUE "/items/item-%010" PRIu32, place);
    return peek_znode(m, path, &stat, value);
}

void tasks_applied(tasks *all, sim_member *m, zab_zxid zxid)
{
    if (all == NULL || zxid <= all->applied) {
        return;
    }
    all->applied = zxid;
    uint64_t digest = digest_tree(all, m);
    if (digest == last_era(all)->digest) {
        return;
    }
    zab_put_raw(&all->eras, &(era){zxid, m->sim->world.now_us, digest}, sizeof(era));
    zab_stat stat = {0};
    zab_bytes value;
    if (all->tail < ITEMS_MAX && peek_item(m, all->tail, &value)) {
        uint32_t id = all->order[all->tail++] = zab_load_u32(value.data);
        SIM_CHECK(m, !all->items[id].queued, "an item is put twice");
        all->items[id].queued = true;
    } else if (all->head < all->tail && !peek_item(m, all->head, &value)) {
        all->items[all->order[all->head++]].removed = true;
    }
    (void)peek_znode(m, QUEUE "/items", &stat, &value);
    SIM_CHECK(m, stat.child_count == all->tail - all->head, "an item is taken out of turn");
    all->count = peek_znode(m, COUNTER, &stat, &value) ? zab_load_u64(value.data) : 0;
}

void tasks_close(tasks *all, sim_member *m)
{
    for (size_t i = 0; all != NULL && i < JOBS; i++) {
        SIM_CHECK(m, all->jobs[m->id][i].kind == 0, "a task outlives its session");
        cancel(&all->jobs[m->id][i]);
    }
    if (all != NULL && all->followers[m->id].cache != NULL) {
        check_latest(&all->followers[m->id]);
        zab_cache_release(all->followers[m->id].cache);
        all->followers[m->id].cache = NULL;
    }
}

static void check_reports(tasks *all)
{
    if (all->count < all->adds || all->count > all->adds + all->unknown_adds) {
        sim_fail(all->sim, 0, "the counter differs from its adds");
    }
    for (const item *one = all->items; one < all->items + all->item_count; one++) {
        if (one->put_error != ZAB_EUNKNOWN && one->queued != (one->put_error == ZAB_OK)) {
            sim_fail(all->sim, 0, "a put reports the wrong outcome");
        }
        if (one->taken ? !one->removed : one->removed && !one->maybe_taken) {
            sim_fail(all->sim, 0, "an item is lost, or taken and still queued");
        }
    }
}

const char *tasks_drain(tasks *all)
{
    const char *left = NULL;
    for (uint32_t id = 1; all != NULL && id <= all->sim->count; id++) {
        for (job *work = all->jobs[id]; work < all->jobs[id] + JOBS; work++) {
            left = work->kind != 0 ? "a task does not end" : left;
            if (work->kind == ZAB_TASK_TAKE && all->head == all->tail) {
                cancel(work);
            }
        }
        if (all->followers[id].cache != NULL && !check_latest(&all->followers[id])) {
            left = "a view does not catch up";
        }
    }
    if (all != NULL && left == NULL) {
        check_reports(all);
    }
    return left;
}

uint64_t tasks_count_znodes(const tasks *all)
{
    return all != NULL ? all->folder_count + all->tail - all->head : 0;
}

tasks *tasks_create(sim *s)
{
    tasks *all = s->config.seed % SEED_SHARE == 1 ? calloc(1, sizeof *all) : NULL;
    if (all != NULL) {
        all->sim = s;
        all->eras.env = all->scratch.env = &s->env;
        zab_put_raw(&all->eras, &(era){0}, sizeof(era));
    }
    return all;
}

void tasks_destroy(tasks *all)
{
    if (all != NULL) {
        zab_buf_free(&all->eras);
        zab_buf_free(&all->scratch);
        free(all);
    }
}
