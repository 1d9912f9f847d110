/* For test_lines.py. Usage: line_client SERVERS PATH put|lock|leader|write|permit in-turn|at-once
 *
 * It makes three puts or claims, and prints how each has ended up. */
#include <zab/zab.h>

#include <stdio.h>
#include <string.h>

enum { COUNT = 3, WAIT_MS = 20000 };

static zab_claim_kind kind_of(const char *word)
{
    if (strcmp(word, "leader") == 0) {
        return ZAB_CLAIM_LEADER;
    }
    if (strcmp(word, "permit") == 0) {
        return ZAB_CLAIM_PERMIT;
    }
    return strcmp(word, "write") == 0 ? ZAB_CLAIM_WRITE : ZAB_CLAIM_LOCK;
}

static void put_items(zab_session *session, const char *path)
{
    zab_task_options put = {.size = sizeof put, .kind = ZAB_TASK_PUT, .path = path};
    for (size_t i = 0; i < COUNT; i++) {
        puts(zab_error_name(zab_task_run(session, &put, NULL)));
    }
}

/* Creates that reach ZooKeeper together get negative numbers, and others the same number. */
static int make_claims(zab_session *session, const char *path, zab_claim_kind kind, bool at_once)
{
    zab_claim_options options = {
        .size = sizeof options, .kind = kind, .path = path, .count = kind == ZAB_CLAIM_PERMIT};
    zab_claim *claims[COUNT];
    zab_grant grant;
    for (size_t i = 0; i < COUNT; i++) {
        if (zab_claim_start(session, &options, &claims[i]) != ZAB_OK) {
            return 1;
        }
        if (!at_once) {
            (void)zab_claim_wait(claims[i], WAIT_MS, &grant);
        }
    }
    for (size_t i = 0; i < COUNT; i++) {
        puts(zab_error_name(zab_claim_wait(claims[i], WAIT_MS, &grant)));
    }
    for (size_t i = 0; i < COUNT; i++) {
        (void)zab_claim_release_wait(claims[i], WAIT_MS);
    }
    return 0;
}

int main(int argc, char **argv)
{
    zab_node *node;
    zab_session *session;
    if (argc != 5 ||
        zab_open(&(zab_options){.size = sizeof(zab_options), .servers = argv[1]}, &node, NULL) !=
            ZAB_OK ||
        zab_session_open(node, NULL, &session) != ZAB_OK) {
        return 1;
    }
    int code = 0;
    if (strcmp(argv[3], "put") == 0) {
        put_items(session, argv[2]);
    } else {
        code = make_claims(session, argv[2], kind_of(argv[3]), strcmp(argv[4], "at-once") == 0);
    }
    return zab_close(node, WAIT_MS) == ZAB_OK ? code : 1;
}
