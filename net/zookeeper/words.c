/* The four-letter words, which a client sends in place of a handshake. */
#include "net/zookeeper/listener.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/utsname.h>

/* Clients choose features by the first three numbers, and some insist on a date. Builds are
 * reproducible and have none, hence the start of Unix time. */
#define VERSION "3.9.0-libzab-" ZAB_VERSION ", built on 1970-01-01 00:00 UTC"

enum { WORD_BYTES = 4, ANSWER_BYTES_MAX = 1024 };

ZAB_PRINTF(2, 3) static void put_text(zab_buf *out, const char *format, ...)
{
    char text[ANSWER_BYTES_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    zab_put_raw(out, text, strlen(text));
}

static const char *mode_of(const zab_status *status)
{
    if (status->role == ZAB_LEADING) {
        return status->voters == 1 ? "standalone" : "leader";
    }
    return status->role == ZAB_OBSERVING ? "observer" : "follower";
}

static void put_server(zab_listener *listener, zab_buf *out)
{
    zab_status status;
    zab_broadcast_status(zab_tree_broadcast(listener->tree), &status);
    if (status.leader == 0) {
        put_text(out, "This ZooKeeper instance is not currently serving requests\n");
        return;
    }
    zab_tree_counts counts;
    zab_tree_count(listener->tree, &counts);
    const zab_traffic *traffic = &listener->traffic;
    /* In whole numbers, since the host's locale may write a decimal comma. */
    uint64_t mean_us = traffic->latency_total_us / zab_max(traffic->answered, 1);
    put_text(out,
             "Zookeeper version: " VERSION "\n"
             "Latency min/avg/max: %" PRIu64 "/%" PRIu64 ".%03" PRIu64 "/%" PRIu64 "\n"
             "Received: %" PRIu64 "\n"
             "Sent: %" PRIu64 "\n"
             "Connections: %" PRIu32 "\n"
             "Outstanding: %" PRIu64 "\n"
             "Zxid: 0x%" PRIx64 "\n"
             "Mode: %s\n"
             "Node count: %" PRIu64 "\n",
             traffic->latency_min_us / 1000, mean_us / 1000, mean_us % 1000,
             (traffic->latency_max_us + 999) / 1000, traffic->received, traffic->sent,
             listener->socket_count, traffic->outstanding, status.applied, mode_of(&status),
             counts.znodes);
}

static void put_environment(zab_buf *out)
{
    struct utsname system = {0};
    (void)uname(&system);
    put_text(out,
             "Environment:\n"
             "zookeeper.version=" VERSION "\n"
             "host.name=%s\n"
             "os.name=%s\n"
             "os.arch=%s\n"
             "os.version=%s\n",
             system.nodename, system.sysname, system.machine, system.release);
}

static bool is_one_of(const char *word, const char *words)
{
    while (*words != '\0' && memcmp(word, words, WORD_BYTES) != 0) {
        words += WORD_BYTES + (words[WORD_BYTES] == ' ');
    }
    return *words != '\0';
}

bool zab_words_answer(zab_listener *listener, const char *word, zab_buf *out)
{
    if (is_one_of(word, "ruok")) {
        put_text(out, "imok");
    } else if (is_one_of(word, "srvr")) {
        put_server(listener, out);
    } else if (is_one_of(word, "envi")) {
        put_environment(out);
    } else if (is_one_of(word, "conf cons crst dirs dump gtmk hash isro mntr srst stat stmk wchc "
                               "wchp wchs")) {
        put_text(out, "%.4s is not executed because it is not in the whitelist.\n", word);
    } else {
        return false;
    }
    return true;
}
