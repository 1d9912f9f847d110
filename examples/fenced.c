/* A host's state machine beside the tree, which only the elected leader can change. The machine
 * hands out numbered tickets.
 *
 * The leader never asks whether it still leads. Stop it with SIGSTOP until another has taken over,
 * and then continue it: its next command is fenced off, and it stands again. */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <zab/zab.h>

/* The whole state: the number of the last ticket, as text. Only the node's thread touches it. */
static char ticket[24] = "0";

static int apply(void *arg, const zab_entry *entry)
{
    (void)arg;
    snprintf(ticket, sizeof ticket, "%llu", strtoull(ticket, NULL, 10) + 1);
    entry->reply->answer = (zab_bytes){ticket, strlen(ticket)};
    return ZAB_OK;
}

static int save(void *arg, zab_piece *piece)
{
    (void)arg;
    piece->data = ticket;
    piece->size = strlen(ticket);
    return ZAB_OK;
}

static int restore(void *arg, const zab_piece *piece)
{
    (void)arg;
    snprintf(ticket, sizeof ticket, "%.*s", (int)piece->size, (const char *)piece->data);
    return ZAB_OK;
}

/* Takes tickets until the claim has passed on. Other errors come from a lost quorum or session. */
static void lead(zab_session *session, const zab_grant *grant)
{
    zab_op ops[] = {{.type = ZAB_CHECK, .path = grant->path}, {.type = ZAB_COMMAND}};
    zab_op fenced = {.type = ZAB_MULTI, .ops = ops, .op_count = 2};
    int error = ZAB_OK;
    while (error != ZAB_ENONODE) {
        zab_result *result;
        error = zab_call(session, &fenced, &result);
        if (error == ZAB_OK && result != NULL) {
            const zab_result *answer = &result->results[1];
            printf("ticket %.*s token=%" PRIu64 "\n", (int)answer->size, (const char *)answer->data,
                   grant->token);
        }
        zab_result_free(result);
        struct timespec interval = {.tv_nsec = 200000000};
        nanosleep(&interval, NULL);
    }
    printf("fenced off token=%" PRIu64 "\n", grant->token);
}

static void on_status(void *arg, const zab_status *status)
{
    (void)arg;
    if (status->role == ZAB_HALTED) {
        errx(1, "%s", status->why.text);
    }
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        errx(2, "usage: fenced ID 1=host:port,2=host:port,3=host:port FOLDER");
    }
    setlinebuf(stdout);
    zab_machine tickets = {
        .size = sizeof tickets, .apply = apply, .save = save, .restore = restore};
    zab_options options = {.size = sizeof options,
                           .id = (uint32_t)strtoul(argv[1], NULL, 10),
                           .members = argv[2],
                           .folder = argv[3],
                           .secret = getenv("ZAB_SECRET"),
                           .on_status = on_status,
                           .machine = &tickets,
                           .with_tree = true};
    zab_session_options lease = {.size = sizeof lease, .timeout_ms = 3000};
    zab_claim_options vote = {.size = sizeof vote, .kind = ZAB_CLAIM_LEADER, .path = "/leader"};
    zab_node *node;
    zab_session *session;
    zab_claim *claim;
    zab_grant grant;
    zab_reason why;
    if (zab_open(&options, &node, &why) != ZAB_OK) {
        errx(1, "%s", why.text);
    }
    int error = zab_session_open(node, &lease, &session);
    if (!error) {
        error = zab_claim_start(session, &vote, &claim);
    }
    while (!error && !(error = zab_claim_wait(claim, 0, &grant))) {
        lead(session, &grant);
    }
    errx(1, "%s", zab_error_text(error));
}
