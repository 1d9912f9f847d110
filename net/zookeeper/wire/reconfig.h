/* A change of members in ZooKeeper's words. */
#ifndef NET_ZOOKEEPER_WIRE_RECONFIG_H
#define NET_ZOOKEEPER_WIRE_RECONFIG_H

#include <zab/broadcast.h>

/* In place of "-", for ZooKeeper's reconfig, to which a member that has gone is no error. */
enum { ZAB_RECONFIG_IF_PRESENT = '~' };

/* Applies the lines of a "change" (<zab/session.h>). Errors: ZAB_EINVAL, ZAB_EBADVERSION. */
int zab_reconfig_apply(zab_bytes lines, zab_membership *membership, zab_reason *why);

/* Reads a member's id in decimal. 0 if it is none. */
uint32_t zab_reconfig_id(zab_bytes digits);

#endif
