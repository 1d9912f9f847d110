/* The scripted servers that a remote session is tested against. */
#include "test/unit/net/zookeeper/client/mock.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

test_mock mock;

static zab_env plain; /* the servers' memory is not the node's */

static uint64_t read_clock(void *arg)
{
    (void)arg;
    return mock.now_us;
}

static void note(void *arg, zab_log_level level, const char *line)
{
    (void)arg, (void)level;
    (void)snprintf(mock.log + strlen(mock.log), sizeof mock.log - strlen(mock.log), "%s\n", line);
}

void mock_start(void)
{
    assert_ok(zab_env_init(&plain, NULL, NULL));
    mock = (test_mock){.now_us = 1000000,
                       .diary = TEST_DIARY,
                       .link = -1,
                       .timeout_ms = MOCK_TIMEOUT_MS,
                       .frame.env = &plain,
                       .scratch = zab_wire_scratch_of(&plain)};
    mock.env = test_env(&mock.heap);
    mock.env.now_us = read_clock;
    mock.env.log = note;
    uint16_t ports[MOCK_SERVERS];
    for (size_t i = 0; i < MOCK_SERVERS; i++) {
        ports[i] = test_free_port();
        mock.listeners[i] = test_listen(ports[i]);
    }
    char servers[64];
    (void)snprintf(servers, sizeof servers, "127.0.0.1:%u, 127.0.0.1:%u/app", ports[0], ports[1]);
    zab_options options = {sizeof options, .env = &mock.env, .host_loop = true, .servers = servers};
    assert_ok(zab_open(&options, &mock.node, NULL));
    zab_session_options session = {sizeof session, MOCK_TIMEOUT_MS, test_note_event,
                                   .arg = &mock.diary};
    assert_ok(zab_session_open(mock.node, &session, &mock.session));
}

static void hang_up(void)
{
    if (mock.link >= 0) {
        close(mock.link);
        mock.link = -1;
    }
}

void mock_stop(void)
{
    assert_ok(zab_close(mock.node, 0));
    ck_assert_int_eq(mock.heap.live, 0);
    hang_up();
    for (size_t i = 0; i < MOCK_SERVERS; i++) {
        close(mock.listeners[i]);
    }
    zab_buf_free(&mock.frame);
    zab_wire_scratch_free(&mock.scratch);
}

void mock_turn(void)
{
    for (int turns = 0; zab_process(mock.node) == 0; turns++) {
        ck_assert_msg(turns < 1000, "the node spins");
    }
}

void mock_pass_time(uint64_t span_us)
{
    mock.now_us += span_us;
    mock_turn();
}

static void receive(uint8_t *bytes, size_t size)
{
    for (uint64_t limit_us = test_clock_us() + TEST_PATIENCE_US; size > 0;) {
        mock_turn();
        ssize_t got = recv(mock.link, bytes, size, MSG_DONTWAIT);
        ck_assert_msg(got != 0 && test_clock_us() < limit_us, "no request came");
        bytes += got > 0 ? got : 0;
        size -= got > 0 ? (size_t)got : 0;
    }
}

static zab_bytes receive_frame(void)
{
    uint8_t length[ZAB_WIRE_LENGTH_BYTES];
    receive(length, sizeof length);
    zab_buf_rewind(&mock.frame, 0);
    receive(zab_buf_extend(&mock.frame, zab_load_u32(length)), zab_load_u32(length));
    return zab_buf_bytes(&mock.frame);
}

/* Skips the calls that the node has given up. */
static bool take_call(void)
{
    for (size_t i = 0; i < MOCK_SERVERS && mock.link < 0; i++) {
        mock.link = accept4(mock.listeners[i], NULL, NULL, SOCK_CLOEXEC);
        mock.server = i;
        struct tcp_info info;
        if (mock.link >= 0 &&
            getsockopt(mock.link, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0 &&
            info.tcpi_state != TCP_ESTABLISHED) {
            hang_up();
        }
    }
    return mock.link >= 0;
}

void mock_accept(void)
{
    hang_up();
    mock_turn();
    repeat_until(take_call(), (test_nap(), mock_pass_time(1000)));
    setsockopt(mock.link, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    ck_assert(zab_wire_get_handshake(receive_frame(), &mock.handshake));
}

void mock_send(const void *data, size_t size)
{
    ck_assert_int_eq(send(mock.link, data, size, MSG_NOSIGNAL), (ssize_t)size);
    struct pollfd node = {.fd = zab_descriptor(mock.node), .events = POLLIN};
    ck_assert_int_eq(poll(&node, 1, TEST_PATIENCE_US / 1000), 1);
    mock_turn();
}

static void send_and_free(zab_buf *out)
{
    mock_send(out->data, out->size);
    zab_buf_free(out);
}

void mock_grant(uint64_t id)
{
    zab_buf out = {.env = &plain};
    zab_session_info session = {id, {(uint8_t)id}, .timeout_ms = id != 0 ? mock.timeout_ms : 0};
    zab_wire_handshake asked = {
        .has_read_only = true, .native = mock.level != 0, .level = mock.level};
    zab_wire_put_handshake(&out, &session, &asked, false);
    send_and_free(&out);
}

void mock_connect(void)
{
    mock_accept();
    mock_grant(1);
    mock_serve(mock.level != 0 ? ZAB_WIRE_PING : ZAB_WIRE_SYNC, (zab_result){0});
}

zab_wire_header mock_hear(int32_t opcode)
{
    assert_ok(zab_wire_get_request(receive_frame(), &mock.scratch, &mock.request));
    ck_assert_int_eq(mock.request.header.opcode, opcode);
    assert_ok(mock.request.header.refusal);
    zab_wire_header header = mock.request.header;
    header.echo = opcode == ZAB_WIRE_SYNC ? (zab_bytes){"/", 1} : header.echo;
    return header;
}

bool mock_is_quiet(void)
{
    mock_turn();
    return recv(mock.link, &(char){0}, 1, MSG_DONTWAIT | MSG_PEEK) < 0;
}

bool mock_is_dropped(void)
{
    mock_turn();
    return test_is_closed(mock.link);
}

void mock_answer(zab_wire_header header, zab_result result)
{
    zab_buf out = {.env = &plain};
    result.zxid = mock.zxid;
    zab_wire_put_reply(&out, &header, &result);
    send_and_free(&out);
}

void mock_serve(int32_t opcode, zab_result result)
{
    mock_answer(mock_hear(opcode), result);
}

void mock_notify(zab_event_type type, const char *path)
{
    zab_buf out = {.env = &plain};
    zab_wire_put_event(&out, type, (zab_bytes){path, strlen(path)}, UINT64_MAX);
    send_and_free(&out);
}
