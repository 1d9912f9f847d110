/* A host's unit test: its service never has two leaders, under a partition or any other fault.
 * Give it a seed to see that run's trace. */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <zab/sim.h>
#include <zab/zab.h>

/* The service. In production it gets its session from zab_session_open. */
static int service_start(zab_session *session, zab_claim **leadership)
{
    zab_claim_options options = {
        .size = sizeof options, .kind = ZAB_CLAIM_LEADER, .path = "/leader"};
    return zab_claim_start(session, &options, leadership);
}

static int start(void *arg, zab_sim_member *member)
{
    (void)arg;
    zab_session_options options = {.size = sizeof options, .timeout_ms = 3000};
    zab_session *session;
    zab_claim *leadership = NULL;
    int error = zab_tree_open_session(member->tree, &options, &session);
    if (!error) {
        error = service_start(session, &leadership);
    }
    member->service = leadership;
    return error;
}

static void stop(void *arg, zab_sim_member *member)
{
    (void)arg;
    zab_claim_release((zab_claim *)member->service, NULL);
}

static void print(void *arg, const char *line)
{
    (void)arg;
    puts(line);
}

static zab_sim *sim;
static uint64_t seed;

static void expect(bool holds, const char *what)
{
    if (!holds) {
        errx(1, "seed %" PRIu64 ": expected %s", seed, what);
    }
}

/* The member whose service leads, or 0. */
static uint32_t leader(void)
{
    uint32_t found = 0;
    for (uint32_t id = 1; id <= 3; id++) {
        const zab_sim_member *member = zab_sim_get(sim, id);
        if (member != NULL && zab_claim_held((zab_claim *)member->service, NULL)) {
            expect(found == 0, "never two leaders");
            found = id;
        }
    }
    return found;
}

/* zab_sim_run asks these after every step, so no overlap is too short to be seen. */
static bool another_leads(void *old)
{
    uint32_t id = leader();
    return id != 0 && id != *(uint32_t *)old;
}

static bool never(void *arg)
{
    (void)arg;
    leader();
    return false;
}

static void test(bool traced)
{
    zab_sim_options options = {.size = sizeof options,
                               .seed = seed,
                               .start = start,
                               .stop = stop,
                               .trace = traced ? print : NULL};
    uint32_t nobody = 0;
    expect(zab_sim_open(&options, &sim, NULL) == ZAB_OK, "the members to start");
    expect(zab_sim_run(sim, 5000, another_leads, &nobody) == ZAB_OK, "a first leader");

    uint32_t first = leader();
    zab_sim_partition(sim, &first, 1);
    expect(zab_sim_run(sim, 10000, another_leads, &first) == ZAB_OK, "the majority to take over");
    zab_sim_heal(sim);

    zab_sim_inject(sim, ZAB_SIM_ALL_FAULTS, 2000);
    expect(zab_sim_run(sim, 60000, never, NULL) == ZAB_ETIMEDOUT, "no member to halt");
    zab_sim_inject(sim, 0, 0);
    expect(zab_sim_run(sim, 20000, another_leads, &nobody) == ZAB_OK, "a leader after the faults");
    zab_sim_close(sim);
}

int main(int argc, char **argv)
{
    uint64_t first = argc > 1 ? strtoull(argv[1], NULL, 10) : 1;
    uint64_t count = argc > 1 ? 1 : 100;
    for (seed = first; seed - first < count; seed++) {
        test(argc > 1);
    }
    printf("seeds passed: %" PRIu64 "\n", count);
}
