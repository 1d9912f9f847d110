/* Lets a node's storage be closed on a thread of its own, ahead of the replica. A close waits for
 * the disk, which a host's loop must not. */
#ifndef NET_NODE_CLOSER_H
#define NET_NODE_CLOSER_H

#include "net/io/loop.h"

#include <pthread.h>
#include <stdatomic.h>
#include <zab/storage.h>

typedef struct zab_closer {
    zab_storage storage;
    zab_loop *loop;
    bool started;
    pthread_t thread;
    atomic_bool finished;
} zab_closer;

/* Takes over `*storage`, and replaces it with one that passes everything on. The close of that one
 * waits for the thread, if it has been started. */
void zab_closer_wrap(zab_closer *closer, zab_loop *loop, zab_storage *storage);

/* Starts the close at the first call, and returns whether there is no more to wait for. The loop is
 * woken when that changes. If no thread can be started, the replica closes the storage as usual.
 * On the driving thread, outside `process`. */
bool zab_closer_run(zab_closer *closer);

#endif
