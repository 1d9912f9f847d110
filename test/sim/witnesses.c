/* What sessions are owed while things are slow. Each member has a reader that writes nothing, and a
 * remote client that pings until it dies. Under a steady leader a healthy member's reader is
 * answered at once and is never in doubt; a session that nobody trusts ends; and the election
 * passes on. */
#include "test/sim/clients.h"
#include "test/sim/liveness.h"

#include <inttypes.h>

enum { READ_US = 3 * LIVENESS_STEP_US, OPENING_STEPS = 100 };

static bool is_connected(const actor *h)
{
    return h != NULL && h->session != NULL && h->connected;
}

static void on_read(void *arg, const zab_result *result)
{
    witness *w = arg;
    w->asked_us = ZAB_NEVER;
    w->answered_us =
        result->error == ZAB_OK ? w->reader->member->sim->world.now_us : w->answered_us;
}

static void keep_busy(sim *s, witness *w)
{
    zab_op read = {.type = ZAB_EXISTS, .path = "/"};
    if (is_connected(w->reader) && w->asked_us == ZAB_NEVER &&
        zab_submit(w->reader->session, &read, on_read, w) == ZAB_OK) {
        w->asked_us = s->world.now_us;
    }
    if (is_connected(w->client.handle) && s->world.now_us < w->client_dies_us) {
        (void)zab_submit(w->client.handle->session, &(zab_op){.type = ZAB_PING}, NULL, NULL);
        lives_note_trust(w->client.handle);
    }
}

void witnesses_open(sim *s)
{
    clients *all = s->work;
    for (uint32_t id = 1; id <= s->count; id++) {
        witness *w = &all->witnesses[id];
        *w = (witness){.asked_us = ZAB_NEVER, .client_dies_us = ZAB_NEVER};
        if (s->members[id].tree != NULL) {
            w->reader = clients_open(&s->members[id], NULL);
            w->client.handle = clients_open(&s->members[id], &w->client);
        }
    }
    bool all_served = false;
    for (int step = 0; step < OPENING_STEPS && !all_served; step++) {
        sim_run(s, LIVENESS_STEP_US);
        all_served = true;
        for (witness *w = &all->witnesses[1]; w <= &all->witnesses[s->count]; w++) {
            keep_busy(s, w);
            all_served &= w->reader == NULL || w->answered_us != 0;
            w->client_dies_us = s->world.now_us + LIVENESS_STEP_US + sim_below(s, 2 * SECONDS);
        }
    }
    all->led_us = s->world.now_us;
    all->resignations = (uint32_t)sim_below(s, s->count);
}

/* An election may have cost the reader its session, so it is judged from its first answer under the
 * steady leader. Returns that time, or ZAB_NEVER. */
static uint64_t check_reader(witness *w, const liveness *owed)
{
    sim_member *m = w->reader->member;
    uint64_t now_us = m->sim->world.now_us;
    /* A renewal that was lost in the election is made again within a second. */
    uint64_t renewed_us = owed->steady_us + (owed->is_new ? SECONDS : 0);
    if (w->served_us < renewed_us) {
        w->served_us = w->answered_us;
        SIM_CHECK(m, now_us <= renewed_us + 3 * owed->write_us + SECONDS,
                  "is healthy, and does not serve its reader again");
        return ZAB_NEVER;
    }
    bool was_in_doubt = !w->reader->connected || w->reader->connected_us > w->served_us;
    /* On full links a quorum sets the pace, and the others may fall behind it without bound. */
    if (was_in_doubt && owed->links_are_thin && peek_has_trailed(m)) {
        return w->served_us;
    }
    SIM_CHECK(m, !was_in_doubt, "is healthy, and puts its reader in doubt");
    SIM_CHECK(m, w->asked_us == ZAB_NEVER || now_us <= w->asked_us + READ_US,
              "is healthy, and leaves a read unanswered");
    return w->served_us;
}

/* The next in line may be silent too, so the time starts anew whenever one of them has gone. */
static void check_election(sim *s, const liveness *owed)
{
    const clients *all = s->work;
    uint64_t since_us = zab_max(zab_max(all->led_us, all->contender_ended_us), owed->steady_us);
    uint64_t bound_us =
        MS * (2 * s->config.session_timeout_ms + claims_longest_delay_ms(s)) + 3 * owed->write_us;
    if (s->world.now_us > since_us + bound_us) {
        sim_fail(s, 0, "nobody has held the election for %" PRIu64 " ms",
                 (s->world.now_us - since_us) / MS);
    }
}

bool witnesses_check(sim *s, const liveness *owed)
{
    clients *all = s->work;
    uint64_t served_us = 0;
    for (uint32_t id = 1; id <= s->count; id++) {
        keep_busy(s, &all->witnesses[id]);
    }
    for (const actor *h = all->handles; h < all->handles + all->handle_count; h++) {
        if (h->roamer == NULL) {
            lives_note_trust(h);
        }
    }
    sim_member *holder = claims_leader(s);
    all->led_us = holder != NULL ? s->world.now_us : all->led_us;
    /* So that the turn of a member that is not healthy comes too. */
    if (holder != NULL && (owed->healthy >> holder->id & 1) != 0 && all->resignations > 0) {
        all->resignations--;
        claims_resign(holder);
    }
    if (owed->steady_us == ZAB_NEVER) {
        return false;
    }
    for (uint32_t id = 1; id <= s->count; id++) {
        if ((owed->healthy >> id & 1) != 0 && all->witnesses[id].reader != NULL) {
            served_us = zab_max(served_us, check_reader(&all->witnesses[id], owed));
        }
    }
    lives_check_silent_ones_end(s, owed->steady_us, owed->write_us);
    check_election(s, owed);
    uint64_t watch_us = 3 * MS * s->config.session_timeout_ms + 2 * SECONDS + owed->write_us;
    return holder != NULL && served_us != ZAB_NEVER && s->world.now_us > served_us + watch_us;
}

void witnesses_close(sim *s)
{
    clients *all = s->work;
    for (witness *w = &all->witnesses[1]; w <= &all->witnesses[s->count]; w++) {
        clients_drop(w->reader, ZAB_END);
        clients_drop(w->client.handle, ZAB_DETACH);
    }
}
