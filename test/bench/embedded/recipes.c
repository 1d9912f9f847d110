/* What counters, locks, queues, semaphores and recursive deletes cost. */
#include "test/bench/embedded/rig.h"

enum { ADDS = 2000, ADDERS_MAX = 1000, WAITERS_MAX = 10000, SESSIONS = 100, ROUNDS = 200 };
enum { FOLDER_KEYS = 4, PERMITS = 3 };

static int64_t run_task(zab_task_options options)
{
    zab_task_result *result;
    options.size = sizeof options;
    rig_check(zab_task_run(rig_session, &options, &result), "a task");
    int64_t count = result->count;
    zab_task_result_free(result);
    return count;
}

static void on_added(void *done, const zab_task_result *result)
{
    rig_check(result->error, "an add");
    ++*(uint32_t *)done;
}

/* Returns the logged writes for each add, when every adder has a session and all add at once. */
static double counter(uint32_t adders)
{
    static zab_session *sessions[ADDERS_MAX];
    static uint32_t done;
    for (uint32_t i = 0; i < adders; i++) {
        sessions[i] = rig_new_session();
    }
    zab_task_options add = {
        .size = sizeof add, .kind = ZAB_TASK_ADD, .path = "/count", .amount = 1};
    run_task(add);
    rig_begin();
    for (uint32_t started = 0; started < ADDS;) {
        for (uint32_t i = 0; i < adders; i++, started++) {
            rig_check(zab_task_start(sessions[i], &add, on_added, &done, NULL), "an add");
        }
        while (done < started) {
            rig_pause();
        }
    }
    double writes = (double)rig_logged_writes();
    if (run_task((zab_task_options){.kind = ZAB_TASK_COUNT, .path = "/count"}) != 1 + done) {
        errx(1, "the count is wrong");
    }
    return writes / done;
}

/* A lock's claims, in a ring. The first holds it. */
static struct {
    zab_session *sessions[SESSIONS];
    zab_claim *claims[WAITERS_MAX + 1];
    uint32_t first;
    uint32_t end;
} line;

/* No callback tells that a claim has its place, so this waits until the member has no work left. */
static void wait_for_line(void)
{
    int wait_ms = 0;
    while (wait_ms == 0 || rig_counts().ephemerals != line.end - line.first) {
        wait_ms = zab_process(rig_node);
    }
}

static void join(void)
{
    zab_claim_options options = {.size = sizeof options, .kind = ZAB_CLAIM_LOCK, .path = "/lock"};
    zab_claim **place = &line.claims[line.end % (WAITERS_MAX + 1)];
    rig_check(zab_claim_start(line.sessions[line.end++ % SESSIONS], &options, place), "a claim");
    wait_for_line();
}

static void hand_over(void)
{
    rig_check(zab_claim_release(line.claims[line.first++ % (WAITERS_MAX + 1)], NULL), "a release");
    rig_check(zab_claim_wait(line.claims[line.first % (WAITERS_MAX + 1)], 0, NULL), "the next");
    wait_for_line();
}

/* Returns the time of `timed`. The other step keeps the line at its length. */
static double move_line(uint32_t waiters, void (*timed)(void), void (*other)(void))
{
    for (int i = 0; i < SESSIONS; i++) {
        line.sessions[i] = rig_new_session();
    }
    for (uint32_t i = 0; i < waiters; i++) {
        join();
    }
    rig_begin();
    double total_us = 0;
    for (int round = 0; round < ROUNDS; round++) {
        double start_us = rig_elapsed_us();
        timed();
        total_us += rig_elapsed_us() - start_us;
        other();
    }
    return total_us / ROUNDS;
}

static double join_lock(uint32_t waiters)
{
    return move_line(waiters, join, hand_over);
}

static double hand_over_lock(uint32_t waiters)
{
    return move_line(waiters, hand_over, join);
}

/* Returns the logged writes for each take. */
static double take(uint32_t items)
{
    for (uint32_t i = 0; i < items; i++) {
        run_task((zab_task_options){
            .kind = ZAB_TASK_PUT, .path = "/queue", .data = {rig_value, VALUE_BYTES}});
    }
    rig_begin();
    for (uint32_t i = 0; i < items; i++) {
        run_task((zab_task_options){.kind = ZAB_TASK_TAKE, .path = "/queue"});
    }
    return (double)rig_logged_writes() / items;
}

/* Returns the logged writes to get a permit and give it back. */
static double permit(uint32_t rounds)
{
    zab_claim_options options = {
        .size = sizeof options, .kind = ZAB_CLAIM_PERMIT, .path = "/permits", .count = PERMITS};
    rig_begin();
    for (uint32_t i = 0; i < rounds; i++) {
        zab_claim *claim;
        rig_check(zab_claim_start(rig_session, &options, &claim), "a claim");
        rig_check(zab_claim_wait(claim, 0, NULL), "a permit");
        rig_check(zab_claim_release_wait(claim, 0), "a release");
    }
    return (double)rig_logged_writes() / rounds;
}

/* Returns the time of the whole delete. */
static double delete_subtree(uint32_t znodes)
{
    uint64_t before = rig_counts().znodes;
    uint32_t folders = znodes / (1 + FOLDER_KEYS);
    rig_fill(znodes - folders, folders);
    rig_begin();
    run_task((zab_task_options){.kind = ZAB_TASK_DELETE, .path = "/n"});
    if (rig_counts().znodes != before) {
        errx(1, "znodes are left");
    }
    return rig_elapsed_us();
}

const work recipe_works[] = {{"counter", RIG_ALONE, counter},
                             {"join-lock", RIG_ALONE, join_lock},
                             {"hand-over-lock", RIG_ALONE, hand_over_lock},
                             {"take", RIG_ALONE, take},
                             {"permit", RIG_ALONE, permit},
                             {"delete-subtree", RIG_TRIO, delete_subtree},
                             {0}};
