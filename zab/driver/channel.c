/* Checks every message on a link, and keeps bulk data from delaying the signs of life.
 *
 * A link delivers in order, so a heartbeat, a commit or a renewal waits behind all that the
 * transport and the network already hold. Hence records and pieces get only a window, and one that
 * does not fit goes in fragments. A PROBE follows them, and the peer answers it with a RECEIPT as
 * soon as it arrives. How long that took sizes the window, to what the link carries in a small
 * share of the time-out. */
#include "zab/base/crc32c.h"
#include "zab/driver/driver.h"

enum { DELAYS_PER_TIMEOUT = 20 };

static zab_channel *channel_of(const zab_broadcast *broadcast, const zab_peer *peer)
{
    return &broadcast->channels[peer - broadcast->core.peers];
}

void zab_channel_send(zab_broadcast *broadcast, const zab_peer *peer, const zab_message *message)
{
    if (broadcast->error != ZAB_OK || peer->id == 0) { /* the same step may have removed it */
        return;
    }
    uint8_t memory[ZAB_MESSAGE_HEAD_MAX + ZAB_CHECKSUM_BYTES];
    zab_buf head = zab_buf_over(memory, sizeof memory);
    zab_put_u32(&head, 0);
    zab_message_put_head(&head, message);
    uint32_t checksum = zab_crc32c(0, memory + ZAB_CHECKSUM_BYTES, head.size - ZAB_CHECKSUM_BYTES);
    zab_store_u32(memory, zab_crc32c(checksum, message->payload.data, message->payload.size));
    zab_bytes parts[] = {zab_buf_bytes(&head), message->payload};
    broadcast->transport.send(broadcast->transport.self, peer->id, parts,
                              message->payload.size > 0 ? 2 : 1);
    broadcast->unflushed = true;
}

static void send_probe(zab_broadcast *broadcast, const zab_peer *peer)
{
    zab_flow_begin_probe(&channel_of(broadcast, peer)->flow, zab_now_us(&broadcast->env));
    zab_channel_send(broadcast, peer, &(zab_message){.type = ZAB_MSG_PROBE});
}

static void drop_outgoing(zab_channel *channel)
{
    zab_buf_free(&channel->outgoing);
    channel->outgoing_sent = 0;
}

void zab_channel_close(zab_channel *channel)
{
    drop_outgoing(channel);
    zab_buf_free(&channel->incoming);
}

/* The first probe has nothing ahead of it, and so measures the bare round trip. */
void zab_channel_open(zab_broadcast *broadcast, const zab_peer *peer)
{
    zab_channel *channel = channel_of(broadcast, peer);
    zab_channel_close(channel);
    *channel = (zab_channel){.flow = zab_flow_start(broadcast->limits.link_window_min_bytes),
                             .outgoing.env = &broadcast->env,
                             .incoming.env = &broadcast->env};
    send_probe(broadcast, peer);
}

void zab_channel_probe(zab_broadcast *broadcast, const zab_peer *peer)
{
    const zab_channel *channel = channel_of(broadcast, peer);
    if (peer->linked && !zab_flow_is_probing(&channel->flow) &&
        channel->flow.flying_bytes >= channel->flow.window_bytes / 4) {
        send_probe(broadcast, peer);
    }
}

bool zab_channel_is_sending(const zab_broadcast *broadcast, const zab_peer *peer)
{
    return channel_of(broadcast, peer)->outgoing.size > 0;
}

bool zab_channel_has_room(const zab_broadcast *broadcast, const zab_peer *peer)
{
    const zab_channel *channel = channel_of(broadcast, peer);
    return peer == broadcast->core.self ||
           (channel->outgoing.size == 0 && zab_flow_has_room(&channel->flow));
}

static void send_fragment(zab_broadcast *broadcast, const zab_peer *peer)
{
    zab_channel *channel = channel_of(broadcast, peer);
    size_t left = channel->outgoing.size - channel->outgoing_sent;
    if (left == 0 || !zab_flow_has_room(&channel->flow)) {
        return;
    }
    size_t size = zab_min(left, channel->flow.window_bytes - channel->flow.flying_bytes);
    zab_message fragment = {
        .type = ZAB_MSG_FRAGMENT,
        .fragment = {.first = channel->outgoing_sent == 0, .last = size == left},
        .payload = {channel->outgoing.data + channel->outgoing_sent, size}};
    zab_channel_send(broadcast, peer, &fragment);
    channel->flow.flying_bytes += size;
    channel->outgoing_sent += size;
    if (size == left) {
        drop_outgoing(channel);
    }
}

/* The window may be overrun by half, so that a message that is small for the link is never cut. */
void zab_channel_send_bulk(zab_broadcast *broadcast, const zab_peer *peer,
                           const zab_message *message)
{
    zab_channel *channel = channel_of(broadcast, peer);
    uint64_t bytes = ZAB_MESSAGE_HEAD_MAX + message->payload.size;
    if (channel->flow.flying_bytes + bytes <=
        channel->flow.window_bytes + channel->flow.window_bytes / 2) {
        channel->flow.flying_bytes += bytes;
        zab_channel_send(broadcast, peer, message);
        return;
    }
    (void)zab_buf_reserve(&channel->outgoing, bytes);
    zab_message_put_head(&channel->outgoing, message);
    zab_put_raw(&channel->outgoing, message->payload.data, message->payload.size);
    if (channel->outgoing.failed) {
        zab_driver_out_of_memory(broadcast);
        return;
    }
    send_fragment(broadcast, peer);
}

void zab_channel_abandon(zab_broadcast *broadcast, const zab_peer *peer, bool forwarded)
{
    zab_channel *channel = channel_of(broadcast, peer);
    if (channel->outgoing.size > 0 && (channel->outgoing.data[0] == ZAB_MSG_FORWARD) == forwarded) {
        drop_outgoing(channel);
    }
}

static zab_arrival take_receipt(zab_broadcast *broadcast, const zab_peer *peer)
{
    zab_channel *channel = channel_of(broadcast, peer);
    if (!zab_flow_is_probing(&channel->flow)) {
        return ZAB_ARRIVAL_MALFORMED;
    }
    zab_flow_end_probe(&channel->flow, broadcast->now_us,
                       broadcast->core.pace.shortest_timeout_us / DELAYS_PER_TIMEOUT,
                       broadcast->limits.link_window_min_bytes);
    send_fragment(broadcast, peer);
    return ZAB_ARRIVAL_UPKEEP;
}

/* A first fragment ends a message that the sender has abandoned. */
static zab_arrival take_fragment(zab_broadcast *broadcast, zab_buf *incoming, zab_message *message,
                                 zab_buf *assembled)
{
    if (message->fragment.first) {
        zab_buf_free(incoming);
    }
    if (message->fragment.first != (incoming->size == 0) ||
        incoming->size + message->payload.size > ZAB_MESSAGE_MAX) {
        return ZAB_ARRIVAL_MALFORMED;
    }
    zab_put_raw(incoming, message->payload.data, message->payload.size);
    if (incoming->failed) {
        zab_driver_out_of_memory(broadcast);
    }
    if (incoming->failed || !message->fragment.last) {
        return ZAB_ARRIVAL_UPKEEP;
    }
    *assembled = *incoming;
    *incoming = (zab_buf){.env = &broadcast->env};
    bool sound =
        zab_message_parse(zab_buf_bytes(assembled), message) && message->type < ZAB_MSG_PROBE;
    return sound ? ZAB_ARRIVAL_MESSAGE : ZAB_ARRIVAL_MALFORMED;
}

zab_arrival zab_channel_receive(zab_broadcast *broadcast, const zab_peer *peer, zab_bytes frame,
                                zab_message *message, zab_buf *assembled)
{
    zab_reader reader = zab_reader_of(frame);
    uint32_t checksum = zab_get_u32(&reader);
    if (reader.failed || checksum != zab_crc32c(0, reader.at, reader.left)) {
        return ZAB_ARRIVAL_DAMAGED;
    }
    if (!zab_message_parse((zab_bytes){reader.at, reader.left}, message)) {
        return ZAB_ARRIVAL_MALFORMED;
    }
    switch (message->type) {
    case ZAB_MSG_PROBE:
        zab_channel_send(broadcast, peer, &(zab_message){.type = ZAB_MSG_RECEIPT});
        return ZAB_ARRIVAL_UPKEEP;
    case ZAB_MSG_RECEIPT:
        return take_receipt(broadcast, peer);
    case ZAB_MSG_FRAGMENT:
        return take_fragment(broadcast, &channel_of(broadcast, peer)->incoming, message, assembled);
    default:
        return ZAB_ARRIVAL_MESSAGE;
    }
}
