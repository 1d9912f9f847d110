/* What peers send: a handshake, or a script of link events and messages to one member of three. */
#include "net/peer/handshake.h"
#include "test/fuzz/fuzz.h"
#include "test/sim/sim.h"
#include "zab/base/crc32c.h"

#include <sys/socket.h>
#include <unistd.h>

/* Each step is a byte with one of these and which peer it concerns; a message's bytes follow. */
enum { UP, MESSAGE, DOWN, WAIT, USE, STEPS, HANDSHAKE = 0xff, SEED_BYTES_MAX = 6000 };

static zab_link_event waiting;

static int set_peers(void *self, const zab_member *peers, size_t count)
{
    (void)self;
    return peers != NULL || count == 0 ? ZAB_OK : ZAB_EINVAL;
}

static void send_nowhere(void *self, uint32_t peer, const zab_bytes *parts, size_t count)
{
    (void)self;
    fuzz_require(peer >= 1 && peer <= 3 && count > 0 && parts[0].size > 0, "it sends nonsense");
}

static void reset_link(void *self, uint32_t peer)
{
    (void)self;
    (void)peer;
}

static bool next_event(void *self, zab_link_event *event)
{
    (void)self;
    *event = waiting;
    waiting.type = 0;
    return event->type != 0;
}

static bool knows(void *arg, uint32_t peer)
{
    (void)arg;
    return peer == 2;
}

static void judge(void *arg, zab_handshake *handshake)
{
    (void)arg, (void)handshake;
    fuzz_require(false, "a stranger's proof holds");
}

/* The input cannot know the secret, so it must never get through. */
static void shake_hands(zab_reader *input)
{
    zab_local_peer self = {.env = &fuzz_env,
                           .id = 1,
                           .versions = {2, 3},
                           .knows = knows,
                           .wants_link = knows,
                           .judge = judge};
    zab_handshake handshake;
    int ends[2] = {-1, -1};
    fuzz_require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0,
                 "cannot set up a handshake");
    zab_keyring_init(&self.keyring, &(zab_secrets){.secret = "sixteen bytes or more",
                                                   .observer_secret = "and sixteen others"});
    zab_reason why;
    int error = zab_handshake_start(&handshake, &self, zab_get_u8(input) & 2, ends[0], NULL, &why);
    error = error == ZAB_OK ? ZAB_EBUSY : error;
    while (error == ZAB_EBUSY && input->left > 0) {
        zab_bytes part = zab_get_raw(input, zab_min(input->left, 20));
        fuzz_require(write(ends[1], part.data, part.size) > 0, "cannot write");
        error = zab_handshake_step(&handshake, ends[0], &why);
    }
    fuzz_require(error != ZAB_OK, "a stranger passes the handshake");
    close(ends[0]);
    close(ends[1]);
}

/* Or hardly any input would get past it. */
static zab_bytes add_checksum(zab_buf *frame, zab_bytes message)
{
    zab_buf_rewind(frame, 0);
    zab_put_u32(frame, zab_crc32c(0, message.data, message.size));
    zab_put_raw(frame, message.data, message.size);
    return zab_buf_bytes(frame);
}

void fuzz_one(zab_reader *input)
{
    uint8_t first = zab_get_u8(input);
    if (first == HANDSHAKE) {
        shake_hands(input);
        return;
    }
    uint32_t id = 1 + first % 3U;
    zab_transport transport = {sizeof transport,  NULL, set_peers, send_nowhere, NULL, reset_link,
                               .next = next_event};
    zab_storage storage;
    zab_memory_storage_open(&fuzz_env, &storage);
    zab_tree *tree = fuzz_open_tree(id, 3, &transport, &storage);
    zab_buf frame = {.env = &fuzz_env};
    while (input->left > 0) {
        uint8_t step = zab_get_u8(input);
        unsigned kind = (step >> 2) % STEPS;
        if (kind == WAIT) {
            fuzz_now_us += UINT64_C(50000) << (step & 3) * 2;
        } else if (kind == USE) {
            fuzz_use_tree(tree);
        } else {
            waiting = (zab_link_event){ZAB_LINK_UP + kind, step & 3U, {NULL, 0}};
            waiting.message =
                kind == MESSAGE ? add_checksum(&frame, zab_get_bytes(input)) : waiting.message;
        }
        fuzz_settle(zab_tree_broadcast(tree));
    }
    zab_buf_free(&frame);
    zab_tree_close(tree);
}

static zab_buf seed;
static uint32_t listener;

static void record(uint32_t id, const zab_link_event *event)
{
    if (id == listener && seed.size < SEED_BYTES_MAX) {
        zab_put_u8(&seed, (uint8_t)((event->type - ZAB_LINK_UP) << 2 | event->peer));
        if (event->type == ZAB_LINK_MESSAGE) {
            zab_put_bytes(&seed, (const uint8_t *)event->message.data + ZAB_CHECKSUM_BYTES,
                          event->message.size - ZAB_CHECKSUM_BYTES);
        }
    }
}

static void churn(sim *s, uint32_t id)
{
    for (int i = 0; i < 6; i++) {
        s->config.workload->act(&s->members[id], false);
        sim_run(s, 2 * MS);
    }
}

/* What a member hears as it founds, loses its leader and rejoins; or as it catches up by SNAP. */
static void record_run(uint32_t id, bool late)
{
    sim *s = sim_new((sim_config){.workload = &sim_clients, .snapshot_bytes = 1000});
    s->on_event = record;
    seed.env = &fuzz_env;
    listener = late ? 0 : id;
    zab_put_u8(&seed, (uint8_t)(id - 1));
    zab_put_u8(&seed, USE << 2);
    sim_start_all(s);
    sim_run_until(s, sim_converged, SECONDS);
    churn(s, 2);
    sim_kill(&s->members[late ? id : 3]);
    for (int i = 0; i < 8; i++) {
        churn(s, 2);
    }
    listener = id;
    sim_start_all(s);
    churn(s, 2);
    churn(s, 2);
    sim_free(s, NULL);
    fuzz_seed(&seed);
}

/* Appends a message of the handshake that has the right size and checksum. */
static void put_handshake_message(const char *start, size_t start_size, size_t size)
{
    uint8_t message[ZAB_PROOF_SIZE];
    memset(message, 'n', sizeof message);
    memcpy(message, start, start_size);
    zab_put_raw(&seed, message, size - 4);
    zab_put_u32(&seed, zab_crc32c(0, message, size - 4));
}

void fuzz_make_seeds(void)
{
    for (uint32_t id = 1; id <= 3; id++) {
        record_run(id, false);
    }
    record_run(1, true);
    for (uint8_t peer = 0; peer <= 2; peer += 2) {
        zab_put_u8(&seed, HANDSHAKE);
        zab_put_u8(&seed, peer);
        put_handshake_message("ZABP\0\0\0\2\0\0\0\2\0\0\0\1", 16, ZAB_HELLO_SIZE);
        put_handshake_message("", 0, ZAB_PROOF_SIZE);
        fuzz_seed(&seed);
    }
}
