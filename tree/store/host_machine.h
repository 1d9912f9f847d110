/* A host's state machine beside the store. Together they are one replicated state, with one log,
 * one snapshot, one digest and one limit. A running replica and the offline tools both use this. */
#ifndef TREE_STORE_HOST_MACHINE_H
#define TREE_STORE_HOST_MACHINE_H

#include "tree/store/store.h"

/* These go around each call of the host, so that a replica can release its lock meanwhile. The
 * store is then as it was after the last request, unless it is being restored. */
typedef struct zab_host_calls {
    void *arg;
    void (*begin)(void *arg);
    void (*end)(void *arg);
} zab_host_calls;

/* What the next piece of a snapshot is. */
typedef enum zab_host_part {
    ZAB_HOST_PART_TREE,
    ZAB_HOST_PART_FIRST, /* of the machine */
    ZAB_HOST_PART_REST
} zab_host_part;

typedef struct zab_host_machine {
    zab_store *store;
    zab_machine machine; /* all zeros if the host gave none */
    zab_host_calls calls;
    /* With no machine, its pieces and commands are passed over instead of being an error. From the
     * first of them on, the store may differ from the ensemble's. */
    bool may_be_missing;
    bool has_state;           /* the machine is no longer empty */
    uint64_t footprint_bytes; /* the machine's; 0 until it is in use */
    uint64_t snapshot_bytes;  /* of the machine's pieces in the last whole snapshot */
    uint64_t piece_bytes;     /* likewise in the one that is being saved or restored */
    zab_membership *membership;
    zab_buf answer;
    zab_host_part restoring;
    zab_host_part saving;
    bool saves_machine;
    zab_buf first_piece; /* of the machine, which waits until the tree's are out */
    bool first_is_last;
} zab_host_machine;

/* Copies `machine`, which may be NULL. Free `host` whether or not this fails.
 * Errors: ZAB_EINVAL, ZAB_ENOMEM. */
int zab_host_machine_init(zab_host_machine *host, zab_store *store, const zab_machine *machine,
                          zab_host_calls calls, zab_reason *why);
/* It may be all zeros. */
void zab_host_machine_free(zab_host_machine *host);

static inline bool zab_host_machine_is_given(const zab_host_machine *host)
{
    return host->machine.apply != NULL;
}

/* Whether the state has a part that nothing here can evaluate. */
static inline bool zab_host_machine_is_missing(const zab_host_machine *host)
{
    return host->store->has_machine && !zab_host_machine_is_given(host);
}

/* As zab_store_apply, for a request that was parsed from `entry`. It also fails with
 * ZAB_EMACHINE, and with the errors of the machine. */
int zab_host_machine_apply(zab_host_machine *host, const zab_entry *entry,
                           const zab_request *request, zab_result *result);

/* These are as in zab_machine, for the store and the machine together. */
int zab_host_machine_save(zab_host_machine *host, zab_piece *piece);
int zab_host_machine_restore(zab_host_machine *host, const zab_piece *piece);
uint64_t zab_host_machine_digest(zab_host_machine *host);
int zab_host_machine_members(zab_host_machine *host, const zab_membership *membership);
/* This one also frees large buffers that are no longer lent. */
uint64_t zab_host_machine_tick(zab_host_machine *host, uint64_t now_us);

/* A machine with no `footprint` needs room on the disk too, so its last snapshot stands in. Members
 * differ in that, and so it decides no verdict. */
static inline uint64_t zab_host_machine_footprint(const zab_host_machine *host)
{
    bool is_measured = host->machine.footprint != NULL;
    return zab_store_footprint(host->store) +
           (is_measured ? host->footprint_bytes : host->snapshot_bytes);
}

#endif
