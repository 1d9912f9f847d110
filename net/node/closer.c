/* Once the close has started, requests go nowhere and none completes. The replica sees a disk that
 * hangs, so it acknowledges nothing more, and it keeps its requests' memory until its own close. */
#include "net/node/closer.h"

#include "zab/base/thread.h"

static int closer_load(void *self, zab_sink head, zab_sink log, zab_stored *stored, zab_reason *why)
{
    const zab_closer *closer = self;
    return closer->storage.load(closer->storage.self, head, log, stored, why);
}

static void closer_submit(void *self, zab_storage_request *request)
{
    const zab_closer *closer = self;
    if (!closer->started) {
        closer->storage.submit(closer->storage.self, request);
    }
}

static zab_storage_request *closer_next(void *self)
{
    const zab_closer *closer = self;
    return closer->started ? NULL : closer->storage.next(closer->storage.self);
}

static void closer_close(void *self)
{
    const zab_closer *closer = self;
    if (closer->started) {
        pthread_join(closer->thread, NULL);
    } else {
        closer->storage.close(closer->storage.self);
    }
}

void zab_closer_wrap(zab_closer *closer, zab_loop *loop, zab_storage *storage)
{
    closer->storage = *storage;
    closer->loop = loop;
    *storage = (zab_storage){.size = sizeof *storage,
                             .self = closer,
                             .load = closer_load,
                             .submit = closer_submit,
                             .next = closer_next,
                             .close = closer_close};
}

static void *close_storage(void *self)
{
    zab_closer *closer = self;
    closer->storage.close(closer->storage.self);
    closer->finished = true;
    zab_loop_wake(closer->loop);
    return NULL;
}

bool zab_closer_run(zab_closer *closer)
{
    if (!closer->started && closer->storage.close != NULL) {
        closer->started = zab_thread_start(&closer->thread, close_storage, closer) == 0;
    }
    return !closer->started || closer->finished;
}
