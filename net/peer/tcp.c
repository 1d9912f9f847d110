/* The transport vtable over TCP: it keeps the links, frames their messages and reports their
 * events. A new connection waits until the library has taken the DOWN of the link before it, so no
 * message crosses from one link to the next. */
#include "net/peer/tcp.h"

#include "net/io/stream.h"
#include "net/peer/admission.h"
#include "net/peer/answerer.h"
#include "net/peer/members.h"
#include "net/peer/seal.h"
#include "zab/base/crc32c.h"

#include <unistd.h>

enum {
    HEADER_SIZE = 8,
    UNDELIVERED_MAX = 1 << 20 /* bytes above which reading waits, if a whole message is there */
};

typedef struct tcp_transport tcp_transport;

typedef struct tcp_peer {
    zab_link link;
    tcp_transport *tcp;
    uint32_t id;
    bool named; /* by the last set_peers; if not, it stays only to report its DOWN */
    bool observer;
    bool announced; /* the library has taken an UP, and not yet its DOWN */
    bool abandoned; /* the rest of the input is not to be delivered */
    /* The announced link. Once it has ended it is shut, and holds what is left to deliver. */
    zab_stream stream;
    size_t reported_bytes; /* of the unfinished message */
    int next_fd;           /* a proven connection whose UP has not been taken, or -1 */
    zab_wrap *next_wrap;   /* around it, or NULL */
    zab_link_keys next_keys;
    zab_dialer dialer;
    zab_admission admission;
    zab_seal seal; /* of the announced link */
} tcp_peer;

struct tcp_transport {
    zab_local_peer self;
    bool has_had_link;
    zab_resolve_fn *resolve;
    zab_prng seeds;
    zab_answerer answerer;
    zab_hook hook;
    zab_list peers; /* the one served longest ago first */
    /* The message that the library holds stays unconsumed and unmoved until the next `next`. */
    tcp_peer *lender;
    size_t lent_bytes;
};

static tcp_peer *peer_at(zab_link *link)
{
    return ZAB_ITEM(link, tcp_peer, link);
}

static tcp_peer *find_peer(const tcp_transport *tcp, uint32_t id)
{
    tcp_peer *peer = peer_at(tcp->peers.first);
    while (peer != NULL && peer->id != id) {
        peer = peer_at(peer->link.next);
    }
    return peer;
}

static bool stands(const tcp_peer *peer)
{
    return peer != NULL && peer->announced && peer->stream.handler.fd >= 0;
}

static bool is_linked(const tcp_peer *peer)
{
    return stands(peer) || peer->next_fd >= 0;
}

static void set_next_fd(tcp_peer *peer, int fd)
{
    zab_wrap_close(&peer->next_wrap);
    if (peer->next_fd >= 0) {
        close(peer->next_fd);
    }
    peer->next_fd = fd;
    explicit_bzero(&peer->next_keys, sizeof peer->next_keys);
}

static void dial_if_unlinked(tcp_peer *peer)
{
    if (peer->named && !is_linked(peer)) {
        zab_dialer_start(&peer->dialer);
    }
}

static void end_link(tcp_peer *peer)
{
    if (stands(peer)) {
        zab_stream_shut(&peer->stream);
        zab_seal_end(&peer->seal);
        dial_if_unlinked(peer);
        zab_loop_wake(peer->tcp->self.loop);
    }
}

static void end_link_because(tcp_peer *peer, const char *cause)
{
    zab_log(peer->tcp->self.env, ZAB_LOG_WARNING, "ending the link to member %u: %s",
            zab_member_number(peer->id), cause);
    end_link(peer);
}

static void write_out(tcp_peer *peer)
{
    zab_seal_flush(&peer->seal, &peer->stream);
    if (zab_stream_flush(&peer->stream) != ZAB_OK) {
        /* What the peer sent before it closed is still to be read; that then ends the link. */
        (void)shutdown(peer->stream.handler.fd, SHUT_RDWR);
        zab_buf_rewind(&peer->stream.out, peer->stream.sent);
    }
}

static uint32_t checksum_of_length(uint32_t size)
{
    uint8_t bytes[sizeof size];
    zab_store_u32(bytes, size);
    return zab_crc32c(0, bytes, sizeof bytes);
}

/* Whether a whole message starts the input. A bad length ends the link at once: otherwise the
 * messages behind it would pass for the progress of one that never ends. */
static bool peek_message(tcp_peer *peer, zab_bytes *message)
{
    zab_reader input = zab_reader_of(zab_seal_input(&peer->seal, &peer->stream));
    uint32_t size = zab_get_u32(&input);
    uint32_t checksum = zab_get_u32(&input);
    if (input.failed || peer->abandoned) {
        return false;
    }
    bool is_damaged = checksum != checksum_of_length(size);
    if (is_damaged || size > ZAB_MESSAGE_MAX) {
        peer->abandoned = true;
        end_link_because(peer, is_damaged ? "the length of a message was damaged on its way"
                                          : "it sent a message over the size limit");
        return false;
    }
    *message = zab_get_raw(&input, size);
    return !input.failed;
}

static void link_ready(void *arg, uint32_t events)
{
    tcp_peer *peer = arg;
    if ((events & EPOLLOUT) != 0) {
        write_out(peer);
    }
    if ((events & ~(uint32_t)EPOLLOUT) == 0) {
        return;
    }
    bool lent = peer->tcp->lender == peer;
    zab_bytes message;
    bool full =
        zab_stream_input(&peer->stream).size >= UNDELIVERED_MAX && peek_message(peer, &message);
    if (!stands(peer)) {
        return;
    }
    int error;
    if ((events & (EPOLLERR | EPOLLHUP)) != 0) {
        /* These cannot be paused, but no more will come than the kernel holds now. */
        error = lent ? ZAB_ECLOSED : zab_stream_read(&peer->stream);
    } else {
        error =
            lent || full ? zab_stream_pause(&peer->stream, true) : zab_stream_read(&peer->stream);
    }
    if (!zab_seal_open(&peer->seal, &peer->stream)) {
        end_link_because(peer, "a frame was damaged or forged on its way");
    } else if (error == ZAB_EAUTHFAILED) {
        end_link_because(peer, zab_wrap_failure(peer->stream.wrap));
    } else if (error != ZAB_OK) {
        end_link(peer);
    }
}

static bool knows(void *arg, uint32_t id)
{
    const tcp_peer *peer = find_peer(arg, id);
    return peer != NULL && peer->named;
}

static bool is_observer(void *arg, uint32_t id)
{
    return knows(arg, id) && find_peer(arg, id)->observer;
}

/* Whether this process is a newcomer whose id some peer knows to be in use. */
static bool is_duplicate(const tcp_transport *tcp)
{
    if (tcp->has_had_link) {
        return false;
    }
    uint64_t now_us = zab_now_us(tcp->self.env);
    for (zab_link *link = tcp->peers.first; link != NULL; link = link->next) {
        if (now_us < peer_at(link)->admission.refused_until_us) {
            return true;
        }
    }
    return false;
}

static bool wants_link(void *arg, uint32_t id)
{
    const tcp_transport *tcp = arg;
    return tcp->self.id > id && !is_linked(find_peer(tcp, id)) && !is_duplicate(tcp);
}

static void judge(void *arg, zab_handshake *handshake)
{
    tcp_transport *tcp = arg;
    if (!knows(tcp, handshake->peer)) {
        handshake->verdict = ZAB_VERDICT_LATER;
        return;
    }
    tcp_peer *peer = find_peer(tcp, handshake->peer);
    if (is_linked(peer)) {
        zab_admission_judge_linked(&peer->admission, &peer->dialer, handshake);
    } else if (handshake->knock || is_duplicate(tcp)) {
        handshake->verdict = ZAB_VERDICT_LATER;
        if (wants_link(tcp, peer->id)) {
            zab_dialer_take_tip(&peer->dialer, &handshake->peer_run.address);
            zab_dialer_hurry(&peer->dialer);
        }
    } else {
        zab_admission_judge_unlinked(&peer->admission, &peer->dialer, handshake);
    }
}

static void take_answer(tcp_peer *peer, const zab_handshake *handshake)
{
    tcp_transport *tcp = peer->tcp;
    bool was_duplicate = is_duplicate(tcp);
    zab_admission_take_answer(&peer->admission, handshake);
    if (was_duplicate && !is_duplicate(tcp)) {
        for (zab_link *link = tcp->peers.first; link != NULL; link = link->next) {
            zab_dialer_hurry(&peer_at(link)->dialer);
        }
    }
    if (is_linked(peer) && zab_admission_has_restarted(&peer->admission)) {
        set_next_fd(peer, -1);
        end_link(peer);
        zab_dialer_hurry(&peer->dialer);
    }
}

static void met(void *arg, const zab_handshake *handshake, int fd)
{
    tcp_transport *tcp = arg;
    tcp_peer *peer = find_peer(tcp, handshake->peer);
    if (handshake->calling) {
        take_answer(peer, handshake);
    }
    if (handshake->knock || handshake->verdict != ZAB_VERDICT_WELCOME) {
        zab_wrap_close(&(zab_wrap *){handshake->wrap});
        close(fd);
        return;
    }
    /* A run asks for a link only when it has none, so one that stands here is half-open. */
    set_next_fd(peer, fd);
    peer->next_wrap = handshake->wrap;
    zab_handshake_make_keys(handshake, &peer->next_keys);
    end_link(peer);
    zab_dialer_stop(&peer->dialer);
    peer->admission.linked = handshake->peer_run;
    tcp->has_had_link = true;
}

static void free_peer(tcp_transport *tcp, tcp_peer *peer)
{
    zab_list_remove(&tcp->peers, &peer->link);
    if (peer->announced) {
        zab_stream_close(&peer->stream);
    }
    set_next_fd(peer, -1);
    zab_seal_end(&peer->seal);
    zab_dialer_close(&peer->dialer);
    zab_free(tcp->self.env, peer);
}

static void tcp_reset(void *self, uint32_t id)
{
    tcp_peer *peer = find_peer(self, id);
    if (stands(peer)) {
        write_out(peer);
        peer->abandoned = true;
        end_link(peer);
    }
}

/* Nothing more is delivered from a process that was let in as an observer only. */
static void require_voters_secret(tcp_peer *peer)
{
    if (peer->next_keys.observer_only) {
        set_next_fd(peer, -1);
    }
    if (!peer->seal.keys.observer_only) {
        return;
    }
    peer->abandoned = true;
    if (stands(peer)) {
        end_link_because(peer, "it is to vote, but has proved only the observers' secret");
    }
}

static int name_peer(tcp_transport *tcp, const zab_member *member)
{
    zab_endpoint endpoint;
    zab_reason why;
    if (zab_endpoint_parse(member->address, &endpoint, &why) != ZAB_OK) {
        zab_log(tcp->self.env, ZAB_LOG_ERROR, "member %u: %s", zab_member_number(member->id),
                why.text);
        return ZAB_EINVAL;
    }
    tcp_peer *peer = find_peer(tcp, member->id);
    if (peer == NULL) {
        peer = zab_alloc(tcp->self.env, sizeof *peer);
        if (peer == NULL) {
            return ZAB_ENOMEM;
        }
        *peer = (tcp_peer){.tcp = tcp, .id = member->id, .next_fd = -1};
        zab_dialer_init(&peer->dialer, &tcp->self, peer->id, tcp->resolve,
                        zab_prng_next(&tcp->seeds));
        zab_list_append(&tcp->peers, &peer->link);
    }
    peer->named = true;
    peer->observer = member->observer;
    if (!peer->observer) {
        require_voters_secret(peer);
    }
    zab_dialer_aim(&peer->dialer, &endpoint);
    dial_if_unlinked(peer);
    return ZAB_OK;
}

static int tcp_set_peers(void *self, const zab_member *peers, size_t count)
{
    tcp_transport *tcp = self;
    for (zab_link *link = tcp->peers.first; link != NULL; link = link->next) {
        peer_at(link)->named = false;
    }
    int error = ZAB_OK;
    for (size_t i = 0; i < count && error == ZAB_OK; i++) {
        /* An old configuration has no address for a member that began alone. */
        if (peers[i].address[0] != '\0') {
            error = name_peer(tcp, &peers[i]);
        }
    }
    for (tcp_peer *peer = peer_at(tcp->peers.first); peer != NULL;
         peer = peer_at(peer->link.next)) {
        if (!peer->named) {
            tcp_reset(tcp, peer->id);
            set_next_fd(peer, -1);
            zab_dialer_stop(&peer->dialer);
        }
    }
    zab_loop_wake(tcp->self.loop);
    return error;
}

static int tcp_check(void *self, const zab_member *list, size_t count, zab_reason *why)
{
    zab_members members = {.count = count};
    zab_endpoint endpoints[ZAB_MEMBERS_MAX];
    memcpy(members.list, list, count * sizeof *list);
    int error = zab_members_endpoints(&members, endpoints, why);
    bool has_secret = ((tcp_transport *)self)->self.keyring.has_secret;
    for (size_t i = 0; error == ZAB_OK && i < count && !has_secret; i++) {
        /* A call to the wildcard stays on this machine. */
        if (!zab_host_is_loopback(endpoints[i].host) && strcmp(endpoints[i].host, "0.0.0.0") != 0) {
            return ZAB_FAIL(
                why, ZAB_EINVAL,
                "%s is not a loopback address, so the members need a shared secret first",
                endpoints[i].host);
        }
    }
    return error;
}

static void tcp_send(void *self, uint32_t id, const zab_bytes *parts, size_t count)
{
    tcp_peer *peer = find_peer(self, id);
    if (!stands(peer)) {
        return;
    }
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        size += parts[i].size;
    }
    if (size > ZAB_MESSAGE_MAX) {
        end_link_because(peer, "a message is over the size limit");
    } else if (zab_stream_unsent(&peer->stream) > ZAB_BACKLOG_MAX) {
        end_link_because(peer, "it does not read what is sent");
    } else if (!zab_buf_reserve(&peer->stream.out, HEADER_SIZE + size)) {
        end_link_because(peer, "no memory for a message");
    } else {
        uint8_t header[HEADER_SIZE];
        zab_store_u32(header, (uint32_t)size);
        zab_store_u32(header + sizeof(uint32_t), checksum_of_length((uint32_t)size));
        zab_seal_put(&peer->seal, &peer->stream, header, sizeof header);
        for (size_t i = 0; i < count; i++) {
            zab_seal_put(&peer->seal, &peer->stream, parts[i].data, parts[i].size);
        }
    }
}

static void tcp_flush(void *self)
{
    tcp_transport *tcp = self;
    for (tcp_peer *peer = peer_at(tcp->peers.first); peer != NULL;
         peer = peer_at(peer->link.next)) {
        if (stands(peer) && !peer->stream.blocked) {
            write_out(peer);
        }
    }
}

static bool take_up(tcp_peer *peer)
{
    int fd = peer->next_fd;
    if (fd < 0) {
        return false;
    }
    peer->next_fd = -1;
    peer->abandoned = false;
    peer->announced = zab_stream_open_wrapped(&peer->stream, peer->tcp->self.loop, fd,
                                              peer->next_wrap, link_ready, peer) == ZAB_OK;
    peer->next_wrap = NULL;
    if (peer->announced) {
        zab_seal_start(&peer->seal, &peer->next_keys);
    }
    explicit_bzero(&peer->next_keys, sizeof peer->next_keys);
    dial_if_unlinked(peer);
    return peer->announced;
}

static bool take_event(tcp_peer *peer, zab_link_event *event)
{
    *event = (zab_link_event){.type = ZAB_LINK_UP, .peer = peer->id};
    if (!peer->announced) {
        return take_up(peer);
    }
    zab_bytes message;
    if (peek_message(peer, &message)) {
        *event = (zab_link_event){ZAB_LINK_MESSAGE, peer->id, message};
        peer->tcp->lender = peer;
        peer->tcp->lent_bytes = HEADER_SIZE + message.size;
        peer->reported_bytes = 0;
        return true;
    }
    if (stands(peer) && zab_stream_pause(&peer->stream, false) == ZAB_OK) {
        size_t before = peer->reported_bytes;
        peer->reported_bytes = zab_seal_input(&peer->seal, &peer->stream).size;
        event->type = ZAB_LINK_PROGRESS;
        return peer->reported_bytes > before;
    }
    zab_stream_close(&peer->stream);
    zab_seal_end(&peer->seal);
    peer->announced = false;
    dial_if_unlinked(peer);
    event->type = ZAB_LINK_DOWN;
    return true;
}

static bool tcp_next(void *self, zab_link_event *event)
{
    tcp_transport *tcp = self;
    if (tcp->lender != NULL) {
        zab_seal_consume(&tcp->lender->seal, &tcp->lender->stream, tcp->lent_bytes);
        tcp->lender = NULL;
    }
    for (tcp_peer *peer = peer_at(tcp->peers.first); peer != NULL;
         peer = peer_at(peer->link.next)) {
        if (take_event(peer, event)) {
            zab_list_remove(&tcp->peers, &peer->link);
            zab_list_append(&tcp->peers, &peer->link);
            return true;
        }
    }
    return false;
}

/* While a link stands, the dialer runs only to see whether the peer has restarted. */
static uint64_t tick_dialer(tcp_peer *peer, uint64_t now_us)
{
    bool is_needed = !is_linked(peer) || now_us < peer->admission.successor_until_us;
    if (!is_needed && peer->dialer.stage != ZAB_DIAL_STOPPED) {
        zab_dialer_stop(&peer->dialer);
    }
    return zab_dialer_tick(&peer->dialer, now_us);
}

static uint64_t after_turn(void *arg, uint64_t now_us)
{
    tcp_transport *tcp = arg;
    tcp_flush(tcp);
    uint64_t deadline_us = zab_answerer_tick(&tcp->answerer, now_us);
    for (tcp_peer *peer = peer_at(tcp->peers.first), *next; peer != NULL; peer = next) {
        next = peer_at(peer->link.next);
        if (!peer->named && !peer->announced && !peer->dialer.lookup.running) {
            free_peer(tcp, peer);
        } else {
            deadline_us = zab_min(deadline_us, tick_dialer(peer, now_us));
        }
    }
    return deadline_us;
}

static bool tcp_observer_only(void *self, uint32_t id)
{
    const tcp_peer *peer = find_peer(self, id);
    return peer != NULL && peer->seal.keys.observer_only;
}

static void tcp_close(void *self)
{
    tcp_transport *tcp = self;
    tcp_flush(tcp);
    zab_answerer_close(&tcp->answerer);
    while (tcp->peers.first != NULL) {
        free_peer(tcp, peer_at(tcp->peers.first));
    }
    zab_loop_remove_hook(tcp->self.loop, &tcp->hook);
    explicit_bzero(&tcp->self.keyring, sizeof tcp->self.keyring);
    zab_free(tcp->self.env, tcp);
}

int zab_tcp_open(const zab_tcp_options *options, zab_transport *transport, zab_reason *why)
{
    const zab_env *env = zab_loop_env(options->loop);
    zab_prng seeds;
    uint64_t run;
    if (env->random(env->arg, &seeds, sizeof seeds) != ZAB_OK ||
        env->random(env->arg, &run, sizeof run) != ZAB_OK) {
        return ZAB_FAIL(why, ZAB_EIO, "the random source failed");
    }
    zab_port port;
    int error = zab_port_open(options->host, options->port, &port, why);
    if (error != ZAB_OK) {
        return error;
    }
    tcp_transport *tcp = zab_alloc(env, sizeof *tcp);
    if (tcp == NULL) {
        zab_port_close(&port);
        return ZAB_FAIL(why, ZAB_ENOMEM, "no memory for the transport");
    }
    *tcp =
        (tcp_transport){.self = {.loop = options->loop,
                                 .env = env,
                                 .wrapper = options->wrapper,
                                 .id = options->id,
                                 .run = zab_max(run, 1),
                                 .address = zab_socket_own_address(port.fds[0]),
                                 .versions = {ZAB_PEER_VERSION_MIN, ZAB_PEER_VERSION_MAX},
                                 .knows = knows,
                                 .is_observer = is_observer,
                                 .wants_link = wants_link,
                                 .judge = judge,
                                 .met = met,
                                 .arg = tcp},
                        .resolve = options->resolve != NULL ? options->resolve : zab_socket_resolve,
                        .seeds = seeds,
                        .hook = {.run = after_turn, .arg = tcp}};
    zab_keyring_init(&tcp->self.keyring, &options->secrets);
    zab_answerer_start(&tcp->answerer, &tcp->self, &port);
    zab_loop_add_hook(options->loop, &tcp->hook);
    *transport = (zab_transport){.size = sizeof *transport,
                                 .self = tcp,
                                 .set_peers = tcp_set_peers,
                                 .send = tcp_send,
                                 .flush = tcp_flush,
                                 .reset = tcp_reset,
                                 .next = tcp_next,
                                 .close = tcp_close,
                                 .check = tcp_check,
                                 .observer_only = tcp_observer_only};
    return ZAB_OK;
}
