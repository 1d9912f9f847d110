/* A cache's state. cache.c is the handle and its dealings with the session. cache_continuous.c
 * fills the draft from one read of the subtree and a continuous watch. cache_round.c publishes the
 * draft, and fills it by reading again where the server has no continuous watches.
 *
 * When reading again, an event names a path that is to be read, and comes before any result that
 * shows its change. Reads go in rounds. A round's first result is its cut: what changed before is
 * read in this round, and the rest in the next. So when a round ends, the draft is the subtree as
 * it is now if nothing awaits the next, and as it was at the cut if no read saw past that. If
 * neither holds, it is not published. */
#ifndef TREE_RECIPES_CACHE_H
#define TREE_RECIPES_CACHE_H

#include "tree/recipes/recipe.h"
#include "tree/recipes/view.h"
#include "zab/base/list.h"
#include "zab/base/map.h"

typedef struct zab_moment {
    zab_zxid zxid;
    uint64_t synced_us; /* when the last sync that had completed by then was submitted */
} zab_moment;

typedef struct zab_round {
    zab_map marks; /* by path: all that is to be read, or may differ from the latest view */
    zab_list due;
    zab_list asked;
    zab_list later;
    bool is_cut;
    bool past_cut;
    zab_moment cut;
    bool resync;
    bool unpublished; /* the draft may differ from the latest view */
    zab_buf changes;
    zab_buf path;
} zab_round;

/* STARTING  -> FOLLOWING   no request is open any more, so it loads the subtree afresh
 * FOLLOWING -> STARTING    it has missed changes, or must change to reading again
 * FOLLOWING -> STALLED     a request failed, and to try again at once could spin
 * STALLED   -> STARTING    the session's next event has come */
typedef enum zab_cache_state {
    ZAB_CACHE_STARTING,
    ZAB_CACHE_FOLLOWING,
    ZAB_CACHE_STALLED
} zab_cache_state;

struct zab_cache {
    zab_recipe recipe;
    zab_cache_options options;
    zab_views views;

    zab_cache_state state;
    bool loaded;               /* it has published its first view */
    bool rereads;              /* it reads again for good, and uses no continuous watch */
    bool has_continuous_watch; /* one has been submitted, and not removed */
    uint64_t sync_us;          /* of the sync that is open, or ZAB_NEVER */
    zab_moment now;
    zab_round round;
    char path[];
};

/* A function that takes an `update` fills it in if the host is to hear of a new view. */

/* cache_continuous.c */
int zab_cache_take_subtree(zab_cache *cache, const zab_result *subtree, zab_view_update *update);
/* ZAB_ECOMPACTED if the subtree must be loaded again. */
int zab_cache_take_write(zab_cache *cache, const zab_event *event, zab_view_update *update);

/* cache_round.c, for both ways. */
/* Forgets the draft and all marks; the next view is a resync. */
void zab_round_reset(zab_cache *cache);
/* Whether the cache keeps what is `more` levels below the path. */
bool zab_round_reaches(const zab_cache *cache, const char *path, size_t more);
/* Notes that the path may differ from the latest view. */
int zab_round_mark(zab_cache *cache, const char *path);
/* Makes the draft agree with a read. Sets `opens` if that adds a znode whose children it keeps. */
int zab_round_store(zab_cache *cache, const char *path, const zab_result *read, bool *opens);
int zab_round_publish(zab_cache *cache, zab_moment moment, zab_view_update *update);

/* cache_round.c, for reading again. */
int zab_round_take_change(zab_cache *cache, const char *path);
/* Gives the next read to submit, if any; zab_round_asked says that it was. */
bool zab_round_next_read(const zab_cache *cache, zab_op *op);
void zab_round_asked(zab_cache *cache);
int zab_round_take_result(zab_cache *cache, const zab_result *result);
/* Ends the round if all is read. */
int zab_round_end(zab_cache *cache, zab_view_update *update);

#endif
