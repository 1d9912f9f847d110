/* The fields that requests and replies are made of, for both ends of a connection. */
#ifndef NET_ZOOKEEPER_WIRE_FIELDS_H
#define NET_ZOOKEEPER_WIRE_FIELDS_H

#include "net/zookeeper/wire/wire.h"
#include "tree/session/path.h"

/* A record has its fields in this order. */
enum {
    PATH = 1 << 0,
    DATA = 1 << 1,
    NAMES = 1 << 2, /* of children, or the paths of ephemerals */
    ACL = 1 << 3,
    MODE = 1 << 4, /* of a create, with its TTL if it has one */
    VERSION = 1 << 5,
    WATCH = 1 << 6,
    STAT = 1 << 7
};

/* What an opcode asks for, and which of those fields its request and its reply have. A field that
 * only one opcode has is not listed. */
typedef struct zab_wire_layout {
    const char *name; /* in the four-letter words, or NULL */
    zab_op_type type;
    unsigned request;
    unsigned reply;
} zab_wire_layout;

/* Zeros for an opcode that is unknown, native or negative. */
const zab_wire_layout *zab_wire_layout_of(int32_t opcode);

static inline void put_text(zab_buf *out, const char *text)
{
    zab_put_bytes(out, text, zab_text(text).size);
}

/* The identities of a whoAmI are an ACL with no permissions. */
static inline void put_acl(zab_buf *out, const zab_acl *acl, size_t count, bool with_permissions)
{
    zab_put_u32(out, (uint32_t)count);
    for (size_t i = 0; i < count; i++) {
        if (with_permissions) {
            zab_put_u32(out, acl[i].permissions);
        }
        put_text(out, acl[i].scheme);
        put_text(out, acl[i].id);
    }
}

static inline void put_multi_header(zab_buf *out, int32_t opcode, bool done, int error)
{
    zab_put_u32(out, (uint32_t)opcode);
    zab_put_u8(out, done);
    zab_put_u32(out, (uint32_t)error);
}

#endif
