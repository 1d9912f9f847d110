/* A node's metrics in Prometheus's text format, version 0.0.4. */
#ifndef NET_NODE_METRICS_PAGE_H
#define NET_NODE_METRICS_PAGE_H

#include "net/node/node.h"
#include "zab/base/codec.h"

/* On the driving thread of a node that has a replica. */
void zab_put_metrics_page(zab_buf *out, zab_node *node);

#endif
