/* Sends four-letter words to servers. They need no session, so a server answers them even when
 * its ensemble has no quorum. */
#include "probe.h"
#include "members.h"
#include "output.h"
#include "word.h"

#include <netdb.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static const char digits[] = "0123456789";

bool split_address(const char *address, char host[ZAB_ADDRESS_MAX], const char **port)
{
    const char *colon = strrchr(address, ':');
    const char *end = colon != NULL && strchr(colon, ']') == NULL ? colon : strchr(address, '\0');
    *port = *end == ':' && end[1] != '\0' ? end + 1 : "2181";
    uint64_t number;
    if (end == address || strlen(address) >= ZAB_ADDRESS_MAX ||
        (*port)[strspn(*port, digits)] != '\0' || !parse_number(*port, 1, UINT16_MAX, &number)) {
        return false;
    }
    int bracket = *address == '[' && end[-1] == ']';
    snprintf(host, ZAB_ADDRESS_MAX, "%.*s", (int)(end - address) - 2 * bracket, address + bracket);
    return true;
}

/* Copies what follows `label` on its line, as far as it is made of `allowed`. */
static void find(const char *answer, const char *label, const char *allowed, char *out, size_t size)
{
    const char *at = strstr(answer, label);
    at = at != NULL ? at + strlen(label) : "";
    snprintf(out, size, "%.*s", (int)strspn(at, allowed), at);
}

static const char *judge(probe *target, const char *answer)
{
    char zxid[sizeof "ffffffffffffffff"];
    find(answer, "\nZxid: 0x", "0123456789abcdef", zxid, sizeof zxid);
    find(answer, "\nMode: ", "abcdefghijklmnopqrstuvwxyz-", target->role, sizeof target->role);
    target->zxid = strtoull(zxid, NULL, 16);
    target->serves = *target->role != '\0' && strcmp(target->role, "read-only") != 0;
    target->votes = target->serves && strcmp(target->role, "observer") != 0;
    target->has_answered = true;
    if (target->serves) {
        return "ok";
    }
    bool understood = *target->role != '\0' || strstr(answer, "not currently serving") != NULL;
    return understood ? "not in a quorum" : "no answer to srvr";
}

static uint64_t find_number(const char *answer, const char *label)
{
    const char *at = strstr(answer, label);
    return at != NULL ? strtoull(at + strlen(label), NULL, 0) : 0;
}

static void take_headcount(headcount *voters, const char *answer)
{
    char list[ANSWER_BYTES];
    find(answer, "\nMissing voters:", " 0123456789", list, sizeof list);
    char *at = list;
    while (*at == ' ' && voters->missing_count < sizeof voters->missing / sizeof *voters->missing) {
        voters->missing[voters->missing_count++] = strtoull(at, &at, 10);
    }
    voters->all = (size_t)find_number(answer, "\nVoters: ");
    voters->spare = (size_t)find_number(answer, "\nSpare voters: ");
    voters->counted = voters->all > voters->missing_count ? voters->all - voters->missing_count : 0;
}

bool headcount_misses(const headcount *voters, uint64_t id)
{
    for (size_t i = 0; i < voters->missing_count; i++) {
        if (voters->missing[i] == id) {
            return true;
        }
    }
    return false;
}

/* The two words are answered at different instants, so a server is well only if both say so. */
static void take_health(probe *target, const char *answer)
{
    if (strstr(answer, "\nHealth: ") == NULL) {
        return;
    }
    if (target->serves) {
        find(answer, "\nHealth: ", "abcdefghijklmnopqrstuvwxyz ", target->health,
             sizeof target->health);
    }
    find(answer, "Id: ", digits, target->id, sizeof target->id);
    target->votes = target->serves && find_number(answer, "\nVotes: ") != 0;
    target->may_stop = find_number(answer, "\nMay stop: ") != 0;
    target->sees_change = find_number(answer, "\nChanging members: ") != 0;
    target->flushed = find_number(answer, "\nFlushed: ");
    target->level = find_number(answer, "\nLevel: ");
    target->possible_level = find_number(answer, "\nPossible level: ");
    target->highest_level = find_number(answer, "\nHighest level: ");
    take_headcount(&target->voters, answer);
}

static void take_details(probe *target, const char *answer)
{
    static const char hex[] = "0123456789abcdefx";
    static const char reason_label[] = "\nReason: ";
    const char *reason = strstr(answer, reason_label);
    if (reason == NULL) {
        return;
    }
    reason += strlen(reason_label);
    snprintf(target->why.text, sizeof target->why.text, "%.*s", (int)strcspn(reason, "\n"), reason);
    find(answer, "\nFootprint: ", digits, target->footprint_bytes, sizeof target->footprint_bytes);
    find(answer, "\nLimit: ", digits, target->limit_bytes, sizeof target->limit_bytes);
    if (strstr(answer, "\nCheckpoint: 0x0\n") == NULL) {
        find(answer, "\nCheckpoint: ", hex, target->checkpoint, sizeof target->checkpoint);
        find(answer, "\nDigest: ", hex, target->digest, sizeof target->digest);
        target->agreed = strstr(answer, "\nAgreed: 1\n") != NULL;
    }
}

/* Leaves `at` on the address that answers. A silent one takes only its share of the time. */
static bool ask_each_address(word_target *at, char answer[ANSWER_BYTES], zab_reason *why)
{
    size_t left = 0;
    for (const struct addrinfo *each = at->address; each != NULL; each = each->ai_next) {
        left++;
    }
    for (; left > 0; left--, at->address = at->address->ai_next) {
        word_target one = *at;
        uint64_t start_us = now_us();
        if (start_us < at->deadline_us) {
            one.deadline_us = start_us + (at->deadline_us - start_us) / left;
        }
        if (ask_word(&one, "srvr", answer, why)) {
            return true;
        }
    }
    return false;
}

static void *examine(void *arg)
{
    probe *target = arg;
    char host[ZAB_ADDRESS_MAX];
    const char *port;
    struct addrinfo *found;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int error = split_address(target->address, host, &port)
                    ? getaddrinfo(host, port, &hints, &found)
                    : EAI_NONAME;
    if (error != 0) {
        snprintf(target->health, sizeof target->health, "unreachable: %s", gai_strerror(error));
        return NULL;
    }
    char answer[ANSWER_BYTES];
    zab_reason why = {""};
    word_target at = {.address = found,
                      .host = host,
                      .wrapper = target->wrapper,
                      .deadline_us = target->deadline_us};
    if (!ask_each_address(&at, answer, &why)) {
        snprintf(target->health, sizeof target->health, "unreachable: %.80s", why.text);
    } else {
        snprintf(target->health, sizeof target->health, "%s", judge(target, answer));
        /* ZooKeeper logs a warning for a word that it lacks, so it is spared where it is known. */
        bool may_be_zabd = *target->role == '\0' || strstr(answer, "-libzab-") != NULL;
        if (may_be_zabd && ask_word(&at, "zabs", answer, &why)) {
            take_health(target, answer);
            take_details(target, answer);
        }
        if (*target->id == '\0' && ask_word(&at, "conf", answer, &why)) {
            find(answer, "\nserverId=", digits, target->id, sizeof target->id);
        }
    }
    freeaddrinfo(found);
    return NULL;
}

bool probe_is_well(const probe *target)
{
    return strcmp(target->health, "ok") == 0;
}

void probe_forget(probe *target)
{
    probe blank = {0};
    memcpy(blank.address, target->address, sizeof blank.address);
    memcpy(blank.id, target->id, sizeof blank.id);
    *target = blank;
}

void probe_all(probe *probes, size_t count, uint64_t timeout_ms, const zab_wrapper *wrapper)
{
    pthread_t threads[SERVERS_MAX];
    size_t started = 0;
    for (probe *at = probes; at < probes + count; at++) {
        if (*at->health != '\0') {
            continue;
        }
        at->wrapper = wrapper;
        at->deadline_us = now_us() + timeout_ms * 1000;
        int error = pthread_create(&threads[started], NULL, examine, at);
        if (error != 0) {
            snprintf(at->health, sizeof at->health, "not asked: %s", strerror(error));
        }
        started += error == 0;
    }
    while (started > 0) {
        pthread_join(threads[--started], NULL);
    }
}
