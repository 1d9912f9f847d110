/* A place in a line of sequential ephemeral znodes, in Curator's layout: what elections and locks
 * have in common. The first in line holds the grant; each of the others watches the one ahead. */
#ifndef TREE_RECIPES_LINE_H
#define TREE_RECIPES_LINE_H

#include <zab/election.h>

typedef struct zab_place zab_place;

typedef struct zab_place_options {
    zab_session *session;
    const char *path;
    const char *marker; /* what comes before the sequence number in a name, such as "latch-" */
    const char *value;  /* of the znode; may be NULL */
    zab_grant_fn *on_change;
    void *arg;
} zab_place_options;

/* Joining takes two calls, so that the caller can store the place before any callback runs. If the
 * second fails, it frees the place. Threads, errors and all else as in <zab/election.h>. */
int zab_place_new(const zab_place_options *options, zab_place **place);
int zab_place_join(zab_place *place);
bool zab_place_held(zab_place *place, zab_grant *grant);
void zab_place_leave(zab_place *place, void (*left)(void *arg));

#endif
