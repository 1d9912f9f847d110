/* The simulated network. Nothing runs by itself: each pair's state is brought up to the clock when
 * it is looked at, and a message carries the time at which it arrives. */
#include "test/kit/sim_net.h"

#include "zab/base/codec.h"
#include "zab/base/list.h"
#include "zab/base/prng.h"

enum {
    IDS = ZAB_MEMBERS_MAX + 1,
    CONNECT_RETRY_US = 1000,
    PROGRESS_US = 10000,
    SECOND_US = 1000000
};

typedef struct packet {
    zab_link link;
    zab_link_change type;
    uint64_t due_us;
    size_t size;
    uint8_t data[];
} packet;

/* One member's end of its link with a peer, with the direction that leads to it. */
typedef struct link_end {
    zab_list wire;       /* in flight: an UP, then messages */
    uint64_t close_us;   /* when the peer's close arrives, behind the wire; or ZAB_NEVER */
    uint64_t passes_us;  /* nothing arrives before this; ZAB_NEVER while blocked */
    zab_list inbox;      /* arrived, and not yet taken */
    packet *down;        /* set aside, so that ending a link cannot fail */
    size_t queued_bytes; /* on the wire and in the inbox */
    uint64_t busy_us;    /* until when the bandwidth is taken by what is on the wire */
    size_t flip_bytes;   /* the next message of this size or more is damaged; 0 for none */
    uint32_t ups_waiting;
    bool up; /* the last change put in the inbox was UP */
    bool names_peer;
} link_end;

typedef struct member_pair {
    link_end ends[2];    /* of the lower id and of the higher */
    bool intact;         /* a link stands that neither end has left */
    uint64_t connect_us; /* when the next link is made, or ZAB_NEVER */
    zab_sim_shape shape;
    uint64_t shaped_us;
    uint64_t reset_us; /* the next periodic one, or ZAB_NEVER */
} member_pair;

typedef struct sim_member {
    zab_sim_net *net;
    uint32_t id;
    bool joined;
    bool vanished;
    uint32_t last_served;
    packet *lent;
} sim_member;

struct zab_sim_net {
    zab_env env;
    zab_sim_net_options options;
    zab_prng prng;
    uint32_t highest_id; /* that ever joined */
    sim_member members[IDS];
    member_pair pairs[ZAB_MEMBERS_MAX * (ZAB_MEMBERS_MAX - 1) / 2];
};

static bool is_id(uint32_t id)
{
    return id >= 1 && id <= ZAB_MEMBERS_MAX;
}

static bool is_pair(uint32_t a, uint32_t b)
{
    return is_id(a) && is_id(b) && a != b;
}

static size_t pair_index(uint32_t a, uint32_t b)
{
    uint64_t high = zab_max(a, b) - 1;
    return (size_t)(high * (high - 1) / 2 + zab_min(a, b) - 1);
}

static uint64_t draw(zab_sim_net *net, uint64_t min, uint64_t max)
{
    return min + zab_prng_below(&net->prng, zab_max(min, max) - min + 1);
}

static uint64_t message_delay_us(zab_sim_net *net)
{
    return draw(net, net->options.delays.message_min_us, net->options.delays.message_max_us);
}

static packet *new_packet(zab_sim_net *net, zab_link_change type, size_t size)
{
    packet *fresh = zab_alloc(&net->env, sizeof *fresh + size);
    if (fresh != NULL) {
        *fresh = (packet){.type = type, .size = size};
    }
    return fresh;
}

static void drop_last(zab_sim_net *net, link_end *end, zab_list *list)
{
    packet *last = ZAB_ITEM(list->last, packet, link);
    zab_list_remove(list, &last->link);
    end->queued_bytes -= last->size;
    zab_free(&net->env, last);
}

static void drop_all(zab_sim_net *net, link_end *end, zab_list *list)
{
    while (list->last != NULL) {
        drop_last(net, end, list);
    }
}

/* Loses what is in flight from some point on. */
static void cut_wire(zab_sim_net *net, link_end *end)
{
    uint64_t count = 0;
    for (const zab_link *link = end->wire.first; link != NULL; link = link->next) {
        count++;
    }
    for (uint64_t lost = draw(net, 0, count); lost > 0 && end->wire.last != NULL; lost--) {
        drop_last(net, end, &end->wire);
    }
}

static uint64_t wire_clear_us(const link_end *end)
{
    return end->wire.last != NULL ? ZAB_ITEM(end->wire.last, packet, link)->due_us : 0;
}

/* The first moment from `at_us` on that lies in no periodic silence. */
static uint64_t after_silence(const member_pair *pair, uint64_t at_us)
{
    if (pair->shape.silent_every_us == 0 || at_us < pair->shaped_us) {
        return at_us;
    }
    uint64_t into_us = (at_us - pair->shaped_us) % pair->shape.silent_every_us;
    return into_us < pair->shape.silent_us ? at_us - into_us + pair->shape.silent_us : at_us;
}

static uint64_t draw_arrival_us(zab_sim_net *net, const member_pair *pair, const link_end *to,
                                uint64_t sent_us)
{
    return after_silence(pair, zab_max(wire_clear_us(to), sent_us + message_delay_us(net)));
}

static void transmit(zab_sim_net *net, member_pair *pair, link_end *to, packet *sent,
                     uint64_t sent_us)
{
    sent->due_us = draw_arrival_us(net, pair, to, sent_us);
    to->queued_bytes += sent->size;
    zab_list_append(&to->wire, &sent->link);
}

/* Takes the bandwidth for a message, and returns when its last byte leaves. Meanwhile the far end
 * hears of its progress, as far as there is memory for that. */
static uint64_t occupy_wire(zab_sim_net *net, member_pair *pair, link_end *to, size_t size)
{
    uint64_t now_us = zab_now_us(&net->env);
    if (pair->shape.bytes_per_s == 0) {
        return now_us;
    }
    uint64_t left_us = (uint64_t)size * SECOND_US / pair->shape.bytes_per_s;
    uint64_t at_us = after_silence(pair, zab_max(to->busy_us, now_us));
    for (; left_us > PROGRESS_US; left_us -= PROGRESS_US) {
        at_us = after_silence(pair, at_us + PROGRESS_US);
        packet *progress = new_packet(net, ZAB_LINK_PROGRESS, 0);
        if (progress != NULL) {
            transmit(net, pair, to, progress, at_us);
        }
    }
    to->busy_us = at_us + left_us;
    return to->busy_us;
}

static void transmit_close(zab_sim_net *net, member_pair *pair, link_end *to)
{
    uint64_t now_us = zab_now_us(&net->env);
    if (to->passes_us == ZAB_NEVER) {
        drop_all(net, to, &to->wire);
        return;
    }
    /* What still waits for bandwidth is never sent. */
    while (to->busy_us > now_us && to->wire.last != NULL &&
           wire_clear_us(to) > now_us + net->options.delays.message_max_us) {
        drop_last(net, to, &to->wire);
    }
    to->close_us = draw_arrival_us(net, pair, to, now_us);
}

/* This end knows that its link is over. */
static void finish(zab_sim_net *net, link_end *end)
{
    drop_all(net, end, &end->wire);
    if (end->up) {
        zab_list_append(&end->inbox, &end->down->link);
    } else {
        zab_free(&net->env, end->down);
    }
    end->down = NULL;
    end->up = false;
    end->close_us = ZAB_NEVER;
    end->busy_us = 0;
}

static uint64_t arrival_us(const link_end *end)
{
    const packet *first = ZAB_ITEM(end->wire.first, packet, link);
    return zab_max(first != NULL ? first->due_us : end->close_us, end->passes_us);
}

static void arrive(zab_sim_net *net, link_end *end, uint64_t now_us)
{
    while (arrival_us(end) <= now_us) {
        packet *first = ZAB_ITEM(zab_list_shift(&end->wire), packet, link);
        if (first == NULL) {
            finish(net, end);
            return;
        }
        if (first->type == ZAB_LINK_UP) {
            end->up = true;
            end->ups_waiting++;
        }
        zab_list_append(&end->inbox, &first->link);
    }
}

static void make_link(zab_sim_net *net, member_pair *pair, uint64_t now_us)
{
    packet *ups[2];
    bool failed = false;
    for (size_t i = 0; i < 2; i++) {
        link_end *end = &pair->ends[i];
        finish(net, end);
        ups[i] = new_packet(net, ZAB_LINK_UP, 0);
        end->down = new_packet(net, ZAB_LINK_DOWN, 0);
        failed = failed || ups[i] == NULL || end->down == NULL;
    }
    for (size_t i = 0; i < 2; i++) {
        if (failed) {
            zab_free(&net->env, ups[i]);
        } else {
            transmit(net, pair, &pair->ends[i], ups[i], pair->connect_us);
            arrive(net, &pair->ends[i], now_us);
        }
    }
    pair->intact = !failed;
    pair->connect_us = failed ? now_us + CONNECT_RETRY_US : ZAB_NEVER;
}

/* Follows every change to a pair: plans the next link, or calls it off. */
static void plan_link(zab_sim_net *net, member_pair *pair)
{
    bool possible = !pair->intact;
    uint64_t start_us = zab_now_us(&net->env);
    for (size_t i = 0; i < 2; i++) {
        const link_end *end = &pair->ends[i];
        possible = possible && end->names_peer && end->passes_us != ZAB_NEVER;
        start_us = zab_max(start_us, wire_clear_us(end));
    }
    if (!possible) {
        pair->connect_us = ZAB_NEVER;
    } else if (pair->connect_us == ZAB_NEVER) {
        const zab_sim_delays *delays = &net->options.delays;
        pair->connect_us = after_silence(
            pair, start_us + draw(net, delays->connect_min_us, delays->connect_max_us));
    }
}

static void break_link(zab_sim_net *net, member_pair *pair)
{
    if (!pair->intact) {
        return;
    }
    pair->intact = false;
    for (size_t i = 0; i < 2; i++) {
        cut_wire(net, &pair->ends[i]);
        transmit_close(net, pair, &pair->ends[i]);
    }
    plan_link(net, pair);
}

/* A pair is brought up to the present only when something looks at it. */
static member_pair *settle(zab_sim_net *net, uint32_t a, uint32_t b, uint64_t now_us)
{
    member_pair *pair = &net->pairs[pair_index(a, b)];
    arrive(net, &pair->ends[0], now_us);
    arrive(net, &pair->ends[1], now_us);
    if (pair->connect_us <= now_us) {
        make_link(net, pair, now_us);
    }
    if (pair->reset_us <= now_us) {
        pair->reset_us = now_us + pair->shape.reset_every_us;
        break_link(net, pair);
    }
    return pair;
}

static void hang_up(zab_sim_net *net, member_pair *pair, bool higher)
{
    finish(net, &pair->ends[higher]);
    if (pair->intact) {
        pair->intact = false;
        transmit_close(net, pair, &pair->ends[!higher]);
    }
    plan_link(net, pair);
}

/* The pair, if the link whose UP the member took last still stands at its end. */
static member_pair *taken_link(sim_member *member, uint32_t peer, uint64_t now_us)
{
    if (!is_pair(member->id, peer)) {
        return NULL;
    }
    member_pair *pair = settle(member->net, member->id, peer, now_us);
    const link_end *end = &pair->ends[member->id > peer];
    return end->up && end->ups_waiting == 0 ? pair : NULL;
}

static int sim_set_peers(void *self, const zab_member *peers, size_t count)
{
    sim_member *member = self;
    zab_sim_net *net = member->net;
    bool named[IDS] = {false};
    for (size_t i = 0; i < count; i++) {
        if (!is_pair(member->id, peers[i].id)) {
            return ZAB_EINVAL;
        }
        named[peers[i].id] = !member->vanished;
    }
    for (uint32_t peer = 1; peer < IDS; peer++) {
        bool higher = member->id > peer;
        if (peer == member->id ||
            net->pairs[pair_index(member->id, peer)].ends[higher].names_peer == named[peer]) {
            continue;
        }
        member_pair *pair = settle(net, member->id, peer, zab_now_us(&net->env));
        pair->ends[higher].names_peer = named[peer];
        hang_up(net, pair, higher);
    }
    return ZAB_OK;
}

static void sim_send(void *self, uint32_t peer, const zab_bytes *parts, size_t count)
{
    sim_member *member = self;
    zab_sim_net *net = member->net;
    uint64_t now_us = zab_now_us(&net->env);
    member_pair *pair = taken_link(member, peer, now_us);
    if (pair == NULL || !pair->intact) {
        return;
    }
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        size += parts[i].size;
    }
    link_end *to = &pair->ends[peer > member->id];
    bool fits = size <= ZAB_MESSAGE_MAX && to->queued_bytes <= ZAB_BACKLOG_MAX;
    packet *message = fits ? new_packet(net, ZAB_LINK_MESSAGE, size) : NULL;
    if (message == NULL) {
        hang_up(net, pair, member->id > peer);
        return;
    }
    zab_buf joined = zab_buf_over(message->data, size);
    for (size_t i = 0; i < count; i++) {
        zab_put_raw(&joined, parts[i].data, parts[i].size);
    }
    transmit(net, pair, to, message, occupy_wire(net, pair, to, size));
    if (net->options.on_send != NULL) {
        net->options.on_send(net->options.arg, member->id, peer, zab_buf_bytes(&joined));
    }
    if (to->flip_bytes != 0 && size >= to->flip_bytes) {
        to->flip_bytes = 0;
        message->data[draw(net, 0, size - 1)] ^= (uint8_t)(1U << draw(net, 0, 7));
    }
}

static void sim_reset(void *self, uint32_t peer)
{
    sim_member *member = self;
    member_pair *pair = taken_link(member, peer, zab_now_us(&member->net->env));
    if (pair != NULL) {
        link_end *end = &pair->ends[member->id > peer];
        drop_all(member->net, end, &end->inbox);
        hang_up(member->net, pair, member->id > peer);
    }
}

static bool sim_next(void *self, zab_link_event *event)
{
    sim_member *member = self;
    zab_sim_net *net = member->net;
    zab_free(&net->env, member->lent);
    member->lent = NULL;
    uint64_t now_us = zab_now_us(&net->env);
    uint32_t peer = member->last_served;
    for (uint32_t i = 0; i < net->highest_id; i++) {
        peer = peer < net->highest_id ? peer + 1 : 1;
        if (peer == member->id) {
            continue;
        }
        link_end *end = &settle(net, member->id, peer, now_us)->ends[member->id > peer];
        packet *taken = ZAB_ITEM(zab_list_shift(&end->inbox), packet, link);
        if (taken == NULL) {
            continue;
        }
        end->queued_bytes -= taken->size;
        end->ups_waiting -= taken->type == ZAB_LINK_UP;
        member->lent = taken;
        member->last_served = peer;
        *event = (zab_link_event){taken->type, peer, {taken->data, taken->size}};
        if (net->options.on_event != NULL) {
            net->options.on_event(net->options.arg, member->id, event);
        }
        return true;
    }
    return false;
}

static void forget_links(sim_member *member)
{
    zab_sim_net *net = member->net;
    (void)sim_set_peers(member, NULL, 0);
    for (uint32_t peer = 1; peer <= net->highest_id; peer++) {
        if (peer != member->id) {
            link_end *end = &net->pairs[pair_index(member->id, peer)].ends[member->id > peer];
            drop_all(net, end, &end->inbox);
            end->ups_waiting = 0;
        }
    }
}

static bool sim_observer_only(void *self, uint32_t peer)
{
    const sim_member *member = self;
    const zab_sim_net_options *options = &member->net->options;
    return options->observer_only != NULL && options->observer_only(options->arg, member->id, peer);
}

static void sim_close(void *self)
{
    sim_member *member = self;
    forget_links(member);
    zab_free(&member->net->env, member->lent);
    *member = (sim_member){0};
}

int zab_sim_net_open(const zab_sim_net_options *options, zab_sim_net **net)
{
    zab_env env;
    int error = zab_env_init(&env, options->env, NULL);
    if (error != ZAB_OK) {
        return error;
    }
    zab_sim_net *fresh = zab_zalloc(&env, sizeof *fresh);
    if (fresh == NULL) {
        return ZAB_ENOMEM;
    }
    fresh->env = env;
    fresh->options = *options;
    fresh->prng.state = options->seed;
    zab_sim_net_set_delays(fresh, options->delays);
    for (size_t i = 0; i < ZAB_COUNT_OF(fresh->pairs); i++) {
        member_pair *pair = &fresh->pairs[i];
        pair->connect_us = pair->ends[0].close_us = pair->ends[1].close_us = ZAB_NEVER;
        pair->reset_us = ZAB_NEVER;
    }
    *net = fresh;
    return ZAB_OK;
}

void zab_sim_net_close(zab_sim_net *net)
{
    if (net != NULL) {
        zab_env env = net->env;
        zab_free(&env, net);
    }
}

int zab_sim_net_join(zab_sim_net *net, uint32_t id, zab_transport *transport)
{
    if (!is_id(id)) {
        return ZAB_EINVAL;
    }
    if (net->members[id].joined) {
        return ZAB_EINUSE;
    }
    net->members[id] = (sim_member){.net = net, .id = id, .joined = true};
    net->highest_id = (uint32_t)zab_max(net->highest_id, id);
    *transport = (zab_transport){.size = sizeof *transport,
                                 .self = &net->members[id],
                                 .set_peers = sim_set_peers,
                                 .send = sim_send,
                                 .reset = sim_reset,
                                 .next = sim_next,
                                 .close = sim_close,
                                 .observer_only = sim_observer_only};
    return ZAB_OK;
}

uint64_t zab_sim_net_due_us(const zab_sim_net *net, uint32_t id)
{
    uint64_t due_us = ZAB_NEVER;
    for (uint32_t peer = 1; peer <= net->highest_id; peer++) {
        if (is_pair(id, peer)) {
            const member_pair *pair = &net->pairs[pair_index(id, peer)];
            const link_end *end = &pair->ends[id > peer];
            if (end->inbox.first != NULL) {
                return zab_now_us(&net->env);
            }
            due_us = zab_min(due_us, zab_min(arrival_us(end), pair->connect_us));
            due_us = zab_min(due_us, pair->reset_us);
        }
    }
    return due_us;
}

void zab_sim_net_set_delays(zab_sim_net *net, zab_sim_delays delays)
{
    bool unset = (delays.message_min_us | delays.message_max_us | delays.connect_min_us |
                  delays.connect_max_us) == 0;
    net->options.delays = unset ? (zab_sim_delays){100, 500, 1000, 10000} : delays;
}

void zab_sim_net_block(zab_sim_net *net, uint32_t from, uint32_t to, bool blocked)
{
    if (!is_pair(from, to)) {
        return;
    }
    uint64_t now_us = zab_now_us(&net->env);
    member_pair *pair = settle(net, from, to, now_us);
    link_end *end = &pair->ends[to > from];
    if (blocked != (end->passes_us == ZAB_NEVER)) {
        end->passes_us = blocked ? ZAB_NEVER : now_us + message_delay_us(net);
        plan_link(net, pair);
    }
}

void zab_sim_net_break(zab_sim_net *net, uint32_t a, uint32_t b)
{
    if (is_pair(a, b)) {
        break_link(net, settle(net, a, b, zab_now_us(&net->env)));
    }
}

void zab_sim_net_shape(zab_sim_net *net, uint32_t a, uint32_t b, zab_sim_shape shape)
{
    if (!is_pair(a, b)) {
        return;
    }
    uint64_t now_us = zab_now_us(&net->env);
    member_pair *pair = settle(net, a, b, now_us);
    pair->shape = shape;
    pair->shaped_us = now_us;
    pair->reset_us = shape.reset_every_us != 0 ? now_us + shape.reset_every_us : ZAB_NEVER;
}

void zab_sim_net_flip(zab_sim_net *net, uint32_t from, uint32_t to, size_t min_bytes)
{
    if (is_pair(from, to)) {
        net->pairs[pair_index(from, to)].ends[to > from].flip_bytes = min_bytes;
    }
}

size_t zab_sim_net_backlog_bytes(const zab_sim_net *net, uint32_t from, uint32_t to)
{
    return is_pair(from, to) ? net->pairs[pair_index(from, to)].ends[to > from].queued_bytes : 0;
}

void zab_sim_net_vanish(zab_sim_net *net, uint32_t id)
{
    if (!is_id(id) || !net->members[id].joined) {
        return;
    }
    for (uint32_t peer = 1; peer <= net->highest_id; peer++) {
        member_pair *pair = peer != id ? settle(net, id, peer, zab_now_us(&net->env)) : NULL;
        if (pair != NULL && pair->intact) {
            pair->intact = false;
            cut_wire(net, &pair->ends[peer > id]);
        }
    }
    net->members[id].vanished = true;
    forget_links(&net->members[id]);
}
