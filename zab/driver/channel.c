/* Checks every message on a link, and keeps bulk data from delaying the signs of life.
 *
 * A link delivers in order, so a heartbeat, a commit or a renewal waits behind all that the
 * transport and the network already hold. Hence records and pieces get only a window, and one that
 * does not fit goes in fragments. A PROBE follows them, and the peer answers it with a RECEIPT as
 * soon as it arrives. How long that took sizes the window, to what the link carries in a small
 * share of the time-out. */
#include "zab/driver/channel.h"

#include "zab/base/crc32c.h"
#include "zab/driver/member_list.h"

enum {
    DELAYS_PER_TIMEOUT = 20,
    DELAY_MAX_US = 50000 /* since a session's time-out may be far shorter than the peers' */
};

static zab_channel *channel_of(const zab_channels *channels, const zab_peer *peer)
{
    return &channels->of[peer - channels->context->core->peers];
}

void zab_channels_free(zab_channels *channels)
{
    const zab_core *core = channels->context->core;
    for (size_t i = 0; i < core->peer_count; i++) {
        zab_channel_close(channels, &core->peers[i]);
    }
    zab_free(channels->context->env, channels->of);
}

/* The host's list says where the members that it names are, unless a change has placed them since.
 * The configuration in force, and then another member's hint, fill in the rest. An old
 * configuration may have no address for a member that began alone, or only its wildcard. */
static void describe_peer(zab_channels *channels, const zab_config *hint, const zab_peer *peer,
                          zab_member *out)
{
    const zab_core *core = channels->context->core;
    const zab_config_member *logged = zab_config_find(&core->config, peer->id);
    const zab_config_member *listed = zab_config_find(&core->settings.listed, peer->id);
    const zab_config_member *hinted = zab_config_find(hint, peer->id);
    bool list_is_older = peer->was_pinned && !core->settings.list_rules;
    const zab_config_member *sources[] = {list_is_older ? logged : listed, logged, listed, hinted};
    char *address = channel_of(channels, peer)->address; /* a leader that none names keeps it */
    if (logged != NULL || listed != NULL || hinted != NULL) {
        address[0] = '\0';
    }
    *out = (zab_member){.id = peer->id};
    for (size_t i = 0; i < ZAB_COUNT_OF(sources); i++) {
        if (sources[i] == NULL) {
            continue;
        }
        zab_member_describe(sources[i], zab_config_current_set(&core->config), out);
        zab_bytes given = {out->address, strlen(out->address)};
        if (given.size > 0) {
            memcpy(address, out->address, ZAB_ADDRESS_MAX);
        }
        if (given.size > 0 && !zab_address_is_wildcard(given)) {
            break;
        }
    }
    memcpy(out->address, address, ZAB_ADDRESS_MAX);

    /* A transport may ask more of a voter, and must do so before any vote counts. */
    const zab_config_member *member = logged != NULL ? logged : listed;
    member = member != NULL ? member : hinted;
    out->observer = member == NULL || (member->in[ZAB_OLD].role != ZAB_VOTER &&
                                       member->in[ZAB_NEW].role != ZAB_VOTER);
}

int zab_channels_relink(zab_channels *channels)
{
    const zab_core *core = channels->context->core;
    const zab_transport *transport = channels->context->transport;
    zab_member *peers = zab_alloc(channels->context->env, core->peer_count * sizeof *peers);
    if (peers == NULL) {
        return ZAB_ENOMEM;
    }
    size_t count = 0;
    zab_config hint;
    zab_config_parse(zab_buf_bytes(&core->introduction.hint), &hint);
    for (const zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        if (peer->id != 0 && peer != core->self) {
            describe_peer(channels, &hint, peer, &peers[count++]);
        }
    }
    int error = count > 0 ? ZAB_EINVAL : ZAB_OK; /* with no transport there can be no peers */
    if (transport->set_peers != NULL) {
        error = transport->set_peers(transport->self, peers, count);
    }
    zab_free(channels->context->env, peers);
    return error;
}

void zab_channel_send(zab_channels *channels, const zab_peer *peer, const zab_message *message)
{
    /* The step that sent the message may also have removed the peer. */
    if (channels->context->error != ZAB_OK || peer->id == 0) {
        return;
    }
    uint8_t memory[ZAB_MESSAGE_HEAD_MAX + ZAB_CHECKSUM_BYTES];
    zab_buf head = zab_buf_over(memory, sizeof memory);
    zab_put_u32(&head, 0);
    zab_message_put_head(&head, message);
    uint32_t checksum = zab_crc32c(0, memory + ZAB_CHECKSUM_BYTES, head.size - ZAB_CHECKSUM_BYTES);
    zab_store_u32(memory, zab_crc32c(checksum, message->payload.data, message->payload.size));
    zab_bytes parts[] = {zab_buf_bytes(&head), message->payload};
    channels->context->transport->send(channels->context->transport->self, peer->id, parts,
                                       message->payload.size > 0 ? 2 : 1);
    channels->unflushed = true;
}

static void send_probe(zab_channels *channels, const zab_peer *peer)
{
    zab_flow_begin_probe(&channel_of(channels, peer)->flow, zab_now_us(channels->context->env));
    zab_channel_send(channels, peer, &(zab_message){.type = ZAB_MSG_PROBE});
}

static void drop_outgoing(zab_channel *channel)
{
    zab_buf_free(&channel->outgoing);
    channel->outgoing_sent = 0;
}

void zab_channel_close(zab_channels *channels, const zab_peer *peer)
{
    drop_outgoing(channel_of(channels, peer));
    zab_buf_free(&channel_of(channels, peer)->incoming);
}

/* The first probe has nothing ahead of it, and so measures the bare round trip. */
void zab_channel_open(zab_channels *channels, const zab_peer *peer)
{
    zab_channel *channel = channel_of(channels, peer);
    zab_channel_close(channels, peer);
    channel->flow = zab_flow_start(channels->context->limits->link_window_min_bytes);
    channel->outgoing = channel->incoming = (zab_buf){.env = channels->context->env};
    send_probe(channels, peer);
}

void zab_channels_flush(zab_channels *channels)
{
    const zab_core *core = channels->context->core;
    const zab_transport *transport = channels->context->transport;
    for (size_t i = 0; i < core->peer_count; i++) {
        const zab_flow *flow = &channels->of[i].flow;
        if (core->peers[i].linked && !zab_flow_is_probing(flow) &&
            flow->flying_bytes >= flow->window_bytes / 4) {
            send_probe(channels, &core->peers[i]);
        }
    }
    if (channels->unflushed && transport->flush != NULL) {
        transport->flush(transport->self);
    }
    channels->unflushed = false;
}

bool zab_channel_is_sending(const zab_channels *channels, const zab_peer *peer)
{
    return channel_of(channels, peer)->outgoing.size > 0;
}

bool zab_channel_has_room(const zab_channels *channels, const zab_peer *peer)
{
    const zab_channel *channel = channel_of(channels, peer);
    return peer == channels->context->core->self ||
           (channel->outgoing.size == 0 && zab_flow_has_room(&channel->flow));
}

static void send_fragment(zab_channels *channels, const zab_peer *peer)
{
    zab_channel *channel = channel_of(channels, peer);
    size_t left = channel->outgoing.size - channel->outgoing_sent;
    if (left == 0 || !zab_flow_has_room(&channel->flow)) {
        return;
    }
    size_t size = (size_t)zab_min(left, channel->flow.window_bytes - channel->flow.flying_bytes);
    zab_message fragment = {
        .type = ZAB_MSG_FRAGMENT,
        .fragment = {.first = channel->outgoing_sent == 0, .last = size == left},
        .payload = {channel->outgoing.data + channel->outgoing_sent, size}};
    zab_channel_send(channels, peer, &fragment);
    channel->flow.flying_bytes += size;
    channel->outgoing_sent += size;
    if (size == left) {
        drop_outgoing(channel);
    }
}

/* The window may be overrun by half, so that a message that is small for the link is never cut. */
void zab_channel_send_bulk(zab_channels *channels, const zab_peer *peer, const zab_message *message)
{
    zab_channel *channel = channel_of(channels, peer);
    size_t bytes = ZAB_MESSAGE_HEAD_MAX + message->payload.size;
    if (channel->flow.flying_bytes + bytes <=
        channel->flow.window_bytes + channel->flow.window_bytes / 2) {
        channel->flow.flying_bytes += bytes;
        zab_channel_send(channels, peer, message);
        return;
    }
    (void)zab_buf_reserve(&channel->outgoing, bytes);
    zab_message_put_head(&channel->outgoing, message);
    zab_put_raw(&channel->outgoing, message->payload.data, message->payload.size);
    if (zab_context_check_buf(channels->context, &channel->outgoing)) {
        send_fragment(channels, peer);
    }
}

void zab_channel_abandon(zab_channels *channels, const zab_peer *peer, bool forwarded)
{
    zab_channel *channel = channel_of(channels, peer);
    if (channel->outgoing.size > 0 && (channel->outgoing.data[0] == ZAB_MSG_FORWARD) == forwarded) {
        drop_outgoing(channel);
    }
}

static zab_arrival take_receipt(zab_channels *channels, const zab_peer *peer)
{
    zab_channel *channel = channel_of(channels, peer);
    if (!zab_flow_is_probing(&channel->flow)) {
        return ZAB_ARRIVAL_MALFORMED;
    }
    uint64_t share_us = channels->context->core->pace.shortest_timeout_us / DELAYS_PER_TIMEOUT;
    zab_flow_end_probe(&channel->flow, channels->context->now_us, zab_min(share_us, DELAY_MAX_US),
                       channels->context->limits->link_window_min_bytes);
    send_fragment(channels, peer);
    return ZAB_ARRIVAL_UPKEEP;
}

/* A first fragment ends a message that the sender has abandoned. */
static zab_arrival take_fragment(zab_channels *channels, zab_buf *incoming, zab_message *message,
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
    if (!zab_context_check_buf(channels->context, incoming) || !message->fragment.last) {
        return ZAB_ARRIVAL_UPKEEP;
    }
    *assembled = *incoming;
    *incoming = (zab_buf){.env = channels->context->env};
    bool sound =
        zab_message_parse(zab_buf_bytes(assembled), message) && message->type < ZAB_MSG_PROBE;
    return sound ? ZAB_ARRIVAL_MESSAGE : ZAB_ARRIVAL_MALFORMED;
}

zab_arrival zab_channel_receive(zab_channels *channels, const zab_peer *peer, zab_bytes frame,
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
        zab_channel_send(channels, peer, &(zab_message){.type = ZAB_MSG_RECEIPT});
        return ZAB_ARRIVAL_UPKEEP;
    case ZAB_MSG_RECEIPT:
        return take_receipt(channels, peer);
    case ZAB_MSG_FRAGMENT:
        return take_fragment(channels, &channel_of(channels, peer)->incoming, message, assembled);
    default:
        return ZAB_ARRIVAL_MESSAGE;
    }
}
