/* What a server sends to a remote session, on loopback. The input is a run of steps: the host
 * submits, time passes, the link ends, or bytes come. Every request must complete once. */
#include "net/io/socket.h"
#include "net/zookeeper/wire/protocol.h"
#include "test/fuzz/fuzz.h"

#include <netinet/tcp.h>
#include <stdio.h>
#include <unistd.h>
#include <zab/node.h>

enum { SUBMIT, WAIT, HANG_UP, SEND, SEND_FRAMED, STEP_KINDS, TURNS_MAX = 10000 };

static int listener = -1;
static char servers[64];
static zab_session *session; /* NULL once it has been ended */
static long open_requests;
static volatile size_t sink;

static void on_event(void *arg, const zab_event *event)
{
    (void)arg;
    sink += event->path != NULL ? strlen(event->path) : 0;
    for (size_t i = 0; i < event->size; i++) {
        sink += ((const uint8_t *)event->data)[i];
    }
}

static const zab_op writes[] = {{ZAB_CREATE, ZAB_SEQUENTIAL, .path = "/a/s"},
                                {ZAB_SET_DATA, .path = "/a"}};
static const zab_op reads[] = {{ZAB_GET_CHILDREN, .path = "/a"}, {ZAB_EXISTS, .path = "/a"}};
static const struct {
    zab_op op;
    int32_t opcode;
    const char *parts; /* their opcodes */
} requests[] = {
    {{ZAB_CREATE, .path = "/a"}, .opcode = ZAB_WIRE_CREATE2},
    {{ZAB_EXISTS, .path = "/a", .watch = on_event}, .opcode = ZAB_WIRE_EXISTS},
    {{ZAB_GET_DATA, .path = "/a/b", .watch = on_event}, .opcode = ZAB_WIRE_GET_DATA},
    {{ZAB_GET_CHILDREN, .path = "/a", .watch = on_event}, .opcode = ZAB_WIRE_GET_CHILDREN2},
    {{ZAB_GET_ACL, .path = "/a"}, .opcode = ZAB_WIRE_GET_ACL},
    {{ZAB_COUNT_BELOW, .path = "/a"}, .opcode = ZAB_WIRE_COUNT_BELOW},
    {{.type = ZAB_GET_EPHEMERALS}, .opcode = ZAB_WIRE_GET_EPHEMERALS},
    {{.type = ZAB_WHO_AM_I}, .opcode = ZAB_WIRE_WHO_AM_I},
    {{ZAB_MULTI, .ops = writes, .op_count = 2}, ZAB_WIRE_MULTI, "\1\5"},
    {{ZAB_MULTI_READ, .ops = reads, .op_count = 2}, ZAB_WIRE_MULTI_READ, "\10\4\4"},
    {{ZAB_ADD_WATCH, .path = "/a", .watch = on_event}, .opcode = ZAB_WIRE_ADD_WATCH},
    {{ZAB_ADD_WATCH, ZAB_RECURSIVE, "/a", .watch = on_event}, .opcode = ZAB_WIRE_ADD_WATCH},
    {{ZAB_AUTH, .path = "digest"}, .opcode = ZAB_WIRE_AUTH},
    {{ZAB_AUTH, .path = "sasl", .data = "a:b", .size = 3}, .opcode = ZAB_WIRE_SASL},
    {{ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/a", .watch = on_event}, .opcode = ZAB_WIRE_NATIVE},
    {{ZAB_ADD_WATCH, ZAB_CONTINUOUS | ZAB_RECURSIVE, "/a", .watch = on_event, .owner = 1,
      .ttl_ms = 1000},
     .opcode = ZAB_WIRE_NATIVE},
    {{ZAB_GET_RANGE, ZAB_RECURSIVE | ZAB_WITH_VALUES, .path = "/"}, ZAB_WIRE_NATIVE, "\4\4"},
    {{ZAB_MULTI, .ops = reads, .op_count = 2}, ZAB_WIRE_NATIVE, "\14\3"},
    {{ZAB_ADMIN, .path = "backup"}, .opcode = ZAB_WIRE_NATIVE},
    {.op = {ZAB_ADD_WATCH, .watch = on_event, .ttl_ms = 100}},
    {.op = {ZAB_REMOVE_WATCH, .watch = on_event}},
    {.op = {.type = ZAB_END}},
    {.op = {.type = ZAB_DETACH}}};

static void read_all_of(const zab_result *result)
{
    fuzz_require(result->error <= ZAB_OK, "a result has no error of ours");
    sink += result->path != NULL ? strlen(result->path) : 0;
    for (size_t i = 0; i < result->size; i++) {
        sink += ((const uint8_t *)result->data)[i];
    }
    for (size_t i = 0; i < result->child_count; i++) {
        fuzz_require(i == 0 || result->type != ZAB_GET_CHILDREN ||
                         strcmp(result->children[i - 1], result->children[i]) <= 0,
                     "children are out of order");
        sink += strlen(result->children[i]);
    }
    for (size_t i = 0; i < result->acl_count; i++) {
        sink += strlen(result->acl[i].scheme) + strlen(result->acl[i].id);
    }
    for (size_t i = 0; i < result->result_count; i++) {
        read_all_of(&result->results[i]);
    }
}

static void on_done(void *arg, const zab_result *result)
{
    (void)arg;
    read_all_of(result);
    open_requests--;
}

static void listen_once(void)
{
    zab_socket_address address = {0};
    if (listener < 0) {
        zab_port port;
        fuzz_require(zab_port_open("127.0.0.1", 0, &port, NULL) == ZAB_OK, "cannot listen");
        listener = port.fds[0];
        fuzz_require(getsockname(listener, &address.any, &(socklen_t){sizeof address}) == 0,
                     "cannot listen");
        (void)snprintf(servers, sizeof servers, "127.0.0.1:%u/r", ntohs(address.v4.sin_port));
    }
}

/* Returns the newest link. It closes with a reset, so that no port is left waiting. */
static int settle(zab_node *node, int link)
{
    for (int turn = 0, quiet = 0; node != NULL && quiet < 2; turn++) {
        quiet = zab_process(node) > 0 ? quiet + 1 : 0;
        fuzz_require(turn < TURNS_MAX, "the node spins");
    }
    for (int next; (next = accept4(listener, NULL, NULL, SOCK_NONBLOCK)) >= 0; link = next) {
        setsockopt(next, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
        setsockopt(next, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        close(link);
    }
    return link;
}

static void submit(size_t index)
{
    const zab_op *op = &requests[index % ZAB_COUNT_OF(requests)].op;
    open_requests += session != NULL && zab_submit(session, op, on_done, NULL) == ZAB_OK;
    session = op->type == ZAB_END || op->type == ZAB_DETACH ? NULL : session;
}

void fuzz_one(zab_reader *input)
{
    listen_once();
    zab_node *node;
    zab_options options = {sizeof options, .env = &fuzz_env, .host_loop = true, .servers = servers};
    fuzz_require(zab_open(&options, &node, NULL) == ZAB_OK &&
                     zab_session_open(node, NULL, &session) == ZAB_OK,
                 "cannot open a session");
    int link = settle(node, -1);
    for (; input->left > 0; link = settle(node, link)) {
        unsigned step = zab_get_u8(input) % STEP_KINDS;
        if (step == SUBMIT) {
            submit(zab_get_u8(input));
        } else if (step == WAIT) {
            fuzz_now_us += UINT64_C(50000) * zab_get_u8(input);
        } else if (step == HANG_UP) {
            close(link);
            link = -1;
        } else {
            const uint8_t *start = input->at;
            zab_bytes part = zab_get_bytes(input);
            size_t length = step == SEND_FRAMED && !input->failed ? ZAB_WIRE_LENGTH_BYTES : 0;
            (void)send(link, length > 0 ? start : part.data, length + part.size, MSG_NOSIGNAL);
        }
    }
    close(link);
    zab_close(node, 0);
    close(settle(NULL, -1));
    fuzz_require(open_requests == 0, "a request did not complete once");
}

static void put_reply(zab_buf *seed, int32_t xid, int32_t opcode, const char *parts,
                      const zab_op *op)
{
    static const char *const names[] = {"/r/b", "/r/a"};
    static const zab_acl acl = {ZAB_MAY_ALL, "world", "anyone"};
    zab_result part = {.path = "/r/a/s0000000001",
                       .data = "nonce=v",
                       .size = 7,
                       .children = names,
                       .child_count = 2,
                       .acl = &acl,
                       .acl_count = 1};
    zab_result whole = part;
    zab_result results[] = {part, part, part};
    for (size_t i = 0; op != NULL && i < ZAB_COUNT_OF(results); i++) {
        whole.type = op->type;
        results[i].type = i < op->op_count ? op->ops[i].type : ZAB_GET_DATA;
    }
    whole.results = results;
    whole.result_count = parts != NULL ? strlen(parts) : 0;
    zab_put_u8(seed, SEND_FRAMED);
    zab_wire_put_reply(seed, &(zab_wire_header){xid, opcode, .echo = {parts, whole.result_count}},
                       &whole);
}

static void put_greeting(zab_buf *seed, uint64_t id, uint32_t level)
{
    zab_wire_handshake asked = {.has_read_only = true, .native = true, .level = level};
    zab_put_u8(seed, SEND_FRAMED);
    zab_wire_put_handshake(seed, &(zab_session_info){id, .timeout_ms = 10000}, &asked, false);
}

static void put_start(zab_buf *seed, uint32_t level)
{
    if (level != 0) {
        zab_put_u8(seed, SEND_FRAMED);
        zab_wire_put_progress(seed);
    }
    put_greeting(seed, 1, level);
    put_reply(seed, level != 0 ? ZAB_WIRE_XID_PING : ZAB_XID_HEARTBEAT, ZAB_WIRE_PING, NULL, NULL);
}

/* Each request with its reply, then a new link, an event and an expiry. */
void fuzz_make_seeds(void)
{
    static const uint8_t redial[] = {HANG_UP, WAIT, 1};
    static const uint8_t grant[ZAB_CACHE_ANSWER_BYTES];
    static const zab_event answer = {ZAB_EVENT_PROGRESS, .zxid = 9, .data = grant,
                                     .size = sizeof grant};
    for (size_t i = 0; i < ZAB_COUNT_OF(requests); i++) {
        zab_buf seed = {.env = &fuzz_env};
        bool is_native = requests[i].opcode == ZAB_WIRE_NATIVE;
        uint32_t level = is_native || i % 2 == 0 ? ZAB_WIRE_LEVEL : 0;
        put_start(&seed, level);
        zab_put_raw(&seed, (uint8_t[]){SUBMIT, (uint8_t)i}, 2);
        put_reply(&seed, zab_wire_is_credential(requests[i].opcode) ? ZAB_XID_AUTH : ZAB_XID_FIRST,
                  requests[i].opcode, requests[i].parts, &requests[i].op);
        for (int more = 1; more >= 0; more--) {
            zab_put_u8(&seed, SEND_FRAMED);
            zab_wire_put_continuous_event(
                &seed, 1, &(zab_event){ZAB_EVENT_CHANGED, "/r/a", 9, &(zab_stat){0}, "v", 1, more});
        }
        zab_put_u8(&seed, SEND_FRAMED);
        zab_wire_put_continuous_event(&seed, 1, &answer);
        zab_put_raw(&seed, redial, sizeof redial);
        put_start(&seed, level);
        put_reply(&seed, ZAB_XID_SET_WATCHES, ZAB_WIRE_SET_WATCHES, NULL, NULL);
        zab_put_u8(&seed, SEND_FRAMED);
        zab_wire_put_event(&seed, ZAB_EVENT_DELETED, (zab_bytes){"/r/a/b", 6}, 1);
        zab_put_raw(&seed, redial, sizeof redial);
        put_greeting(&seed, 0, level);
        fuzz_seed(&seed);
    }
}
