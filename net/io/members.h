/* The text of addresses and member lists. Nothing here looks up a name. */
#ifndef NET_IO_MEMBERS_H
#define NET_IO_MEMBERS_H

#include <zab/common.h>

typedef struct zab_endpoint {
    char host[ZAB_ADDRESS_MAX]; /* without brackets */
    uint16_t port;
} zab_endpoint;

typedef struct zab_members {
    zab_member list[ZAB_MEMBERS_MAX];
    size_t count;
} zab_members;

/* Reads "host:port" or "[IPv6]:port". Errors: ZAB_EINVAL. */
int zab_endpoint_parse(const char *address, zab_endpoint *endpoint, zab_reason *why);

/* Whether `host` is "localhost", in 127.0.0.0/8 or ::1. */
bool zab_host_is_loopback(const char *host);

/* Reads "id=address[/observer][;note],...". Neither has a comma, nor an address a semicolon.
 * Errors: ZAB_EINVAL. */
int zab_members_parse(const char *text, zab_members *members, zab_reason *why);

/* Reads every address as an endpoint, and checks that they differ. Errors: ZAB_EINVAL. */
int zab_members_endpoints(const zab_members *members, zab_endpoint endpoints[ZAB_MEMBERS_MAX],
                          zab_reason *why);

/* The place of `id` in the list, or the count if it is missing. */
size_t zab_members_find(const zab_members *members, uint32_t id);

#endif
