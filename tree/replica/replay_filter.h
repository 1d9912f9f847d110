/* Which past changes a new continuous watch may be shown, beyond the ACLs of their own time. */
#ifndef TREE_REPLICA_REPLAY_FILTER_H
#define TREE_REPLICA_REPLAY_FILTER_H

#include "tree/replica/history.h"

/* A change's `position` is its place among those that the replay goes through. */
typedef struct zab_replay_filter {
    const zab_store *store;
    zab_bytes identities;
    size_t top_size; /* of the watch's path */
    zab_map deletions;
} zab_replay_filter;

/* Call first for every change in the watch's scope, in order. False if memory runs out. */
bool zab_replay_filter_note(zab_replay_filter *filter, const zab_past *past, size_t position);
bool zab_replay_filter_passes(const zab_replay_filter *filter, const zab_past *past,
                              size_t position);
void zab_replay_filter_free(zab_replay_filter *filter);

#endif
