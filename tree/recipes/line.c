/* One request is open at a time. After any surprise the place lists the line again and looks for
 * its own uuid, so a lost reply leaves neither an orphan nor a twin. */
#include "tree/recipes/line.h"

#include "zab/base/codec.h"

#include <pthread.h>
#include <stdio.h>

enum { SEQUENCE_DIGITS = 10, UUID_BYTES = 16, UUID_TEXT_SIZE = 36 };

typedef enum line_step {
    LISTEN, /* to the session's events; also the way to reach the driving thread */
    LIST,
    CREATE,
    CREATE_ANCESTOR,
    WATCH_OWN,
    WATCH_AHEAD,
    DELETE_OWN,
    STOP_LISTENING,
    REST
} line_step;

struct zab_place {
    pthread_mutex_t lock; /* taken before the session's; released around the host's callbacks */
    zab_session *session;
    const zab_env *env;
    zab_grant_fn *on_change;
    void (*left)(void *arg);
    void *arg;

    line_step step;
    bool busy;      /* with the step's request */
    bool outdated;  /* something happened that calls for a new list */
    bool may_exist; /* the znode */
    bool named;     /* its sequence number is known */
    bool leaving;

    bool first;
    zab_zxid token;
    uint64_t session_id; /* that owns the znode */
    int error;
    bool told_first; /* what the host has heard */
    bool told_error;

    const char *marker;
    char *value;
    zab_buf ahead;        /* the path of the znode ahead, or empty */
    size_t line_size;     /* how much of `path` is the line's; 0 for the root */
    size_t ancestor_size; /* how much is the ancestor to create */
    size_t stem_size;     /* how much comes before the sequence number */
    char path[];          /* of the znode */
};

static void on_event(void *arg, const zab_event *event);
static void on_result(void *arg, const zab_result *result);

static void free_place(zab_place *place)
{
    pthread_mutex_destroy(&place->lock);
    zab_buf_free(&place->ahead);
    zab_free(place->env, place->value);
    zab_free(place->env, place);
}

/* If this is refused, the session's next event brings another try. */
static int submit_step(zab_place *place)
{
    zab_op op = {.path = place->path, .watch = on_event, .watch_arg = place};
    size_t path_size = place->stem_size + SEQUENCE_DIGITS;
    switch (place->step) {
    case LISTEN:
    case STOP_LISTENING:
        op.type = place->step == LISTEN ? ZAB_ADD_WATCH : ZAB_REMOVE_WATCH;
        op.path = NULL;
        break;
    case LIST:
        op = (zab_op){ZAB_GET_CHILDREN, .path = place->path};
        path_size = zab_max(place->line_size, 1);
        break;
    case CREATE:
        op = (zab_op){ZAB_CREATE, ZAB_EPHEMERAL | ZAB_SEQUENTIAL, place->path, place->value,
                      .size = strlen(place->value)};
        path_size = place->stem_size;
        break;
    case CREATE_ANCESTOR:
        op = (zab_op){ZAB_CREATE, .path = place->path, .data = ""};
        path_size = place->ancestor_size;
        break;
    case DELETE_OWN:
        op = (zab_op){ZAB_DELETE, .path = place->path};
        break;
    default: /* unlike ZAB_EXISTS, this leaves no watch on a znode that is gone */
        op.type = ZAB_GET_DATA;
        op.path = place->step == WATCH_OWN ? place->path : (const char *)place->ahead.data;
        break;
    }
    /* Only the driving thread cuts the path, since a callback there may be reading it. */
    char cut = place->path[path_size];
    if (cut != '\0') {
        place->path[path_size] = '\0';
    }
    int error = zab_submit(place->session, &op, on_result, place);
    if (cut != '\0') {
        place->path[path_size] = cut;
    }
    place->busy = error == ZAB_OK;
    return error;
}

static bool is_out(const zab_place *place)
{
    return place->leaving || place->error != ZAB_OK;
}

/* The grant is only as good as the session that owns the znode, not any later one of the handle. */
static zab_grant present_grant(const zab_place *place)
{
    zab_session_info info;
    zab_session_get_info(place->session, &info);
    if (!place->first || is_out(place) || info.id != place->session_id ||
        info.now_us >= info.held_until_us) {
        return (zab_grant){.error = place->error};
    }
    return (zab_grant){.held = true, .token = place->token, .held_until_us = info.held_until_us};
}

/* A callback may leave, which is one more change to tell of. */
static void tell_host(zab_place *place)
{
    for (;;) {
        zab_grant grant = present_grant(place);
        bool failed = grant.error != ZAB_OK;
        if (grant.held == place->told_first && failed == place->told_error) {
            return;
        }
        place->told_first = grant.held;
        place->told_error = failed;
        grant.path = grant.held ? place->path : NULL;
        if (place->on_change != NULL) {
            pthread_mutex_unlock(&place->lock);
            place->on_change(place->arg, &grant);
            pthread_mutex_lock(&place->lock);
        }
    }
}

/* Unlocks the place and frees it. */
static void finish(zab_place *place)
{
    void (*left)(void *arg) = place->left;
    void *arg = place->arg;
    pthread_mutex_unlock(&place->lock);
    free_place(place);
    if (left != NULL) {
        left(arg);
    }
}

static void advance(zab_place *place)
{
    if (place->busy) {
        return;
    }
    if (is_out(place)) {
        line_step last = place->leaving ? STOP_LISTENING : REST;
        place->step = !place->may_exist ? last : (place->named ? DELETE_OWN : LIST);
    } else if (place->outdated) {
        place->step = LIST;
    }
    place->outdated = false;
    if (place->step != REST) {
        (void)submit_step(place);
    }
}

static void forget_znode(zab_place *place)
{
    place->first = place->may_exist = place->named = false;
}

/* The digits that end a contender's name, or NULL for any other name. */
static const char *sequence_of(const zab_place *place, const char *name)
{
    size_t size = strlen(name);
    size_t marker_size = strlen(place->marker);
    if (size < marker_size + SEQUENCE_DIGITS) {
        return NULL;
    }
    const char *digits = name + size - SEQUENCE_DIGITS;
    return memcmp(digits - marker_size, place->marker, marker_size) == 0 &&
                   strspn(digits, "0123456789") == SEQUENCE_DIGITS
               ? digits
               : NULL;
}

static void take_name(zab_place *place, const char *name)
{
    memcpy(place->path + place->stem_size, name + strlen(name) - SEQUENCE_DIGITS, SEQUENCE_DIGITS);
    place->may_exist = place->named = true;
}

static int read_line(zab_place *place, const zab_result *list)
{
    const char *stem = place->path + place->line_size + 1;
    size_t stem_size = place->stem_size - place->line_size - 1;
    const char *own = NULL;
    for (size_t i = 0; i < list->child_count && own == NULL; i++) {
        const char *name = list->children[i];
        own = strncmp(name, stem, stem_size) == 0 ? sequence_of(place, name) : NULL;
    }
    if (own == NULL) {
        forget_znode(place);
        place->step = CREATE;
        return ZAB_OK;
    }
    take_name(place, own);
    const char *ahead = NULL;
    const char *ahead_digits = "";
    for (size_t i = 0; i < list->child_count; i++) {
        const char *digits = sequence_of(place, list->children[i]);
        if (digits != NULL && strcmp(digits, own) < 0 && strcmp(digits, ahead_digits) > 0) {
            ahead = list->children[i];
            ahead_digits = digits;
        }
    }
    zab_buf_rewind(&place->ahead, 0);
    if (ahead != NULL) {
        place->first = false;
        zab_put_raw(&place->ahead, place->path, place->line_size + 1);
        zab_put_raw(&place->ahead, ahead, strlen(ahead) + 1);
    }
    place->step = WATCH_OWN;
    return place->ahead.failed ? ZAB_ENOMEM : ZAB_OK;
}

static void read_own(zab_place *place, const zab_stat *stat)
{
    zab_session_info info;
    zab_session_get_info(place->session, &info);
    bool ours = stat->owner == info.id; /* and not left by a session that the handle has lost */
    place->token = stat->czxid;
    place->session_id = stat->owner;
    place->first = ours && place->ahead.size == 0;
    place->step = !ours ? DELETE_OWN : (place->first ? REST : WATCH_AHEAD);
}

/* Works upwards to an ancestor that exists, since one further up may forbid a create, then down. */
static int after_create(zab_place *place, const zab_result *result)
{
    int error = result->error;
    size_t size = place->step == CREATE ? place->stem_size : place->ancestor_size;
    if (error == ZAB_ENONODE) {
        place->ancestor_size = (size_t)((char *)memrchr(place->path, '/', size) - place->path);
        place->step = CREATE_ANCESTOR;
    } else if (place->step == CREATE_ANCESTOR && (error == ZAB_OK || error == ZAB_EEXISTS)) {
        place->ancestor_size += 1 + strcspn(place->path + size + 1, "/");
        place->step = size == place->line_size ? CREATE : CREATE_ANCESTOR;
    } else if (error == ZAB_OK) {
        take_name(place, result->path);
        place->step = LIST;
    } else {
        place->may_exist |= place->step == CREATE && error == ZAB_EUNKNOWN;
        return error;
    }
    return ZAB_OK;
}

/* Chooses the next step, or returns an error that the step did not expect. */
static int take_result(zab_place *place, const zab_result *result)
{
    if (place->step == CREATE || place->step == CREATE_ANCESTOR) {
        return after_create(place, result);
    }
    bool found = result->error == ZAB_OK;
    if (!found && result->error != ZAB_ENONODE) {
        return result->error;
    }
    if (place->step == LIST) {
        return read_line(place, result);
    }
    if (place->step == WATCH_OWN && found) {
        read_own(place, &result->stat);
        return ZAB_OK;
    }
    if (place->step == WATCH_OWN || place->step == DELETE_OWN) {
        forget_znode(place);
    }
    place->step = place->step == WATCH_AHEAD && found ? REST : LIST;
    return ZAB_OK;
}

static bool is_final(int error)
{
    return error == ZAB_ENOAUTH || error == ZAB_EINVAL || error == ZAB_EEPHEMERAL ||
           error == ZAB_ETOOBIG || error == ZAB_EUNSUPPORTED;
}

static void on_result(void *arg, const zab_result *result)
{
    zab_place *place = arg;
    pthread_mutex_lock(&place->lock);
    if (place->step == STOP_LISTENING) {
        finish(place);
        return;
    }
    bool polls = place->step == WATCH_AHEAD; /* if it may not watch */
    int error = take_result(place, result);
    bool fails = is_final(error) && !polls && !is_out(place);
    place->error = fails ? error : place->error;
    place->outdated |= error != ZAB_OK;
    place->busy = false;
    tell_host(place);
    /* Any other failure is tried again at the session's next event, so that it cannot spin. */
    if (error == ZAB_OK || fails || (is_out(place) && !place->may_exist)) {
        advance(place);
    }
    pthread_mutex_unlock(&place->lock);
}

static void on_event(void *arg, const zab_event *event)
{
    zab_place *place = arg;
    zab_event_type type = event->type;
    pthread_mutex_lock(&place->lock);
    if (type == ZAB_EVENT_IN_DOUBT || type == ZAB_EVENT_EXPIRED || type == ZAB_EVENT_CLOSED ||
        (type == ZAB_EVENT_DELETED && strcmp(event->path, place->path) == 0)) {
        place->first = false;
    }
    place->outdated |= type != ZAB_EVENT_RENEWED;
    tell_host(place);
    if (type == ZAB_EVENT_CLOSED) {
        finish(place);
        return;
    }
    advance(place);
    pthread_mutex_unlock(&place->lock);
}

static void put_uuid(zab_buf *out, uint8_t uuid[UUID_BYTES])
{
    uuid[6] = (uuid[6] & 0x0f) | 0x40; /* version 4 of RFC 4122 */
    uuid[8] = (uuid[8] & 0x3f) | 0x80;
    for (size_t i = 0; i < UUID_BYTES; i++) {
        char text[sizeof "-ff"];
        (void)snprintf(text, sizeof text, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "",
                       uuid[i]);
        zab_put_raw(out, text, strlen(text));
    }
}

int zab_place_new(const zab_place_options *options, zab_place **place)
{
    const char *path = options->path;
    const char *value = options->value != NULL ? options->value : "";
    if (options->session == NULL || path == NULL || path[0] != '/' ||
        (path[1] != '\0' && path[strlen(path) - 1] == '/')) {
        return ZAB_EINVAL;
    }
    size_t line_size = path[1] != '\0' ? strlen(path) : 0;
    size_t stem_size = line_size + strlen("/_c_-") + UUID_TEXT_SIZE + strlen(options->marker);
    if (stem_size + SEQUENCE_DIGITS > ZAB_PATH_MAX || strlen(value) > ZAB_DATA_MAX) {
        return ZAB_ETOOBIG;
    }
    const zab_env *env = zab_session_env(options->session);
    uint8_t uuid[UUID_BYTES];
    if (env->random(env->arg, uuid, sizeof uuid) != ZAB_OK) {
        return ZAB_EIO;
    }
    zab_place *made = zab_zalloc(env, sizeof *made + stem_size + SEQUENCE_DIGITS + 1);
    if (made == NULL) {
        return ZAB_ENOMEM;
    }
    *made = (zab_place){.lock = PTHREAD_MUTEX_INITIALIZER,
                        .session = options->session,
                        .env = env,
                        .on_change = options->on_change,
                        .arg = options->arg,
                        .marker = options->marker,
                        .value = zab_strdup(env, value),
                        .ahead.env = env,
                        .line_size = line_size,
                        .stem_size = stem_size};
    if (made->value == NULL) {
        free_place(made);
        return ZAB_ENOMEM;
    }
    zab_buf stem = zab_buf_over(made->path, stem_size);
    zab_put_raw(&stem, path, line_size);
    zab_put_raw(&stem, "/_c_", strlen("/_c_"));
    put_uuid(&stem, uuid);
    zab_put_u8(&stem, '-');
    zab_put_raw(&stem, options->marker, strlen(options->marker));
    *place = made;
    return ZAB_OK;
}

int zab_place_join(zab_place *place)
{
    pthread_mutex_lock(&place->lock);
    int error = submit_step(place);
    pthread_mutex_unlock(&place->lock);
    if (error != ZAB_OK) {
        free_place(place);
    }
    return error;
}

bool zab_place_held(zab_place *place, zab_grant *grant)
{
    pthread_mutex_lock(&place->lock);
    zab_grant present = present_grant(place);
    pthread_mutex_unlock(&place->lock);
    if (grant != NULL) {
        *grant = present;
    }
    return present.held;
}

void zab_place_leave(zab_place *place, void (*left)(void *arg))
{
    pthread_mutex_lock(&place->lock);
    place->leaving = true;
    place->left = left;
    if (!place->busy) {
        place->step = LISTEN;
        (void)submit_step(place);
    }
    pthread_mutex_unlock(&place->lock);
}
