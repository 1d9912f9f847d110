/* What the files of the request decoder share. */
#ifndef NET_ZOOKEEPER_WIRE_DECODE_H
#define NET_ZOOKEEPER_WIRE_DECODE_H

#include "net/zookeeper/wire/wire.h"

typedef struct zab_decoder {
    zab_reader in;
    zab_wire_scratch *scratch;
    int refusal;
    bool has_nul; /* in the last string */
    bool has_ttl;
} zab_decoder;

/* A null list, which has a negative count, is an empty one. */
static inline uint32_t zab_decode_count(zab_reader *in)
{
    uint32_t count = zab_get_u32(in);
    return count > INT32_MAX ? 0 : count;
}

/* decode_fields.c */

/* A null string is an empty one. A NUL becomes another character that no path may have. */
const char *zab_decode_string(zab_decoder *from, zab_bytes bytes);
void zab_decode_acl(zab_decoder *from, zab_op *op);

/* decode_native.c */

void zab_decode_native(zab_decoder *from, zab_wire_request *request);
/* As the ZAB_ADMIN that does the same. */
void zab_decode_reconfig(zab_decoder *from, zab_wire_request *request);

#endif
