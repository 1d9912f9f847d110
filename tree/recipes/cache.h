/* A cache's state, and the files that work on it. Each calls only those below it.
 *
 *   cache.c              the handle, and its dealings with the session
 *   cache_lease.c        keeps the lease of a consistent cache, and says when its view is valid
 *   cache_continuous.c   fills the draft from a continuous watch and pages of children
 *   cache_round.c        fills it by reading again, where the server has no continuous watches
 *   cache_draft.c        keeps the draft, and publishes it with its changes
 *   view.c               the views themselves */
#ifndef TREE_RECIPES_CACHE_H
#define TREE_RECIPES_CACHE_H

#include "tree/recipes/recipe.h"
#include "tree/recipes/view.h"
#include "zab/base/list.h"

/* Of the reads in flight. Long paths must leave room in the session for the host's own requests. */
enum { ZAB_CACHE_PATH_BYTES_MAX = 1 << 20 };

typedef struct zab_moment {
    zab_zxid zxid;
    uint64_t synced_us; /* when the last sync that had completed by then was submitted */
} zab_moment;

/* A path that is to be read, or at which the draft may differ from the latest view. */
typedef struct zab_mark {
    zab_map_link by_path;
    zab_link in_round; /* due, or asked */
    zab_link later;
    bool pending;      /* it is in the round */
    bool lists;        /* it is for the znode's children, and not in the map */
    uint32_t expected; /* how many of them a page will bring */
    const char *from;  /* the first name of a page of them */
    char path[];
} zab_mark;

typedef struct zab_round {
    zab_map marks; /* by path */
    zab_list due;
    zab_list asked;
    zab_list later;
    bool is_loading; /* in pages, which are then what is due and asked */
    size_t expected; /* of the pages that were asked */
    zab_buf found;   /* paths from a long list, which are due after the rest */
    size_t found_taken;
    bool is_cut;
    bool past_cut;
    zab_moment cut;
    bool resync;
    bool unpublished; /* the draft may differ from the latest view */
    zab_buf changes;
    zab_buf parent; /* these two are for zab_cache_join */
    zab_buf child;
} zab_round;

/* The lease of a consistent cache. Each load of the subtree has a new one. */
typedef struct zab_view_lease {
    uint64_t number; /* 0 if it has none */
    zab_zxid seen;   /* the last write of which the watch has given every change */
    zab_zxid reported;
    uint64_t ask_due_us; /* 0 until it has asked */
    uint64_t until_us;   /* by the last answer */
    bool has_timer;      /* for the next ask */
} zab_view_lease;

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
    bool is_closed;            /* its session is, and takes no more requests */
    bool rereads;              /* it reads again for good, and uses no continuous watch */
    bool has_continuous_watch; /* one has been submitted, and not removed */
    bool is_watching;          /* its result has come, so events are not an earlier one's */
    uint64_t sync_us;          /* of the sync that is open, or ZAB_NEVER */
    zab_moment now;
    zab_round round;
    zab_view_lease lease;
    int refusal; /* why the last lease was refused, until one is granted */
    char path[];
};

/* A function that takes an `update` fills it in if the host is to hear of a new view. */

/* cache_lease.c */
/* Makes a watch ask for a new lease. Errors: ZAB_EIO. */
int zab_cache_begin_lease(zab_cache *cache, zab_op *watch);
/* These do nothing unless the cache has begun a lease. */
void zab_cache_take_answer(zab_cache *cache, const zab_event *event);
/* Call after each callback. It sets how long the view is valid, and sends any report that is due.
 */
void zab_cache_follow_lease(zab_cache *cache);
/* No view is valid afterwards. */
void zab_cache_end_lease(zab_cache *cache);

/* cache_continuous.c */
int zab_load_submit_pages(zab_cache *cache);
/* Takes the value of the top znode, or a page. Publishes the first view if that was the last. */
int zab_load_take_result(zab_cache *cache, const zab_result *result, zab_view_update *update);
/* ZAB_ECOMPACTED if the subtree must be loaded again. */
int zab_cache_take_write(zab_cache *cache, const zab_event *event, zab_view_update *update);

/* cache_round.c */
int zab_round_take_change(zab_cache *cache, const char *path);
/* Submits as many of the reads that are due as there is room for. */
int zab_round_submit_reads(zab_cache *cache);
/* Ends the round if this was its last read. */
int zab_round_take_result(zab_cache *cache, const zab_result *result, zab_view_update *update);

/* cache_draft.c. Those that return a pointer give NULL if memory ran out. */
/* Forgets the draft and all marks; the next view is a resync. */
void zab_cache_reset(zab_cache *cache);
/* Whether the cache keeps what is `more` levels below the path. */
bool zab_cache_reaches(const zab_cache *cache, const char *path, size_t more);
/* The path of a child, or of `parent` itself if `name` is empty. It is kept in `out`. */
const char *zab_cache_join(zab_buf *out, zab_bytes parent, const char *name);
/* Makes the draft agree with a read. Sets `opens` if that adds a znode whose children it keeps. */
int zab_cache_store(zab_cache *cache, const char *path, const zab_result *read, bool *opens);
int zab_cache_publish(zab_cache *cache, zab_moment moment, zab_view_update *update);
/* The first makes a mark that is not in the map. The second finds the one that is, or adds it. */
zab_mark *zab_mark_make(const zab_cache *cache, const char *path, const char *from);
zab_mark *zab_mark_of(zab_cache *cache, const char *path);
/* Frees a mark, unless this round or the next is to read it. */
void zab_mark_forget_if_idle(zab_cache *cache, zab_mark *item);

#endif
