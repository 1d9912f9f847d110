/* Container and TTL znodes under a quota. Nothing here deletes either, so each that vanishes was
 * reaped, and must have been due. */
#include "test/sim/clients.h"
#include "tree/store/request.h"

#include <stdio.h>

#define TOP "/x"
#define QUOTA "/zookeeper/quota" TOP
#define LIMITS "count=-1,bytes=-1=;countHardLimit=5"

enum { COUNT_MAX = 5, QUOTA_ZNODES = 3 };

static const char *const lapsing[LAPSING] = {TOP "/box", TOP "/ttl"};

static uint64_t ttl_ms(const sim *s)
{
    return s->config.session_timeout_ms / 4;
}

/* All its parts are of one instant, so the quota's figure must equal the lists. */
static void check_usage(void *arg, const zab_result *result)
{
    sim_member *m = arg;
    if (result->error != ZAB_OK || result->results[0].error != ZAB_OK) {
        return;
    }
    size_t count = 1;
    for (size_t i = 1; i < result->result_count; i++) {
        count += result->results[i].child_count;
    }
    char expected[32];
    size_t size = (size_t)snprintf(expected, sizeof expected, "count=%zu,", count);
    SIM_CHECK(
        m, result->results[0].size > size && memcmp(result->results[0].data, expected, size) == 0,
        "a quota's usage differs from the znodes read with it");
    SIM_CHECK(m, count <= COUNT_MAX, "lets a hard quota be exceeded");
}

void lifetimes_act(actor *h)
{
    static const zab_op set_up[] = {
        {ZAB_CREATE, .path = TOP},
        {ZAB_CREATE, .path = QUOTA},
        {ZAB_CREATE, 0, QUOTA "/zookeeper_limits", LIMITS, .size = sizeof LIMITS - 1},
        {ZAB_CREATE, .path = QUOTA "/zookeeper_stats"}};
    static const zab_op reads[] = {{ZAB_GET_DATA, .path = QUOTA "/zookeeper_stats"},
                                   {ZAB_GET_CHILDREN, .path = TOP},
                                   {ZAB_GET_CHILDREN, .path = TOP "/box"},
                                   {ZAB_GET_CHILDREN, .path = TOP "/ttl"}};
    sim *s = h->member->sim;
    const clients *all = s->work;
    size_t which = sim_below(s, LAPSING);
    char child[32];
    (void)snprintf(child, sizeof child, "%s/%d", lapsing[which], (int)sim_below(s, 2));
    uint8_t value[sizeof s->world.now_us + sizeof TOP] = {0};
    zab_store_u64(value, s->world.now_us);
    size_t size = sizeof s->world.now_us + sim_below(s, sizeof TOP);
    zab_op ops[] = {
        {ZAB_CREATE, which == 0 ? ZAB_CONTAINER : 0, lapsing[which], value, size,
         .ttl_ms = which * ttl_ms(s)},
        {ZAB_CREATE, sim_one_in(s, 2) ? ZAB_EPHEMERAL : 0, .path = child},
        {ZAB_DELETE, .path = child},
        {ZAB_DELETE, .path = child},
        {ZAB_SET_DATA, 0, lapsing[which], value, .size = size},
        {ZAB_MULTI_READ, .ops = reads, .op_count = ZAB_COUNT_OF(reads)},
    };
    zab_op op = ops[all->lapsing[which].czxid != 0 ? sim_below(s, ZAB_COUNT_OF(ops)) : 0];
    if (!all->has_quota) {
        op = (zab_op){ZAB_MULTI, .ops = set_up, .op_count = ZAB_COUNT_OF(set_up)};
    }
    (void)zab_submit(h->session, &op, op.type == ZAB_MULTI_READ ? check_usage : NULL, h->member);
}

static bool is_due(const sim *s, size_t which, const zab_stat *stat, int64_t time_ms)
{
    return stat->czxid != 0 && stat->child_count == 0 &&
           (which == 0 ? stat->cversion != 0 : time_ms - stat->mtime_ms > (int64_t)ttl_ms(s));
}

static int64_t time_of(const sim *s, const zab_entry *entry)
{
    zab_buf scratch = {.env = &s->env};
    zab_request parsed = {0};
    (void)zab_parse_request(entry, &scratch, &parsed);
    zab_buf_free(&scratch);
    return parsed.time_ms;
}

/* Its value says when it was submitted. Only one clock, left alone, can be held to the TTL. */
static void check_ttl_was_lived(sim_member *m, const zab_stat *last, zab_zxid deleted)
{
    sim *s = m->sim;
    const clients *all = s->work;
    const sim_member *leader = sim_leader_of(s, deleted);
    if (leader == sim_leader_of(s, last->mzxid) && leader->wall_set_us < all->ttl_asked_us) {
        SIM_CHECK(m, s->world.now_us - all->ttl_asked_us >= MS * ttl_ms(s),
                  "deletes a znode before it has lived its TTL");
    }
}

void lifetimes_applied(sim_member *m, const zab_entry *entry)
{
    clients *all = m->sim->work;
    zab_stat stat;
    zab_bytes value;
    all->has_quota = all->has_quota || peek_znode(m, TOP, &stat, &value);
    for (size_t i = 0; i < LAPSING && all->has_quota; i++) {
        if (!peek_znode(m, lapsing[i], &stat, &value)) {
            SIM_CHECK(m,
                      all->lapsing[i].czxid == 0 ||
                          is_due(m->sim, i, &all->lapsing[i], time_of(m->sim, entry)),
                      "deletes %s, which is not due", lapsing[i]);
            if (i == 1 && all->lapsing[i].czxid != 0) {
                check_ttl_was_lived(m, &all->lapsing[i], entry->zxid);
            }
            stat = (zab_stat){0};
        } else if (i == 1) {
            all->ttl_asked_us = zab_load_u64(value.data);
        }
        all->lapsing[i] = stat;
    }
}

bool lifetimes_are_overdue(sim *s)
{
    const clients *all = s->work;
    const sim_member *leader = sim_leader(s);
    int64_t time_ms = leader != NULL ? leader->server.env.wall_ms(leader->server.env.arg) : 0;
    return is_due(s, 0, &all->lapsing[0], time_ms) || is_due(s, 1, &all->lapsing[1], time_ms);
}

uint64_t lifetimes_count_znodes(const clients *all)
{
    uint64_t count = all->has_quota ? 1 + QUOTA_ZNODES : 0;
    for (size_t i = 0; i < LAPSING; i++) {
        count += (all->lapsing[i].czxid != 0) + all->lapsing[i].child_count;
    }
    return count;
}
