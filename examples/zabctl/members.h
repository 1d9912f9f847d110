/* The members, as /zookeeper/config lists them. */
#ifndef ZABCTL_MEMBERS_H
#define ZABCTL_MEMBERS_H

#include "ctl.h"

enum { SERVERS_MAX = 64, SERVERS_BYTES = SERVERS_MAX * ZAB_ADDRESS_MAX };

typedef struct member {
    uint64_t id;
    bool observer;
    char peer[ZAB_ADDRESS_MAX];   /* "host:port" */
    char client[ZAB_ADDRESS_MAX]; /* likewise, or empty */
} member;

typedef struct membership {
    uint64_t version;
    size_t count;
    member members[SERVERS_MAX];
} membership;

/* A copy of the request whose servers, kept in `servers`, have no chroot. */
request without_chroot(const request *asked, char servers[SERVERS_BYTES]);

int fetch_membership(const request *asked, membership *list);

#endif
