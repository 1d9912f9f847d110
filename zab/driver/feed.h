/* The feeds, by which a leader sends its history to each follower, and any member lends a part of
 * it to a peer that is mending. */
#ifndef ZAB_DRIVER_FEED_H
#define ZAB_DRIVER_FEED_H

#include "zab/driver/channel.h"
#include "zab/driver/replay.h"

typedef struct zab_feeds {
    zab_context *context;
    zab_channels *channels;
    struct zab_feed *of; /* each peer, in the core's order */
    /* Counts the transfers of snapshots. It must start at random, so that no other leader or run
     * takes a transfer for its own. */
    uint64_t last_transfer;
    zab_zxid wanted_snapshot; /* a borrower needs one at this zxid or later */
} zab_feeds;

/* Each feed gets a copy of `replay`. Returns false if memory runs out. */
bool zab_feeds_init(zab_feeds *feeds, zab_context *context, zab_channels *channels,
                    zab_replay replay);
void zab_feeds_free(zab_feeds *feeds);
/* Carries out ZAB_DO_FEED. `snapshot` is the newest in storage. */
void zab_feed_start(zab_feeds *feeds, const zab_action *action, zab_zxid snapshot);
/* Carries out ZAB_DO_LEND, likewise. */
void zab_feed_lend(zab_feeds *feeds, const zab_action *action, zab_zxid snapshot);
/* The log is about to change under those who borrow from it. */
void zab_feeds_end_loans(zab_feeds *feeds);
void zab_feed_stop(zab_feeds *feeds, const zab_peer *peer);
/* Sends each follower as much as its windows allow. `is_restoring` is of the own machine. */
void zab_feeds_pump(zab_feeds *feeds, bool is_restoring);
/* Ends the link of each peer whose feed has yet to pass a snapshot at `zxid`, if `inclusive`, or
 * stands before it. */
void zab_feeds_drop_before(zab_feeds *feeds, zab_zxid zxid, bool inclusive);
/* The lowest position from which a feed still reads, or UINT64_MAX. */
zab_zxid zab_feeds_floor(const zab_feeds *feeds);
/* Forgets the transfers of snapshots before `zxid`. Returns the lowest left, or UINT64_MAX. */
zab_zxid zab_feeds_forget_transfers(zab_feeds *feeds, zab_zxid zxid);

#endif
