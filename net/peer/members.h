/* The list of members, as the `members` option of zab_open writes it. */
#ifndef NET_PEER_MEMBERS_H
#define NET_PEER_MEMBERS_H

#include "net/io/endpoint.h"

typedef struct zab_members {
    zab_member list[ZAB_MEMBERS_MAX];
    size_t count;
} zab_members;

/* Reads "id=address[/observer][;note],...". Neither has a comma, nor an address a semicolon.
 * Errors: ZAB_EINVAL. */
int zab_members_parse(const char *text, zab_members *members, zab_reason *why);

/* Reads every address as an endpoint, and checks that they differ. Errors: ZAB_EINVAL. */
int zab_members_endpoints(const zab_members *members, zab_endpoint endpoints[ZAB_MEMBERS_MAX],
                          zab_reason *why);

/* The place of `id` in the list, or the count if it is missing. */
size_t zab_members_find(const zab_members *members, uint32_t id);

#endif
