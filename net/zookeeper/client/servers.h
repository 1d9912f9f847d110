/* The text of `zab_options.servers`. */
#ifndef NET_ZOOKEEPER_CLIENT_SERVERS_H
#define NET_ZOOKEEPER_CLIENT_SERVERS_H

#include "net/io/endpoint.h"

#include <zab/wrapper.h>

enum { ZAB_SERVERS_MAX = 64, ZAB_CHROOT_MAX = 1024 /* bytes, with the final NUL */ };

typedef struct zab_servers {
    zab_endpoint list[ZAB_SERVERS_MAX];
    size_t count;
    char chroot[ZAB_CHROOT_MAX]; /* empty for the root */
    const zab_wrapper *wrapper;  /* of the connections to them, or NULL; not part of the text */
} zab_servers;

/* Reads "host:port,host:port/chroot". Errors: ZAB_EINVAL. */
int zab_servers_parse(const char *text, zab_servers *servers, zab_reason *why);

#endif
