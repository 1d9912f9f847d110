/* The four-letter words that describe the server. Monitoring tools parse these lines, so their
 * names and order are ZooKeeper's. */
#include "net/zookeeper/server/report.h"
#include "tree/session/config_text.h"
#include "zab/base/entries.h"
#include "zab/base/level.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <zab/metrics.h>

/* Clients choose features by the first three numbers, and some insist on a date. Builds are
 * reproducible and have none, hence the start of Unix time. */
#define VERSION "3.9.0-libzab-" ZAB_VERSION ", built on 1970-01-01 00:00 UTC"

enum { PART_DESCRIPTORS = 512 };

/* The mean in milliseconds, with a decimal point whatever the host's locale. */
static void print_mean_latency(zab_report *report, const zab_traffic *traffic)
{
    uint64_t mean_us = traffic->latency_total_us / zab_max(traffic->answered, 1);
    zab_put_format(report->out, "%" PRIu64 ".%03" PRIu64, mean_us / 1000, mean_us % 1000);
}

/* As in ZooKeeper, a sole member that has a server line leads an ensemble of one. */
static bool is_standalone(const zab_report *report)
{
    zab_membership membership;
    zab_broadcast_members(zab_tree_broadcast(report->listener->tree), &membership);
    return membership.count == 1 && membership.members[0].address[0] == '\0';
}

static bool leads_ensemble(const zab_report *report)
{
    return report->status.role == ZAB_LEADING && !is_standalone(report);
}

static const char *mode_of(const zab_report *report)
{
    switch (report->status.role) {
    case ZAB_LEADING:
        return is_standalone(report) ? "standalone" : "leader";
    case ZAB_FOLLOWING:
        return "follower";
    case ZAB_OBSERVING:
        return "observer";
    default:
        return "read-only";
    }
}

/* ZooKeeper counts the root twice, and alarms are set by its figure. */
static zab_tree_counts count_tree(const zab_report *report)
{
    zab_tree_counts counts;
    zab_tree_count(report->listener->tree, &counts);
    counts.znodes++;
    return counts;
}

static void put_head(zab_report *report)
{
    zab_put_format(report->out, "Zookeeper version: " VERSION "\n");
    if (report->status.leader == 0) {
        zab_put_format(report->out, "READ-ONLY mode; serving only read-only clients\n");
    }
}

static void put_figures(zab_report *report)
{
    const zab_traffic *traffic = &report->listener->traffic;
    zab_tree_counts counts = count_tree(report);
    zab_put_format(report->out, "Latency min/avg/max: %" PRIu64 "/",
                   traffic->latency_min_us / 1000);
    print_mean_latency(report, traffic);
    zab_put_format(report->out,
                   "/%" PRIu64 "\n"
                   "Received: %" PRIu64 "\n"
                   "Sent: %" PRIu64 "\n"
                   "Connections: %" PRIu32 "\n"
                   "Outstanding: %" PRIu64 "\n"
                   "Zxid: 0x%" PRIx64 "\n"
                   "Mode: %s\n"
                   "Node count: %" PRIu64 "\n",
                   (traffic->latency_max_us + 999) / 1000, traffic->received, traffic->sent,
                   report->listener->socket_count, traffic->outstanding, report->status.applied,
                   mode_of(report), counts.znodes);
    if (leads_ensemble(report)) {
        zab_put_format(report->out, "Proposal sizes last/min/max: %u/%u/%u\n",
                       counts.request_bytes[0], counts.request_bytes[1], counts.request_bytes[2]);
    }
}

void zab_report_server(zab_report *report)
{
    put_head(report);
    put_figures(report);
}

void zab_report_server_and_clients(zab_report *report)
{
    if (report->cursor->position == 0) {
        put_head(report);
        zab_put_format(report->out, "Clients:\n");
    }
    zab_report_clients(report, false);
    if (!report->has_more) {
        put_figures(report);
    }
}

typedef struct measure {
    int folder;
    uint64_t total;
} measure;

static void measure_entry(void *arg, const char *name)
{
    measure *sum = arg;
    struct stat file;
    if (fstatat(sum->folder, name, &file, 0) == 0 && S_ISREG(file.st_mode)) {
        sum->total += (uint64_t)file.st_size;
    }
}

/* Adds up the sizes of a folder's files. 0 if it cannot be read. */
static uint64_t measure_folder(const char *path)
{
    int folder = path != NULL ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (folder < 0) {
        return 0;
    }
    measure sum = {folder, 0};
    zab_each_entry(folder, measure_entry, &sum);
    close(folder);
    return sum.total;
}

typedef struct metric {
    const char *name;
    uint64_t value;
    bool shown;
} metric;

static void put_metrics(zab_report *report, const metric *metrics, size_t count)
{
    for (const metric *at = metrics; at < metrics + count; at++) {
        if (at->shown) {
            zab_put_format(report->out, "zk_%s\t%" PRIu64 "\n", at->name, at->value);
        }
    }
}

/* ZooKeeper has only the first of these. */
static void put_soundness(zab_report *report)
{
    const zab_status *status = &report->status;
    zab_metrics totals;
    zab_broadcast_metrics(zab_tree_broadcast(report->listener->tree), &totals);
    const metric metrics[] = {
        {"digest_mismatches_count", totals.divergences, true},
        {"digest", status->digest, true},
        {"digest_zxid", status->checkpoint, true},
        {"digest_agreed", status->agreed, true},
        {"scrubbed_bytes", totals.scrubbed_bytes, true},
        {"scrubs", totals.scrubs, true},
        {"damage_found", totals.damage_found, true},
        {"records_mended", totals.records_mended, true},
        {"footprint_bytes", status->footprint_bytes, true},
        {"capacity_bytes", status->capacity_bytes, true},
        {"limit_bytes", status->limit_bytes, true},
        {"healthy", status->healthy, true},
        {"spare_voters", status->spare_voters, true},
    };
    put_metrics(report, metrics, ZAB_COUNT_OF(metrics));
}

static void count_entry(void *count, const char *name)
{
    *(uint64_t *)count += name[0] != '.';
}

/* Counts the process's descriptors in the cursor's `items`. The kernel takes microseconds for each,
 * so this goes in parts. Returns whether it has finished. */
static bool count_descriptors(zab_report_cursor *cursor)
{
    int folder = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) {
        return true;
    }
    (void)lseek(folder, (off_t)cursor->position, SEEK_SET);
    bool has_more = true;
    for (uint64_t end = cursor->items + PART_DESCRIPTORS; has_more && cursor->items < end;) {
        has_more = zab_some_entries(folder, count_entry, &cursor->items) > 0;
    }
    cursor->position = (uint64_t)lseek(folder, 0, SEEK_CUR);
    close(folder);
    return !has_more;
}

static void put_all_metrics(zab_report *report)
{
    zab_listener *listener = report->listener;
    const zab_status *status = &report->status;
    const zab_traffic *traffic = &listener->traffic;
    zab_tree_counts counts = count_tree(report);
    uint64_t now_us = zab_listener_now_us(listener);
    struct rlimit descriptors = {0};
    (void)getrlimit(RLIMIT_NOFILE, &descriptors);
    bool leads = leads_ensemble(report);
    const metric metrics[] = {
        {"min_latency", traffic->latency_min_us / 1000, true},
        {"max_latency", (traffic->latency_max_us + 999) / 1000, true},
        {"packets_received", traffic->received, true},
        {"packets_sent", traffic->sent, true},
        {"num_alive_connections", listener->socket_count, true},
        {"outstanding_requests", traffic->outstanding, true},
        {"znode_count", counts.znodes, true},
        {"watch_count", counts.watches, true},
        {"ephemerals_count", counts.ephemerals, true},
        {"approximate_data_size", counts.bytes, true},
        {"global_sessions", counts.sessions, true},
        {"stale_sessions_expired", counts.expiries, true},
        {"open_file_descriptor_count", report->cursor->items, true},
        {"max_file_descriptor_count", descriptors.rlim_cur, true},
        {"uptime", (now_us - listener->started_us) / 1000, true},
        {"quorum_size", status->voters, !is_standalone(report)},
        {"learners", status->followers, leads},
        {"followers", status->followers, leads}, /* its name before ZooKeeper 3.6 */
        {"synced_followers", status->synced_voters, leads},
        {"synced_non_voting_followers", 0, leads}, /* all that do not vote are observers */
        {"synced_observers", status->synced_observers, leads},
        {"pending_syncs", listener->open_syncs, leads},
        {"leader_uptime", (now_us - listener->leader_since_us) / 1000, leads},
        {"leader_id", zab_member_number(status->leader),
         !is_standalone(report) && status->leader != 0},
        {"last_proposal_size", counts.request_bytes[0], leads},
        {"min_proposal_size", counts.request_bytes[1], leads},
        {"max_proposal_size", counts.request_bytes[2], leads},
    };
    zab_put_format(report->out, "zk_version\t" VERSION "\nzk_server_state\t%s\n", mode_of(report));
    if (!is_standalone(report)) {
        zab_put_format(report->out, "zk_peer_state\t%s - %s\n", zab_role_name(status->role),
                       status->leader != 0 ? "broadcast" : "election");
    }
    zab_put_format(report->out, "zk_avg_latency\t");
    print_mean_latency(report, traffic);
    zab_put_format(report->out, "\n");
    put_metrics(report, metrics, ZAB_COUNT_OF(metrics));
    put_soundness(report);
}

static const char *health_of(const zab_status *status)
{
    if (status->healthy) {
        return "ok";
    }
    if (!status->serves) {
        return "not in a quorum";
    }
    return status->recovering ? "recovering" : "hung disk";
}

void zab_report_health(zab_report *report)
{
    const zab_status *status = &report->status;
    zab_membership membership;
    zab_broadcast_members(zab_tree_broadcast(report->listener->tree), &membership);
    zab_put_format(report->out,
                   "Id: %" PRIu32 "\n"
                   "Health: %s\n"
                   "Votes: %d\n"
                   "Flushed: 0x%" PRIx64 "\n"
                   "May stop: %d\n"
                   "Changing members: %d\n"
                   "Level: %" PRIu32 "\n"
                   "Possible level: %" PRIu32 "\n"
                   "Highest level: %d\n"
                   "Voters: %" PRIu32 "\n"
                   "Spare voters: %" PRIu32 "\n"
                   "Missing voters:",
                   zab_member_number(status->id), health_of(status),
                   status->votes && status->healthy, status->flushed, status->may_stop,
                   membership.changing, status->level, status->possible_level,
                   zab_release_levels(report->listener->env).highest, status->voters,
                   status->spare_voters);
    for (uint32_t i = 0; i < status->missing_count; i++) {
        zab_put_format(report->out, " %" PRIu32, zab_member_number(status->missing_voters[i]));
    }
    zab_put_u8(report->out, '\n');
}

void zab_report_health_in_detail(zab_report *report)
{
    const zab_status *status = &report->status;
    zab_report_health(report);
    zab_put_format(report->out,
                   "Checkpoint: 0x%" PRIx64 "\n"
                   "Digest: 0x%016" PRIx64 "\n"
                   "Agreed: %d\n"
                   "Footprint: %" PRIu64 "\n"
                   "Limit: %" PRIu64 "\n"
                   "Reason: %s\n",
                   status->checkpoint, status->digest, status->agreed, status->footprint_bytes,
                   status->limit_bytes, !status->serves ? status->why.text : "");
}

void zab_report_metrics(zab_report *report)
{
    report->has_more = !count_descriptors(report->cursor);
    if (!report->has_more) {
        put_all_metrics(report);
    }
}

void zab_report_environment(zab_report *report)
{
    struct utsname system = {0};
    (void)uname(&system);
    zab_put_format(report->out,
                   "Environment:\n"
                   "zookeeper.version=" VERSION "\n"
                   "host.name=%s\n"
                   "os.name=%s\n"
                   "os.arch=%s\n"
                   "os.version=%s\n",
                   system.nodename, system.sysname, system.machine, system.release);
}

void zab_report_settings(zab_report *report)
{
    const zab_listener *listener = report->listener;
    const zab_listener_options *options = &listener->options;
    zab_reason folder; /* with no control characters */
    zab_explain(&folder, "%s", listener->folder != NULL ? listener->folder : "");
    uint64_t bytes = measure_folder(listener->folder);
    zab_put_format(report->out,
                   "clientPort=%u\n"
                   "secureClientPort=-1\n"
                   "dataDir=%s\n"
                   "dataDirSize=%" PRIu64 "\n"
                   "dataLogDir=%s\n"
                   "dataLogSize=%" PRIu64 "\n"
                   "maxClientCnxns=%u\n"
                   "minSessionTimeout=%u\n"
                   "maxSessionTimeout=%u\n"
                   "clientPortListenBacklog=-1\n"
                   "serverId=%u\n"
                   "%s",
                   options->port, folder.text, bytes, folder.text, bytes,
                   options->address_connections_max, options->session_timeout_min_ms,
                   options->session_timeout_max_ms, zab_member_number(report->status.id),
                   listener->settings);
    zab_membership membership;
    zab_broadcast_members(zab_tree_broadcast(listener->tree), &membership);
    if (membership.members[0].address[0] != '\0') {
        zab_put_format(report->out, "membership: \n");
    }
    zab_put_config_text(report->out, &membership);
}

void zab_report_folder(zab_report *report)
{
    uint64_t bytes = measure_folder(report->listener->folder);
    zab_put_format(report->out, "datadir_size: %" PRIu64 "\nlogdir_size: %" PRIu64 "\n", bytes,
                   bytes);
}
