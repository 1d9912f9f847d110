/* Writes the page of metrics, from the figures that the public API gives to any host. */
#include "net/node/node.h"

#include <inttypes.h>
#include <zab/metrics.h>

/* With a decimal point whatever the host's locale. */
#define SECONDS "%" PRIu64 ".%06" PRIu64

enum { SECOND_US = 1000000 };

typedef struct figure {
    const char *name; /* a counter's ends in "_total" */
    uint64_t value;
    const char *help;
} figure;

static void put_head(zab_buf *out, const char *name, const char *type, const char *help)
{
    zab_put_format(out, "# HELP zab_%s %s\n# TYPE zab_%s %s\n", name, help, name, type);
}

static void put_figures(zab_buf *out, const figure *figures, size_t count)
{
    for (const figure *at = figures; at < figures + count; at++) {
        put_head(out, at->name, strstr(at->name, "_total") != NULL ? "counter" : "gauge", at->help);
        zab_put_format(out, "zab_%s %" PRIu64 "\n", at->name, at->value);
    }
}

static void put_histogram(zab_buf *out, const char *name, const zab_histogram *histogram,
                          const char *help)
{
    put_head(out, name, "histogram", help);
    uint64_t count = 0;
    for (size_t i = 0; i < ZAB_BUCKETS - 1; i++) {
        uint64_t bound_us = (uint64_t)ZAB_BUCKET_FIRST_US << i;
        count += histogram->buckets[i];
        zab_put_format(out, "zab_%s_bucket{le=\"" SECONDS "\"} %" PRIu64 "\n", name,
                       bound_us / SECOND_US, bound_us % SECOND_US, count);
    }
    zab_put_format(out, "zab_%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, histogram->count);
    zab_put_format(out, "zab_%s_sum " SECONDS "\n", name, histogram->total_us / SECOND_US,
                   histogram->total_us % SECOND_US);
    zab_put_format(out, "zab_%s_count %" PRIu64 "\n", name, histogram->count);
}

static void put_duration(zab_buf *out, const char *name, uint64_t duration_us, const char *help)
{
    put_head(out, name, "gauge", help);
    zab_put_format(out, "zab_%s " SECONDS "\n", name, duration_us / SECOND_US,
                   duration_us % SECOND_US);
}

static void put_status(zab_buf *out, zab_broadcast *broadcast)
{
    zab_status status;
    zab_broadcast_status(broadcast, &status);
    put_head(out, "info", "gauge", "The release and this member's id.");
    zab_put_format(out, "zab_info{version=\"" ZAB_VERSION "\",id=\"%" PRIu32 "\"} 1\n",
                   zab_member_number(status.id));
    put_head(out, "role", "gauge", "1 for this member's role.");
    for (zab_role role = ZAB_LOOKING; role <= ZAB_REMOVED; role++) {
        zab_put_format(out, "zab_role{role=\"%s\"} %d\n", zab_role_name(role), role == status.role);
    }
    const figure figures[] = {
        {"serves", status.serves, "1 if it has a leader and has caught up with it."},
        {"healthy", status.healthy, "1 if it serves, is not recovering and has no hung disk."},
        {"may_stop", status.may_stop, "1 if the ensemble would go on without it."},
        {"spare_voters", status.spare_voters, "How many more voters can fail."},
        {"missing_voters", status.missing_count, "Voters that are down, recovering or behind."},
        {"votes", status.votes, "1 if it counts in quorums."},
        {"recovering", status.recovering, "1 if it lost its data or has none yet."},
        {"leader_id", zab_member_number(status.leader), "The leader's id, if zab_epoch is not 0."},
        {"epoch", status.epoch, "The leader's epoch, or 0."},
        {"level", status.level, "The level at which the ensemble writes, or 0."},
        {"possible_level", status.possible_level, "The highest level that every member speaks."},
        {"lag", status.lag, "Commits that it has heard of and not applied."},
        {"voters", status.voters, "Voters in the ensemble."},
        {"observers", status.observers, "Observers in the ensemble."},
        {"synced_voters", status.synced_voters, "On the leader: other voters that have caught up."},
        {"synced_observers", status.synced_observers,
         "On the leader: observers that have caught up."},
        {"digest", status.digest, "The machine's digest at the latest checkpoint."},
        {"digest_zxid", status.checkpoint, "The zxid of that checkpoint, or 0."},
        {"digest_agreed", status.agreed, "1 if a quorum has the same digest there."},
        {"footprint_bytes", status.footprint_bytes, "The machine's size, as the limit counts it."},
        {"capacity_bytes", status.capacity_bytes, "The largest footprint that it can hold."},
        {"limit_bytes", status.limit_bytes, "The footprint beyond which growth is refused."},
    };
    put_figures(out, figures, ZAB_COUNT_OF(figures));
}

static void put_metrics(zab_buf *out, zab_node *node)
{
    zab_metrics metrics;
    zab_node_metrics(node, &metrics);
    const figure figures[] = {
        {"elections_total", metrics.elections, "Epochs in which it has served."},
        {"leader_losses_total", metrics.leader_losses, "Times that it stopped serving."},
        {"proposals_total", metrics.proposals, "Proposals made on this member."},
        {"applied_total", metrics.applied, "Proposals of all members applied here."},
        {"logged_bytes_total", metrics.logged_bytes, "Bytes appended to the log."},
        {"snapshots_taken_total", metrics.snapshots_taken, "Snapshots taken."},
        {"snapshots_received_total", metrics.snapshots_received, "Snapshots got from a leader."},
        {"scrubbed_bytes_total", metrics.scrubbed_bytes, "Bytes read back in search of damage."},
        {"scrubs_total", metrics.scrubs, "Passes over all that is stored."},
        {"damage_found_total", metrics.damage_found, "Times that it found its storage damaged."},
        {"records_mended_total", metrics.records_mended, "Records fetched to fill holes."},
        {"divergences_total", metrics.divergences, "Times that its digest was not a quorum's."},
        {"open_proposals", metrics.open_proposals, "Proposals made here that have not completed."},
        {"log_bytes", metrics.log_bytes, "Bytes logged since the last snapshot began."},
        {"snapshot_bytes", metrics.snapshot_bytes, "Size of the newest snapshot."},
    };
    put_figures(out, figures, ZAB_COUNT_OF(figures));
    put_histogram(out, "commit_seconds", &metrics.commits,
                  "Time from a proposal here until it is applied here.");
    put_histogram(out, "flush_seconds", &metrics.flushes, "Time to make an append durable.");
    put_histogram(out, "turn_seconds", &metrics.turns.durations,
                  "Time that the loop works between two waits.");
    put_duration(out, "longest_turn_seconds", metrics.turns.longest_us,
                 "The longest turn since the start or srst.");
    put_duration(out, "longest_turn_cpu_seconds", metrics.turns.longest_cpu_us,
                 "The most processor time in one turn since the start or srst.");
}

static void put_tree(zab_buf *out, zab_node *node)
{
    zab_tree_counts counts;
    zab_tree_count(zab_node_tree(node), &counts);
    const figure figures[] = {
        {"requests_total", counts.requests, "Requests accepted from this member's sessions."},
        {"connections", zab_node_connections(node), "Connections of ZooKeeper clients."},
        {"sessions", counts.sessions, "Sessions in the whole ensemble."},
        {"expiries_total", counts.expiries, "Sessions that expired, in the whole ensemble."},
        {"watches", counts.watches, "Watches on this member."},
        {"znodes", counts.znodes, "Znodes in the tree."},
        {"ephemerals", counts.ephemerals, "Ephemeral znodes."},
        {"tree_bytes", counts.bytes, "Bytes in all paths and values."},
    };
    put_figures(out, figures, ZAB_COUNT_OF(figures));
}

void zab_put_metrics_page(zab_buf *out, zab_node *node)
{
    put_status(out, zab_node_broadcast(node));
    put_metrics(out, node);
    if (zab_node_tree(node) != NULL) {
        put_tree(out, node);
    }
}
