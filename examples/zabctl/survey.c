/* The servers given are asked first, so that no session is awaited without a quorum. Then a session
 * reads the list of members, and they are asked.
 *
 * Nobody can know that an idle disk hangs. But to open the session is a write, so a member counts
 * as well only once it has flushed that. */
#include "survey.h"
#include "output.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    PROBE_PARTS = 3, /* of the time-out, as long as a session bears a silent server */
    ASK_AGAIN_US = 50000
};

static bool has_row(const survey *all, const char *address)
{
    for (const probe *at = all->rows; at < all->rows + all->count; at++) {
        if (strcasecmp(at->address, address) == 0) {
            return true;
        }
    }
    return false;
}

static int list_servers(survey *out, char *servers)
{
    static const char blanks[] = " \t\r\n";
    for (char *address; (address = strsep(&servers, ",")) != NULL;) {
        address += strspn(address, blanks);
        char *end = address + strcspn(address, blanks);
        bool is_one_word = end[strspn(end, blanks)] == '\0';
        if (is_one_word) {
            *end = '\0';
        }
        if (*address == '\0' || has_row(out, address)) {
            continue;
        }
        char host[ZAB_ADDRESS_MAX];
        const char *port;
        if (out->count == SERVERS_MAX || !is_one_word || !split_address(address, host, &port)) {
            return complain(EXIT_USAGE, SERVERS_SOURCE " takes up to %d of HOST:PORT, not \"%s\"",
                            SERVERS_MAX, address);
        }
        snprintf(out->rows[out->count++].address, ZAB_ADDRESS_MAX, "%s", address);
    }
    out->named_count = out->count;
    return out->count > 0 ? 0 : complain(EXIT_USAGE, SERVERS_SOURCE " names no HOST:PORT");
}

static uint64_t patience_ms(const request *asked)
{
    return asked->number[OPTION_TIMEOUT] / PROBE_PARTS;
}

/* A server that did not answer is not waited for twice. */
static void ask_again(survey *all, const request *asked)
{
    for (probe *at = all->rows; at < all->rows + all->count; at++) {
        if (at->has_answered) {
            probe_forget(at);
        }
    }
    probe_all(all->rows, all->count, patience_ms(asked), asked->wrapper);
}

/* A server whose disk hangs never opens the session, so each gets only a while, and then the next
 * is tried. */
static bool read_membership(const survey *all, const request *asked, membership *list)
{
    char address[ZAB_ADDRESS_MAX];
    request one = *asked;
    one.text[OPTION_SERVER] = address;
    one.open_limit_ms = patience_ms(asked);
    for (const probe *at = all->rows; at < all->rows + all->count; at++) {
        if (!probe_is_well(at)) {
            continue;
        }
        memcpy(address, at->address, sizeof address);
        int code = fetch_membership(&one, list);
        if (code != EXIT_TIMED_OUT && code != EXIT_UNREACHABLE) {
            return code == 0;
        }
    }
    return false;
}

/* Replaces the rows with the members, if the servers that serve know all their addresses. Returns
 * how many voters the ensemble has, or 0 unless each has a row. */
static size_t list_members(survey *out, const request *asked)
{
    const membership *list = &out->members;
    out->partial = true;
    if (!read_membership(out, asked, &out->members)) {
        out->members.count = 0;
        return 0;
    }
    probe rows[SERVERS_MAX] = {0};
    size_t voters = 0;
    /* A server line has only the plain port. */
    bool complete = list->count > 0 && asked->wrapper == NULL;
    for (size_t i = 0; i < list->count; i++) {
        complete = complete && *list->members[i].client != '\0';
        voters += !list->members[i].observer;
        memcpy(rows[i].address, list->members[i].client, sizeof rows[i].address);
        for (const probe *at = out->rows; at < out->rows + out->count; at++) {
            if (!at->has_answered && strcmp(at->address, rows[i].address) == 0) {
                rows[i] = *at;
            }
        }
        snprintf(rows[i].id, sizeof rows[i].id, "%" PRIu64, list->members[i].id);
    }
    if (complete) {
        memcpy(out->rows, rows, sizeof rows);
        out->count = list->count;
    }
    out->partial = out->count < list->count;
    if (out->partial) {
        note("showing %zu of %zu members: their server lines lack %s addresses, so name them "
             "all in --server",
             out->count, list->count, asked->wrapper != NULL ? "TLS" : "client");
    }
    return complete ? voters : 0;
}

static bool has_yet_to_flush(const probe *row, zab_zxid written)
{
    return probe_is_well(row) && row->voters.all != 0 && row->flushed < written;
}

static bool is_missed(const survey *all, const probe *row)
{
    uint64_t id = strtoull(row->id, NULL, 10);
    for (const probe *other = all->rows; other < all->rows + all->count; other++) {
        if (*row->id != '\0' && other->serves && headcount_misses(&other->voters, id)) {
            return true;
        }
    }
    return false;
}

/* Whether most of the members that answer serve. */
static bool has_service(const survey *all)
{
    size_t serving = 0;
    size_t answering = 0;
    for (const probe *at = all->rows; at < all->rows + all->count; at++) {
        serving += at->serves;
        answering += at->has_answered;
    }
    return 2 * serving > answering;
}

static zab_zxid find_written(const survey *all)
{
    zab_zxid written = 0;
    for (const probe *at = all->rows; at < all->rows + all->count; at++) {
        written = at->serves && at->zxid > written ? at->zxid : written;
    }
    return written;
}

/* Members answer at different instants, and hear of each other with a delay. So they are given a
 * while to flush what was written, and to agree on who is well. Whoever has not by then, is not.
 * That write may find a leader's disk hung, so an election that has begun since gets the while too.
 */
static void await_verdicts(survey *all, const request *asked, bool had_service)
{
    uint64_t deadline_us = now_us() + 1000 * patience_ms(asked);
    zab_zxid written = 0;
    for (;;) {
        written = written != 0 ? written : find_written(all);
        bool is_over = now_us() >= deadline_us;
        bool is_open = had_service && !has_service(all);
        for (probe *at = all->rows; at < all->rows + all->count; at++) {
            bool is_late = has_yet_to_flush(at, written);
            bool is_in_question = is_late || (probe_is_well(at) && is_missed(all, at));
            is_open |= is_in_question;
            if (is_in_question && is_over) {
                at->votes = false;
                snprintf(at->health, sizeof at->health, "%s",
                         is_late ? "behind: it has not flushed the latest writes"
                                 : "behind, or out of another member's reach");
            }
        }
        if (is_over || !is_open) {
            return;
        }
        usleep(ASK_AGAIN_US);
        ask_again(all, asked);
    }
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* `listed` is the number of voters if each has a row, and else 0. */
static headcount count_voters(const survey *all, size_t listed)
{
    /* ZooKeeper gives no view of its own, so there the rows are all that there is to count. */
    headcount count = {.all = listed, .counted = listed, .spare = listed};
    bool has_view = false;
    size_t voting = 0;
    for (const probe *at = all->rows; at < all->rows + all->count; at++) {
        voting += at->votes;
        if (at->serves && at->voters.all != 0 &&
            (!has_view || at->voters.missing_count > count.missing_count)) {
            count = at->voters;
            has_view = true;
        }
    }
    /* The rows may know better than any view, as of a disk that is not overdue yet. */
    for (const probe *at = all->rows; at < all->rows + all->count; at++) {
        bool is_unwell = at->serves && !at->votes && strcmp(at->role, "observer") != 0;
        if (is_unwell && !headcount_misses(&count, strtoull(at->id, NULL, 10))) {
            count.counted -= least(count.counted, 1);
        }
    }
    count.counted = listed != 0 ? least(count.counted, voting) : count.counted;
    size_t majority = count.all / 2 + 1;
    count.spare = least(count.spare, count.counted - least(majority, count.counted));
    return count;
}

int take_survey(survey *out, const request *asked)
{
    char servers[SERVERS_BYTES];
    request whole = without_chroot(asked, servers);
    *out = (survey){.count = 0};
    int code = list_servers(out, whole.text[OPTION_SERVER]);
    if (code != 0) {
        return code;
    }
    ask_again(out, asked);
    out->first = out->rows[0];
    bool had_service = has_service(out);
    size_t voters = list_members(out, asked);
    ask_again(out, asked);
    await_verdicts(out, asked, had_service);
    out->voters = count_voters(out, voters);
    return 0;
}
