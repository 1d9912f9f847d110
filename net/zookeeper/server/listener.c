/* The listener as a whole: its options, admission, outages, and the hook after each turn, which
 * serves the connections that have work. */
#include "net/zookeeper/server/listener.h"

#include "tree/session/op.h"
#include "zab/base/memory.h"

#include <sys/resource.h>
#include <unistd.h>

enum {
    DEFAULT_PORT = 2181,
    DEFAULT_TIMEOUT_MIN_MS = 4000,
    DEFAULT_TIMEOUT_MAX_MS = 40000,
    DEFAULT_CONNECTIONS = 16384,
    RESERVED_DESCRIPTORS = 256,
    DEFAULT_BUFFER_BYTES_MAX = 384 << 20,
    BUFFER_SHARES = 4, /* of memory */
    BUFFERED_REQUESTS_MIN = 8,
    LET_GO_PERIOD_US = 50000,
    HELD_PERIOD_US = 5000,
    TIMED_PERIOD_US = 250000
};

static bool address_is_full(zab_listener *listener, const char *address)
{
    uint32_t room = listener->options.address_connections_max;
    if (room == 0) {
        return false;
    }
    for (zab_link *link = zab_listener_bucket(listener, address)->first; link != NULL && room > 0;
         link = link->next) {
        room -= strcmp(ZAB_ITEM(link, zab_connection, in_address)->address, address) == 0;
    }
    return room == 0;
}

static void admit(zab_listener *listener, int fd, const char *address, zab_wrapping wrapping)
{
    bool full = listener->socket_count >= listener->options.connections_max;
    if (full || address_is_full(listener, address)) {
        zab_listener_complain(listener, address,
                              full ? "too many connections" : "too many from that address");
        close(fd);
        return;
    }
    zab_connection_open(listener, fd, address, wrapping);
}

static void admit_at_secure_port(void *arg, int fd, const char *address)
{
    admit(arg, fd, address, ZAB_WRAPPING_REQUIRED);
}

static void admit_at_port(void *arg, int fd, const char *address)
{
    zab_listener *listener = arg;
    zab_wrapping wrapping = ZAB_WRAPPING_SETTLED;
    if (listener->options.unify_port) {
        wrapping = ZAB_WRAPPING_OPTIONAL;
    } else if (listener->wrapper.open != NULL && listener->options.secure_port == 0) {
        wrapping = ZAB_WRAPPING_REQUIRED;
    }
    admit(listener, fd, address, wrapping);
}

static void let_go(zab_listener *listener)
{
    for (zab_link *link = listener->all.first; link != NULL; link = link->next) {
        zab_connection *connection = ZAB_ITEM(link, zab_connection, in_all);
        if (connection->session != NULL && zab_connection_gives_up(connection)) {
            zab_connection_drop(connection, NULL);
        }
    }
}

static void follow_leader(zab_listener *listener, uint64_t now_us)
{
    zab_status status;
    zab_broadcast_status(zab_tree_broadcast(listener->tree), &status);
    if (listener->has_leader) {
        listener->leaderless_since_us = now_us;
    } else {
        listener->leader_since_us = now_us;
    }
    listener->has_leader = status.leader != 0;
    listener->halted = status.role == ZAB_HALTED;
    listener->removed = status.role == ZAB_REMOVED;
    bool was_read_only = listener->read_only;
    bool in_outage =
        !listener->has_leader && now_us >= listener->leaderless_since_us + ZAB_OUTAGE_US;
    listener->read_only =
        in_outage && listener->options.read_only_mode && !listener->halted && !status.recovering;
    bool is_due = (!listener->has_leader || listener->halted) && now_us >= listener->let_go_due_us;
    if (is_due || was_read_only != listener->read_only) {
        listener->let_go_due_us = now_us + LET_GO_PERIOD_US;
        let_go(listener);
    }
}

static void activate_due(zab_listener *listener, uint64_t now_us)
{
    if (listener->has_leader && now_us >= listener->held_due_us) {
        listener->held_due_us = now_us + HELD_PERIOD_US;
        for (zab_link *link = listener->held.first; link != NULL; link = link->next) {
            zab_connection_activate(ZAB_ITEM(link, zab_connection, in_held));
        }
    }
    if (now_us >= listener->timed_due_us) {
        listener->timed_due_us = now_us + TIMED_PERIOD_US;
        for (zab_link *link = listener->timed.first; link != NULL; link = link->next) {
            zab_connection_activate(ZAB_ITEM(link, zab_connection, in_timed));
        }
    }
}

static uint64_t after_turn(void *self, uint64_t now_us)
{
    zab_listener *listener = self;
    listener->turn_us = now_us;
    follow_leader(listener, now_us);
    activate_due(listener, now_us);
    for (zab_link *link; (link = zab_list_shift(&listener->active)) != NULL;) {
        zab_connection_serve(ZAB_ITEM(link, zab_connection, in_active), now_us);
        if (listener->active.first != NULL && zab_listener_slice_is_over(listener)) {
            break;
        }
    }
    listener->turn_us = 0;
    listener->handshake_spent_us = 0;
    if (listener->active.first != NULL) {
        return now_us;
    }

    uint64_t due_us = listener->has_leader ? ZAB_NEVER : listener->let_go_due_us;
    if (listener->has_leader && listener->held.first != NULL) {
        due_us = zab_min(due_us, listener->held_due_us);
    }
    return listener->timed.first != NULL ? zab_min(due_us, listener->timed_due_us) : due_us;
}

static void start(void *self, zab_loop *loop)
{
    zab_listener *listener = self;
    zab_acceptor_start(&listener->acceptor, loop, &listener->port, admit_at_port, listener);
    if (listener->options.secure_port != 0) {
        zab_acceptor_start(&listener->secure_acceptor, loop, &listener->secure_port,
                           admit_at_secure_port, listener);
    }
}

static void close_listener(void *self)
{
    zab_listener *listener = self;
    zab_acceptor_close(&listener->acceptor);
    if (listener->options.secure_port != 0) {
        zab_acceptor_close(&listener->secure_acceptor);
    }
    for (zab_link *link = listener->all.first, *next; link != NULL; link = next) {
        next = link->next;
        zab_connection_free(ZAB_ITEM(link, zab_connection, in_all));
    }
    zab_wire_scratch_free(&listener->scratch);
    zab_free(listener->env, listener);
}

/* Clients must not take the descriptors that the peers and the host need. */
static uint32_t fit_connections(uint32_t wanted)
{
    struct rlimit limit = {0};
    (void)getrlimit(RLIMIT_NOFILE, &limit);
    uint64_t room = limit.rlim_cur - zab_min(limit.rlim_cur / 2, RESERVED_DESCRIPTORS);
    return (uint32_t)zab_min(wanted != 0 ? wanted : DEFAULT_CONNECTIONS, room);
}

static int settle_options(const zab_env *env, zab_listener_options *options,
                          const zab_listener_options *given, zab_reason *why)
{
    int error = zab_options_copy(options, sizeof *options, given, "zab_listener_options", why);
    if (error != ZAB_OK) {
        return error;
    }
    options->host = options->host != NULL ? options->host : "127.0.0.1";
    options->port = options->port != 0 ? options->port : DEFAULT_PORT;
    options->connections_max = fit_connections(options->connections_max);
    if (options->request_bytes_max == 0) {
        options->request_bytes_max = ZAB_WIRE_FRAME_MAX;
    }
    if (options->request_bytes_max > ZAB_DATA_MAX) {
        return ZAB_FAIL(why, ZAB_EINVAL, "`request_bytes_max` is above %d", ZAB_DATA_MAX);
    }
    size_t least_bytes = (size_t)BUFFERED_REQUESTS_MIN * options->request_bytes_max;
    if (options->buffer_bytes_max == 0) {
        options->buffer_bytes_max =
            (size_t)zab_memory_share(env, BUFFER_SHARES, least_bytes, DEFAULT_BUFFER_BYTES_MAX);
    }
    if (options->buffer_bytes_max < least_bytes) {
        return ZAB_FAIL(why, ZAB_EINVAL, "`buffer_bytes_max` is below %d times `request_bytes_max`",
                        BUFFERED_REQUESTS_MIN);
    }
    uint32_t *min_ms = &options->session_timeout_min_ms;
    uint32_t *max_ms = &options->session_timeout_max_ms;
    *min_ms = *min_ms != 0 ? *min_ms : DEFAULT_TIMEOUT_MIN_MS;
    *max_ms = *max_ms != 0 ? *max_ms : DEFAULT_TIMEOUT_MAX_MS;
    if (*min_ms < ZAB_SESSION_TIMEOUT_MIN_MS || *min_ms > *max_ms ||
        *max_ms > ZAB_SESSION_TIMEOUT_MAX_MS) {
        return ZAB_FAIL(why, ZAB_EINVAL,
                        "the session time-outs, %u to %u ms, are not a range within %d to %d ms",
                        *min_ms, *max_ms, ZAB_SESSION_TIMEOUT_MIN_MS, ZAB_SESSION_TIMEOUT_MAX_MS);
    }
    return ZAB_OK;
}

static int open_ports(zab_listener *listener, const zab_listener_options *options, zab_reason *why)
{
    int error = zab_wrapper_copy(&listener->wrapper, options->wrapper, why);
    if (error != ZAB_OK) {
        return error;
    }
    if (options->wrapper == NULL && (options->secure_port != 0 || options->unify_port)) {
        return ZAB_FAIL(why, ZAB_EINVAL, "`secure_port` and `unify_port` need a `wrapper`");
    }
    if (options->secure_host != NULL && options->secure_port == 0) {
        return ZAB_FAIL(why, ZAB_EINVAL, "`secure_host` is set without `secure_port`");
    }
    error = zab_port_open(options->host, options->port, &listener->port, why);
    if (error != ZAB_OK || options->secure_port == 0) {
        return error;
    }
    const char *host = options->secure_host != NULL ? options->secure_host : options->host;
    error = zab_port_open(host, options->secure_port, &listener->secure_port, why);
    if (error != ZAB_OK) {
        zab_port_close(&listener->port);
    }
    return error;
}

int zab_listener_open(const zab_env *env, zab_tree *tree, const char *folder,
                      const zab_listener_options *options, zab_service **service, zab_reason *why)
{
    zab_listener_options own;
    uint32_t words;
    int error = settle_options(env, &own, options, why);
    if (error == ZAB_OK) {
        error = zab_words_parse(own.words, own.read_only_mode, &words, why);
    }
    if (error != ZAB_OK) {
        return error;
    }
    size_t settings_size = own.settings != NULL ? strlen(own.settings) : 0;
    zab_listener *listener = zab_zalloc(env, sizeof *listener + settings_size + 1);
    if (listener == NULL) {
        return ZAB_FAIL(why, ZAB_ENOMEM, "no memory for the listener");
    }
    listener->tree = tree;
    error = zab_access_configure(listener, own.required_schemes, why);
    if (error == ZAB_OK) {
        error = open_ports(listener, &own, why);
    }
    if (error != ZAB_OK) {
        zab_free(env, listener);
        return error;
    }
    memcpy(listener->settings, own.settings != NULL ? own.settings : "", settings_size);
    own.host = own.secure_host = own.words = own.settings = NULL;
    own.wrapper = NULL;
    listener->options = own;
    listener->options.required_schemes = NULL;
    listener->words = words;
    listener->env = env;
    listener->folder = folder;
    listener->started_us = listener->leader_since_us = zab_now_us(env);
    listener->scratch = zab_wire_scratch_of(env);
    listener->leaderless_since_us = listener->started_us;
    listener->service = (zab_service){.self = listener,
                                      .start = start,
                                      .after_turn = after_turn,
                                      .close = close_listener,
                                      .connections = &listener->socket_count};
    *service = &listener->service;
    return ZAB_OK;
}
