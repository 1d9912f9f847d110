/* What the driver adds to a link of the transport: checksums, and the pacing of bulk data. */
#ifndef ZAB_DRIVER_CHANNEL_H
#define ZAB_DRIVER_CHANNEL_H

#include "zab/base/flow.h"
#include "zab/driver/context.h"

enum { ZAB_CHECKSUM_BYTES = 4 };

/* All but the address belongs to one link, and starts over with the next. */
typedef struct zab_channel {
    zab_flow flow;    /* of bulk data: records and pieces */
    zab_buf outgoing; /* the message that is going out in fragments */
    size_t outgoing_sent;
    zab_buf incoming;              /* the fragments that have come */
    char address[ZAB_ADDRESS_MAX]; /* the last known, for a leader in no configuration here */
} zab_channel;

typedef struct zab_channels {
    zab_context *context;
    zab_channel *of; /* each peer, in the core's order */
    bool unflushed;
} zab_channels;

void zab_channels_free(zab_channels *channels);
/* Tells the transport of the core's peers and their addresses. */
int zab_channels_relink(zab_channels *channels);
/* At the end of a turn: asks each peer whether its bulk data has arrived, if it is time to, and
 * flushes the transport. */
void zab_channels_flush(zab_channels *channels);

/* For a link that has come up, and one that has ended. */
void zab_channel_open(zab_channels *channels, const zab_peer *peer);
void zab_channel_close(zab_channels *channels, const zab_peer *peer);

/* Sends a message at once, ahead of any bulk data that has yet to go. */
void zab_channel_send(zab_channels *channels, const zab_peer *peer, const zab_message *message);
/* Whether a bulk message may be sent now. */
bool zab_channel_has_room(const zab_channels *channels, const zab_peer *peer);
/* Sends a record or piece, for which there must be room. */
void zab_channel_send_bulk(zab_channels *channels, const zab_peer *peer,
                           const zab_message *message);
/* Whether the last bulk message has yet to go out whole. */
bool zab_channel_is_sending(const zab_channels *channels, const zab_peer *peer);
/* Gives up the message that is going out, if it is a FORWARD and `forwarded` is set, or is a
 * leader's PROPOSE or PIECE and `forwarded` is not. */
void zab_channel_abandon(zab_channels *channels, const zab_peer *peer, bool forwarded);

typedef enum zab_arrival {
    ZAB_ARRIVAL_MESSAGE, /* for the core */
    ZAB_ARRIVAL_UPKEEP,  /* for the channel alone */
    ZAB_ARRIVAL_DAMAGED,
    ZAB_ARRIVAL_MALFORMED
} zab_arrival;

/* Takes what the transport delivered. The message points into `frame` or `assembled`, which starts
 * empty and is the caller's to free. */
zab_arrival zab_channel_receive(zab_channels *channels, const zab_peer *peer, zab_bytes frame,
                                zab_message *message, zab_buf *assembled);

#endif
