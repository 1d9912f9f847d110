/* A replicated counter: a host's own state machine, with no tree. Every member adds the numbers on
 * its standard input, one a line, and prints the total after each addition by any member. */
#include <errno.h>
#include <inttypes.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zab/zab.h>
#ifdef __cplusplus
#include <atomic>
using std::atomic_int;
#else
#include <stdatomic.h>
#endif

enum { NUMBER_SIZE = 8, OPEN_MAX = 1024 };

typedef struct counter {
    uint64_t total; /* the replicated state, touched only by the node's thread; it wraps around */
    uint8_t snapshot[NUMBER_SIZE];
    sem_t room; /* for proposals that have not completed */
    atomic_int error;
} counter;

/* Members may differ in byte order, so the log has one of its own. */
static void encode(uint8_t *bytes, uint64_t number)
{
    for (int i = 0; i < NUMBER_SIZE; i++) {
        bytes[i] = (uint8_t)(number >> 8 * i);
    }
}

static int add_encoded(counter *state, const void *data, size_t size)
{
    const uint8_t *bytes = (const uint8_t *)data;
    if (size != NUMBER_SIZE) {
        return ZAB_ECORRUPT;
    }
    for (int i = 0; i < NUMBER_SIZE; i++) {
        state->total += (uint64_t)bytes[i] << 8 * i;
    }
    printf("total %" PRId64 "\n", (int64_t)state->total);
    return ZAB_OK;
}

static int apply(void *arg, const zab_entry *entry)
{
    return add_encoded((counter *)arg, entry->data, entry->size);
}

static int save(void *arg, zab_piece *piece)
{
    counter *state = (counter *)arg;
    encode(state->snapshot, state->total);
    piece->data = state->snapshot;
    piece->size = sizeof state->snapshot;
    return ZAB_OK;
}

static int restore(void *arg, const zab_piece *piece)
{
    counter *state = (counter *)arg;
    state->total = 0;
    return add_encoded(state, piece->data, piece->size);
}

static void on_status(void *arg, const zab_status *status)
{
    (void)arg;
    fprintf(stderr, "counter: %s%s%s\n", zab_role_name(status->role), status->error ? ": " : "",
            status->error ? status->why.text : "");
}

static void on_done(void *arg, int error, zab_zxid zxid)
{
    (void)zxid;
    counter *state = (counter *)arg;
    if (error) {
        state->error = error;
    }
    sem_post(&state->room);
}

static void take_room(counter *state)
{
    while (sem_wait(&state->room) != 0) { /* interrupted */
    }
}

static int propose_line(zab_broadcast *broadcast, counter *state, const char *line)
{
    char *end;
    errno = 0;
    long long number = strtoll(line, &end, 10);
    if (errno != 0 || end == line || end[strspn(end, " \t\r\n")] != '\0') {
        fputs("counter: each line must hold one whole number of 64 bits\n", stderr);
        return ZAB_EINVAL;
    }
    uint8_t bytes[NUMBER_SIZE];
    encode(bytes, (uint64_t)number);
    take_room(state);
    int error = zab_broadcast_propose(broadcast, bytes, sizeof bytes, 0, on_done, state);
    if (error) {
        sem_post(&state->room);
    }
    return error;
}

/* Returns once every proposal has completed. */
static int propose_input(zab_broadcast *broadcast, counter *state)
{
    char *line = NULL;
    size_t capacity = 0;
    int error = ZAB_OK;
    while (!error && !state->error && getline(&line, &capacity, stdin) > 0) {
        error = propose_line(broadcast, state, line);
    }
    free(line);
    for (int i = 0; i < OPEN_MAX; i++) {
        take_room(state);
    }
    return error ? error : (int)state->error;
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: counter ID 1=host:port,2=host:port,3=host:port FOLDER\n", stderr);
        return 2;
    }
    setlinebuf(stdout);
    counter state = {0};
    sem_init(&state.room, 0, OPEN_MAX);
    zab_machine machine = {
        .size = sizeof machine, .arg = &state, .apply = apply, .save = save, .restore = restore};
    zab_options options = {.size = sizeof options,
                           .id = (uint32_t)strtoul(argv[1], NULL, 10),
                           .members = argv[2],
                           .folder = argv[3],
                           .secret = getenv("ZAB_SECRET"),
                           .on_status = on_status,
                           .machine = &machine};
    zab_node *node;
    zab_reason why;
    if (zab_open(&options, &node, &why) != ZAB_OK) {
        fprintf(stderr, "counter: %s\n", why.text);
        return 1;
    }
    int error = propose_input(zab_node_broadcast(node), &state);
    zab_close(node, 1000);
    if (error) {
        fprintf(stderr, "counter: %s\n", zab_error_text(error));
    }
    return error ? 1 : 0;
}
