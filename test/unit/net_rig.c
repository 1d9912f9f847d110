#include "test/unit/net_rig.h"

#include "zab/base/codec.h"

#include <stdio.h>

net_rig rig;

static uint8_t filler[ZAB_MESSAGE_MAX + 1];

static uint64_t read_clock(void *arg)
{
    (void)arg;
    return rig.skipped_us + (rig.loop != NULL ? test_clock_us() : 0);
}

static void keep_line(void *arg, zab_log_level level, const char *line)
{
    (void)arg, (void)level;
    size_t used = strlen(rig.log);
    (void)snprintf(rig.log + used, sizeof rig.log - used, "%s\n", line);
    rig.log_lines++;
}

void rig_start(const char *host, uint64_t seed)
{
    memset(&rig, 0, sizeof rig);
    rig.env = test_env(&rig.heap);
    rig.env.now_us = read_clock;
    rig.env.log = keep_line;
    for (size_t i = 0; i < sizeof filler; i += 251) {
        filler[i] = (uint8_t)i;
    }
    zab_sim_net_options options = {.env = &rig.env, .seed = seed};
    assert_ok(host != NULL ? zab_loop_open(&rig.env, &rig.loop, NULL)
                           : zab_sim_net_open(&options, &rig.sim));
    for (uint32_t id = 1; id < RIG_IDS; id++) {
        rig_member *member = &rig.members[id];
        member->address.id = id;
        if (host != NULL) {
            member->tcp = (zab_tcp_options){
                .loop = rig.loop, .id = id, .host = host, .port = test_free_port()};
            (void)snprintf(member->address.address, ZAB_ADDRESS_MAX,
                           strchr(host, ':') != NULL ? "[%s]:%u" : "%s:%u", host, member->tcp.port);
        }
    }
}

void rig_stop(void)
{
    for (uint32_t id = 1; id < RIG_IDS; id++) {
        rig_close(id);
    }
    zab_loop_close(rig.loop);
    zab_sim_net_close(rig.sim);
    ck_assert_int_eq(rig.heap.live, 0);
}

void rig_open(uint32_t id)
{
    rig_member *member = &rig.members[id];
    assert_ok(rig.sim != NULL ? zab_sim_net_join(rig.sim, id, &member->transport)
                              : zab_tcp_open(&member->tcp, &member->transport, NULL));
    member->open = true;
    memset(member->views, 0, sizeof member->views);
    zab_member peers[] = {rig.members[id % 3 + 1].address, rig.members[(id + 1) % 3 + 1].address};
    assert_ok(member->transport.set_peers(member->transport.self, peers, 2));
}

void rig_close(uint32_t id)
{
    rig_member *member = &rig.members[id];
    if (member->open) {
        member->transport.close(member->transport.self);
        member->open = false;
    }
}

rig_view *rig_view_of(uint32_t id, uint32_t peer)
{
    return &rig.members[id].views[peer];
}

void rig_send(uint32_t from, uint32_t to, size_t size)
{
    const zab_transport *transport = &rig.members[from].transport;
    uint8_t number[4];
    zab_store_u32(number, rig_view_of(from, to)->sent++);
    zab_bytes parts[] = {{number, sizeof number}, {NULL, 0}, {filler, size - sizeof number}};
    transport->send(transport->self, to, parts, ZAB_COUNT_OF(parts));
}

void rig_reset(uint32_t id, uint32_t peer)
{
    rig.members[id].transport.reset(rig.members[id].transport.self, peer);
}

uint32_t rig_take(uint32_t id)
{
    const zab_transport *transport = &rig.members[id].transport;
    zab_link_event event;
    bool due = rig.sim == NULL || zab_sim_net_due_us(rig.sim, id) <= rig.skipped_us;
    if (!transport->next(transport->self, &event)) {
        return 0;
    }
    rig_view *view = rig_view_of(id, event.peer);
    ck_assert(due && view->up == (event.type != ZAB_LINK_UP));
    rig.digest = rig.digest * 31 + (rig.skipped_us << 8 | id << 4 | event.peer << 2 | event.type);
    if (event.type == ZAB_LINK_UP) {
        *view = (rig_view){.up = true, .ups = view->ups + 1, .downs = view->downs};
    } else if (event.type == ZAB_LINK_DOWN) {
        view->up = false;
        view->downs++;
    } else {
        zab_reader message = zab_reader_of(event.message);
        ck_assert_uint_eq(zab_get_u32(&message), view->received++);
        ck_assert(!message.failed && memcmp(message.at, filler, message.left) == 0);
        view->last_size = event.message.size;
    }
    return event.peer;
}

void rig_step(void)
{
    if (rig.sim != NULL) {
        rig.skipped_us += 1000;
    } else {
        zab_loop_turn(rig.loop, 1);
    }
    for (uint32_t id = 1; id < RIG_IDS; id++) {
        while (rig.members[id].open && !rig.members[id].deaf && rig_take(id) != 0) {
        }
    }
}

void rig_steps(int count)
{
    for (int i = 0; i < count; i++) {
        rig_step();
    }
}

void rig_await_link(uint32_t a, uint32_t b)
{
    repeat_until(rig_view_of(a, b)->up && rig_view_of(b, a)->up, rig_step());
}
