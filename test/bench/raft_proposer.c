/* One member of the embedded benchmark, on libraft: ID FOLDER SECONDS PORT PORT PORT. */
#include "test/bench/proposer.h"

#include <raft.h>
#include <raft/uv.h>
#include <signal.h>
#include <string.h>

typedef struct slot {
    struct raft_apply request;
    uint64_t sent_ns;
} slot;

static proposer self;
static struct raft raft;

static void check(int error, const char *what)
{
    if (error != 0) {
        errx(1, "%s: %s", what, raft_strerror(error));
    }
}

static int apply(struct raft_fsm *machine, const struct raft_buffer *entry, void **result)
{
    /* libraft pads an entry to a multiple of 8 bytes on disk, so it is proposed that way. */
    proposer_apply(machine->data, entry->base, entry->len - 4);
    *result = NULL;
    return 0;
}

static int save(struct raft_fsm *machine, struct raft_buffer *buffers[], unsigned *count)
{
    *count = 1;
    *buffers = raft_malloc(sizeof **buffers);
    **buffers = (struct raft_buffer){raft_malloc(sizeof self.applied), sizeof self.applied};
    memcpy((*buffers)->base, &((proposer *)machine->data)->applied, sizeof self.applied);
    return 0;
}

static int restore(struct raft_fsm *machine, struct raft_buffer *buffer)
{
    memcpy(&((proposer *)machine->data)->applied, buffer->base, sizeof self.applied);
    raft_free(buffer->base);
    return 0;
}

static void on_done(struct raft_apply *request, int error, void *result);

static void propose(slot *free_slot)
{
    struct raft_buffer entry = {raft_calloc(1, VALUE_BYTES + 4), VALUE_BYTES + 4};
    self.made++;
    memcpy(entry.base, &self.made, sizeof self.made);
    check(raft_apply(&raft, &free_slot->request, &entry, 1, on_done), "a proposal is refused");
}

static void on_done(struct raft_apply *request, int error, void *result)
{
    (void)result;
    check(error, "a proposal failed");
    if (proposer_done(&self, &((slot *)request)->sent_ns)) {
        propose((slot *)request);
    }
}

static void on_timer(uv_timer_t *timer)
{
    static slot slots[PROPOSALS_IN_FLIGHT];
    if (raft_state(&raft) == RAFT_LEADER) {
        uv_timer_stop(timer);
        proposer_begin(&self);
        for (size_t i = 0; i < PROPOSALS_IN_FLIGHT; i++) {
            propose(&slots[i]);
        }
    }
}

int main(int argc, char **argv)
{
    static struct raft_uv_transport transport;
    static struct raft_io io;
    static uv_timer_t timer;
    if (argc != 7) {
        errx(2, "usage: raft_proposer ID FOLDER SECONDS PORT PORT PORT");
    }
    (void)signal(SIGPIPE, SIG_IGN);
    raft_id id = strtoull(argv[1], NULL, 10);
    self.duration_ns = strtoull(argv[3], NULL, 10) * 1000000000;
    srand((unsigned)id); /* libraft draws its election time-outs from rand */
    struct raft_fsm machine = {1, &self, apply, save, .restore = restore};
    struct raft_configuration members;
    raft_configuration_init(&members);
    char addresses[3][32];
    for (size_t i = 0; i < 3; i++) {
        (void)snprintf(addresses[i], sizeof addresses[i], "127.0.0.1:%s", argv[4 + i]);
        check(raft_configuration_add(&members, i + 1, addresses[i], RAFT_VOTER), "members");
    }
    check(raft_uv_tcp_init(&transport, uv_default_loop()), "transport");
    check(raft_uv_init(&io, uv_default_loop(), argv[2], &transport), "storage");
    check(raft_init(&raft, &io, &machine, id, addresses[(id + 2) % 3]), "init");
    check(raft_bootstrap(&raft, &members), "bootstrap");
    check(raft_start(&raft), "start");
    uv_timer_init(uv_default_loop(), &timer);
    uv_timer_start(&timer, on_timer, 10, 10);
    return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
