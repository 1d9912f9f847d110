/* Every watcher of the whole tree, on whichever member, hears a write's events in one order. The
 * first to hear each sets the order for the others. */
#include "test/sim/clients.h"

#include "zab/base/crc32c.h"

#include <inttypes.h>

enum { EVENTS_KEPT = 10 };

typedef struct write_events {
    zab_zxid zxid;
    uint32_t digests[EVENTS_KEPT]; /* 0 until someone has heard that many */
} write_events;

void order_check_event(actor *h, const zab_event *event)
{
    clients *all = h->member->sim->work;
    if (event->type > ZAB_EVENT_CHILDREN) {
        return;
    }
    h->heard_count = event->zxid == h->heard_zxid ? h->heard_count + 1 : 1;
    h->heard_zxid = event->zxid;
    if (h->heard_count > EVENTS_KEPT) {
        return;
    }
    write_events *known = sim_find_item(&all->events, sizeof *known, event->zxid, true);
    uint32_t *first = &known->digests[h->heard_count - 1];
    uint32_t digest = zab_crc32c(event->type, event->path, strlen(event->path)) | 1;
    SIM_CHECK(h->member, *first == 0 || *first == digest,
              "has %s as event %" PRIu32 " of %" PRIx64 ", unlike another watcher", event->path,
              h->heard_count, event->zxid);
    *first = digest;
}
