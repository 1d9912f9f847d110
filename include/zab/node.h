/* A whole member in one call: a replica with TCP, a data folder and an event loop. Or, with
 * `servers`, only the loop and sessions. */
#ifndef ZAB_NODE_H
#define ZAB_NODE_H

#include <zab/broadcast.h>
#include <zab/tree.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct zab_node zab_node;

typedef struct zab_options {
    size_t size;
    uint32_t id; /* default 1 if `members` is NULL */
    /* The same on every founder: "1=a.example:2888,2=[::1]:2888,3=c.example:2888/observer". An
     * entry may end in ";" and a note. NULL runs alone, with no port, and so cannot grow. */
    const char *members;
    /* Required unless `storage` is given. It is created if missing, and may hold a seed. */
    const char *folder;
    /* What peers prove to each other; at least 16 bytes. Required unless every member is on
     * loopback. While it is being changed, `other_secret` is accepted too. */
    const char *secret;
    const char *other_secret;
    const char *bind_host; /* where to listen for peers; default: this member's host */

    zab_status_fn *on_status;
    void *arg; /* for on_status */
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

    /* "host:port,host:port/chroot": be no member, and run the sessions over TCP on these servers,
     * which speak ZooKeeper's protocol (docs/remote.md). Only `env` and `host_loop` go with it. */
    const char *servers;
} zab_options;

/* Loads the folder, opens the peer port and starts the node; it does not wait for a leader or a
 * server. The caller closes it. `*node` is set before any callback runs. The library's threads
 * block all signals, and have stacks of 8 MiB. Any thread.
 * Errors: ZAB_EINVAL, ZAB_EINUSE, ZAB_EIO, ZAB_ENOMEM, ZAB_EUNSUPPORTED, ZAB_ECORRUPT. */
ZAB_API int zab_open(const zab_options *options, zab_node **node, zab_reason *why);

/* Stops the node and frees it, with its sessions and listeners. For up to `grace_ms` it first lets
 * open requests finish, gives up a read lease and ends the host's sessions, so that what they held
 * passes on at once; those that are left expire. If it led the ensemble, the others elect a
 * successor at once. The last callbacks run on the calling thread. Calls that are waiting on other
 * threads return; no new one may start. NULL is ignored. Errors: ZAB_EDEADLOCK from a callback;
 * ZAB_ETIMEDOUT if a grace was given and did not suffice, but the node is freed all the same. */
ZAB_API int zab_close(zab_node *node, uint32_t grace_ms);

/* Starts a session that keeps itself alive, and returns at once; requests wait for it to connect,
 * or fail with ZAB_EUNAVAILABLE if that takes 2/3 of the time-out. `options` may be NULL. The node
 * owns the handle, and frees it after ZAB_END or ZAB_DETACH, or when it closes. `*session` is set
 * before any callback runs. Any thread.
 * Errors: ZAB_EINVAL (also with a host's own machine), ZAB_ENOMEM, ZAB_EIO, ZAB_ECLOSED. */
ZAB_API int zab_session_open(zab_node *node, const zab_session_options *options,
                             zab_session **session);

/* The node's tree (NULL with a host's own machine) and its broadcast, lent for as long as the node.
 * Both are NULL with `servers`. Do not close or drive them. Any thread; never fail. */
ZAB_API zab_tree *zab_node_tree(zab_node *node);
ZAB_API zab_broadcast *zab_node_broadcast(zab_node *node);

/* With `host_loop`: the descriptor to watch for reading, level-triggered. The node owns it. Any
 * thread; never fails. */
ZAB_API int zab_descriptor(zab_node *node);

/* With `host_loop`: does a bounded amount of work without blocking, and runs the callbacks. Call it
 * again when the descriptor is readable, or after the milliseconds that it returns. One thread at a
 * time. Errors: ZAB_EINVAL without `host_loop`, ZAB_EDEADLOCK from a callback. */
ZAB_API int zab_process(zab_node *node);

typedef struct zab_listener_options {
    size_t size;
    const char *host;                /* default "127.0.0.1" */
    uint16_t port;                   /* default 2181 */
    uint32_t session_timeout_min_ms; /* default 4,000 */
    uint32_t session_timeout_max_ms; /* default 40,000 */
    /* Default 16,384. Lowered to leave 256 of RLIMIT_NOFILE's descriptors, or half if that is
     * fewer. */
    uint32_t connections_max;
    uint32_t address_connections_max; /* from one address; default: no separate limit */
    /* For the buffers, open requests and watches of all connections together. Above it, those that
     * hold the most are dropped. Default 384 MiB; at least 8 times `request_bytes_max`. */
    size_t buffer_bytes_max;
    uint32_t request_bytes_max; /* default 1,048,575, as in ZooKeeper; up to ZAB_DATA_MAX */
    bool read_only_mode;        /* with no leader, serve reads to the clients that allow it */
    bool allow_reconfig;        /* let the super user change the members */
    bool refuse_ttl;            /* answer "unimplemented" to the creation of TTL znodes */
    /* The four-letter words to answer, as "ruok, mntr" or "*". Always "srvr", and with
     * `read_only_mode` "isro". They ignore ACLs. */
    const char *words;
    const char *settings; /* lines of "key=value" that "conf" adds to what the listener knows */
} zab_listener_options;

/* Serves the node's tree to ZooKeeper clients until the node closes. `options` may be NULL. Blocks
 * while it looks up the host. Clients wait through an election, and are let go after a third of
 * their time-out with no leader. docs/zookeeper.md lists what is served, and the limits. Any
 * thread. Errors: ZAB_EINVAL (also with no tree), ZAB_EINUSE, ZAB_EIO, ZAB_ENOMEM. */
ZAB_API int zab_listen(zab_node *node, const zab_listener_options *options, zab_reason *why);

#ifdef __cplusplus
}
#endif
#endif
