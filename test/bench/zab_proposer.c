/* One member of the embedded benchmark, on libzab: ID FOLDER SECONDS PORT PORT PORT. When its
 * input ends, it prints its longest turn. */
#include "test/bench/proposer.h"

#include <string.h>
#include <unistd.h>
#include <zab/metrics.h>
#include <zab/zab.h>

static proposer self;
static zab_node *node;

static int apply(void *arg, const zab_entry *entry)
{
    proposer_apply(arg, entry->data, entry->size);
    return ZAB_OK;
}

static int save(void *arg, zab_piece *piece)
{
    piece->data = &((proposer *)arg)->applied;
    piece->size = sizeof self.applied;
    return ZAB_OK;
}

static int restore(void *arg, const zab_piece *piece)
{
    memcpy(&((proposer *)arg)->applied, piece->data, sizeof self.applied);
    return ZAB_OK;
}

static void on_done(void *sent_ns, int error, zab_zxid zxid);

static void propose(uint64_t *sent_ns)
{
    uint64_t value[VALUE_BYTES / 8 + 1] = {++self.made};
    if (zab_broadcast_propose(zab_node_broadcast(node), value, VALUE_BYTES, 0, on_done, sent_ns) !=
        ZAB_OK) {
        errx(1, "a proposal is refused");
    }
}

static void on_done(void *sent_ns, int error, zab_zxid zxid)
{
    (void)zxid;
    if (error != ZAB_OK) {
        errx(1, "a proposal failed: %s", zab_error_text(error));
    }
    if (proposer_done(&self, sent_ns)) {
        propose(sent_ns);
    }
}

static void on_status(void *arg, const zab_status *status)
{
    static uint64_t sent_ns[PROPOSALS_IN_FLIGHT];
    (void)arg;
    if (status->role == ZAB_LEADING && self.start_ns == 0) {
        proposer_begin(&self);
        for (size_t i = 0; i < PROPOSALS_IN_FLIGHT; i++) {
            propose(&sent_ns[i]);
        }
    }
}

int main(int argc, char **argv)
{
    if (argc != 7) {
        errx(2, "usage: zab_proposer ID FOLDER SECONDS PORT PORT PORT");
    }
    char members[128];
    (void)snprintf(members, sizeof members, "1=127.0.0.1:%s,2=127.0.0.1:%s,3=127.0.0.1:%s", argv[4],
                   argv[5], argv[6]);
    self.duration_ns = strtoull(argv[3], NULL, 10) * 1000000000;
    zab_machine machine = {sizeof machine, &self, apply, save, .restore = restore};
    zab_options options = {sizeof options,
                           (uint32_t)strtoul(argv[1], NULL, 10),
                           members,
                           argv[2],
                           .on_status = on_status,
                           .machine = &machine};
    zab_reason why;
    if (zab_open(&options, &node, &why) != ZAB_OK) {
        errx(1, "%s", why.text);
    }
    getchar();
    zab_metrics metrics;
    zab_node_metrics(node, &metrics);
    print_turns(0, metrics.turns.longest_us, metrics.turns.longest_cpu_us, metrics.elections > 1);
    pause();
}
