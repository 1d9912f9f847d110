/* A client may send a four-letter word in place of a handshake. This decides which words are
 * allowed, and when. */
#include "net/io/endpoint.h"
#include "net/zookeeper/server/report.h"

enum { WORD_BYTES = 4 };

static void put_ok(zab_report *report)
{
    zab_put_format(report->out, "imok");
}

static void put_writability(zab_report *report)
{
    const char *without_leader = report->listener->read_only ? "ro" : "null";
    zab_put_format(report->out, "%s", report->status.leader != 0 ? "rw" : without_leader);
}

static void reset(zab_traffic *traffic)
{
    *traffic = (zab_traffic){.outstanding = traffic->outstanding};
}

static void reset_server(zab_report *report)
{
    reset(&report->listener->traffic);
    zab_turn_timer_reset_longest(zab_loop_timer(report->listener->acceptor.loop));
    zab_put_format(report->out, "Server stats reset.\n");
}

static void reset_connections(zab_report *report)
{
    for (zab_link *link = report->listener->all.first; link != NULL; link = link->next) {
        reset(&ZAB_ITEM(link, zab_connection, in_all)->traffic);
    }
    zab_put_format(report->out, "Connection stats reset.\n");
}

static const struct {
    char name[WORD_BYTES + 1];
    bool needs_service;
    void (*answer)(zab_report *report); /* NULL for a word that only ZooKeeper answers */
} commands[] = {
    {"srvr", true, zab_report_server},
    {"zabs", false, zab_report_health_in_detail},
    {"isro", false, put_writability},
    {"ruok", false, put_ok},
    {"envi", false, zab_report_environment},
    {"stat", true, zab_report_server_and_clients},
    {"mntr", true, zab_report_metrics},
    {"conf", true, zab_report_settings},
    {"cons", true, zab_report_connections},
    {"dirs", true, zab_report_folder},
    {"dump", true, zab_report_sessions},
    {"wchs", true, zab_report_watch_counts},
    {"wchp", true, zab_report_watches},
    {"srst", true, reset_server},
    {"crst", true, reset_connections},
    {"wchc", false, NULL},
    {"gtmk", false, NULL},
    {"stmk", false, NULL},
    {"hash", false, NULL},
};
/* By their places above. Where "zabs" is not allowed, it gives the health without the details. */
enum { ALWAYS_ALLOWED = 1 << 0, ALLOWED_ON_LOOPBACK = 1 << 1, ALLOWED_FOR_READ_ONLY = 1 << 2 };

static size_t find_command(const char *word, int (*compare)(const char *, const char *, size_t))
{
    size_t i = 0;
    while (i < ZAB_COUNT_OF(commands) && compare(word, commands[i].name, WORD_BYTES) != 0) {
        i++;
    }
    return i;
}

int zab_words_parse(const char *list, bool read_only_mode, uint32_t *words, zab_reason *why)
{
    *words = ALWAYS_ALLOWED | (read_only_mode ? ALLOWED_FOR_READ_ONLY : 0);
    for (const char *at = list != NULL ? list : ""; *(at += strspn(at, ", \t")) != '\0';) {
        size_t size = strcspn(at, ", \t");
        size_t index = find_command(at, strncasecmp);
        if (size == 1 && *at == '*') {
            *words = UINT32_MAX;
        } else if (size == WORD_BYTES && index < ZAB_COUNT_OF(commands)) {
            *words |= 1U << index;
        } else {
            return ZAB_FAIL(why, ZAB_EINVAL, "\"%.*s\" is not one of ZooKeeper's four-letter words",
                            (int)zab_min(size, 32), at);
        }
        at += size;
    }
    return ZAB_OK;
}

/* Nobody has authenticated who sends a word. Where that is required, the words give figures, but no
 * path, session or client, and they change nothing. */
static bool is_private(const char *word)
{
    static const char *const words[] = {"cons", "dump", "wchp", "srst", "crst"};
    for (size_t i = 0; i < ZAB_COUNT_OF(words); i++) {
        if (strncmp(word, words[i], WORD_BYTES) == 0) {
            return true;
        }
    }
    return false;
}

bool zab_words_begin(zab_connection *connection, const char *word)
{
    connection->report = (zab_report_cursor){.command = find_command(word, strncmp),
                                             .path.env = connection->listener->env};
    return connection->report.command < ZAB_COUNT_OF(commands);
}

bool zab_words_answer(zab_connection *connection)
{
    zab_listener *listener = connection->listener;
    zab_buf *out = &connection->stream.out;
    size_t index = connection->report.command;
    const char *word = commands[index].name;
    zab_report report = {.listener = listener, .out = out, .cursor = &connection->report};
    bool requires_auth = listener->required_schemes[0] != '\0';
    zab_broadcast_status(zab_tree_broadcast(listener->tree), &report.status);
    bool is_local = zab_host_is_loopback(connection->address);
    uint32_t allowed = listener->words | (is_local ? ALLOWED_ON_LOOPBACK : 0);
    bool is_allowed = (allowed >> index & 1) != 0;
    if (!is_allowed && commands[index].answer == zab_report_health_in_detail) {
        zab_report_health(&report);
    } else if (!is_allowed) {
        zab_put_format(out, "%s is not executed because it is not in the whitelist.\n", word);
    } else if (commands[index].answer == NULL) {
        zab_put_format(out, "%s is not executed because libzab does not have it.\n", word);
    } else if (requires_auth && is_private(word)) {
        zab_put_format(out, "%s is not executed because authentication is required.\n", word);
    } else if (commands[index].needs_service && report.status.leader == 0 && !listener->read_only) {
        zab_put_format(out, "This ZooKeeper instance is not currently serving requests\n");
    } else if (requires_auth && commands[index].answer == zab_report_server_and_clients) {
        zab_report_server(&report);
    } else {
        commands[index].answer(&report);
    }
    return !report.has_more || out->failed;
}
