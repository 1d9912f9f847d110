/* Immutable views, and the draft from which a cache makes the next.
 *
 * The znodes are in one radix tree, ordered by depth and then by path, so that siblings are
 * neighbours. Versions share whatever a change did not have to copy. Only the writer counts
 * references. */
#ifndef TREE_RECIPES_VIEW_H
#define TREE_RECIPES_VIEW_H

#include "zab/base/fork_guard.h"

#include <stdatomic.h>
#include <zab/view.h>

typedef struct zab_vertex zab_vertex;

struct zab_view {
    _Atomic size_t readers;
    _Atomic uint64_t current_us;     /* or ZAB_NEVER */
    _Atomic uint64_t valid_until_us; /* 0 unless it is the latest of a cache with a lease */
    zab_view *self;                  /* for those who hold it as const */
    struct zab_views *views;
    zab_vertex *root;
    size_t count;
    zab_zxid zxid;
    zab_view *next;
};

/* What a cache has published, and the draft of its next view. */
typedef struct zab_views {
    const zab_env *env;
    const zab_fork_guard *fork_guard; /* its cache's */
    zab_view draft;                   /* it has only a root and a count */
    zab_view *_Atomic latest;
    zab_view *retired; /* may still have readers */
    /* Not freed before the end, as a reader may be about to touch one that it saw as the latest. */
    zab_view *spare;
    zab_vertex *dead; /* no view has these, and they are yet to be freed */
    _Atomic int error;
} zab_views;

/* These are the writer's. After ZAB_ENOMEM the draft is sound, but may be partly changed. */
int zab_views_init(zab_views *views, const zab_env *env);
void zab_views_free(zab_views *views);
/* The earlier view stays whole until the next zab_views_reclaim. */
int zab_views_publish(zab_views *views, zab_zxid zxid, uint64_t current_us);
/* Frees a slice of what no reader can see any more. There is more to free while `dead` is set. */
void zab_views_reclaim(zab_views *views);
/* Empties the draft and the latest view, which nobody may be reading. */
void zab_views_clear(zab_views *views);

int zab_draft_put(zab_views *views, const char *path, const zab_result *read);
/* With all below it. */
int zab_draft_remove(zab_views *views, const char *path);
void zab_draft_clear(zab_views *views);

#endif
