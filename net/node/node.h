/* What a node offers to the rest of this folder. */
#ifndef NET_NODE_NODE_H
#define NET_NODE_NODE_H

#include "net/io/service.h"
#include "zab/base/codec.h"

#include <zab/node.h>

/* Hands a service over for as long as the node. Any thread, callbacks included; never fails. */
void zab_node_add_service(zab_node *node, zab_service *service);

/* The sum over its services. On the driving thread. */
uint32_t zab_node_connections(zab_node *node);

/* With every default filled in, and lent for as long as the node. Any thread. */
const zab_env *zab_node_env(zab_node *node);

/* Writes the metrics in Prometheus's text format, version 0.0.4. On the driving thread of a node
 * that has a replica. */
void zab_put_metrics_page(zab_buf *out, zab_node *node);

#endif
