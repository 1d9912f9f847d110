/* Listing and changing the members, and handing the lead over. */
#include "members.h"
#include "client.h"
#include "examples/server_line.h"
#include "output.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_BYTES = 1024 };

static const zab_op get_config = {.type = ZAB_GET_DATA, .path = "/zookeeper/config"};

request without_chroot(const request *asked, char servers[SERVERS_BYTES])
{
    const char *all = asked->text[OPTION_SERVER];
    snprintf(servers, SERVERS_BYTES, "%.*s", (int)strcspn(all, "/"), all);
    request copy = *asked;
    copy.text[OPTION_SERVER] = servers;
    return copy;
}

static bool stands_for_any(const char *host)
{
    return host == NULL || strcmp(host, "0.0.0.0") == 0 ||
           (host[0] == '[' && host[1 + strspn(host + 1, "0:")] == ']');
}

/* A member that takes clients on any address is reached at the host of its peer address. */
static void parse_addresses(member *out, char *text)
{
    out->observer = strstr(text, ":observer") != NULL;
    server_line line = server_line_split(text);
    snprintf(out->peer, sizeof out->peer, "%s%s%s", line.host, line.port != NULL ? ":" : "",
             line.port != NULL ? line.port : "");
    if (line.client_port != NULL) {
        snprintf(out->client, sizeof out->client, "%s:%s",
                 stands_for_any(line.client_host) ? line.host : line.client_host, line.client_port);
    }
}

static void parse_membership(membership *list, const char *text, size_t size)
{
    *list = (membership){0};
    for (size_t at = 0; at < size;) {
        const char *end = memchr(text + at, '\n', size - at);
        size_t length = end != NULL ? (size_t)(end - text) - at : size - at;
        char line[LINE_BYTES];
        snprintf(line, sizeof line, "%.*s", (int)length, text + at);
        at += length + 1;
        char *value = line;
        const char *key = strsep(&value, "=");
        uint64_t id;
        if (value != NULL && strcmp(key, "version") == 0) {
            list->version = strtoull(value, NULL, 16);
        } else if (value != NULL && strncmp(key, "server.", strlen("server.")) == 0 &&
                   parse_number(key + strlen("server."), 0, INT64_MAX, &id) &&
                   list->count < SERVERS_MAX) {
            list->members[list->count].id = id;
            parse_addresses(&list->members[list->count++], value);
        }
    }
}

int fetch_membership(const request *asked, membership *list)
{
    client link;
    zab_result *result = NULL;
    int code = client_open(&link, asked);
    if (code == 0 && (code = client_call(&link, &get_config, &result)) == 0) {
        parse_membership(list, result->data, result->size);
    }
    zab_result_free(result);
    client_close(&link);
    return code;
}

static void show_members(const zab_result *result)
{
    const char *text = result->data;
    if (!output_json) {
        put_escaped(stdout, text, result->size, "\n");
        fputs(result->size > 0 && text[result->size - 1] != '\n' ? "\n" : "", stdout);
        return;
    }
    membership list;
    parse_membership(&list, text, result->size);
    begin_record(NULL);
    field_hex("version", list.version);
    begin_list("members");
    for (const member *at = list.members; at < list.members + list.count; at++) {
        begin_record(NULL);
        field_number("id", (int64_t)at->id);
        field_text("role", at->observer ? "observer" : "participant");
        field_text("peer", at->peer);
        field_text("client", *at->client != '\0' ? at->client : NULL);
        end_record();
    }
    end_list();
    end_record();
}

int run_members(const request *asked)
{
    char servers[SERVERS_BYTES];
    request whole = without_chroot(asked, servers);
    return call_once(&whole, get_config, show_members);
}

/* Sends a line for each operand, after `sign`. The server judges them. */
static int change(const request *asked, const char *sign)
{
    static char lines[2 * SERVERS_MAX * LINE_BYTES];
    size_t size = 0;
    for (char **word = asked->words; *word != NULL; word++) {
        if (strpbrk(*word, "\r\n") != NULL) {
            return complain(EXIT_USAGE, "\"%s\" is more than one line", *word);
        }
        size += (size_t)snprintf(lines + size, sizeof lines - size, "%s%s\n", sign, *word);
        if (size >= sizeof lines) {
            return complain(EXIT_USAGE, "a change has fewer than %zu bytes", sizeof lines);
        }
    }
    zab_op op = {.type = ZAB_ADMIN, .path = "change", .data = lines, .size = size};
    return call_once(asked, op, show_members);
}

int run_members_add(const request *asked)
{
    return change(asked, "+");
}

int run_members_remove(const request *asked)
{
    return change(asked, "-");
}

int run_members_change(const request *asked)
{
    return change(asked, "");
}

int run_hand_over(const request *asked)
{
    const char *id = asked->words[0];
    zab_op op = {.type = ZAB_ADMIN, .path = "hand-over", .data = id, .size = strlen(id)};
    return call_once(asked, op, NULL);
}
