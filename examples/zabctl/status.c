/* `status`. The servers given are asked first, so that no session is awaited without a quorum. */
#include "members.h"
#include "output.h"
#include "probe.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { PROBE_PARTS = 3 }; /* of the time-out, as long as a session bears a silent server */

#define COLUMNS "  %-10s  %-17s %-6s %-18s %-17s %-6s %-14s %s" /* those after the address */

typedef struct table {
    probe rows[SERVERS_MAX];
    size_t count;
    bool partial; /* there may be members that it lacks */
} table;

static int list_servers(table *out, char *servers)
{
    for (const char *address; (address = strsep(&servers, ", \t")) != NULL;) {
        if (*address == '\0') {
            continue;
        }
        char host[ZAB_ADDRESS_MAX];
        const char *port;
        if (out->count == SERVERS_MAX || !split_address(address, host, &port)) {
            return complain(EXIT_USAGE, "--server takes up to %d of HOST:PORT, not \"%s\"",
                            SERVERS_MAX, address);
        }
        snprintf(out->rows[out->count++].address, ZAB_ADDRESS_MAX, "%s", address);
    }
    return out->count > 0 ? 0 : complain(EXIT_USAGE, "--server names no HOST:PORT");
}

/* Replaces the rows with the members, if the servers that serve know all their addresses. */
static void list_members(table *out, const request *asked)
{
    char servers[SERVERS_BYTES];
    size_t size = 0;
    for (const probe *at = out->rows; at < out->rows + out->count; at++) {
        if (at->serves) {
            size += (size_t)snprintf(servers + size, sizeof servers - size, "%s%s",
                                     size > 0 ? "," : "", at->address);
        }
    }
    request serving = *asked;
    serving.text[OPTION_SERVER] = servers;
    membership list;
    out->partial = true;
    if (size == 0 || fetch_membership(&serving, &list) != 0) {
        return;
    }
    table members = {.count = list.count};
    /* A server line has only the plain port. */
    bool complete = list.count > 0 && asked->wrapper == NULL;
    for (size_t i = 0; i < list.count; i++) {
        probe *row = &members.rows[i];
        complete = complete && *list.members[i].client != '\0';
        memcpy(row->address, list.members[i].client, sizeof row->address);
        for (const probe *at = out->rows; at < out->rows + out->count; at++) {
            if (!at->serves && strcmp(at->address, row->address) == 0) {
                *row = *at; /* not to wait for it twice */
            }
        }
        snprintf(row->id, sizeof row->id, "%" PRIu64, list.members[i].id);
    }
    if (complete) {
        *out = members;
    } else if ((out->partial = out->count < list.count)) {
        note("showing %zu of %zu members: their server lines lack %s addresses, so name them "
             "all in --server",
             out->count, list.count, asked->wrapper != NULL ? "TLS" : "client");
    }
}

static bool leads(const probe *row)
{
    return strcmp(row->role, "leader") == 0 || strcmp(row->role, "standalone") == 0;
}

/* Of a row in an earlier epoch, only the part in the leader's epoch is known. */
static uint64_t lag_of(const probe *row, const probe *leader)
{
    if (row->zxid >= leader->zxid) {
        return 0;
    }
    return row->zxid >> 32 == leader->zxid >> 32 ? leader->zxid - row->zxid
                                                 : leader->zxid & UINT32_MAX;
}

static void field_digits(const char *name, const char *digits)
{
    if (*digits != '\0') {
        field_number(name, strtoll(digits, NULL, 10));
    } else {
        field_text(name, NULL);
    }
}

static const char *or_else(const char *text, const char *otherwise)
{
    return *text != '\0' ? text : otherwise;
}

static void print_json_row(const probe *row, const char *zxid, const char *lag)
{
    begin_record(NULL);
    field_digits("id", row->id);
    field_text("address", row->address);
    field_text("role", or_else(row->role, NULL));
    field_text("zxid", or_else(zxid, NULL));
    field_digits("lag", lag);
    field_text("digest", or_else(row->digest, NULL));
    field_text("checkpoint", or_else(row->checkpoint, NULL));
    if (*row->digest != '\0') {
        field_flag("agreed", row->agreed);
    } else {
        field_text("agreed", NULL);
    }
    field_digits("footprint_bytes", row->footprint_bytes);
    field_digits("limit_bytes", row->limit_bytes);
    field_text("health", row->health);
    field_text("reason", or_else(row->why.text, NULL));
    end_record();
}

static void print_text_row(const probe *row, const char *zxid, const char *lag, int address_width)
{
    const double mebibyte = 1 << 20;
    char size[64] = "-";
    if (*row->limit_bytes != '\0') {
        snprintf(size, sizeof size, "%.1f/%.1f", strtod(row->footprint_bytes, NULL) / mebibyte,
                 strtod(row->limit_bytes, NULL) / mebibyte);
    }
    const char *agreed = row->agreed ? "yes" : "no";
    printf("%-3s ", or_else(row->id, "-"));
    put_text(row->address);
    printf("%*s" COLUMNS, address_width - (int)strlen(row->address), "", or_else(row->role, "-"),
           or_else(zxid, "-"), or_else(lag, "-"), or_else(row->digest, "-"),
           or_else(row->checkpoint, "-"), *row->digest != '\0' ? agreed : "-", size, row->health);
    if (*row->why.text != '\0') {
        fputs(": ", stdout);
        put_text(row->why.text);
    }
    putchar('\n');
}

static void print_row(const probe *row, const probe *leader, int address_width)
{
    char zxid[24] = "";
    char lag[24] = "";
    if (*row->role != '\0') {
        snprintf(zxid, sizeof zxid, "0x%" PRIx64, row->zxid);
    }
    if (*row->role != '\0' && leader != NULL) {
        snprintf(lag, sizeof lag, "%" PRIu64, lag_of(row, leader));
    }
    if (output_json) {
        print_json_row(row, zxid, lag);
    } else {
        print_text_row(row, zxid, lag, address_width);
    }
}

static int report(const table *all)
{
    const probe *leader = NULL;
    size_t leaders = 0;
    size_t serving = 0;
    int width = (int)strlen("ADDRESS");
    for (const probe *at = all->rows; at < all->rows + all->count; at++) {
        leader = leads(at) && (leader == NULL || at->zxid > leader->zxid) ? at : leader;
        leaders += leads(at);
        serving += at->serves;
        width = (int)strlen(at->address) > width ? (int)strlen(at->address) : width;
    }
    if (!output_json) {
        printf("%-3s %-*s" COLUMNS "\n", "ID", width, "ADDRESS", "ROLE", "ZXID", "LAG", "DIGEST",
               "CHECKPOINT", "AGREED", "MIB/LIMIT", "HEALTH");
    }
    begin_list(NULL);
    for (const probe *at = all->rows; at < all->rows + all->count; at++) {
        print_row(at, leader, width);
    }
    end_list();
    fflush(stdout);
    if (serving < all->count) {
        return complain(serving == 0 ? EXIT_UNREACHABLE : EXIT_DEGRADED, "%zu of %zu serve",
                        serving, all->count);
    }
    if (leaders > 1 || (leaders == 0 && !all->partial)) {
        return complain(EXIT_DEGRADED, "%zu of them lead", leaders);
    }
    return 0;
}

int run_status(const request *asked)
{
    char servers[SERVERS_BYTES];
    request whole = without_chroot(asked, servers);
    uint64_t timeout_ms = asked->number[OPTION_TIMEOUT] / PROBE_PARTS;
    table all = {.count = 0};
    int code = list_servers(&all, whole.text[OPTION_SERVER]);
    if (code != 0) {
        return code;
    }
    probe_all(all.rows, all.count, timeout_ms, asked->wrapper);
    list_members(&all, asked);
    probe_all(all.rows, all.count, timeout_ms, asked->wrapper);
    return report(&all);
}
