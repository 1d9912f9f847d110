/* Sessions on servers that speak ZooKeeper's protocol: what a node with `servers` has instead of a
 * replica. Each function does what the tree's of the same name does. */
#ifndef NET_ZOOKEEPER_CLIENT_REMOTE_H
#define NET_ZOOKEEPER_CLIENT_REMOTE_H

#include "net/io/loop.h"

#include <zab/wrapper.h>

typedef struct zab_remote zab_remote;

/* Makes itself the loop's work. `wrapper` may be NULL, and outlives the remote.
 * Errors: ZAB_EINVAL, ZAB_ENOMEM. */
int zab_remote_open(zab_loop *loop, const char *servers, const zab_wrapper *wrapper,
                    zab_remote **remote, zab_reason *why);
int zab_remote_open_session(zab_remote *remote, const zab_session_options *options,
                            zab_session **opened);
bool zab_remote_is_driver(zab_remote *remote);
bool zab_remote_drain(zab_remote *remote);
void zab_remote_close(zab_remote *remote);

#endif
