/* Closing an ACL closes the znode's past too. So a past change is shown only if the watcher may now
 * read the znode at its path, and each one above it up to the watch's own.
 *
 * Deleting a znode must not open its past again, so a deletion that the watcher may not see hides
 * every earlier change at or below its path. The window drops its oldest changes first, so it has
 * such a deletion for as long as it has anything that the deletion hides. */
#include "tree/replica/replica.h"

/* The last deletion of a path that the watcher may not see. */
typedef struct deletion {
    zab_map_link link;
    zab_bytes path;
    size_t position;
} deletion;

static int compare_paths(const void *path, const zab_map_link *link)
{
    return zab_compare_bytes(*(const zab_bytes *)path, ((const deletion *)link)->path);
}

static deletion *find(const zab_replay_filter *filter, zab_bytes path)
{
    return (deletion *)zab_map_find(&filter->deletions, compare_paths, &path);
}

bool zab_replay_filter_note(zab_replay_filter *filter, const zab_past *past, size_t position)
{
    if (past->type != ZAB_EVENT_DELETED ||
        zab_past_was_readable(past, filter->top_size, filter->identities)) {
        return true;
    }
    zab_bytes path = zab_past_path(past);
    deletion *last = find(filter, path);
    if (last == NULL) {
        last = zab_alloc(filter->store->env, sizeof *last);
        if (last == NULL) {
            return false;
        }
        *last = (deletion){.path = path};
        zab_map_insert(&filter->deletions, compare_paths, &path, &last->link);
    }
    last->position = position;
    return true;
}

static bool is_hidden_by_deletion(const zab_replay_filter *filter, zab_bytes path, size_t position)
{
    while (filter->deletions.root != NULL && path.size >= filter->top_size) {
        const deletion *last = find(filter, path);
        if (last != NULL && last->position > position) {
            return true;
        }
        zab_path_split(path, &path, &(zab_bytes){0});
    }
    return false;
}

bool zab_replay_filter_passes(const zab_replay_filter *filter, const zab_past *past,
                              size_t position)
{
    zab_bytes path = zab_past_path(past);
    return zab_store_may_read_down(filter->store, path, filter->top_size, filter->identities) &&
           !is_hidden_by_deletion(filter, path, position);
}

void zab_replay_filter_free(zab_replay_filter *filter)
{
    while (filter->deletions.root != NULL) {
        zab_free(filter->store->env, zab_map_shift(&filter->deletions));
    }
}
