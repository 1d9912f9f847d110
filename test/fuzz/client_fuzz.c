/* What ZooKeeper clients send, through a real listener on loopback. The input is a run of parts,
 * each for one of two connections. Whatever they hold, the replica must not halt. */
#include "net/zookeeper/wire/protocol.h"
#include "test/fuzz/fuzz.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>
#include <zab/node.h>

enum {
    FRAMED = 2,
    RECONNECT = 4,
    WAIT = 8,
    REQUIRE_AUTH = 16 /* in the first part */,
    TURNS_MAX = 10000
};

static struct sockaddr_in address;

static uint16_t find_port(void)
{
    if (address.sin_port == 0) {
        int probe = socket(AF_INET, SOCK_STREAM, 0);
        address = (struct sockaddr_in){AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
        fuzz_require(
            bind(probe, (struct sockaddr *)&address, sizeof address) == 0 &&
                getsockname(probe, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0,
            "no free port");
        close(probe);
    }
    return ntohs(address.sin_port);
}

/* It closes with a reset, so that no port is left waiting. libFuzzer's alarm may interrupt it. */
static int dial(void)
{
    for (;;) {
        int link = socket(AF_INET, SOCK_STREAM, 0);
        setsockopt(link, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
        setsockopt(link, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        if (connect(link, (struct sockaddr *)&address, sizeof address) == 0) {
            return link;
        }
        fuzz_require(errno == EINTR, strerror(errno));
        close(link);
    }
}

static void settle(zab_node *node)
{
    for (int turn = 0, quiet = 0; quiet < 2; turn++) {
        quiet = zab_process(node) > 0 ? quiet + 1 : 0;
        fuzz_require(turn < TURNS_MAX, "the node spins");
    }
}

static void send_part(int link, uint8_t how, zab_bytes part)
{
    static char replies[1 << 16];
    uint8_t length[4];
    zab_store_u32(length, (uint32_t)part.size);
    while (recv(link, replies, sizeof replies, MSG_DONTWAIT) > 0) {
    }
    if ((how & FRAMED) != 0) {
        (void)send(link, length, sizeof length, MSG_NOSIGNAL | MSG_DONTWAIT | MSG_MORE);
    }
    (void)send(link, part.data, part.size, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static bool find_password(void *arg, const char *user, char password[ZAB_ID_MAX])
{
    (void)arg;
    memcpy(password, "password", sizeof "password");
    return strcmp(user, "user") == 0;
}

static void check_line(void *arg, zab_log_level level, const char *line)
{
    (void)arg, (void)level;
    const char *result = strstr(line, " result=");
    if (strncmp(line, "audit: operation=", strlen("audit: operation=")) != 0) {
        return;
    }
    fuzz_require(result != NULL && strstr(result + 1, " result=") == NULL, "a field is forged");
    for (; *line != '\0'; line++) {
        fuzz_require(*line >= ' ' && *line <= '~', "an audit line has a raw byte");
    }
}

void fuzz_one(zab_reader *input)
{
    bool requires_auth = input->left > 0 && (*input->at & REQUIRE_AUTH) != 0;
    zab_env env = fuzz_env;
    env.log = check_line;
    zab_storage storage;
    zab_memory_storage_open(&fuzz_env, &storage);
    zab_tree_options tree = {sizeof tree,
                             .enforce_quotas = true,
                             .container_interval_ms = 1000,
                             .sasl_password = find_password,
                             .audit = true,
                             .super_digest = "super:D/InIHSb7yEEbrWz8b9l71RjZJU="};
    zab_options options = {sizeof options,    .tree = &tree,       .env = &env,
                           .host_loop = true, .storage = &storage, .snapshot_bytes = 2000};
    zab_listener_options listening = {sizeof listening, .port = find_port(), .words = "*",
                                      .allow_reconfig = true,
                                      .required_schemes = requires_auth ? "digest,sasl" : NULL};
    zab_node *node;
    zab_reason why;
    fuzz_require(zab_open(&options, &node, &why) == ZAB_OK &&
                     zab_listen(node, &listening, &why) == ZAB_OK,
                 why.text);
    settle(node);
    int links[2] = {-1, -1};
    while (input->left > 0) {
        uint8_t how = zab_get_u8(input);
        int *link = &links[how & 1];
        if (*link >= 0 && (how & RECONNECT) != 0) {
            close(*link);
            *link = -1;
        }
        *link = *link >= 0 ? *link : dial();
        fuzz_now_us += (how & WAIT) != 0 ? 1500000 : 10000;
        size_t size = zab_get_u8(input);
        send_part(*link, how, zab_get_raw(input, zab_min(size, input->left)));
        settle(node);
    }
    zab_status status;
    zab_broadcast_status(zab_node_broadcast(node), &status);
    fuzz_require(status.role == ZAB_LEADING, "a client has halted the replica");
    for (size_t i = 0; i < ZAB_COUNT_OF(links); i++) {
        if (links[i] >= 0) {
            close(links[i]);
        }
    }
    zab_close(node, 0);
}

/* In `form`, a digit or "-" is a 32-bit number (- is -1), "o" the opcode, "y" and "n" a bool, and
 * the other letters a string. */
static void put_frame(zab_buf *seed, int32_t opcode, const char *form)
{
    static const char *const strings[128] = {['p'] = "/a",
                                             ['q'] = "/a/b",
                                             ['v'] = "user:password",
                                             ['u'] = "super:test",
                                             ['w'] = "world",
                                             ['a'] = "anyone",
                                             ['d'] = "digest",
                                             ['k'] = "sixteen bytes...",
                                             ['z'] = "/zookeeper/quota/a",
                                             ['s'] = "/zookeeper/quota/a/zookeeper_stats",
                                             ['l'] = "/zookeeper/quota/a/zookeeper_limits",
                                             ['h'] = "byteHardLimit=14"};
    zab_put_u8(seed, FRAMED);
    zab_put_u8(seed, 0);
    size_t start = seed->size;
    for (; *form != '\0'; form++) {
        const char *string = strings[(int)*form];
        if (string != NULL) {
            zab_put_bytes(seed, string, strlen(string));
        } else if (*form == 'y' || *form == 'n') {
            zab_put_u8(seed, *form == 'y');
        } else if (*form != ' ') {
            int32_t number = *form == 'o' ? opcode : (*form == '-' ? -1 : *form - '0');
            zab_put_u32(seed, (uint32_t)number);
        }
    }
    seed->data[start - 1] = (uint8_t)(seed->size - start);
}

static void put_native(zab_buf *seed, const zab_op *op, uint64_t watch_number)
{
    uint8_t memory[UINT8_MAX];
    zab_buf frame = zab_buf_over(memory, sizeof memory);
    zab_wire_put_request(&frame, (zab_bytes){NULL, 0}, op);
    fuzz_require(!frame.failed, "a seed's frame is too long");
    zab_wire_stamp_continuous(frame.data, frame.size, 1, watch_number, op->since);
    zab_put_u8(seed, 0);
    zab_put_u8(seed, (uint8_t)frame.size);
    zab_put_raw(seed, frame.data, frame.size);
}

static void make_native_seeds(void)
{
    static const zab_op branches[] = {
        {ZAB_CHECK, ZAB_UNLESS, .path = "/b"}, {.type = ZAB_THEN}, {ZAB_GET_DATA, .path = "/a"}};
    static const zab_range range = {"a", "z", "", 0};
    static const zab_op ops[] = {
        {ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/", .since = 1ULL << 32, .range = &range},
        {ZAB_GET_RANGE, ZAB_WITH_VALUES | ZAB_LINEARIZABLE, "/", .range = &range},
        {ZAB_GET_RANGE, ZAB_RECURSIVE, .path = "/"},
        {ZAB_MULTI, .ops = branches, .op_count = 3},
        {ZAB_CREATE, ZAB_EPHEMERAL, "/e", .ttl_ms = 100},
        {ZAB_ADMIN, .path = "change", .data = "-2\n+server.3=[::1]:1:2:observer;3", .size = 33},
        {ZAB_ADMIN, .path = "hand-over", .data = "1", .size = 1},
        {ZAB_ADMIN, .path = "backup"}};
    zab_buf seed = {.env = &fuzz_env};
    for (size_t i = 0; i < ZAB_COUNT_OF(ops); i++) {
        put_frame(&seed, 4000, "0 00 o 00 k n");
        put_frame(&seed, 100, "1o 0du");
        put_frame(&seed, 1, "1o pv 1Owa 0");
        put_native(&seed, &ops[i], i == 0);
        put_frame(&seed, 5, "1o pv-");
        put_native(&seed,
                   i == 0 ? &(zab_op){ZAB_REMOVE_WATCH, .flags = ZAB_CONTINUOUS}
                          : &(zab_op){ZAB_ADMIN, .path = "more"},
                   i == 0);
        fuzz_seed(&seed);
    }
}

/* A handshake with requests behind it, for which there is no room, and pings among them. */
static void make_heartbeat_seed(void)
{
    uint8_t memory[UINT8_MAX];
    zab_buf frames = zab_buf_over(memory, sizeof memory);
    zab_wire_put_connect(&frames, &(zab_client){0}, 4000, false);
    for (int i = 0; i < 6; i++) {
        zab_wire_put_request(&frames, (zab_bytes){NULL, 0}, &(zab_op){ZAB_GET_DATA, .path = "/"});
        zab_wire_put_plain_request(&frames, ZAB_WIRE_XID_PING, ZAB_WIRE_PING);
    }
    fuzz_require(!frames.failed, "a seed's frames are too long");
    zab_buf seed = {.env = &fuzz_env};
    zab_put_u8(&seed, 0);
    zab_put_u8(&seed, (uint8_t)frames.size);
    zab_put_raw(&seed, frames.data, frames.size);
    fuzz_seed(&seed);
}

static void put_report(zab_buf *seed, zab_cache_report report)
{
    zab_put_raw(seed, (uint8_t[]){0, 0}, 2);
    size_t start = seed->size;
    zab_wire_put_cache_report(seed, &report);
    seed->data[start - 1] = (uint8_t)(seed->size - start);
}

/* A consistent cache takes its lease, delays a write, acknowledges it and leaves. */
static void make_cache_seed(void)
{
    uint8_t memory[UINT8_MAX];
    zab_buf greeting = zab_buf_over(memory, sizeof memory);
    zab_wire_put_connect(&greeting, &(zab_client){0}, 4000, false);
    zab_buf seed = {.env = &fuzz_env};
    zab_put_raw(&seed, (uint8_t[]){0, (uint8_t)greeting.size}, 2);
    zab_put_raw(&seed, greeting.data, greeting.size);
    zab_op watch = {ZAB_ADD_WATCH, ZAB_CONTINUOUS | ZAB_RECURSIVE, "/", .owner = 1, .ttl_ms = 1000};
    put_native(&seed, &watch, 1);
    put_report(&seed, (zab_cache_report){.number = 1, .asked_us = 1});
    put_frame(&seed, ZAB_WIRE_CREATE, "1o pv 1Owa 1");
    put_report(&seed, (zab_cache_report){.number = 1, .seen = UINT64_MAX, .asked_us = 2});
    put_frame(&seed, ZAB_WIRE_SET_DATA, "1o pv-");
    put_report(&seed, (zab_cache_report){.number = 1, .ends = true});
    fuzz_seed(&seed);
}

static void make_auth_seeds(void)
{
    static const char *const forms[] = {"1o 0", "1o v"};
    zab_buf seed = {.env = &fuzz_env};
    for (size_t i = 0; i < ZAB_COUNT_OF(forms); i++) {
        put_frame(&seed, 4000, "0 00 o 00 k n");
        seed.data[0] |= REQUIRE_AUTH;
        put_frame(&seed, ZAB_WIRE_SASL, "1o 0");
        put_frame(&seed, ZAB_WIRE_SASL, forms[i]);
        put_frame(&seed, ZAB_WIRE_AUTH, "1o 0dv");
        put_frame(&seed, ZAB_WIRE_CREATE, "1o pv 1Owa 1");
        fuzz_seed(&seed);
    }
}

void fuzz_make_seeds(void)
{
    make_auth_seeds();
    make_native_seeds();
    make_heartbeat_seed();
    make_cache_seed();
    static const struct {
        int32_t opcode;
        const char *form;
    } requests[] = {
        {15, "1o qv 1Owa 3"},
        {2, "1o p-"},
        {3, "1o qy"},
        {4, "1o py"},
        {5, "1o pv0"},
        {6, "1o p"},
        {7, "1o p 1Odv -"},
        {8, "1o py"},
        {9, "1o p"},
        {11, "1o"},
        {12, "1o pn"},
        {18, "1o p3"},
        {100, "1o 0dv"},
        {106, "1o p1"},
        {-11, "1o"},
        {14, "1o 1n- qv1Owa0 5n- pv- =n- p1 2n- q- -y-"},
        {101, "1o 00 1p 1q 1p"},
        {105, "1o 00 1p 1q 1p 1p 1q"},
        {16, "1o -v- --"},
        {17, "1o p4"},
        {19, "1o qv 1Owa 4"},
        {21, "1o qv 1Owa 6 09"},
        {22, "1o 4n- pn 8n- py 4n- qn -y-"},
        {103, "1o p"},
        {104, "1o p"},
        {107, "1o"},
        {14, "1o En- qv1Owa509 Cn- qv1Owa4 -y-"}, /* createTTL and createContainer */
    };
    zab_buf seed = {.env = &fuzz_env};
    for (size_t i = 0; i < ZAB_COUNT_OF(requests); i++) {
        put_frame(&seed, 4000, "0 00 o 00 k n");
        put_frame(&seed, 1, "1o pv 1Owa 0"); /* "O" is 31, every permission, and "=" is 13 */
        put_frame(&seed, requests[i].opcode, requests[i].form);
        put_frame(&seed, 5, "1o pv-");
        fuzz_seed(&seed);
    }
    put_frame(&seed, 4000, "0 00 o 00 k n");
    static const char *const busy[] = {"1o pv 1Owa 1", "1o zv 1Owa 0", "1o sv 1Owa 0",
                                       "1o lh 1Owa 0"};
    for (size_t i = 0; i < ZAB_COUNT_OF(busy); i++) {
        put_frame(&seed, 1, busy[i]);
    }
    put_frame(&seed, 5, "1o pk-");
    put_frame(&seed, 4, "1o sy");
    for (const char *word = "srvrruokisroenvistatmntrconfconsdirsdumpwchswchpsrstcrstwchc";
         *word != '\0'; word += 4) {
        zab_put_u8(&seed, RECONNECT | 1);
        zab_put_u8(&seed, 4);
        zab_put_raw(&seed, word, 4);
    }
    fuzz_seed(&seed);
}
