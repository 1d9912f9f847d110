/* A complete, durable leader election. Members on different machines share a ZAB_SECRET. */
#include <err.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <zab/zab.h>

static void tell(void *id, const zab_grant *grant)
{
    printf("%s %s token=%" PRIu64 "\n", (char *)id, grant->held ? "won" : "lost", grant->token);
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        errx(2, "usage: election ID 1=host:port,2=host:port,3=host:port FOLDER");
    }
    setlinebuf(stdout);
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    zab_options options = {.size = sizeof options,
                           .id = (uint32_t)strtoul(argv[1], NULL, 10),
                           .members = argv[2],
                           .folder = argv[3],
                           .secret = getenv("ZAB_SECRET")};
    zab_session_options lease = {.size = sizeof lease, .timeout_ms = 3000};
    zab_claim_options vote = {.size = sizeof vote,
                              .kind = ZAB_CLAIM_LEADER,
                              .path = "/leader",
                              .on_change = tell,
                              .arg = argv[1]};
    zab_node *node;
    zab_session *session;
    zab_claim *claim = NULL;
    zab_status status = {0};
    if (zab_open(&options, &node, &status.why) != ZAB_OK) {
        errx(1, "%s", status.why.text);
    }
    int error = zab_session_open(node, &lease, &session);
    if (!error) {
        error = zab_claim_start(session, &vote, &claim);
    }
    struct timespec interval = {.tv_nsec = 200000000};
    while (!error && sigtimedwait(&stop, NULL, &interval) < 0) {
        uint64_t now_us = zab_session_env(session)->now_us(NULL);
        zab_grant grant;
        if (zab_claim_held(claim, &grant)) { /* ask before every act as leader */
            printf("%s works token=%" PRIu64 " at=%" PRIu64 " until=%" PRIu64 "\n", argv[1],
                   grant.token, now_us, grant.held_until_us);
        }
        zab_broadcast_status(zab_node_broadcast(node), &status);
        error = status.error ? status.error : grant.error;
    }
    zab_claim_release(claim, NULL);
    zab_close(node, 1000);
    if (error) {
        errx(1, "%s", status.why.text[0] ? status.why.text : zab_error_text(error));
    }
}
