/* libzab: ZooKeeper inside your own process. This header includes the whole API but the test kit,
 * <zab/sim.h>.
 *
 * Start with node.h (open a member and a session), calls.h (read and write) and recipes.h.
 * session.h has every request, watches and callbacks. broadcast.h replicates a state machine of
 * your own; transport.h and storage.h replace the network and the disk; wrapper.h adds TLS.
 * common.h has the rules that hold for all of them. */
#ifndef ZAB_H
#define ZAB_H

#include <zab/backup.h>
#include <zab/broadcast.h>
#include <zab/calls.h>
#include <zab/common.h>
#include <zab/import.h>
#include <zab/metrics.h>
#include <zab/node.h>
#include <zab/recipes.h>
#include <zab/session.h>
#include <zab/storage.h>
#include <zab/transport.h>
#include <zab/tree.h>
#include <zab/wrapper.h>

#endif
