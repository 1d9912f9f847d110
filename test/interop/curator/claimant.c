/* Takes and drops claims as its input says: "take NAME KIND PATH" and "drop NAME". It prints
 * "holds NAME" for each grant, and "failed NAME" for each error. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zab/zab.h>

enum { PERMITS = 2, SESSION_TIMEOUT_MS = 60000 };

typedef struct entry {
    struct entry *next;
    char name[64];
    zab_claim *claim;
} entry;

static void report(void *arg, int error)
{
    if (error != ZAB_OK) {
        printf("failed %s: %s\n", (const char *)arg, zab_error_text(error));
    }
}

static void on_change(void *arg, const zab_grant *grant)
{
    if (grant->held) {
        printf("holds %s\n", (const char *)arg);
    }
    report(arg, grant->error);
}

static zab_claim_kind parse_kind(const char *word)
{
    static const char *const words[] = {
        [ZAB_CLAIM_LEADER] = "leader", [ZAB_CLAIM_LOCK] = "lock",     [ZAB_CLAIM_READ] = "read",
        [ZAB_CLAIM_WRITE] = "write",   [ZAB_CLAIM_PERMIT] = "permit",
    };
    for (zab_claim_kind kind = ZAB_CLAIM_LEADER; kind <= ZAB_CLAIM_PERMIT; kind++) {
        if (strcmp(word, words[kind]) == 0) {
            return kind;
        }
    }
    errx(2, "unknown kind %s", word);
}

static void take(zab_session *session, entry *taker, zab_claim_kind kind, const char *path)
{
    zab_claim_options options = {sizeof options,
                                 .kind = kind,
                                 .path = path,
                                 .name = taker->name,
                                 .count = kind == ZAB_CLAIM_PERMIT ? PERMITS : 0,
                                 .on_change = on_change,
                                 .arg = taker->name};
    report(taker->name, zab_claim_start(session, &options, &taker->claim));
}

/* An entry is never freed, as callbacks may still use its name. */
static void obey(zab_session *session, const char *line)
{
    static entry *entries;
    char name[64];
    char kind[16];
    char path[64];
    if (sscanf(line, "take %63s %15s %63s", name, kind, path) == 3) {
        entry *taker = malloc(sizeof *taker);
        if (taker == NULL) {
            err(1, "malloc");
        }
        *taker = (entry){.next = entries};
        memcpy(taker->name, name, sizeof name);
        entries = taker;
        take(session, taker, parse_kind(kind), path);
    } else if (sscanf(line, "drop %63s", name) == 1) {
        for (entry *at = entries; at != NULL; at = at->next) {
            if (strcmp(at->name, name) == 0) {
                report(at->name, zab_claim_release(at->claim, report));
            }
        }
    } else {
        errx(2, "unknown command %s", line);
    }
}

int main(int argc, char **argv)
{
    zab_options options = {.size = sizeof options};
    if (argc == 2) {
        options.servers = argv[1];
    } else if (argc == 4) {
        options.id = (uint32_t)strtoul(argv[1], NULL, 10);
        options.members = argv[2];
        options.folder = argv[3];
    } else {
        errx(2, "usage: claimant SERVERS, or claimant ID MEMBERS FOLDER");
    }
    setlinebuf(stdout);
    zab_node *node;
    zab_reason why;
    if (zab_open(&options, &node, &why) != ZAB_OK) {
        errx(1, "%s", why.text);
    }
    zab_session *session;
    zab_session_options lease = {sizeof lease, .timeout_ms = SESSION_TIMEOUT_MS};
    int error = zab_session_open(node, &lease, &session);
    if (error != ZAB_OK) {
        errx(1, "%s", zab_error_text(error));
    }
    for (char line[256]; fgets(line, sizeof line, stdin) != NULL;) {
        obey(session, line);
    }
    zab_close(node, 1000);
}
