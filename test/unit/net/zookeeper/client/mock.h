/* Two scripted servers and a remote node that calls them. The test turns the node's loop, moves its
 * clock, and says each thing that a server hears and answers. */
#ifndef TEST_UNIT_NET_ZOOKEEPER_CLIENT_MOCK_H
#define TEST_UNIT_NET_ZOOKEEPER_CLIENT_MOCK_H

#include "net/zookeeper/wire/protocol.h"
#include "test/unit/tree/session/diary.h"

enum { MOCK_SERVERS = 2, MOCK_TIMEOUT_MS = 2400, MOCK_TIMEOUT_US = 1000 * MOCK_TIMEOUT_MS };

typedef struct test_mock {
    test_heap heap;
    zab_env env;
    uint64_t now_us;
    char log[4096];
    zab_node *node;
    zab_session *session; /* under the chroot "/app" */
    test_diary diary;     /* gets the session's events */
    int listeners[MOCK_SERVERS];
    int link;
    size_t server;       /* that has the link */
    zab_zxid zxid;       /* of the replies */
    uint32_t timeout_ms; /* that the servers grant */
    uint32_t level;      /* that they speak; at 0 they are ZooKeeper */
    zab_wire_handshake handshake;
    zab_buf frame; /* the last that was heard, without its length */
    zab_wire_scratch scratch;
    zab_wire_request request;
} test_mock;

extern test_mock mock;

void mock_start(void);
/* Closes the node with no grace, and checks for leaks. */
void mock_stop(void);
void mock_turn(void);
void mock_pass_time(uint64_t span_us);

/* Closes any link, moves the clock until the node calls, and reads its handshake. */
void mock_accept(void);
/* Answers the handshake; an id of 0 says that the session has expired. */
void mock_grant(uint64_t id);
/* Both of those for session 1, and the answer to the first heartbeat. */
void mock_connect(void);

/* Reads a request, which must have this opcode. */
zab_wire_header mock_hear(int32_t opcode);
/* Whether the node has sent nothing more, or has closed the link. */
bool mock_is_quiet(void);
bool mock_is_dropped(void);
/* These return once the node has read what was sent. */
void mock_send(const void *data, size_t size);
void mock_answer(zab_wire_header header, zab_result result);
void mock_serve(int32_t opcode, zab_result result);
void mock_notify(zab_event_type type, const char *path);

#endif
