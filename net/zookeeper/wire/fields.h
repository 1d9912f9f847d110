/* Writes the fields that requests and replies have in common. */
#ifndef NET_ZOOKEEPER_WIRE_FIELDS_H
#define NET_ZOOKEEPER_WIRE_FIELDS_H

#include "net/zookeeper/wire/wire.h"
#include "tree/session/path.h"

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
