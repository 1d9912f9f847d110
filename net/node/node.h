/* What a node offers to the rest of this folder. */
#ifndef NET_NODE_NODE_H
#define NET_NODE_NODE_H

#include "net/io/service.h"
#include "net/node/closer.h"
#include "zab/base/codec.h"

#include <zab/node.h>

/* Whether this is a forked child of the process that opened it; false for NULL. Any thread. */
bool zab_node_is_inherited(const zab_node *node);

/* Hands a service over for as long as the node. Any thread, callbacks included; never fails. */
void zab_node_add_service(zab_node *node, zab_service *service);

/* The sum over its services. On the driving thread. */
uint32_t zab_node_connections(zab_node *node);

/* With every default filled in, and lent for as long as the node. Any thread. */
const zab_env *zab_node_env(zab_node *node);

/* The two halves of a graceful close, on the driving thread. Turn the loop until the second is
 * true; its first call ends the host's sessions. */
void zab_node_start_drain(zab_node *node);
bool zab_node_is_drained(const zab_node *node);

/* The state of shutdown.c. It lies in the node, so that a shutdown cannot run out of memory. */
typedef struct zab_wind_down {
    atomic_bool asked;
    zab_service service;
    uint64_t end_us;                    /* of the grace */
    void (*done)(void *arg, int error); /* NULL once it has run */
    void *arg;
    enum { ZAB_WIND_DOWN_ASKED, ZAB_WIND_DOWN_DRAINING, ZAB_WIND_DOWN_CLOSING } stage;
    int error;
    zab_closer closer; /* all zeros unless the node has a data folder */
} zab_wind_down;

/* Lent for as long as the node. Any thread. */
zab_wind_down *zab_node_wind_down(zab_node *node);

/* Writes the metrics in Prometheus's text format, version 0.0.4. On the driving thread of a node
 * that has a replica. */
void zab_put_metrics_page(zab_buf *out, zab_node *node);

#endif
