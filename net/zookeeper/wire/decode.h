/* What the two halves of the request decoder share. */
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

/* A null string is an empty one. A NUL becomes another character that no path may have. */
const char *zab_decode_string(zab_decoder *from, zab_bytes bytes);
void zab_decode_acl(zab_decoder *from, zab_op *op);

void zab_decode_native(zab_decoder *from, zab_wire_request *request);
/* As the ZAB_ADMIN that does the same. */
void zab_decode_reconfig(zab_decoder *from, zab_wire_request *request);

#endif
