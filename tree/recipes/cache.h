/* A cache's parts. cache.c is the handle and its dealings with the session. cache_stream.c fills
 * the draft from one read of the subtree and a continuous watch. cache_round.c publishes the draft,
 * and fills it by reading again where there can be no stream.
 *
 * In that way, an event names a path that is to be read again, and comes before any result that
 * shows its change. Reads go in rounds. A round's first result is its cut: what changed before is
 * read in this round, and the rest in the next. So when a round ends, the draft is the subtree as
 * it is now if nothing awaits the next, and as it was at the cut if no read saw past that. If
 * neither holds, it is not published. */
#ifndef TREE_RECIPES_CACHE_H
#define TREE_RECIPES_CACHE_H

#include "tree/recipes/view.h"
#include "zab/base/list.h"
#include "zab/base/map.h"

#include <pthread.h>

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

struct zab_cache {
    zab_views views;
    pthread_mutex_t lock; /* taken before the session's; released around `on_update` */
    pthread_cond_t changed;
    zab_env env; /* a copy, as the handle may outlive the session */
    zab_session *session;
    zab_cache_options options;

    /* The handle is freed once it is released and detached, and has no request open. */
    bool released;
    bool releasing; /* its caller waits for `on_update` to return */
    bool leaving;   /* nothing more may be submitted */
    bool detached;  /* the session will send no more events */
    uint32_t open;
    bool calling; /* `on_update`, on `caller` */
    pthread_t caller;

    bool loaded;
    bool rereads;     /* for good, in place of a stream */
    bool streaming;   /* a continuous watch has been submitted, and not removed */
    bool following;   /* else it starts afresh, once no request is open */
    bool stalled;     /* until the session's next event, so that a failure cannot spin */
    uint64_t sync_us; /* of the sync that is open, or ZAB_NEVER */
    zab_moment now;
    zab_round round;
    char path[];
};

/* A function that takes an `update` fills it in if the host is to hear of a new view. */

/* cache_stream.c */
int zab_cache_take_subtree(zab_cache *cache, const zab_result *subtree, zab_view_update *update);
/* ZAB_ECOMPACTED if the subtree must be loaded again. */
int zab_cache_take_streamed(zab_cache *cache, const zab_event *event, zab_view_update *update);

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
