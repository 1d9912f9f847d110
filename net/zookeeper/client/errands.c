/* One session's requests, which take effect and complete in order, whatever becomes of a link. */
#include "net/zookeeper/client/proxy.h"

enum {
    /* On ZooKeeper, a heartbeat waits behind all that was sent. */
    SENT_COUNT_MAX = 256,
    SENT_BYTES_MAX = 4 << 20,
    LOSSES_MAX = 3, /* a request that was sent on so many links that ended may be the cause */
    CREDENTIAL_BYTES_MAX = 128 << 10
};

static int refusal_of(const zab_proxy *proxy, const zab_op *op)
{
    bool needs_quorum =
        zab_op_is_write(op->type) || op->type == ZAB_SYNC || (op->flags & ZAB_LINEARIZABLE) != 0;
    return proxy->read_only && needs_quorum ? ZAB_EREADONLY : ZAB_OK;
}

/* Such a request is never repeated. */
static bool has_effect(const zab_errand *errand)
{
    return zab_op_is_write(errand->asked->type) || errand->asked->type == ZAB_ADMIN;
}

static bool is_continuous(const zab_errand *errand)
{
    return errand->asked->type == ZAB_ADD_WATCH && errand->native;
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

static bool takes_watcher(zab_op_type type)
{
    return (type >= ZAB_EXISTS && type <= ZAB_GET_CHILDREN) ||
           (type >= ZAB_ADD_WATCH && type <= ZAB_CHECK_WATCH);
}

int zab_errand_new(const zab_proxy *proxy, const zab_submission *submission, zab_errand **errand)
{
    const zab_op *op = submission->op;
    zab_bytes chroot = proxy->remote->chroot;
    size_t part_count = zab_op_part_count(op);
    size_t bytes = submission->bytes + (part_count + 1) * chroot.size;
    if (op->type == ZAB_ADD_WATCH && op->path != NULL &&
        zab_path_check(zab_text(op->path)) != ZAB_OK) {
        return ZAB_EINVAL;
    }
    if (bytes > (op->type == ZAB_AUTH ? CREDENTIAL_BYTES_MAX : ZAB_REQUEST_MAX)) {
        return ZAB_ETOOBIG;
    }
    int refusal = refusal_of(proxy, op);
    bool watches = op->watch != NULL && op->path != NULL && takes_watcher(op->type);
    const char *path = !watches ? NULL : op->path[0] != '\0' ? op->path : "/";
    size_t path_room = path != NULL ? strlen(path) + 1 : 0;
    size_t frame_room = refusal == ZAB_OK && needs_server(op) ? zab_ask_bound(op, bytes) : 0;
    size_t head_size = sizeof(zab_errand) + (part_count + 1) * sizeof(zab_asked);
    zab_errand *made = zab_alloc(proxy->base.env, head_size + path_room + frame_room);
    if (made == NULL) {
        return ZAB_ENOMEM;
    }
    uint8_t *tail = (uint8_t *)made + head_size;
    *made = (zab_errand){.done = submission->done,
                         .arg = submission->arg,
                         .watch = op->watch,
                         .watch_arg = op->watch_arg,
                         .path = path != NULL ? memcpy(tail, path, path_room) : NULL,
                         .bytes = (uint32_t)bytes,
                         .part_count = (uint32_t)part_count,
                         .refusal = refusal,
                         .native = frame_room > 0 && zab_ask_is_native(op),
                         .local = zab_op_is_local(op)};
    for (size_t i = 0; i <= part_count; i++) {
        made->asked[i] = zab_asked_of(i == 0 ? op : &op->ops[i - 1]);
    }
    if (frame_room > 0) {
        zab_buf frame = zab_buf_over(tail + path_room, frame_room);
        zab_ask(&frame, chroot, op);
        made->frame = frame.data;
        made->frame_size = (uint32_t)frame.size;
    }
    *errand = made;
    return ZAB_OK;
}

static zab_errand *errand_of(zab_link *link)
{
    return ZAB_ITEM(link, zab_errand, link);
}

int zab_errands_add(zab_proxy *proxy, zab_errand *errand, uint64_t timer_ms)
{
    if (proxy->count >= ZAB_PENDING_COUNT_MAX ||
        proxy->bytes + errand->bytes > ZAB_PENDING_BYTES_MAX) {
        return ZAB_EBUSY;
    }
    if (errand->local && errand->asked->type == ZAB_ADD_WATCH) {
        int error =
            zab_watch_reserve_session(&proxy->watchers, errand->watch, errand->watch_arg, timer_ms);
        if (error != ZAB_OK) {
            return error;
        }
    }
    zab_list_append(&proxy->errands, &errand->link);
    proxy->unsent = proxy->unsent != NULL ? proxy->unsent : errand;
    proxy->count++;
    proxy->bytes += errand->bytes;
    return ZAB_OK;
}

static void mark_unsent(zab_proxy *proxy, zab_errand *errand)
{
    if (errand->sent) {
        errand->sent = false;
        proxy->sent_count--;
        proxy->sent_bytes -= errand->frame_size;
        proxy->fenced &= proxy->sent_count > 0;
        zab_watches_unpin(proxy, errand);
        if (is_continuous(errand)) {
            zab_followed_recall(proxy, errand);
        }
    }
}

static bool has_credential(const zab_proxy *proxy, const zab_errand *errand)
{
    zab_bytes frame = {errand->frame, errand->frame_size};
    for (zab_link *link = proxy->credentials.first; link != NULL; link = link->next) {
        const zab_errand *kept = errand_of(link);
        if (zab_compare_bytes(frame, (zab_bytes){kept->frame, kept->frame_size}) == 0) {
            return true;
        }
    }
    return false;
}

/* Removes the oldest errand, and runs its callback. */
static void complete(zab_proxy *proxy, const zab_result *result)
{
    zab_errand *errand = errand_of(proxy->errands.first);
    zab_done_fn *done = errand->done;
    void *arg = errand->arg;
    errand->accepted = errand->sent;
    mark_unsent(proxy, errand);
    proxy->unsent = proxy->unsent == errand ? errand_of(errand->link.next) : proxy->unsent;
    zab_list_remove(&proxy->errands, &errand->link);
    proxy->count--;
    proxy->bytes -= errand->bytes;
    if (result->type == ZAB_AUTH && result->error == ZAB_OK && !has_credential(proxy, errand)) {
        zab_list_append(&proxy->credentials, &errand->link);
        proxy->credential_count++;
    } else {
        zab_free(proxy->base.env, errand);
    }
    if (done != NULL) {
        zab_proxy_unlock(proxy);
        done(arg, result);
        zab_proxy_lock(proxy);
    }
}

static void complete_with(zab_proxy *proxy, int error)
{
    zab_op_type type = errand_of(proxy->errands.first)->asked->type;
    complete(proxy, &(zab_result){.type = type, .error = error, .zxid = proxy->client.last_zxid});
}

static bool has_room_for(const zab_proxy *proxy, const zab_errand *credential)
{
    return proxy->credential_count < ZAB_IDENTITIES_MAX || has_credential(proxy, credential);
}

/* A credential that is kept unproved goes out when the next link is set up. */
static int keep_credential(zab_proxy *proxy, const zab_errand *credential)
{
    if (!has_room_for(proxy, credential)) {
        return ZAB_ETOOBIG;
    }
    proxy->stale |= proxy->stage > ZAB_STAGE_GREETING && !has_credential(proxy, credential);
    return ZAB_OK;
}

static int remove_watches(zab_proxy *proxy, const zab_errand *errand)
{
    unsigned kinds =
        errand->asked->flags != 0 ? errand->asked->flags : ZAB_EVERY_WATCH | ZAB_CONTINUOUS;
    int error = (errand->asked->type == ZAB_CHECK_WATCH ? zab_watch_check : zab_watch_remove)(
        &proxy->watchers, errand->watch, errand->watch_arg, zab_text(errand->path), kinds);
    return (kinds & ZAB_CONTINUOUS) != 0 && zab_followed_remove(proxy, errand) == ZAB_OK ? ZAB_OK
                                                                                         : error;
}

/* The result of an errand that no server is asked. */
static int evaluate(zab_proxy *proxy, const zab_errand *errand)
{
    if (errand->refusal != ZAB_OK) {
        return errand->refusal;
    }
    switch (errand->asked->type) {
    case ZAB_ADD_WATCH:
        zab_watch_session(&proxy->watchers, errand->watch, errand->watch_arg);
        return ZAB_OK;
    case ZAB_REMOVE_WATCH:
    case ZAB_CHECK_WATCH:
        return remove_watches(proxy, errand);
    case ZAB_AUTH:
        return keep_credential(proxy, errand);
    default:
        return ZAB_OK;
    }
}

static bool can_serve(const zab_proxy *proxy, const zab_errand *errand)
{
    if (errand->asked->type == ZAB_AUTH && errand->frame != NULL) {
        return !errand->sent &&
               (proxy->state == ZAB_PROXY_IN_DOUBT || !has_room_for(proxy, errand));
    }
    return errand->frame == NULL && (errand->local || proxy->state == ZAB_PROXY_CONNECTED);
}

void zab_errands_serve(zab_proxy *proxy, size_t limit)
{
    for (; limit > 0 && can_serve(proxy, errand_of(proxy->errands.first)); limit--) {
        complete_with(proxy, evaluate(proxy, errand_of(proxy->errands.first)));
    }
}

void zab_errands_fail(zab_proxy *proxy, size_t count, int error)
{
    for (; count > 0; count--) {
        zab_errand *errand = errand_of(proxy->errands.first);
        bool may_apply = errand->sent && has_effect(errand);
        mark_unsent(proxy, errand);
        complete_with(proxy, errand->local ? evaluate(proxy, errand)
                             : may_apply   ? ZAB_EUNKNOWN
                                           : error);
    }
}

static bool is_oversized(const zab_errand *errand)
{
    return errand->frame_size > ZAB_WIRE_LENGTH_BYTES + ZAB_WIRE_FRAME_MAX;
}

/* A read that was repeated could see a write that was sent after it, so it fails with that write.
 */
void zab_errands_recall(zab_proxy *proxy)
{
    size_t doomed = 0;
    size_t seen = 0;
    int error = ZAB_EUNAVAILABLE;
    for (zab_errand *errand = errand_of(proxy->errands.first); errand != proxy->unsent;
         errand = errand_of(errand->link.next)) {
        seen++;
        if (errand->sent && is_oversized(errand)) {
            zab_log(proxy->base.env, ZAB_LOG_WARNING,
                    "a request of %u bytes may be over the server's limit (jute.maxbuffer)",
                    errand->frame_size);
            error = ZAB_ETOOBIG;
            doomed = seen;
        } else if (errand->sent && (has_effect(errand) || ++errand->losses >= LOSSES_MAX)) {
            doomed = seen;
        }
    }
    zab_errands_fail(proxy, doomed, error);
    for (zab_errand *errand = errand_of(proxy->errands.first); errand != proxy->unsent;
         errand = errand_of(errand->link.next)) {
        mark_unsent(proxy, errand);
    }
    proxy->unsent = errand_of(proxy->errands.first);
}

size_t zab_errands_awaited(const zab_proxy *proxy)
{
    bool overtaken =
        proxy->sent_count > 0 && errand_of(proxy->errands.first)->asked->type == ZAB_ADMIN;
    return overtaken ? 0 : proxy->sent_count;
}

int32_t zab_errands_next_xid(zab_proxy *proxy)
{
    bool wraps = proxy->xid < ZAB_XID_FIRST || proxy->xid == INT32_MAX;
    return proxy->xid = wraps ? ZAB_XID_FIRST : proxy->xid + 1;
}

/* A credential overtakes requests in ZooKeeper. It may end the link, as an oversized request may,
 * and must take no other along. Requests overtake a ZAB_ADMIN. */
static bool goes_alone(const zab_errand *errand)
{
    return errand->asked->type == ZAB_AUTH || errand->asked->type == ZAB_ADMIN ||
           is_oversized(errand);
}

static void send_errand(zab_proxy *proxy, zab_errand *errand)
{
    zab_op_type type = errand->asked->type;
    zab_buf *out = &proxy->route.stream.out;
    unsigned watch = 0;
    bool supported = proxy->native || !errand->native;
    if (!supported || !zab_buf_reserve(out, errand->frame_size) ||
        !(is_continuous(errand) ? zab_followed_begin(proxy, errand)
                                : errand->path == NULL || zab_watches_pin(proxy, errand, &watch))) {
        zab_buf_rewind(out, out->size);
        errand->frame = NULL;
        errand->refusal = supported ? ZAB_ENOMEM : ZAB_EUNSUPPORTED;
        return;
    }
    errand->xid = type == ZAB_AUTH ? ZAB_XID_AUTH : zab_errands_next_xid(proxy);
    zab_ask_stamp(errand->frame, errand->frame_size, errand->xid, type, watch);
    zab_put_raw(out, errand->frame, errand->frame_size);
    errand->sent = true;
    proxy->sent_count++;
    proxy->sent_bytes += errand->frame_size;
    /* Which watch a later read asks for depends on what became of a lasting one. */
    proxy->fenced = goes_alone(errand) || type == ZAB_ADD_WATCH;
}

bool zab_errands_send(zab_proxy *proxy)
{
    for (zab_errand *errand; (errand = proxy->unsent) != NULL && !proxy->route.stream.out.failed;) {
        bool first = proxy->errands.first == &errand->link;
        if (errand->frame != NULL) {
            if (proxy->fenced || proxy->sent_count >= SENT_COUNT_MAX ||
                proxy->sent_bytes >= SENT_BYTES_MAX || (goes_alone(errand) && !first) ||
                can_serve(proxy, errand)) {
                break;
            }
            send_errand(proxy, errand);
        }
        proxy->unsent = errand_of(errand->link.next);
    }
    return proxy->count > 0 && can_serve(proxy, errand_of(proxy->errands.first));
}

int zab_errands_answer(zab_proxy *proxy, zab_reply *reply)
{
    zab_errands_serve(proxy, proxy->count);
    zab_errand *errand = errand_of(proxy->errands.first);
    if (errand == NULL || !errand->sent || errand->xid != reply->xid) {
        return ZAB_ECORRUPT;
    }
    zab_remote *remote = proxy->remote;
    zab_question question = {remote->chroot, proxy->client.id, errand->asked, errand->part_count,
                             errand->native};
    zab_result result;
    int error = zab_reply_result(reply, &question, &remote->scratch, &result);
    if (error == ZAB_ECORRUPT) {
        return error;
    }
    if (error != ZAB_OK) {
        error = has_effect(errand) ? ZAB_EUNKNOWN : error;
        result = (zab_result){.type = result.type, .error = error};
    }
    result.zxid = result.error == ZAB_ECOMPACTED ? result.zxid : proxy->client.last_zxid;
    if (is_continuous(errand)) {
        zab_followed_settle(proxy, &result);
    } else if (errand->pin != NULL) {
        zab_watches_settle(proxy, errand, &result);
    }
    complete(proxy, &result);
    zab_errands_serve(proxy, proxy->count);
    return result.error == ZAB_EAUTHFAILED ? result.error : ZAB_OK;
}
