/* Runs a range of seeds, or replays one with its trace. */
#include "test/sim/sim.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { JOBS_MAX = 256, PROGRESS_SEEDS = 10000 };

static const char usage[] =
    "usage: sim [--first N] [--count N] [--jobs N]   run seeds until one fails\n"
    "       sim --seed N [--messages]                replay one and print its trace\n";

/* Shared between the processes, so that a seed that crashes its process is still named. */
typedef struct tally {
    _Atomic uint64_t next, passed, virtual_us, turns, writes, epochs, syncs[3], changes, hand_overs;
    _Atomic uint64_t mended, refused;
    _Atomic bool failed;
    uint64_t running[JOBS_MAX];
} tally;

static int replay(uint64_t seed, sim_tracing tracing)
{
    sim *s = sim_run_seed(seed, tracing);
    zab_reason why;
    (void)fputs(sim_trace(s), stdout);
    bool passed = sim_free(s, &why);
    printf("seed %" PRIu64 " %s%s\n", seed, passed ? "passed" : "failed: ", why.text);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void work(tally *all, uint64_t end, uint64_t *running)
{
    while (!all->failed && (*running = all->next++) < end) {
        sim *s = sim_run_seed(*running, SIM_TRACE_NOTHING);
        all->virtual_us += s->world.now_us;
        all->turns += s->turns;
        all->changes += s->changes;
        all->hand_overs += s->hand_overs;
        all->mended += s->mended;
        all->refused += s->refused;
        all->writes += s->acknowledged;
        all->epochs += sim_count_leaders(s);
        for (size_t i = 0; i < ZAB_COUNT_OF(s->syncs); i++) {
            all->syncs[i] += s->syncs[i];
        }
        zab_reason why;
        if (!sim_free(s, &why)) {
            all->failed = true;
            printf("seed %" PRIu64 " failed: %s\n", *running, why.text);
        } else if (++all->passed % PROGRESS_SEEDS == 0) {
            printf("%" PRIu64 " seeds passed so far\n", (uint64_t)all->passed);
        }
    }
}

static double processor_seconds(void)
{
    struct rusage used;
    getrusage(RUSAGE_CHILDREN, &used);
    return (double)(used.ru_utime.tv_sec + used.ru_stime.tv_sec) +
           (double)(used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e6;
}

static int run_range(uint64_t first, uint64_t count, uint64_t jobs)
{
    tally *all = mmap(NULL, sizeof *all, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (all == MAP_FAILED) {
        perror("mmap");
        return EXIT_FAILURE;
    }
    all->next = first;
    pid_t workers[JOBS_MAX];
    for (uint64_t i = 0; i < jobs; i++) {
        workers[i] = fork();
        if (workers[i] == 0) {
            work(all, first + count, &all->running[i]);
            exit(EXIT_SUCCESS);
        }
    }
    for (uint64_t i = 0; i < jobs; i++) {
        int status = 0;
        if (workers[i] < 0 || waitpid(workers[i], &status, 0) < 0 || status != 0) {
            all->failed = true;
            printf("seed %" PRIu64 " failed: its process crashed\n", all->running[i]);
        }
    }
    double hours = (double)all->virtual_us / 3.6e9;
    printf("%" PRIu64 " seeds passed: %.1f simulated hours, %.0f times real time on one core\n"
           "%" PRIu64 " turns, %" PRIu64 " acknowledged writes, %" PRIu64 " epochs, %" PRIu64
           " DIFF, %" PRIu64 " TRUNC, %" PRIu64 " SNAP\n"
           "%" PRIu64 " changes of members, %" PRIu64 " hand-overs, %" PRIu64
           " records mended, %" PRIu64 " writes refused as full\n",
           (uint64_t)all->passed, hours, hours * 3600 / processor_seconds(), (uint64_t)all->turns,
           (uint64_t)all->writes, (uint64_t)all->epochs, (uint64_t)all->syncs[0],
           (uint64_t)all->syncs[1], (uint64_t)all->syncs[2], (uint64_t)all->changes,
           (uint64_t)all->hand_overs, (uint64_t)all->mended, (uint64_t)all->refused);
    return all->failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    enum { FIRST, COUNT, JOBS, SEED, MESSAGES };
    static const struct option options[] = {
        {"first", required_argument, NULL, FIRST}, {"count", required_argument, NULL, COUNT},
        {"jobs", required_argument, NULL, JOBS},   {"seed", required_argument, NULL, SEED},
        {"messages", no_argument, NULL, MESSAGES}, {0}};
    uint64_t values[] = {1, 1000, (uint64_t)sysconf(_SC_NPROCESSORS_ONLN), 0, 0};
    bool given[ZAB_COUNT_OF(values)] = {false};
    int option;
    while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
        char *end = NULL;
        if (option < MESSAGES) {
            values[option] = strtoull(optarg, &end, 10);
        }
        if (option > MESSAGES || (end != NULL && (end == optarg || *end != '\0'))) {
            (void)fputs(usage, stderr);
            return 2;
        }
        given[option] = true;
    }
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    if (given[SEED]) {
        return replay(values[SEED], given[MESSAGES] ? SIM_TRACE_MESSAGES : SIM_TRACE_EVENTS);
    }
    return run_range(values[FIRST], values[COUNT], zab_min(zab_max(values[JOBS], 1), JOBS_MAX));
}
