/* The four-letter words that list connections, sessions and watches, in ZooKeeper's formats. */
#include "net/zookeeper/server/report.h"

#include "net/zookeeper/wire/fields.h"

#include <inttypes.h>

enum { LIST_BYTES_MAX = 16 << 20 };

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

void zab_report_clients(zab_report *report, bool with_sessions)
{
    for (zab_link *link = report->listener->all.first; link != NULL; link = link->next) {
        const zab_connection *connection = ZAB_ITEM(link, zab_connection, in_all);
        const zab_traffic *traffic = &connection->traffic;
        if (connection->phase == ZAB_CONNECTION_DROPPED) {
            continue;
        }
        zab_put_format(report->out, " ");
        put_address(report, connection);
        zab_put_format(report->out, "[%d](queued=%" PRIu64 ",recved=%" PRIu64 ",sent=%" PRIu64,
                       has_session(connection) && !connection->stream.paused, traffic->outstanding,
                       traffic->received, traffic->sent);
        if (with_sessions && has_session(connection)) {
            put_session(report, connection);
        }
        zab_put_format(report->out, ")\n");
    }
    zab_put_format(report->out, "\n");
}

void zab_report_connections(zab_report *report)
{
    zab_report_clients(report, true);
}

/* A pass over one of the tree's lists. Paths stay valid throughout a list of watches. */
typedef struct pass {
    zab_report *report; /* NULL if it only counts */
    zab_listed previous;
    uint64_t groups;
    uint64_t items;
} pass;

static pass run_pass(zab_report *report, bool prints, zab_list_subject subject,
                     bool (*take)(void *arg, const zab_listed *item))
{
    pass state = {.report = prints ? report : NULL};
    report->out->failed |= zab_tree_list(report->listener->tree, subject, take, &state) != ZAB_OK;
    return state;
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
    zab_report *report = ((pass *)arg)->report;
    zab_put_format(report->out, "0x%" PRIx64 "\t%ums\n", item->session, item->timeout_ms);
    return has_room(report);
}

static bool take_ephemeral(void *arg, const zab_listed *item)
{
    pass *state = arg;
    bool first = item->session != state->previous.session;
    state->previous.session = item->session;
    state->groups += first;
    if (state->report == NULL) {
        return true;
    }
    if (first) {
        zab_put_format(state->report->out, "0x%" PRIx64 ":\n", item->session);
    }
    zab_put_format(state->report->out, "\t");
    put_path(state->report, item->path);
    return has_room(state->report);
}

void zab_report_sessions(zab_report *report)
{
    zab_tree_counts counts;
    zab_tree_count(report->listener->tree, &counts);
    zab_put_format(report->out, "SessionTracker dump:\nGlobal Sessions(%" PRIu64 "):\n",
                   counts.sessions);
    run_pass(report, true, ZAB_LIST_SESSIONS, take_session);
    uint64_t owners = run_pass(report, false, ZAB_LIST_EPHEMERALS, take_ephemeral).groups;
    zab_put_format(report->out, "ephemeral nodes dump:\nSessions with Ephemerals (%" PRIu64 "):\n",
                   owners);
    run_pass(report, true, ZAB_LIST_EPHEMERALS, take_ephemeral);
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

/* As in ZooKeeper, watches on children alone are left out. */
static bool take_watch(void *arg, const zab_listed *item)
{
    pass *state = arg;
    if (item->kinds == ZAB_ON_CHILDREN) {
        return true;
    }
    bool first = state->items++ == 0 || zab_compare_bytes(item->path, state->previous.path) != 0;
    state->previous = *item;
    state->groups += first;
    if (state->report == NULL) {
        return true;
    }
    if (first) {
        put_path(state->report, item->path);
    }
    zab_put_format(state->report->out, "\t0x%" PRIx64 "\n", item->session);
    return has_room(state->report);
}

void zab_report_watch_counts(zab_report *report)
{
    pass counted = run_pass(report, false, ZAB_LIST_WATCHES, take_watch);
    size_t connections = 0;
    for (zab_link *link = report->listener->all.first; link != NULL; link = link->next) {
        connections += ZAB_ITEM(link, zab_connection, in_all)->watch_bytes > 0;
    }
    zab_put_format(report->out,
                   "%zu connections watching %" PRIu64 " paths\nTotal watches:%" PRIu64 "\n",
                   connections, counted.groups, counted.items);
}

void zab_report_watches(zab_report *report)
{
    run_pass(report, true, ZAB_LIST_WATCHES, take_watch);
    zab_put_format(report->out, "\n");
}
