/* The four-letter words that list connections, sessions and watches, in ZooKeeper's formats. */
#include "net/zookeeper/server/report.h"

#include "net/zookeeper/wire/fields.h"

#include <inttypes.h>

enum {
    LIST_BYTES_MAX = 16 << 20,
    PART_ITEMS = 2048,
    PART_CLIENTS = 512,
    /* A part cannot end within a session's ephemerals, so no more of them are shown. */
    SESSION_ITEMS_MAX = 20000
};

/* The opcode is 0 until the first reply after the handshake. */
static const char *name_of(int32_t opcode)
{
    const char *name = opcode != 0 ? zab_wire_layout_of(opcode)->name : "SESS";
    return name != NULL ? name : "NA";
}

static void put_session(zab_report *report, const zab_connection *connection)
{
    const zab_traffic *traffic = &connection->traffic;
    zab_session_info session;
    zab_session_get_info(connection->session, &session);
    zab_put_format(report->out, ",sid=0x%" PRIx64 ",lop=%s,est=%" PRId64 ",to=%u", session.id,
                   name_of(connection->last_reply.opcode), connection->established_ms,
                   session.timeout_ms);
    if (connection->last_reply.xid >= 0) {
        zab_put_format(report->out, ",lcxid=0x%x", (unsigned)connection->last_reply.xid);
    }
    zab_put_format(report->out,
                   ",lzxid=0x%" PRIx64 ",lresp=%" PRIu64 ",llat=%" PRIu64 ",minlat=%" PRIu64
                   ",avglat=%" PRIu64 ",maxlat=%" PRIu64,
                   connection->last_reply.zxid, connection->last_reply.at_us / 1000,
                   connection->last_reply.latency_us / 1000, traffic->latency_min_us / 1000,
                   traffic->latency_total_us / zab_max(traffic->answered, 1) / 1000,
                   (traffic->latency_max_us + 999) / 1000);
}

static void put_address(zab_report *report, const zab_connection *connection)
{
    bool v6 = strchr(connection->address, ':') != NULL;
    zab_put_format(report->out, "/%s%s%s:%u", v6 ? "[" : "", connection->address, v6 ? "]" : "",
                   connection->port);
}

static bool has_session(const zab_connection *connection)
{
    return connection->phase == ZAB_CONNECTION_SERVING && connection->session != NULL;
}

static void put_client(zab_report *report, const zab_connection *connection, bool with_session)
{
    const zab_traffic *traffic = &connection->traffic;
    if (connection->phase == ZAB_CONNECTION_DROPPED) {
        return;
    }
    zab_put_u8(report->out, ' ');
    put_address(report, connection);
    zab_put_format(report->out, "[%d](queued=%" PRIu64 ",recved=%" PRIu64 ",sent=%" PRIu64,
                   has_session(connection) && !connection->stream.paused, traffic->outstanding,
                   traffic->received, traffic->sent);
    if (with_session && has_session(connection)) {
        put_session(report, connection);
    }
    zab_put_format(report->out, ")\n");
}

void zab_report_clients(zab_report *report, bool with_sessions)
{
    size_t count = 0;
    for (zab_link *link = report->listener->all.first; link != NULL; link = link->next) {
        const zab_connection *connection = ZAB_ITEM(link, zab_connection, in_all);
        if (connection->serial < report->cursor->position) {
            continue;
        }
        if (count++ == PART_CLIENTS) {
            report->cursor->position = connection->serial;
            report->has_more = true;
            return;
        }
        put_client(report, connection, with_sessions);
    }
    zab_put_format(report->out, "\n");
}

void zab_report_connections(zab_report *report)
{
    zab_report_clients(report, true);
}

/* One part of a pass over one of the tree's lists. It ends between two groups of items: those of
 * a session, or those on a path. Paths stay valid throughout a part of a list of watches. */
typedef struct pass {
    zab_report *report;
    bool prints;         /* else it only counts */
    zab_listed previous; /* the last item that was looked at */
    zab_bytes group;     /* the path of the last watch that counted */
    size_t seen;
    size_t group_items;
} pass;

/* Returns whether the pass is over. */
static bool run_part(zab_report *report, bool prints, zab_list_subject subject,
                     bool (*take)(void *arg, const zab_listed *item))
{
    zab_report_cursor *cursor = report->cursor;
    pass state = {.report = report, .prints = prints};
    zab_listed from = {.session = cursor->position, .path = zab_buf_bytes(&cursor->path)};
    int error = zab_tree_list_from(report->listener->tree, subject, &from, take, &state);
    report->out->failed |= error != ZAB_OK || cursor->path.failed;
    cursor->position = report->has_more ? cursor->position : 0;
    return !report->has_more;
}

/* Ends the part. The next starts at `session`, or at `path`. Returns false, for `take`. */
static bool end_part(pass *state, uint64_t session, zab_bytes path)
{
    zab_report_cursor *cursor = state->report->cursor;
    state->report->has_more = true;
    cursor->position = session;
    cursor->path.size = 0;
    zab_put_raw(&cursor->path, path.data, path.size);
    return false;
}

static bool has_room(zab_report *report)
{
    if (report->out->size > LIST_BYTES_MAX) {
        zab_put_format(report->out, "(cut short)\n");
    }
    return report->out->size <= LIST_BYTES_MAX;
}

/* A client may watch a path that no znode can have, control characters and all. */
static void put_path(zab_report *report, zab_bytes path)
{
    const uint8_t *bytes = path.data;
    for (size_t i = 0; i < path.size; i++) {
        bool high_control = bytes[i] == 0xc2 && i + 1 < path.size && bytes[i + 1] < 0xa0;
        zab_put_u8(report->out,
                   bytes[i] < ' ' || bytes[i] == 0x7f || high_control ? '?' : bytes[i]);
        i += high_control;
    }
    zab_put_u8(report->out, '\n');
}

static bool take_session(void *arg, const zab_listed *item)
{
    pass *state = arg;
    if (state->seen++ == PART_ITEMS) {
        return end_part(state, item->session, (zab_bytes){0});
    }
    zab_put_format(state->report->out, "0x%" PRIx64 "\t%ums\n", item->session, item->timeout_ms);
    return has_room(state->report);
}

static bool take_ephemeral(void *arg, const zab_listed *item)
{
    pass *state = arg;
    zab_report *report = state->report;
    bool first = item->session != state->previous.session;
    if (first && state->seen >= PART_ITEMS) {
        return end_part(state, item->session, (zab_bytes){0});
    }
    state->seen++;
    state->previous.session = item->session;
    state->group_items = first ? 1 : state->group_items + 1;
    if (!state->prints) {
        report->cursor->groups++;
        return end_part(state, item->session + 1, (zab_bytes){0});
    }
    if (state->group_items > SESSION_ITEMS_MAX) {
        zab_put_format(report->out, "\t(cut short)\n");
        return end_part(state, item->session + 1, (zab_bytes){0});
    }
    if (first) {
        zab_put_format(report->out, "0x%" PRIx64 ":\n", item->session);
    }
    zab_put_u8(report->out, '\t');
    put_path(report, item->path);
    return has_room(report);
}

static void put_connections(zab_report *report)
{
    zab_put_format(report->out, "Connections dump:\nConnections Sets (1)/(%u):\n",
                   report->listener->socket_count);
    for (zab_link *link = report->listener->all.first; link != NULL; link = link->next) {
        const zab_connection *connection = ZAB_ITEM(link, zab_connection, in_all);
        zab_session_info session = {0};
        if (has_session(connection)) {
            zab_session_get_info(connection->session, &session);
        }
        if (connection->phase != ZAB_CONNECTION_DROPPED) {
            zab_put_format(report->out, "\tip: ");
            put_address(report, connection);
            zab_put_format(report->out, " sessionId: 0x%" PRIx64 "\n", session.id);
        }
    }
}

void zab_report_sessions(zab_report *report)
{
    enum { HEAD, SESSIONS, OWNERS, EPHEMERALS, CONNECTIONS };
    zab_report_cursor *cursor = report->cursor;
    zab_tree_counts counts;
    switch (cursor->part) {
    case HEAD:
        zab_tree_count(report->listener->tree, &counts);
        zab_put_format(report->out, "SessionTracker dump:\nGlobal Sessions(%" PRIu64 "):\n",
                       counts.sessions);
        break;
    case SESSIONS:
        (void)run_part(report, true, ZAB_LIST_SESSIONS, take_session);
        break;
    case OWNERS:
        if (run_part(report, false, ZAB_LIST_EPHEMERALS, take_ephemeral)) {
            zab_put_format(report->out,
                           "ephemeral nodes dump:\nSessions with Ephemerals (%" PRIu64 "):\n",
                           cursor->groups);
        }
        break;
    case EPHEMERALS:
        (void)run_part(report, true, ZAB_LIST_EPHEMERALS, take_ephemeral);
        break;
    default:
        put_connections(report);
        return;
    }
    cursor->part += !report->has_more;
    report->has_more = true;
}

/* As in ZooKeeper, watches on children alone are left out. */
static bool take_watch(void *arg, const zab_listed *item)
{
    pass *state = arg;
    zab_report *report = state->report;
    if (state->seen++ >= PART_ITEMS && zab_compare_bytes(item->path, state->previous.path) != 0) {
        return end_part(state, 0, item->path);
    }
    state->previous = *item;
    if (item->kinds == ZAB_ON_CHILDREN) {
        return true;
    }
    bool first = zab_compare_bytes(item->path, state->group) != 0;
    state->group = item->path;
    report->cursor->groups += first;
    report->cursor->items++;
    if (!state->prints) {
        return true;
    }
    if (first) {
        put_path(report, item->path);
    }
    zab_put_format(report->out, "\t0x%" PRIx64 "\n", item->session);
    return has_room(report);
}

void zab_report_watch_counts(zab_report *report)
{
    if (!run_part(report, false, ZAB_LIST_WATCHES, take_watch)) {
        return;
    }
    size_t connections = 0;
    for (zab_link *link = report->listener->all.first; link != NULL; link = link->next) {
        connections += ZAB_ITEM(link, zab_connection, in_all)->watch_bytes > 0;
    }
    zab_put_format(report->out,
                   "%zu connections watching %" PRIu64 " paths\nTotal watches:%" PRIu64 "\n",
                   connections, report->cursor->groups, report->cursor->items);
}

void zab_report_watches(zab_report *report)
{
    if (run_part(report, true, ZAB_LIST_WATCHES, take_watch)) {
        zab_put_format(report->out, "\n");
    }
}
