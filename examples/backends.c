/* A transport and a storage of a host's own. They pass the checks of <zab/sim.h>, and then carry a
 * replicated write. Both live in this process's memory and on one thread, so the storage is not
 * durable: a real one flushes before it completes a request, and gives the check `reopen`. */
#include <err.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zab/sim.h>
#include <zab/zab.h>

enum { IDS = 4 };

/* To stay short, this program ends when memory does. A library would report it. */
static void *allocate(size_t size)
{
    void *memory = calloc(1, size);
    if (memory == NULL) {
        err(1, "calloc");
    }
    return memory;
}

/* ---- The transport: a queue of events for each member. */

typedef struct letter {
    struct letter *next;
    zab_link_event event;
    char bytes[];
} letter;

typedef struct mailbox {
    uint32_t id;
    zab_waker waker;
    letter *first, *last, *lent;
    bool names[IDS], linked[IDS];
    int untaken_ups[IDS]; /* until they are taken, the library means an earlier link */
} mailbox;

static mailbox boxes[IDS];

static letter *post(mailbox *to, zab_link_change type, uint32_t from, size_t size)
{
    letter *mail = (letter *)allocate(sizeof *mail + size);
    mail->event = (zab_link_event){type, from, {mail->bytes, size}};
    *(to->first != NULL ? &to->last->next : &to->first) = mail;
    to->last = mail;
    to->untaken_ups[from] += type == ZAB_LINK_UP;
    to->waker.wake(to->waker.arg);
    return mail;
}

static void set_link(mailbox *a, mailbox *b, bool linked)
{
    if (a->linked[b->id] != linked) {
        a->linked[b->id] = b->linked[a->id] = linked;
        post(a, linked ? ZAB_LINK_UP : ZAB_LINK_DOWN, b->id, 0);
        post(b, linked ? ZAB_LINK_UP : ZAB_LINK_DOWN, a->id, 0);
    }
}

static bool stands(const mailbox *box, uint32_t peer)
{
    return box->linked[peer] && box->untaken_ups[peer] == 0;
}

static int box_set_peers(void *self, const zab_member *peers, size_t count)
{
    mailbox *box = (mailbox *)self;
    memset(box->names, 0, sizeof box->names);
    for (size_t i = 0; i < count; i++) {
        box->names[peers[i].id] = true;
    }
    for (uint32_t id = 1; id < IDS; id++) {
        set_link(box, &boxes[id], box->names[id] && boxes[id].names[box->id]);
    }
    return ZAB_OK;
}

static void box_send(void *self, uint32_t peer, const zab_bytes *parts, size_t count)
{
    const mailbox *box = (const mailbox *)self;
    if (!stands(box, peer)) {
        return;
    }
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        size += parts[i].size;
    }
    char *at = post(&boxes[peer], ZAB_LINK_MESSAGE, box->id, size)->bytes;
    for (size_t i = 0; i < count; at += parts[i++].size) {
        memcpy(at, parts[i].data, parts[i].size);
    }
}

static void box_reset(void *self, uint32_t peer)
{
    mailbox *box = (mailbox *)self;
    if (stands(box, peer)) {
        set_link(box, &boxes[peer], false);
        set_link(box, &boxes[peer], true);
    }
}

static bool box_next(void *self, zab_link_event *event)
{
    mailbox *box = (mailbox *)self;
    free(box->lent);
    box->lent = box->first;
    if (box->lent != NULL) {
        box->first = box->lent->next;
        *event = box->lent->event;
        box->untaken_ups[event->peer] -= event->type == ZAB_LINK_UP;
    }
    return box->lent != NULL;
}

static void box_close(void *self)
{
    box_set_peers(self, NULL, 0);
    for (zab_link_event event; box_next(self, &event);) {
    }
}

static int open_transport(void *arg, uint32_t id, zab_waker waker, zab_transport *transport,
                          zab_reason *why)
{
    (void)arg, (void)why;
    boxes[id] = (mailbox){.id = id, .waker = waker};
    *transport = (zab_transport){.size = sizeof *transport,
                                 .self = &boxes[id],
                                 .set_peers = box_set_peers,
                                 .send = box_send,
                                 .reset = box_reset,
                                 .next = box_next,
                                 .close = box_close};
    return ZAB_OK;
}

/* ---- The storage: lists of records and of snapshot pieces. Requests complete at once. */

typedef struct item {
    struct item *next;
    zab_record record; /* a piece has the zxid of its snapshot */
    char bytes[];
} item;

typedef struct shelf {
    item *log, *pieces, *unfinished;
    zab_storage_request *first, *last;
    int error;
} shelf;

/* Where the items with a zxid above `zxid` begin. A real storage keeps an index. */
static item **after(item **list, zab_zxid zxid)
{
    while (*list != NULL && (*list)->record.zxid <= zxid) {
        list = &(*list)->next;
    }
    return list;
}

static void add(item **list, zab_record record)
{
    item *added = (item *)allocate(sizeof *added + record.bytes.size);
    if (record.bytes.size > 0) {
        memcpy(added->bytes, record.bytes.data, record.bytes.size);
    }
    added->record = record;
    added->record.bytes.data = added->bytes;
    *after(list, UINT64_MAX) = added;
}

/* Frees the first items, as long as their zxid is at most `zxid`. */
static void drop(item **list, zab_zxid zxid)
{
    for (item *old; (old = *list) != NULL && old->record.zxid <= zxid; free(old)) {
        *list = old->next;
    }
}

static int read_piece(shelf *store, zab_storage_request *request)
{
    const item *piece = *after(&store->pieces, request->zxid - 1);
    for (uint64_t i = 0; i < request->cursor && piece != NULL; i++) {
        piece = piece->next;
    }
    if (piece == NULL || piece->record.zxid != request->zxid) {
        return ZAB_EINVAL;
    }
    request->cursor++;
    request->last = piece->next == NULL || piece->next->record.zxid != request->zxid;
    zab_record record = {.bytes = piece->record.bytes};
    return request->sink.take(request->sink.arg, &record);
}

static int execute(shelf *store, zab_storage_request *request)
{
    int error = ZAB_OK;
    if (request->op == ZAB_STORE_CLEAR || request->op == ZAB_STORE_SNAPSHOT_INSTALL) {
        drop(&store->log, UINT64_MAX);
        drop(&store->pieces, UINT64_MAX);
    }
    switch (request->op) {
    case ZAB_STORE_APPEND:
        request->stored_bytes = 0;
        for (size_t i = 0; i < request->record_count; i++) {
            add(&store->log, request->records[i]);
            request->stored_bytes += sizeof(item) + request->records[i].bytes.size;
        }
        break;
    case ZAB_STORE_TRUNCATE:
        drop(after(&store->log, request->zxid), UINT64_MAX);
        break;
    case ZAB_STORE_READ:
        for (item *at = *after(&store->log, request->zxid); at != NULL && !error; at = at->next) {
            error = request->sink.take(request->sink.arg, &at->record);
        }
        break;
    case ZAB_STORE_SNAPSHOT_WRITE:
        drop(&store->unfinished, request->first ? UINT64_MAX : 0);
        add(&store->unfinished, (zab_record){request->zxid, 0, request->bytes});
        break;
    case ZAB_STORE_SNAPSHOT_SAVE:
    case ZAB_STORE_SNAPSHOT_INSTALL:
        *after(&store->pieces, UINT64_MAX) = store->unfinished;
        store->unfinished = NULL;
        break;
    case ZAB_STORE_SNAPSHOT_READ:
        error = read_piece(store, request);
        break;
    case ZAB_STORE_PURGE:
        drop(&store->log, request->zxid);
        drop(&store->pieces, request->zxid > 0 ? request->zxid - 1 : 0);
        break;
    case ZAB_STORE_STATE: /* only a later `load` would read it */
    case ZAB_STORE_CLEAR:
        break;
    }
    return error == ZAB_EBUSY ? ZAB_OK : error; /* a sink that has had enough */
}

static int shelf_load(void *self, zab_sink head, zab_sink log, zab_stored *stored, zab_reason *why)
{
    (void)self, (void)head, (void)log, (void)stored, (void)why;
    return ZAB_OK; /* it starts empty */
}

static void shelf_submit(void *self, zab_storage_request *request)
{
    shelf *store = (shelf *)self;
    request->error = store->error = store->error ? store->error : execute(store, request);
    request->next = NULL;
    *(store->first != NULL ? &store->last->next : &store->first) = request;
    store->last = request;
}

static zab_storage_request *shelf_next(void *self)
{
    shelf *store = (shelf *)self;
    zab_storage_request *request = store->first;
    store->first = request != NULL ? request->next : NULL;
    return request;
}

static void shelf_close(void *self)
{
    shelf *store = (shelf *)self;
    drop(&store->log, UINT64_MAX);
    drop(&store->pieces, UINT64_MAX);
    drop(&store->unfinished, UINT64_MAX);
    free(store);
}

static int open_storage(void *arg, zab_waker waker, zab_storage *storage, zab_reason *why)
{
    (void)arg, (void)waker, (void)why;
    *storage = (zab_storage){.size = sizeof *storage,
                             .self = allocate(sizeof(shelf)),
                             .load = shelf_load,
                             .submit = shelf_submit,
                             .next = shelf_next,
                             .close = shelf_close};
    return ZAB_OK;
}

/* ---- Three members on them. */

static zab_node *nodes[IDS];

/* One thread runs all three. Blocking calls run this until their result has come. */
static void drive(void *arg)
{
    (void)arg;
    struct pollfd wakes[IDS] = {{.fd = -1}};
    int wait_ms = 1000;
    for (uint32_t id = 1; id < IDS; id++) {
        int most_ms = zab_process(nodes[id]);
        wait_ms = most_ms < wait_ms ? most_ms : wait_ms;
        wakes[id] = (struct pollfd){.fd = zab_descriptor(nodes[id]), .events = POLLIN};
    }
    poll(wakes, IDS, wait_ms);
}

static void must(int error, const char *what)
{
    if (error != ZAB_OK) {
        errx(1, "%s: %s", what, zab_error_text(error));
    }
}

static void report(const char *backend, int error, const zab_verdict *verdict)
{
    if (error != ZAB_OK) {
        errx(1, "%s: %s\n%s", backend, verdict->duty ? verdict->duty : zab_error_text(error),
             verdict->seen.text);
    }
    printf("the %s keeps its duties\n", backend);
}

int main(void)
{
    zab_verdict verdict;
    zab_transport_check links = {.size = sizeof links, .open = open_transport};
    zab_storage_check disks = {.size = sizeof disks, .open = open_storage};
    report("transport", zab_check_transport(&links, &verdict), &verdict);
    report("storage", zab_check_storage(&disks, &verdict), &verdict);

    const zab_env env = {.size = sizeof env, .drive = drive};
    zab_session *sessions[IDS];
    for (uint32_t id = 1; id < IDS; id++) {
        zab_options options = {.size = sizeof options,
                               .id = id,
                               .members = "1=one,2=two,3=three",
                               .env = &env,
                               .host_loop = true,
                               .open_transport = open_transport,
                               .open_storage = open_storage};
        must(zab_open(&options, &nodes[id], NULL), "open");
        must(zab_session_open(nodes[id], NULL, &sessions[id]), "session");
    }
    zab_op create = {.type = ZAB_CREATE, .path = "/greeting", .data = "hello", .size = 5};
    zab_op sync = {.type = ZAB_SYNC};
    zab_result *result;
    must(zab_call(sessions[1], &create, NULL), "create");
    must(zab_call(sessions[3], &sync, NULL), "sync");
    must(zab_get(sessions[3], "/greeting", &result), "read");
    printf("member 3 reads %.*s\n", (int)result->size, (const char *)result->data);
    zab_result_free(result);
    for (uint32_t id = 1; id < IDS; id++) {
        zab_close(nodes[id], 0);
    }
}
