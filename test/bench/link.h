/* A connection in ZooKeeper's client protocol, with just what the load generator needs. */
#ifndef TEST_BENCH_LINK_H
#define TEST_BENCH_LINK_H

#include "zab/base/codec.h"

enum {
    OP_CREATE = 1,
    OP_EXISTS = 3,
    OP_GET_DATA = 4,
    OP_SET_DATA = 5,
    OP_GET_CHILDREN = 8,
    OP_SET_WATCHES = 101, /* of one child watch */
    OP_ADD_WATCH = 106,
    OP_CLOSE = -11,
    XID_EVENT = -1
};

/* Every byte of a value is FILL. */
enum { STAT_BYTES = 68, STAT_SIZE_OFFSET = 52, FILL = 'v' };

typedef struct link_state {
    int socket;
    uint16_t port;
    uint64_t session;
    uint8_t password[16];
    uint64_t zxid;
    uint32_t sent; /* the last xid */
    uint32_t answered;
    zab_buf output;
    zab_buf input;
    size_t taken;
} link_state;

typedef struct reply {
    int32_t xid;
    int32_t error;
    zab_reader body;
} reply;

/* Connects to loopback, and opens a session or resumes the link's. False if it is turned away. */
bool link_connect(link_state *link, const zab_env *env);
void link_close(link_state *link);

/* Adds a request to the output. `flag` is a read's watch, a create's flags or a watch's mode. */
void link_request(link_state *link, int32_t op, zab_bytes path, zab_bytes value, uint32_t flag);

/* These block, and return false once the connection has ended. */
bool link_write(link_state *link);
bool link_read(link_state *link);

/* Takes a frame that has been read whole. */
bool link_take_frame(link_state *link, zab_reader *frame);

/* Takes a reply that has been read whole. It exits if replies come out of order. */
bool link_take(link_state *link, reply *taken);

/* Writes the output, and waits for the next reply or event. */
bool link_wait(link_state *link, reply *taken);

#endif
