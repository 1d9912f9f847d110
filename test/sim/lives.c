/* The life of each session, from outside the members. It may not end before any "held until" that a
 * holder was given, even if that holder has moved on or its member has died. It may not outlast its
 * holder by much either. */
#include "test/sim/clients.h"

#include <inttypes.h>

typedef struct life {
    uint64_t id;
    uint32_t timeout_ms;  /* the longest that it has had */
    uint64_t promised_us; /* the latest "held until", in true time */
    uint64_t trusted_us;  /* when a holder was last known to live and to trust it */
    bool stands;          /* for election */
} life;

static life *next_life(const clients *all, life *after)
{
    size_t at = after != NULL ? (size_t)((uint8_t *)(after + 1) - all->lives.data) : 0;
    return at < all->lives.size ? (life *)(void *)(all->lives.data + at) : NULL;
}

static life *find_life(const clients *all, uint64_t id)
{
    life *one = next_life(all, NULL);
    while (one != NULL && one->id != id) {
        one = next_life(all, one);
    }
    return one;
}

void lives_begin(const actor *h)
{
    clients *all = h->member->sim->work;
    if (find_life(all, h->id) == NULL) {
        life fresh = {.id = h->id, .stands = h == all->contenders[h->member->id]};
        zab_put_raw(&all->lives, &fresh, sizeof fresh);
    }
}

static bool holder_ended_it(const clients *all, uint64_t id)
{
    for (const actor *h = all->handles; h < all->handles + all->handle_count; h++) {
        if (h->ended && (h->id == id || h->id_asked == id)) {
            return true;
        }
    }
    return false;
}

void lives_note_trust(const actor *h)
{
    const sim *s = h->member->sim;
    zab_session_info info;
    if (h->session == NULL || !h->connected) {
        return;
    }
    zab_session_get_info(h->session, &info);
    if (info.held_until_us <= info.now_us) {
        return;
    }
    life *one = find_life(s->work, info.id);
    if (one == NULL) {
        SIM_CHECK(h->member, holder_ended_it(s->work, info.id),
                  "holds session %" PRIx64 ", which has ended", info.id);
        return;
    }
    one->timeout_ms = (uint32_t)zab_max(one->timeout_ms, info.timeout_ms);
    one->promised_us =
        zab_max(one->promised_us, zab_sim_true_time_us(&h->member->server, info.held_until_us));
    one->trusted_us = s->world.now_us;
}

static void check_end(sim_member *m, const life *one)
{
    clients *all = m->sim->work;
    SIM_CHECK(m, !clients_has_ephemeral(m, one->id), "an ephemeral outlives session %" PRIx64,
              one->id);
    if (holder_ended_it(all, one->id)) {
        return;
    }
    for (const actor *h = all->handles; h < all->handles + all->handle_count; h++) {
        if (h->id == one->id) {
            lives_note_trust(h);
        }
    }
    SIM_CHECK(m, one->promised_us <= m->sim->world.now_us,
              "session %" PRIx64 " expires %" PRIu64 " ms before a \"held until\"", one->id,
              (one->promised_us - m->sim->world.now_us) / MS);
}

void lives_applied(sim_member *m)
{
    clients *all = m->sim->work;
    for (size_t count = all->lives.size / sizeof(life), i = count; i-- > 0;) {
        life *lives = next_life(all, NULL);
        if (!peek_session(m, lives[i].id)) {
            check_end(m, &lives[i]);
            all->contender_ended_us =
                lives[i].stands ? m->sim->world.now_us : all->contender_ended_us;
            lives[i] = lives[--count];
            all->lives.size -= sizeof(life);
        }
    }
}

void lives_check_silent_ones_end(sim *s, uint64_t since_us, uint64_t commit_us)
{
    for (life *one = NULL; (one = next_life(s->work, one)) != NULL;) {
        uint64_t silent_us = s->world.now_us - zab_max(one->trusted_us, since_us);
        if (silent_us > 2 * MS * one->timeout_ms + commit_us) {
            sim_fail(s, 0,
                     "session %" PRIx64 " of %" PRIu32 " ms outlives its holder's trust by %" PRIu64
                     " ms",
                     one->id, one->timeout_ms, silent_us / MS);
        }
    }
}
