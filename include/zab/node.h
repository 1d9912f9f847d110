/* A node is a whole member, opened in one call: a replica with TCP, a data folder and an event
 * loop. With the option `servers`, a node is a client of other servers instead, and has only the
 * loop and its sessions. */
#ifndef ZAB_NODE_H
#define ZAB_NODE_H

#include <zab/broadcast.h>
#include <zab/tree.h>
#include <zab/wrapper.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct zab_node zab_node;

typedef struct zab_options {
    size_t size;
    /* This member's number in `members`, which may be 0. With no `members`, the default is 1. */
    uint32_t id;
    /* As in zab_broadcast_options: "1=a.example:2888,2=[::1]:2888,3=c.example:2888/observer". An
     * entry may end in ";" and a note. With NULL the member runs alone and opens no port; restart
     * it with a list to let its ensemble grow. */
    const char *members;
    /* The data folder, which a member needs unless it has a storage of your own. It is created if
     * it is missing. It may hold a seed to start from (<zab/backup.h>). */
    const char *folder;
    /* Peers prove to each other that they know this secret, and encrypt all their traffic under it.
     * It has at least 16 bytes, and must be random: whoever records a handshake can try guesses,
     * and whoever learns it can read what was recorded. It is required unless every member is on
     * loopback. So that it can be changed one member at a time, `other_secret` is accepted too. */
    const char *secret;
    const char *other_secret;
    /* Where to listen for peers; default: this member's host. Here and for other ports, a name
     * stands for all of its addresses on this machine, and "0.0.0.0" or "::" for both families. */
    const char *bind_host;

    zab_status_fn *on_status;
    void *arg; /* for on_status, open_transport and open_storage */
    const zab_env *env;
    /* Start no thread: the host drives the node with zab_descriptor and zab_process. */
    bool host_loop;

    const zab_tree_options *tree;

    /* Replacements for the tree, TCP and the data folder. A transport or storage is taken over, and
     * closed even if zab_open fails. */
    const zab_machine *machine;
    const zab_transport *transport;
    const zab_storage *storage;

    /* As in zab_broadcast_options. */
    uint32_t timeout_ms;
    uint64_t snapshot_bytes;
    bool found_with_majority;
    bool join;
    uint32_t read_lease_ms;

    /* A list of servers that speak ZooKeeper's protocol: "host:port,host:port/chroot". With it the
     * node is not a member, and runs its sessions on these servers over TCP (docs/remote.md). Of
     * the other options, only `env`, `host_loop` and `wrapper` may then be set. */
    const char *servers;

    /* As in zab_broadcast_options. A write that would grow the tree beyond the least capacity of
     * any voter fails with ZAB_EFULL. */
    uint64_t capacity_bytes;

    /* A secret for observers that are not to know the voters'. Give the voters both secrets, and
     * such an observer only this one. A member that has `secret` accepts this one only under an
     * observer's id, and ends the link if that id is to become a voter. A member without `secret`
     * cannot tell a voter from another holder of this one. It is changed as `secret` is. */
    const char *observer_secret;
    const char *other_observer_secret;

    /* Wraps the connections to peers, or to `servers`. Peers still prove `secret` inside it, and
     * all of them need a wrapper if one has. Not with `transport`. */
    const zab_wrapper *wrapper;

    /* As in zab_broadcast_options. */
    zab_trust observer_trust;
    uint32_t observer_lease_max_ms;
    bool members_rule;

    /* `machine` runs beside the tree instead of replacing it, in the same log and snapshots.
     * Sessions give it commands with ZAB_COMMAND. Give every member the machine before the first
     * command: from then on, one without it halts with ZAB_EMACHINE. */
    bool with_tree;

    /* As in zab_broadcast_options. */
    bool check_disk;
    uint32_t priority;
    uint64_t reserve_bytes;

    /* Instead of `transport` or `storage`, for a backend that has to wake the node. zab_open calls
     * each once, the storage's first, and takes over what it makes. */
    zab_transport_factory *open_transport;
    zab_storage_factory *open_storage;
} zab_options;

/* Loads the folder, opens the peer port and starts the node; it does not wait for a leader or a
 * server. The caller closes it. `*node` is set before any callback runs. The library's threads
 * block all signals but those of faults, such as SIGSEGV. The one that runs callbacks has a stack
 * of 8 MiB, and another of 128 KiB for handlers with SA_ONSTACK. Any thread.
 * Errors: ZAB_EINVAL, ZAB_EINUSE, ZAB_EIO, ZAB_ENOMEM, ZAB_EUNSUPPORTED, ZAB_ECORRUPT,
 * ZAB_EMACHINE, and those of `open_transport` and `open_storage`. */
ZAB_API int zab_open(const zab_options *options, zab_node **node, zab_reason *why);

/* Stops the node and frees it, with its sessions and listeners. First, for up to `grace_ms`, it
 * lets open requests finish, gives up any read lease and ends the host's sessions, so that their
 * locks and other ephemerals pass on at once. Sessions that remain are left to expire. If the node
 * was the leader, the others elect a successor at once.
 *
 * The last callbacks run on the calling thread. Calls that are waiting on other threads return, and
 * no new call may start. NULL is ignored.
 * Errors: ZAB_EDEADLOCK if it is called from a callback. ZAB_ETIMEDOUT if a grace was given and was
 * not enough; the node is freed all the same. */
ZAB_API int zab_close(zab_node *node, uint32_t grace_ms);

/* Does the waiting of zab_close in the background, for a host whose loop must not block. It returns
 * at once; with `host_loop`, go on calling zab_process. The node winds down as zab_close describes,
 * for up to `grace_ms`, and closes its data folder on another thread. Then `done`, which may be
 * NULL, runs on the driving thread, with ZAB_OK or ZAB_ETIMEDOUT.
 *
 * After `done` has returned, call zab_close(node, 0), which then waits for neither the network nor
 * the folder. If it is called sooner, `done` runs inside it, with ZAB_ECLOSED if the work is cut
 * short. Any thread.
 * Errors: ZAB_EINVAL for NULL, and ZAB_ECLOSED if it has been called before. */
ZAB_API int zab_shutdown(zab_node *node, uint32_t grace_ms, void (*done)(void *arg, int error),
                         void *arg);

/* Starts a session that keeps itself alive, and returns at once; requests wait for it to connect,
 * or fail with ZAB_EUNAVAILABLE if that takes 2/3 of the time-out. `options` may be NULL. The node
 * owns the handle, and frees it after ZAB_END or ZAB_DETACH, or when it closes. `*session` is set
 * before any callback runs. Any thread.
 * Errors: ZAB_EINVAL (also with no tree), ZAB_ENOMEM, ZAB_EIO, ZAB_ECLOSED. */
ZAB_API int zab_session_open(zab_node *node, const zab_session_options *options,
                             zab_session **session);

/* Return the node's tree and its broadcast. The node owns both, so do not close or drive them. The
 * tree is NULL if a machine replaces it, and both are NULL with `servers` or for NULL. Any thread;
 * they never fail. */
ZAB_API zab_tree *zab_node_tree(zab_node *node);
ZAB_API zab_broadcast *zab_node_broadcast(zab_node *node);

/* With `host_loop`, returns the descriptor to watch for reading, level-triggered. The node owns it.
 * Any thread; never fails. */
ZAB_API int zab_descriptor(zab_node *node);

/* With `host_loop`, does a bounded amount of work without blocking, and runs the callbacks. Returns
 * a number of milliseconds: call it again after that time, or sooner if the descriptor is readable.
 * Any thread, but only one at a time.
 * Errors: ZAB_EINVAL without `host_loop`, ZAB_EDEADLOCK from a callback. */
ZAB_API int zab_process(zab_node *node);

typedef struct zab_listener_options {
    size_t size;
    const char *host;                /* default "127.0.0.1" */
    uint16_t port;                   /* default 2181 */
    uint32_t session_timeout_min_ms; /* default 4,000 */
    uint32_t session_timeout_max_ms; /* default 40,000 */
    /* The most connections at a time. Default 16,384. The limit is lowered if need be, to leave the
     * host 256 of the descriptors that RLIMIT_NOFILE allows, or half of them if that is fewer. */
    uint32_t connections_max;
    uint32_t address_connections_max; /* from one address; default: no separate limit */
    /* Bounds the memory for the buffers, open requests and watches of all connections together.
     * Above it, the connections that hold the most are dropped. Default 384 MiB, or about a quarter
     * of the env's `memory_bytes` if that is less; at least 8 times `request_bytes_max`. */
    size_t buffer_bytes_max;
    uint32_t request_bytes_max; /* default 1,048,575, as in ZooKeeper; up to ZAB_DATA_MAX */
    bool read_only_mode;        /* with no leader, serve reads to the clients that allow it */
    bool allow_reconfig;        /* let the super user change the members */
    bool refuse_ttl;            /* answer "unimplemented" to the creation of TTL znodes */
    /* The four-letter words to answer, as a list such as "ruok, mntr", or "*" for all. "srvr" is
     * always answered, and so is "isro" with `read_only_mode`. So is "zabs", but unless it is in
     * the list, only a caller on loopback gets more than the health. The answers ignore ACLs. */
    const char *words;
    const char *settings; /* lines of "key=value" that "conf" adds to what the listener knows */
    /* Wraps the connections to `port`, or with `secure_port` those to that second port instead. */
    const zab_wrapper *wrapper;
    const char *secure_host; /* default: `host` */
    uint16_t secure_port;
    /* `port` takes both plain and wrapped connections. One is plain if its first byte is 0 or a
     * lower-case letter, which that of TLS never is. */
    bool unify_port;
    /* A list of schemes, such as "sasl, x509". A client must have an id of one of them before any
     * other request, and within 10 s, or it is disconnected. The words that list znodes, sessions
     * or clients are then refused. Note that "digest" takes any password. Default: none. */
    const char *required_schemes;
} zab_listener_options;

/* Serves the node's tree to ZooKeeper clients. The node owns the listener, which runs until the
 * node closes. `options` may be NULL. The call blocks while it looks up the host. Clients wait
 * through an election, but one is disconnected once there has been no leader for a third of its
 * time-out. docs/zookeeper.md lists what is served, and the limits. Any thread.
 * Errors: ZAB_EINVAL (also with no tree), ZAB_EINUSE, ZAB_EIO, ZAB_ENOMEM. */
ZAB_API int zab_listen(zab_node *node, const zab_listener_options *options, zab_reason *why);

#ifdef __cplusplus
}
#endif
#endif
