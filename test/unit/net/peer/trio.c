/* A message is its number on the link and then a fixed pattern, so a lost, repeated or altered one
 * fails the test as soon as it is taken. */
#include "test/unit/net/peer/trio.h"

#include "zab/base/codec.h"

#include <stdio.h>

net_trio trio;

static uint8_t filler[ZAB_MESSAGE_MAX + 1];

static uint64_t read_clock(void *arg)
{
    (void)arg;
    return trio.skipped_us + (trio.loop != NULL ? test_clock_us() : 0);
}

static void keep_line(void *arg, zab_log_level level, const char *line)
{
    (void)arg, (void)level;
    size_t used = strlen(trio.log);
    (void)snprintf(trio.log + used, sizeof trio.log - used, "%s\n", line);
    trio.log_lines++;
}

void trio_start(const char *host, uint64_t seed)
{
    memset(&trio, 0, sizeof trio);
    trio.env = test_env(&trio.heap);
    trio.env.now_us = read_clock;
    trio.env.log = keep_line;
    for (size_t i = 0; i < sizeof filler; i += 251) {
        filler[i] = (uint8_t)i;
    }
    zab_sim_net_options options = {.env = &trio.env, .seed = seed};
    assert_ok(host != NULL ? zab_loop_open(&trio.env, &trio.loop, NULL)
                           : zab_sim_net_open(&options, &trio.sim));
    for (uint32_t id = 1; id < TRIO_IDS; id++) {
        trio_member *member = &trio.members[id];
        member->address.id = id;
        if (host != NULL) {
            member->tcp = (zab_tcp_options){
                .loop = trio.loop, .id = id, .host = host, .port = test_free_port()};
            (void)snprintf(member->address.address, ZAB_ADDRESS_MAX,
                           strchr(host, ':') != NULL ? "[%s]:%u" : "%s:%u", host, member->tcp.port);
        }
    }
}

void trio_stop(void)
{
    for (uint32_t id = 1; id < TRIO_IDS; id++) {
        trio_close(id);
    }
    zab_loop_close(trio.loop);
    zab_sim_net_close(trio.sim);
    ck_assert_int_eq(trio.heap.live, 0);
}

void trio_open(uint32_t id)
{
    trio_member *member = &trio.members[id];
    assert_ok(trio.sim != NULL ? zab_sim_net_join(trio.sim, id, &member->transport)
                               : zab_tcp_open(&member->tcp, &member->transport, NULL));
    member->open = true;
    memset(member->views, 0, sizeof member->views);
    zab_member peers[] = {trio.members[id % 3 + 1].address, trio.members[(id + 1) % 3 + 1].address};
    assert_ok(member->transport.set_peers(member->transport.self, peers, 2));
}

void trio_close(uint32_t id)
{
    trio_member *member = &trio.members[id];
    if (member->open) {
        member->transport.close(member->transport.self);
        member->open = false;
    }
}

zab_link_view *trio_view_of(uint32_t id, uint32_t peer)
{
    return &trio.members[id].views[peer];
}

void trio_send(uint32_t from, uint32_t to, size_t size)
{
    const zab_transport *transport = &trio.members[from].transport;
    uint8_t number[4];
    zab_store_u32(number, trio_view_of(from, to)->sent++);
    zab_bytes parts[] = {{number, sizeof number}, {NULL, 0}, {filler, size - sizeof number}};
    transport->send(transport->self, to, parts, ZAB_COUNT_OF(parts));
}

void trio_reset(uint32_t id, uint32_t peer)
{
    trio.members[id].transport.reset(trio.members[id].transport.self, peer);
}

uint32_t trio_take(uint32_t id)
{
    const zab_transport *transport = &trio.members[id].transport;
    zab_link_event event;
    bool due = trio.sim == NULL || zab_sim_net_due_us(trio.sim, id) <= trio.skipped_us;
    if (!transport->next(transport->self, &event)) {
        return 0;
    }
    zab_link_view *view = trio_view_of(id, event.peer);
    ck_assert(due && zab_link_view_note(view, event.type));
    trio.digest =
        trio.digest * 31 + (trio.skipped_us << 8 | id << 4 | event.peer << 2 | event.type);
    if (event.type == ZAB_LINK_UP) {
        trio.members[id].progress[event.peer] = 0;
        trio.members[id].last_size[event.peer] = 0;
    } else if (event.type == ZAB_LINK_PROGRESS) {
        trio.members[id].progress[event.peer]++;
    } else if (event.type == ZAB_LINK_MESSAGE) {
        zab_reader message = zab_reader_of(event.message);
        ck_assert_uint_eq(zab_get_u32(&message), view->received++);
        ck_assert(!message.failed && memcmp(message.at, filler, message.left) == 0);
        trio.members[id].last_size[event.peer] = event.message.size;
    }
    return event.peer;
}

void trio_step(void)
{
    if (trio.sim != NULL) {
        trio.skipped_us += 1000;
    } else {
        zab_loop_turn(trio.loop, 1);
    }
    for (uint32_t id = 1; id < TRIO_IDS; id++) {
        while (trio.members[id].open && !trio.members[id].deaf && trio_take(id) != 0) {
        }
    }
}

void trio_steps(int count)
{
    for (int i = 0; i < count; i++) {
        trio_step();
    }
}

void trio_await_link(uint32_t a, uint32_t b)
{
    repeat_until(trio_view_of(a, b)->up && trio_view_of(b, a)->up, trio_step());
}
