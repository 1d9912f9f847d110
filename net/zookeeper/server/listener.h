/* What the parts of the ZooKeeper listener share. All of it runs on the driving thread.
 *
 * In one turn of the loop, input becomes session requests, the tree completes them into the
 * connections' output, and the after-turn hook writes it. Only that hook frees a connection.
 *
 * Input and output each get a slice of a turn. What does not fit waits in `active`, in order. */
#ifndef NET_ZOOKEEPER_SERVER_LISTENER_H
#define NET_ZOOKEEPER_SERVER_LISTENER_H

#include "net/io/service.h"
#include "net/io/socket.h"
#include "net/io/stream.h"
#include "net/zookeeper/wire/wire.h"
#include "zab/base/map.h"

#include <zab/node.h>

enum { ZAB_ADDRESS_BUCKETS = 1024 };
/* After this long with no leader, the member is no longer taken to be in a mere election. */
enum { ZAB_OUTAGE_US = 3000000 };

enum { ZAB_LISTENER_SLICE_US = 4000 };

/* For the four-letter words: that of the listener, and that of each connection. */
typedef struct zab_traffic {
    uint64_t received;
    uint64_t sent;
    uint64_t outstanding;
    uint64_t answered;
    uint64_t latency_total_us;
    uint64_t latency_min_us;
    uint64_t latency_max_us;
} zab_traffic;

typedef struct zab_listener {
    zab_listener_options options; /* with the defaults filled in, and no host, words or settings */
    uint32_t words;               /* from zab_words_parse */
    char required_schemes[(ZAB_SCHEMES_MAX + 4) * ZAB_SCHEME_NAME_MAX]; /* or empty */
    const zab_env *env;
    const char *folder;
    zab_tree *tree;
    zab_service service;
    zab_port port;
    zab_acceptor acceptor;
    zab_wrapper wrapper;
    zab_port secure_port; /* with `options.secure_port` */
    zab_acceptor secure_acceptor;
    zab_list handshakes; /* connections in the wrapper's handshake, oldest first */
    size_t handshake_count;
    uint64_t handshake_spent_us; /* in this turn */
    zab_wire_scratch scratch;

    zab_list all;
    zab_list active; /* have work */
    zab_list held;   /* have output that may not be written yet */
    zab_list timed;  /* have a deadline, or a client that waits */
    zab_list by_address[ZAB_ADDRESS_BUCKETS];
    uint64_t held_due_us;
    uint64_t timed_due_us;
    uint64_t serial;
    uint32_t socket_count;
    uint32_t open_syncs;
    size_t buffer_bytes;  /* the sum over `all` */
    size_t request_bytes; /* of all frames that await a reply */

    uint64_t started_us;
    uint64_t leader_since_us;
    bool has_leader;
    bool read_only; /* it has had no leader for long, and serves only reads */
    bool halted;
    bool removed;
    uint64_t leaderless_since_us; /* while it has no leader */
    uint64_t let_go_due_us; /* when to look again for clients that have waited too long for one */
    uint64_t turn_us;       /* when the running slice began; 0 until it is read */
    uint64_t quiet_until_us;
    zab_traffic traffic;
    const struct zab_connection *backup_reader; /* the last to begin one */
    char settings[];                            /* a copy of the option */
} zab_listener;

typedef enum zab_connection_phase {
    ZAB_CONNECTION_GREETING,  /* awaits a handshake or a four-letter word */
    ZAB_CONNECTION_OPENING,   /* awaits its session */
    ZAB_CONNECTION_SERVING,   /* takes requests */
    ZAB_CONNECTION_FINISHING, /* has taken its last request */
    ZAB_CONNECTION_REPORTING, /* has had part of the answer to a four-letter word */
    ZAB_CONNECTION_CLOSING,   /* has all its output */
    ZAB_CONNECTION_LINGERING, /* has written it, and lets the client close first */
    ZAB_CONNECTION_DROPPED    /* has no buffers, and awaits the end of its socket and its handle */
} zab_connection_phase;

/* What a connection's first byte decides. */
typedef enum zab_wrapping {
    ZAB_WRAPPING_SETTLED, /* nothing: its port is plain, or the byte has come */
    ZAB_WRAPPING_OPTIONAL,
    ZAB_WRAPPING_REQUIRED
} zab_wrapping;

typedef enum zab_admin_command {
    ZAB_ADMIN_CHANGE,
    ZAB_ADMIN_HAND_OVER,
    ZAB_ADMIN_BACKUP,
    ZAB_ADMIN_MORE,
    ZAB_ADMIN_SESSIONS,
    ZAB_ADMIN_LEVEL,
    ZAB_ADMIN_UNKNOWN
} zab_admin_command;

typedef enum zab_admin_state {
    ZAB_ADMIN_IDLE,
    ZAB_ADMIN_QUEUED, /* behind the connection's earlier requests */
    ZAB_ADMIN_RUNNING /* the broadcast will call back, so the connection cannot be freed */
} zab_admin_state;

/* What heartbeat.c knows of a client. */
typedef struct zab_heartbeat {
    uint64_t heard_us;       /* its last sign of life */
    uint64_t taken_us;       /* when a frame last left the input */
    uint64_t renewed_us;     /* when the listener last renewed the session for it */
    uint64_t quiet_since_us; /* the last reply that went out, or when `unanswered` was set */
    size_t searched_bytes;   /* of the input; the pings in them have been answered */
    bool unanswered;         /* it has sent something, perhaps a ping, that still waits */
    bool past_credentials;   /* until then kazoo takes no reply but the one that it awaits */
    bool reads_ahead;        /* its input has long been stalled, and is read all the same */
    bool has_cache; /* it has a consistent cache, whose reports must not wait in the socket */
} zab_heartbeat;

/* Where the answer to a four-letter word goes on. */
typedef struct zab_report_cursor {
    size_t command;
    unsigned part; /* of an answer that has several lists */
    /* One of these two names what comes next: a session, connection or descriptor, or a path. */
    uint64_t position;
    zab_buf path;
    uint64_t groups; /* counted so far, as is the next */
    uint64_t items;
} zab_report_cursor;

typedef struct zab_connection {
    zab_listener *listener;
    uint64_t serial; /* rises along `all` */
    zab_connection_phase phase;
    zab_stream stream;
    zab_wrapping wrapping;
    char address[INET6_ADDRSTRLEN];
    uint64_t deadline_us; /* while in `timed` */
    size_t buffer_bytes;  /* as last counted, with the next two */
    size_t request_bytes; /* of its frames that await a reply, which its session has copied */
    size_t watch_bytes;   /* its session's, when it was last served */

    zab_session *session;
    uint64_t timeout_us;
    zab_wire_handshake handshake; /* as the client sent it */
    bool read_only;
    bool releasing;       /* ZAB_END or ZAB_DETACH was submitted */
    bool sessionless;     /* the output cannot make the client trust a session */
    bool owes_reply;      /* the output holds more than events */
    bool stalled;         /* the first frame of the input cannot be taken yet */
    bool readable;        /* its socket was, when the slice had no time left */
    bool input_has_ended; /* the client has shut its side, and waits for its answer */
    zab_heartbeat heartbeat;
    zab_report_cursor report;
    struct {
        bool is_pending;      /* it has yet to prove an id of a required scheme */
        bool knows_no_sasl;   /* it has been told that there is none */
        uint64_t deadline_us; /* for that id; 0 until it has a session */
    } access;

    /* One ticket for each open request, oldest first from `tickets_taken`. */
    zab_buf tickets;
    size_t tickets_taken;
    size_t window_used_bytes;
    size_t read_estimate_bytes;
    zab_wire_cursor cursor; /* in the setWatches frame at the head of the input */

    zab_map continuous; /* continuous watches, by the client's number */
    uint64_t last_watch_number;
    struct {
        zab_admin_state state;
        zab_admin_command command;
        zab_wire_header header;
        zab_buf argument; /* a copy, for the audit trail */
    } admin;

    uint16_t port;
    int64_t established_ms; /* Unix time */
    zab_traffic traffic;
    struct {
        int32_t opcode;
        int32_t xid; /* the last that was not negative, or -1 */
        zab_zxid zxid;
        uint64_t at_us;
        uint64_t latency_us;
    } last_reply;

    zab_link in_all;
    zab_link in_active;
    zab_link in_held;
    zab_link in_timed;
    zab_link in_address;
    zab_link in_handshakes;
} zab_connection;

typedef struct zab_ticket zab_ticket;
typedef void zab_ticket_fn(zab_connection *connection, const zab_ticket *ticket,
                           const zab_result *result);

/* An open request. Its `header.echo.size` bytes follow it in the connection's queue. */
struct zab_ticket {
    zab_wire_header header;
    uint64_t received_us;
    uint32_t frame_bytes;
    uint32_t weight_bytes;
    zab_ticket_fn *finish; /* if not NULL, it takes the result, and no reply is sent */
    /* For one watch of a setWatches, whose path is the echo. */
    bool probes; /* it only looks, and sets no watch */
    zab_wire_watch_kind kind;
    zab_zxid seen;
};

/* Each file calls only those that are listed above it, and listener.c is on top. */

/* connection.c */

uint64_t zab_listener_now_us(zab_listener *listener);
bool zab_listener_slice_is_over(zab_listener *listener);
/* Logs why a client was turned away, at most once a second. */
void zab_listener_complain(zab_listener *listener, const char *address, const char *cause);
zab_list *zab_listener_bucket(zab_listener *listener, const char *address);
void zab_connection_set_deadline(zab_connection *connection, uint64_t deadline_us);
void zab_connection_set_in_handshake(zab_connection *connection, bool is_in);
/* Has the connection served at the end of this turn. */
void zab_connection_activate(zab_connection *connection);
/* Takes the oldest ticket, and gives back all that requests.c counted for it. Its echo is lent
 * until the queue changes. */
zab_ticket zab_tickets_take(zab_connection *connection);
/* May be repeated. */
void zab_connection_close_socket(zab_connection *connection);
/* Ends all input and output at once. `cause` is logged, or if it is NULL any failure of the
 * wrapper. May be repeated. */
void zab_connection_drop(zab_connection *connection, const char *cause);
/* Counts the connection's buffers anew; over the limit, drops connections, perhaps this one. */
void zab_connection_account(zab_connection *connection);
/* To be called after adding a frame to the output. */
void zab_connection_sent(zab_connection *connection);

/* continuous.c */

/* Gives the operation its watcher. Errors: ZAB_EINVAL, ZAB_ENOMEM. */
int zab_connection_continuous_bind(zab_connection *connection, uint64_t number, zab_op *op);
/* The session no longer has that watch, or never will. */
void zab_connection_continuous_forget(zab_connection *connection, uint64_t number);
void zab_connection_continuous_free(zab_connection *connection);

/* requests.c */

bool zab_requests_has_room(const zab_connection *connection);
/* Submits `op` to the session, and queues the ticket for its result. */
int zab_requests_submit(zab_connection *connection, zab_ticket *request, const zab_op *op);
void zab_requests_reply(zab_connection *connection, const zab_ticket *request,
                        const zab_result *result);
bool zab_requests_ends_connection(int error);
/* The client's watcher, whose argument is the connection. */
void zab_requests_on_watch(void *arg, const zab_event *event);
void zab_requests_send_event(zab_connection *connection, zab_event_type type, zab_bytes path,
                             zab_zxid zxid);

/* access.c */

/* Checks and copies the option, which may be NULL. Errors: ZAB_EINVAL. */
int zab_access_configure(zab_listener *listener, const char *schemes, zab_reason *why);
/* For a connection whose access is pending: whether the frame at the start of `input` may be taken
 * once it is whole. If not, the connection waits, is stalled or has been refused. */
bool zab_access_admits(zab_connection *connection, zab_bytes input);
/* Drops the connection if its time to authenticate is over. */
void zab_access_serve(zab_connection *connection, uint64_t now_us);
zab_ticket_fn zab_access_finish_sasl;

/* set_watches.c */

/* Returns ZAB_EBUSY until every watch is set; the connection's cursor keeps its place. */
int zab_set_watches_take(zab_connection *connection, zab_bytes frame, zab_wire_header *header);

/* session_list.c */

/* Appends the page that starts at the id `from`. Errors: ZAB_EINVAL, ZAB_ENOMEM. */
int zab_session_list_put(zab_buf *out, zab_tree *tree, zab_bytes from);

/* admin.c */

zab_admin_command zab_admin_command_of(const char *name);
/* Runs the connection's command, now that `who`, a ZAB_WHO_AM_I, has had its turn. */
void zab_admin_run(zab_connection *connection, const zab_ticket *ticket, const zab_result *who);
/* For a closed connection with no command running: drops the backup that it was reading. */
void zab_admin_release(zab_connection *connection);

/* dispatch.c */

/* Submits what a frame asks. Errors: ZAB_EBUSY (offer the same frame after a completion or a
 * write); after any other the connection cannot go on. */
int zab_dispatch_take(zab_connection *connection, zab_bytes frame);

/* heartbeat.c */

/* To be called when bytes have come, and when frames have left the input. */
void zab_heartbeat_on_input(zab_connection *connection);
void zab_heartbeat_on_taken(zab_connection *connection);
/* How much stalled input may wait before reading stops. */
size_t zab_heartbeat_backlog_max(const zab_connection *connection);
/* As zab_dispatch_take, but the pings of libzab's own clients overtake open requests. */
int zab_heartbeat_take(zab_connection *connection, zab_bytes frame);
/* Answers those pings in stalled input. May drop the connection. */
void zab_heartbeat_search(zab_connection *connection);
/* Whether the unsent output holds nothing but ping replies. */
bool zab_heartbeat_is_all_output(const zab_connection *connection);
/* Does what is due for a client that waits. May drop the connection. */
void zab_heartbeat_serve(zab_connection *connection, uint64_t now_us);
/* When to call that again, or ZAB_NEVER. */
uint64_t zab_heartbeat_due_us(zab_connection *connection);

/* words.c */

/* Reads a list of words, which may be NULL. Errors: ZAB_EINVAL. */
int zab_words_parse(const char *list, bool read_only_mode, uint32_t *words, zab_reason *why);
/* Makes ready to answer the four letters at `word`. False if they are no command. */
bool zab_words_begin(zab_connection *connection, const char *word);
/* Adds to the output the next part of the answer. Returns whether that was the last. */
bool zab_words_answer(zab_connection *connection);

/* secure.c */

/* As zab_stream_read, but first wraps the connection if that is due. May drop another one. */
int zab_secure_read(zab_connection *connection);
/* Writes and returns the "scheme:id" that the client has proved to the wrapper, or returns NULL. */
const char *zab_secure_identity(const zab_connection *connection,
                                char text[ZAB_SCHEME_NAME_MAX + ZAB_ID_MAX]);

/* serve.c */

/* Takes over `fd`. */
void zab_connection_open(zab_listener *listener, int fd, const char *address,
                         zab_wrapping wrapping);
/* Whether the client has waited so long for a leader that it had better try another server. */
bool zab_connection_gives_up(zab_connection *connection);
/* Writes, takes waiting input and checks the deadline. May free the connection. */
void zab_connection_serve(zab_connection *connection, uint64_t now_us);
void zab_connection_free(zab_connection *connection);

/* listener.c, which is all that a node calls */

/* Binds the port, and gives the listener as a service that has yet to start. The first three
 * outlive it; `folder` is NULL with a host's storage. Errors: as for zab_listen. */
int zab_listener_open(const zab_env *env, zab_tree *tree, const char *folder,
                      const zab_listener_options *options, zab_service **service, zab_reason *why);

#endif
