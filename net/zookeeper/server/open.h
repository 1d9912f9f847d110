/* What a node needs of the ZooKeeper listener. */
#ifndef NET_ZOOKEEPER_SERVER_OPEN_H
#define NET_ZOOKEEPER_SERVER_OPEN_H

#include "net/io/service.h"

#include <zab/node.h>

/* Binds the port, and gives the listener as a service that has yet to start. The first three
 * outlive it; `folder` is NULL with a host's storage. Errors: as for zab_listen. */
int zab_listener_open(const zab_env *env, zab_tree *tree, const char *folder,
                      const zab_listener_options *options, zab_service **service, zab_reason *why);

#endif
