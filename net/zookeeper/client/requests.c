/* One session's requests, which take effect and complete in order, whatever becomes of a link. */
#include "net/zookeeper/client/session.h"

enum {
    /* On ZooKeeper, a heartbeat waits behind all that was sent. */
    SENT_COUNT_MAX = 256,
    SENT_BYTES_MAX = 4 << 20,
    LOSSES_MAX = 3, /* a request that was sent on so many links that ended may be the cause */
    CREDENTIAL_BYTES_MAX = 128 << 10
};

/* A request that may change something is never sent twice. */
static bool has_effect(const zab_remote_request *request)
{
    return zab_op_is_write(request->summary->type) || request->summary->type == ZAB_ADMIN;
}

static bool is_continuous(const zab_remote_request *request)
{
    return request->summary->type == ZAB_ADD_WATCH && request->native;
}

static bool needs_server(const zab_op *op)
{
    switch (op->type) {
    case ZAB_ADD_WATCH:
        return op->path != NULL;
    case ZAB_GET_EPHEMERALS: /* no path starts with anything but a slash */
        return op->path == NULL || op->path[0] == '\0' || op->path[0] == '/';
    case ZAB_REMOVE_WATCH:
    case ZAB_CHECK_WATCH:
    case ZAB_PING:
        return false;
    default:
        return true;
    }
}

/* The path on which the operation sets, checks or removes a watch, or NULL. */
static const char *watched_path(const zab_op *op)
{
    bool takes_watcher = (op->type >= ZAB_EXISTS && op->type <= ZAB_GET_CHILDREN) ||
                         (op->type >= ZAB_ADD_WATCH && op->type <= ZAB_CHECK_WATCH);
    if (!takes_watcher || op->watch == NULL || op->path == NULL) {
        return NULL;
    }
    return op->path[0] != '\0' ? op->path : "/";
}

static bool needs_level_2(const zab_op *op)
{
    bool takes_sum = op->type == ZAB_CREATE && (op->flags & ZAB_WITH_VALUES) != 0;
    return op->type == ZAB_ADD || takes_sum || zab_op_reads_line(op) || zab_op_limits_depth(op) ||
           zab_op_asks_cache_lease(op);
}

/* Returns the error with which the request completes unsent, or ZAB_OK. */
static int refusal_of(const zab_remote_session *session, const zab_op *op)
{
    bool has_command = op->type == ZAB_COMMAND;
    for (size_t i = 0; i < zab_op_part_count(op); i++) {
        has_command |= op->ops[i].type == ZAB_COMMAND;
    }
    if (has_command) {
        return ZAB_EUNSUPPORTED;
    }
    return session->life.read_only && zab_op_needs_quorum(op) ? ZAB_EREADONLY : ZAB_OK;
}

int zab_remote_request_new(zab_remote_session *session, const zab_submission *submission,
                           zab_remote_request **request)
{
    const zab_op *op = submission->op;
    zab_bytes chroot = session->remote->chroot;
    size_t part_count = zab_op_part_count(op);
    size_t bytes = submission->bytes + (part_count + 1) * chroot.size;
    if (op->type == ZAB_ADD_WATCH && op->path != NULL &&
        zab_path_check(zab_text(op->path)) != ZAB_OK) {
        return zab_session_refuse(&session->life.base, ZAB_BAD_PATH);
    }
    if (bytes > (op->type == ZAB_AUTH ? CREDENTIAL_BYTES_MAX : ZAB_REQUEST_MAX)) {
        return ZAB_ETOOBIG;
    }
    int refusal = refusal_of(session, op);
    const char *path = watched_path(op);
    size_t path_room = path != NULL ? strlen(path) + 1 : 0;
    size_t frame_room =
        refusal == ZAB_OK && needs_server(op) ? zab_wire_request_bound(op, bytes) : 0;
    size_t head_size = sizeof(zab_remote_request) + (part_count + 1) * sizeof(zab_op_summary);
    zab_remote_request *made = zab_alloc(session->remote->env, head_size + path_room + frame_room);
    if (made == NULL) {
        return ZAB_ENOMEM;
    }
    uint8_t *tail = (uint8_t *)made + head_size;
    *made = (zab_remote_request){.done = submission->done,
                                 .arg = submission->arg,
                                 .watch = op->watch,
                                 .watch_arg = op->watch_arg,
                                 .path = path != NULL ? memcpy(tail, path, path_room) : NULL,
                                 .due_us = submission->due_us,
                                 .bytes = (uint32_t)bytes,
                                 .part_count = (uint32_t)part_count,
                                 .refusal = refusal,
                                 .native = frame_room > 0 && zab_wire_is_native(op),
                                 .local = zab_op_is_local(op)};
    for (size_t i = 0; i <= part_count; i++) {
        const zab_op *part = i == 0 ? op : &op->ops[i - 1];
        made->needs_level_2 |= needs_level_2(part);
        made->summary[i] = (zab_op_summary){
            part->type, part->flags, (uint32_t)zab_text(part->path).size, (uint32_t)part->size};
    }
    if (frame_room > 0) {
        zab_buf frame = zab_buf_over(tail + path_room, frame_room);
        zab_wire_put_request(&frame, chroot, op);
        made->frame = frame.data;
        made->frame_size = (uint32_t)frame.size;
    }
    *request = made;
    return ZAB_OK;
}

static zab_remote_request *request_of(zab_link *link)
{
    return ZAB_ITEM(link, zab_remote_request, link);
}

static zab_remote_request *oldest(const zab_remote_session *session)
{
    return request_of(session->requests.list.first);
}

int zab_remote_requests_add(zab_remote_session *session, zab_remote_request *request,
                            uint64_t timer_ms)
{
    if (zab_life_is_full(&session->life, request->bytes)) {
        return ZAB_EBUSY;
    }
    if (request->local && request->summary->type == ZAB_ADD_WATCH) {
        int error = zab_watch_reserve_session(&session->life.watchers, request->watch,
                                              request->watch_arg, timer_ms);
        if (error != ZAB_OK) {
            return error;
        }
    }
    zab_list_append(&session->requests.list, &request->link);
    session->requests.unsent =
        session->requests.unsent != NULL ? session->requests.unsent : request;
    session->life.request_count++;
    session->life.request_bytes += request->bytes;
    zab_life_note_deadline(&session->life, request->due_us);
    return ZAB_OK;
}

static void mark_unsent(zab_remote_session *session, zab_remote_request *request)
{
    if (request->sent) {
        request->sent = false;
        session->requests.sent_count--;
        session->requests.sent_bytes -= request->frame_size;
        session->requests.fenced &= session->requests.sent_count > 0;
        zab_remote_watches_unpin(session, request);
        if (is_continuous(request)) {
            zab_remote_continuous_recall(session, request);
        }
    }
}

static bool has_credential(const zab_remote_session *session, const zab_remote_request *request)
{
    zab_bytes frame = {request->frame, request->frame_size};
    for (zab_link *link = session->credentials.list.first; link != NULL; link = link->next) {
        const zab_remote_request *kept = request_of(link);
        if (zab_compare_bytes(frame, (zab_bytes){kept->frame, kept->frame_size}) == 0) {
            return true;
        }
    }
    return false;
}

/* Removes the oldest request, and runs its callback. */
static void complete(zab_remote_session *session, const zab_result *result)
{
    zab_remote_request *request = oldest(session);
    zab_done_fn *done = request->done;
    void *arg = request->arg;
    request->accepted = request->sent;
    mark_unsent(session, request);
    session->requests.unsent = session->requests.unsent == request ? request_of(request->link.next)
                                                                   : session->requests.unsent;
    zab_list_remove(&session->requests.list, &request->link);
    session->life.request_count--;
    session->life.request_bytes -= request->bytes;
    if (result->type == ZAB_AUTH && result->error == ZAB_OK && !has_credential(session, request)) {
        zab_list_append(&session->credentials.list, &request->link);
        session->credentials.count++;
    } else {
        zab_free(session->remote->env, request);
    }
    zab_life_complete(&session->life, done, arg, result);
}

static void complete_with(zab_remote_session *session, int error)
{
    zab_op_type type = oldest(session)->summary->type;
    complete(session,
             &(zab_result){.type = type, .error = error, .zxid = session->lease.client.last_zxid});
}

static bool has_room_for(const zab_remote_session *session, const zab_remote_request *credential)
{
    return session->credentials.count < ZAB_IDENTITIES_MAX || has_credential(session, credential);
}

/* A credential that is kept unproved goes out when the next link is set up. */
static int keep_credential(zab_remote_session *session, const zab_remote_request *credential)
{
    if (!has_room_for(session, credential)) {
        return ZAB_ETOOBIG;
    }
    session->credentials.stale |=
        session->link.stage > ZAB_STAGE_GREETING && !has_credential(session, credential);
    return ZAB_OK;
}

static int remove_watches(zab_remote_session *session, const zab_remote_request *request)
{
    const zab_op_summary *op = request->summary;
    unsigned kinds = op->flags != 0 ? op->flags : ZAB_EVERY_WATCH | ZAB_CONTINUOUS;
    int error = zab_watch_remove(&session->life.watchers, request->watch, request->watch_arg,
                                 zab_text(request->path), kinds, op->type == ZAB_CHECK_WATCH);
    bool continuous =
        (kinds & ZAB_CONTINUOUS) != 0 && zab_remote_continuous_remove(session, request) == ZAB_OK;
    return continuous ? ZAB_OK : error;
}

/* The result of a request that no server is asked. */
static int evaluate(zab_remote_session *session, const zab_remote_request *request)
{
    if (request->refusal != ZAB_OK) {
        return request->refusal;
    }
    switch (request->summary->type) {
    case ZAB_ADD_WATCH:
        zab_watch_session(&session->life.watchers, request->watch, request->watch_arg);
        return ZAB_OK;
    case ZAB_REMOVE_WATCH:
    case ZAB_CHECK_WATCH:
        return remove_watches(session, request);
    case ZAB_AUTH:
        return keep_credential(session, request);
    default:
        return ZAB_OK;
    }
}

static bool can_serve(const zab_remote_session *session, const zab_remote_request *request)
{
    if (request->summary->type == ZAB_AUTH && request->frame != NULL) {
        /* Every link proves those that are kept, and ZooKeeper takes no second SASL exchange. */
        return !request->sent &&
               (session->life.state == ZAB_LIFE_IN_DOUBT || has_credential(session, request) ||
                !has_room_for(session, request));
    }
    return request->frame == NULL && (request->local || session->life.state == ZAB_LIFE_CONNECTED);
}

void zab_remote_requests_serve(zab_remote_session *session)
{
    size_t left = session->life.request_count;
    for (; left > 0 && can_serve(session, oldest(session)); left--) {
        complete_with(session, evaluate(session, oldest(session)));
    }
}

void zab_remote_requests_fail(zab_life *life, size_t count, int error, int write_error)
{
    zab_remote_session *session = (zab_remote_session *)life;
    for (; count > 0; count--) {
        zab_remote_request *request = oldest(session);
        int failure = request->sent && has_effect(request) ? write_error : error;
        mark_unsent(session, request);
        complete_with(session, request->local ? evaluate(session, request) : failure);
    }
}

/* The request keeps its place, and completes unheard. Unless it has been sent, it never is. */
static void time_out(zab_remote_session *session, zab_remote_request *request)
{
    zab_done_fn *done = request->done;
    zab_result result = {.type = request->summary->type,
                         .error =
                             request->sent && has_effect(request) ? ZAB_EUNKNOWN : ZAB_ETIMEDOUT,
                         .zxid = session->lease.client.last_zxid};
    request->done = NULL;
    request->due_us = 0;
    request->timed_out = true;
    if (!request->sent) {
        request->frame = NULL;
        request->refusal = ZAB_ETIMEDOUT;
    }
    zab_life_complete(&session->life, done, request->arg, &result);
}

void zab_remote_requests_time_out(zab_remote_session *session, uint64_t now_us)
{
    if (now_us < session->life.deadline_us) {
        return;
    }
    session->life.deadline_us = ZAB_NEVER;
    zab_remote_request *request = oldest(session);
    for (size_t left = session->life.request_count; left > 0; left--) {
        if (request->due_us != 0 && request->due_us <= now_us) {
            time_out(session, request);
        }
        zab_life_note_deadline(&session->life, request->due_us);
        request = request_of(request->link.next);
    }
}

static bool is_oversized(const zab_remote_request *request)
{
    return request->frame_size > ZAB_WIRE_LENGTH_BYTES + ZAB_WIRE_FRAME_MAX;
}

/* A read fails with any write that was sent after it, since a repeat could see that write. */
void zab_remote_requests_recall(zab_remote_session *session)
{
    size_t doomed = 0;
    size_t seen = 0;
    int error = ZAB_EUNAVAILABLE;
    for (zab_remote_request *request = oldest(session); request != session->requests.unsent;
         request = request_of(request->link.next)) {
        seen++;
        if (request->sent && is_oversized(request)) {
            zab_log(session->remote->env, ZAB_LOG_WARNING,
                    "a request of %u bytes may be over the server's limit (jute.maxbuffer)",
                    request->frame_size);
            error = ZAB_ETOOBIG;
            doomed = seen;
        } else if (request->sent && (has_effect(request) || ++request->losses >= LOSSES_MAX)) {
            doomed = seen;
        }
    }
    zab_remote_requests_fail(&session->life, doomed, error, ZAB_EUNKNOWN);
    for (zab_remote_request *request = oldest(session); request != session->requests.unsent;
         request = request_of(request->link.next)) {
        mark_unsent(session, request);
    }
    session->requests.unsent = oldest(session);
}

size_t zab_remote_requests_awaited(const zab_remote_session *session)
{
    bool overtaken =
        session->requests.sent_count > 0 && oldest(session)->summary->type == ZAB_ADMIN;
    return overtaken ? 0 : session->requests.sent_count;
}

int32_t zab_remote_requests_next_xid(zab_remote_session *session)
{
    bool wraps = session->requests.xid < ZAB_XID_FIRST || session->requests.xid == INT32_MAX;
    return session->requests.xid = wraps ? ZAB_XID_FIRST : session->requests.xid + 1;
}

/* A credential overtakes requests in ZooKeeper. It may end the link, as an oversized request may,
 * and must take no other along. Requests overtake a ZAB_ADMIN. */
static bool goes_alone(const zab_remote_request *request)
{
    return request->summary->type == ZAB_AUTH || request->summary->type == ZAB_ADMIN ||
           is_oversized(request);
}

/* Sets the kind of watch to ask the server for, if any. False if memory ran out. */
static bool prepare_watch(zab_remote_session *session, zab_remote_request *request, unsigned *kind)
{
    if (is_continuous(request)) {
        return zab_remote_continuous_begin(session, request);
    }
    return request->path == NULL || zab_remote_watches_pin(session, request, kind);
}

static bool is_supported(const zab_remote_session *session, const zab_remote_request *request)
{
    if (request->needs_level_2 && session->link.level < ZAB_WIRE_LEVEL_ADD) {
        return false;
    }
    return session->link.native || !request->native;
}

static void send_request(zab_remote_session *session, zab_remote_request *request)
{
    zab_op_type type = request->summary->type;
    zab_buf *out = &session->link.route.stream.out;
    unsigned watch = 0;
    bool supported = is_supported(session, request);
    if (!supported || !zab_buf_reserve(out, request->frame_size) ||
        !prepare_watch(session, request, &watch)) {
        zab_buf_rewind(out, out->size);
        request->frame = NULL;
        request->refusal = supported ? ZAB_ENOMEM : ZAB_EUNSUPPORTED;
        return;
    }
    request->xid = type == ZAB_AUTH ? ZAB_XID_AUTH : zab_remote_requests_next_xid(session);
    zab_wire_stamp(request->frame, request->frame_size, request->xid, type, watch);
    if (type == ZAB_AUTH) {
        zab_remote_proof_send(session, request);
    } else {
        zab_put_raw(out, request->frame, request->frame_size);
    }
    request->sent = true;
    session->requests.sent_count++;
    session->requests.sent_bytes += request->frame_size;
    session->requests.fenced = goes_alone(request);
}

static bool awaits_earlier(const zab_remote_session *session, const zab_remote_request *request)
{
    if (session->requests.fenced || (goes_alone(request) && request != oldest(session))) {
        return true;
    }
    return request->path != NULL && !is_continuous(request) &&
           zab_remote_watches_must_wait(session, request);
}

bool zab_remote_requests_send(zab_remote_session *session)
{
    for (zab_remote_request *request;
         (request = session->requests.unsent) != NULL && !session->link.route.stream.out.failed;) {
        if (request->frame != NULL) {
            bool is_full = session->requests.sent_count >= SENT_COUNT_MAX ||
                           session->requests.sent_bytes >= SENT_BYTES_MAX;
            if (is_full || awaits_earlier(session, request) || can_serve(session, request)) {
                break;
            }
            send_request(session, request);
        }
        session->requests.unsent = request_of(request->link.next);
    }
    return session->life.request_count > 0 && can_serve(session, oldest(session));
}

bool zab_remote_requests_send_credential(zab_remote_session *session)
{
    zab_remote_requests_serve(session);
    zab_remote_request *request = oldest(session);
    if (request == NULL || request->summary->type != ZAB_AUTH || can_serve(session, request)) {
        return false;
    }
    send_request(session, request);
    session->requests.unsent = request_of(request->link.next);
    return request->sent;
}

const zab_remote_request *zab_remote_requests_open_credential(const zab_remote_session *session)
{
    if (session->credentials.unproved != NULL) {
        return request_of(session->credentials.unproved);
    }
    const zab_remote_request *request = oldest(session);
    return request != NULL && request->sent && request->summary->type == ZAB_AUTH ? request : NULL;
}

size_t zab_remote_requests_before_credential(const zab_remote_session *session)
{
    size_t count = 0;
    for (const zab_remote_request *request = oldest(session);
         request != NULL && request->summary->type != ZAB_AUTH;
         request = request_of(request->link.next)) {
        count++;
    }
    return count;
}

int zab_remote_requests_answer(zab_remote_session *session, zab_reply *reply)
{
    zab_remote_requests_serve(session);
    zab_remote_request *request = oldest(session);
    if (request == NULL || !request->sent || request->xid != reply->xid) {
        return ZAB_ECORRUPT;
    }
    zab_remote *remote = session->remote;
    zab_reply_context context = {remote->chroot, session->lease.client.id, request->summary,
                                 request->part_count, request->native};
    zab_result result;
    int error = zab_reply_result(reply, &context, &remote->scratch, &result);
    if (error == ZAB_ECORRUPT) {
        return error;
    }
    if (error != ZAB_OK) {
        error = has_effect(request) ? ZAB_EUNKNOWN : error;
        result = (zab_result){.type = result.type, .error = error};
    }
    result.zxid = result.error == ZAB_ECOMPACTED ? result.zxid : session->lease.client.last_zxid;
    if (is_continuous(request)) {
        zab_remote_continuous_settle(session, request, &result);
    } else if (request->pin != NULL) {
        zab_remote_watches_settle(session, request, &result);
    }
    complete(session, &result);
    zab_remote_requests_serve(session);
    return result.error == ZAB_EAUTHFAILED ? result.error : ZAB_OK;
}
