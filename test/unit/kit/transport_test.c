/* zab_check_transport passes our transports, and names the duty that a planted fault breaks. */
#include "net/peer/tcp.h"
#include "test/kit/duties.h"
#include "test/kit/sim_net.h"
#include "test/unit/net/support.h"

#include <stdio.h>
#include <unistd.h>
#include <zab/sim.h>

typedef enum fault {
    NONE,
    NEVER_REDIALS,
    SKIPS_DOWN,
    INVENTS_AN_EVENT,
    DROPS,
    DROPS_THE_LARGEST,
    REPEATS,
    ALTERS,
    SHORTENS,
    HAS_A_LOW_LIMIT,
    FLOODS,
    KEEPS_FOR_THE_NEXT_LINK,
    SENDS_AGAIN_ON_THE_NEXT_LINK,
    MISNAMES,
    INVENTS_A_PEER,
    BLOCKS,
    NEVER_WAKES,
    REUSES_WHAT_IT_LENT,
    IGNORES_NEW_PEERS,
    SENDS_LATER_WITHOUT_A_COPY,
    IGNORES_RESET,
    RESETS_THE_NEXT_LINK,
    RELINKS_ALL_PEERS,
    FAULTS
} fault;

static const char *const duties[FAULTS] = {
    [NEVER_REDIALS] = ZAB_DUTY_DIAL,
    [SKIPS_DOWN] = ZAB_DUTY_EVENTS,
    [INVENTS_AN_EVENT] = ZAB_DUTY_EVENTS,
    [DROPS] = ZAB_DUTY_WHOLE,
    [DROPS_THE_LARGEST] = ZAB_DUTY_WHOLE,
    [REPEATS] = ZAB_DUTY_WHOLE,
    [ALTERS] = ZAB_DUTY_WHOLE,
    [SHORTENS] = ZAB_DUTY_WHOLE,
    [HAS_A_LOW_LIMIT] = ZAB_DUTY_WHOLE,
    [FLOODS] = ZAB_DUTY_WHOLE,
    [KEEPS_FOR_THE_NEXT_LINK] = ZAB_DUTY_ONE_LINK,
    [SENDS_AGAIN_ON_THE_NEXT_LINK] = ZAB_DUTY_ONE_LINK,
    [MISNAMES] = ZAB_DUTY_IDENTITY,
    [INVENTS_A_PEER] = ZAB_DUTY_SET_PEERS,
    [BLOCKS] = ZAB_DUTY_NEVER_BLOCK,
    [NEVER_WAKES] = ZAB_DUTY_WAKE_FOR_EVENT,
    [REUSES_WHAT_IT_LENT] = ZAB_DUTY_LEND,
    [IGNORES_NEW_PEERS] = ZAB_DUTY_SET_PEERS,
    [SENDS_LATER_WITHOUT_A_COPY] = ZAB_DUTY_SEND,
    [IGNORES_RESET] = ZAB_DUTY_RESET,
    [RESETS_THE_NEXT_LINK] = ZAB_DUTY_RESET,
    [RELINKS_ALL_PEERS] = ZAB_DUTY_SET_PEERS,
};

typedef struct wrapper {
    zab_transport inner;
    uint32_t id;
    bool named;
    bool up[4];
    bool ended[4];
    int sends;
    uint8_t kept[4][64];
    bool has_kept[4];
    uint8_t lent[64];
    zab_bytes deferred[2];
    uint32_t deferred_peer;
} wrapper;

static struct {
    fault fault;
    test_heap heap;
    zab_env env;
    uint64_t now_us;
    zab_sim_net *net;
    wrapper wrappers[4];
    zab_loop *loop;
    const char *host;
    uint16_t ports[4];
} t;

static int wrap_set_peers(void *self, const zab_member *peers, size_t count)
{
    wrapper *w = self;
    if (w->named && t.fault == IGNORES_NEW_PEERS) {
        return ZAB_OK;
    }
    if (t.fault == RELINKS_ALL_PEERS) {
        (void)w->inner.set_peers(w->inner.self, NULL, 0);
    }
    w->named = true;
    return w->inner.set_peers(w->inner.self, peers, count);
}

static void wrap_flush(void *self)
{
    wrapper *w = self;
    if (w->deferred_peer != 0) {
        w->inner.send(w->inner.self, w->deferred_peer, w->deferred, 2);
        w->deferred_peer = 0;
    }
}

static void wrap_send(void *self, uint32_t peer, const zab_bytes *parts, size_t count)
{
    wrapper *w = self;
    zab_bytes body = count > 1 ? parts[1] : (zab_bytes){NULL, 0};
    size_t size = parts[0].size + body.size;
    bool tenth = ++w->sends == 10;
    if (size == sizeof w->kept[0] && (t.fault == SENDS_AGAIN_ON_THE_NEXT_LINK ||
                                      (t.fault == KEEPS_FOR_THE_NEXT_LINK && !w->up[peer]))) {
        memcpy(w->kept[peer], parts[0].data, parts[0].size);
        memcpy(w->kept[peer] + parts[0].size, parts[1].data, parts[1].size);
        w->has_kept[peer] = true;
    }
    while (t.fault == BLOCKS && tenth) {
        pause();
    }
    if (t.fault == REUSES_WHAT_IT_LENT) {
        memset(w->lent, 0, sizeof w->lent);
    }
    if (t.fault == REPEATS && tenth) {
        w->inner.send(w->inner.self, peer, parts, count);
    }
    if (t.fault == SENDS_LATER_WITHOUT_A_COPY) {
        wrap_flush(w);
        w->deferred[0] = parts[0];
        w->deferred[1] = body;
        w->deferred_peer = peer;
    } else if (t.fault == HAS_A_LOW_LIMIT && size > 1 << 20) {
        w->inner.reset(w->inner.self, peer);
    } else if (!(t.fault == DROPS && tenth) && !(t.fault == DROPS_THE_LARGEST && size > 1 << 20)) {
        w->inner.send(w->inner.self, peer, parts, count);
    }
}

static void wrap_reset(void *self, uint32_t peer)
{
    wrapper *w = self;
    if (t.fault == RESETS_THE_NEXT_LINK) {
        zab_sim_net_break(t.net, w->id, peer);
    } else if (t.fault != IGNORES_RESET) {
        w->inner.reset(w->inner.self, peer);
    }
}

static void spoil_message(wrapper *w, zab_link_event *event)
{
    if (event->message.size == sizeof w->lent) {
        event->message.data = memcpy(w->lent, event->message.data, sizeof w->lent);
        w->lent[50] ^= t.fault == ALTERS;
    }
    event->message.size -= t.fault == SHORTENS;
    event->type = t.fault == INVENTS_AN_EVENT ? 77 : event->type;
    if (t.fault == MISNAMES && w->up[6 - w->id - event->peer]) {
        event->peer = 6 - w->id - event->peer;
    } else if (t.fault == INVENTS_A_PEER) {
        event->peer = 1000;
    }
}

static bool wrap_next(void *self, zab_link_event *event)
{
    wrapper *w = self;
    if (t.fault == FLOODS && w->up[1] && w->up[3]) {
        t.now_us += 10;
        *event = (zab_link_event){.type = ZAB_LINK_PROGRESS, .peer = 1};
        return true;
    }
    while (w->inner.next(w->inner.self, event)) {
        uint32_t peer = event->peer;
        if ((t.fault == NEVER_REDIALS && w->ended[peer]) ||
            (t.fault == SKIPS_DOWN && event->type == ZAB_LINK_DOWN)) {
            continue;
        }
        w->up[peer] = event->type != ZAB_LINK_DOWN;
        w->ended[peer] |= event->type == ZAB_LINK_DOWN;
        if (event->type == ZAB_LINK_MESSAGE) {
            spoil_message(w, event);
        } else if (event->type == ZAB_LINK_UP && w->has_kept[peer]) {
            w->inner.send(w->inner.self, peer, &(zab_bytes){w->kept[peer], sizeof w->kept[0]}, 1);
        }
        return true;
    }
    return false;
}

static void wrap_close(void *self)
{
    wrapper *w = self;
    w->inner.close(w->inner.self);
}

static int open_simulated(void *arg, uint32_t id, zab_waker waker, zab_transport *transport,
                          zab_reason *why)
{
    (void)arg, (void)waker, (void)why;
    wrapper *w = &t.wrappers[id];
    *w = (wrapper){.id = id};
    *transport =
        (zab_transport){sizeof *transport, w,          wrap_set_peers, wrap_send,
                        wrap_flush,        wrap_reset, wrap_next,      .close = wrap_close};
    return zab_sim_net_join(t.net, id, t.fault != NONE ? &w->inner : transport);
}

static uint64_t read_clock(void *arg)
{
    (void)arg;
    return t.now_us += t.fault == NEVER_WAKES ? 10000 : 0;
}

static void tick(void *arg)
{
    (void)arg;
    t.now_us += 1000;
}

TEST_EACH(the_simulated_network_passes_and_each_fault_is_named, 0, FAULTS)
{
    t.fault = (fault)_i;
    t.now_us = 0;
    t.env = test_env(&t.heap);
    t.env.now_us = read_clock;
    zab_sim_delays slow = {1000000, 1000000, 1000000, 1000000};
    zab_sim_net_options options = {.env = &t.env,
                                   .delays = _i == NEVER_WAKES ? slow : (zab_sim_delays){0}};
    assert_ok(zab_sim_net_open(&options, &t.net));
    zab_transport_check check = {sizeof check, open_simulated, _i == NEVER_WAKES ? NULL : tick,
                                 .env = &t.env, .patience_ms = _i == BLOCKS ? 3000 : 0};
    zab_verdict verdict;
    int error = zab_check_transport(&check, &verdict);
    ck_assert_msg(error == (_i == NONE ? ZAB_OK : ZAB_EDUTY), "%d: %s", error, verdict.seen.text);
    ck_assert_pstr_eq(verdict.duty, duties[_i]);
    ck_assert((verdict.seen.text[0] == '\0') == (_i == NONE));
    if (_i != BLOCKS) {
        zab_sim_net_close(t.net);
        ck_assert_int_eq(t.heap.live, 0);
    }
}

static int open_tcp(void *arg, uint32_t id, zab_waker waker, zab_transport *transport,
                    zab_reason *why)
{
    (void)arg, (void)waker;
    zab_tcp_options options = {.loop = t.loop, .id = id, .host = t.host, .port = t.ports[id]};
    options.secrets.secret = strcmp(t.host, "localhost") == 0 ? "so that one run is sealed" : NULL;
    return zab_tcp_open(&options, transport, why);
}

static void turn(void *arg)
{
    (void)arg;
    zab_loop_turn(t.loop, 1);
}

TEST_EACH(tcp_passes, 0, 3 - !test_has_ipv6())
{
    static const char *const hosts[] = {"127.0.0.1", "localhost", "::1"};
    t.host = hosts[_i];
    t.env = test_env(&t.heap);
    assert_ok(zab_loop_open(&t.env, &t.loop, NULL));
    zab_transport_check check = {sizeof check, open_tcp, turn, .patience_ms = 30000};
    char addresses[3][32];
    for (size_t i = 0; i < 3; i++) {
        t.ports[i + 1] = test_free_port();
        (void)snprintf(addresses[i], sizeof addresses[i], _i == 2 ? "[%s]:%u" : "%s:%u", t.host,
                       t.ports[i + 1]);
        check.addresses[i] = addresses[i];
    }
    zab_verdict verdict;
    ck_assert_msg(zab_check_transport(&check, &verdict) == ZAB_OK, "%s", verdict.seen.text);

    check.addresses[1] = "no port";
    assert_error(zab_check_transport(&check, &verdict), ZAB_EINVAL);
    assert_says(verdict.seen.text, "`set_peers` failed");
    t.ports[2] = t.ports[1];
    check.addresses[1] = addresses[1];
    assert_error(zab_check_transport(&check, &verdict), ZAB_EINUSE);
    assert_says(verdict.seen.text, "`open` failed");
    ck_assert_ptr_null(verdict.duty);
    zab_loop_close(t.loop);
    ck_assert_int_eq(t.heap.live, 0);
}

static int open_nothing(void *arg, uint32_t id, zab_waker waker, zab_transport *transport,
                        zab_reason *why)
{
    (void)arg, (void)id, (void)waker, (void)why;
    transport->size = sizeof *transport;
    return ZAB_OK;
}

TEST(bad_input_is_refused)
{
    zab_verdict verdict;
    assert_error(zab_check_transport(NULL, NULL), ZAB_EINVAL);
    test_heap heap = {0};
    zab_env env = test_env(&heap);
    zab_transport_check check = {sizeof check, open_nothing, .env = &env};
    assert_error(zab_check_transport(&check, &verdict), ZAB_EINVAL);
    assert_says(verdict.seen.text, "a transport needs");
    for (long failing = 1; failing <= 2; failing++) {
        heap.fail_at = heap.made + failing;
        assert_error(zab_check_transport(&check, &verdict), ZAB_ENOMEM);
    }
    ck_assert_int_eq(heap.live, 0);
}
