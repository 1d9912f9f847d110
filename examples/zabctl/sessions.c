/* `sessions`. zabd lists them all for its super user. Anyone else, and anyone on ZooKeeper, learns
 * what the tree shows: the owners of the ephemerals that the caller may read. */
#include "client.h"
#include "columns.h"
#include "members.h"
#include "output.h"

#include <inttypes.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

enum { NUMBER_BYTES = 24 };

/* A session, or one of its ephemerals. Each text is empty if it is unknown. */
typedef struct item {
    uint64_t session;
    char timeout_ms[NUMBER_BYTES];
    char member[NUMBER_BYTES];
    char client[INET6_ADDRSTRLEN];
    char *path; /* NULL for the session itself */
} item;

typedef struct listing {
    item *items;
    size_t count;
    size_t room;
} listing;

static int add(listing *list, item added, const char *path, size_t size)
{
    if (list->count == list->room) {
        size_t room = 2 * list->room + 64;
        item *items = realloc(list->items, room * sizeof *items);
        if (items == NULL) {
            return fail(ZAB_ENOMEM, "sessions", NULL);
        }
        list->items = items;
        list->room = room;
    }
    if (path != NULL && (added.path = strndup(path, size)) == NULL) {
        return fail(ZAB_ENOMEM, "sessions", NULL);
    }
    list->items[list->count++] = added;
    return 0;
}

/* `session` is the one that the lines before have named, and a line may name the next. */
static int take_line(listing *list, item *session, const char *line, size_t size)
{
    if (*line == '/') {
        return add(list, *session, line, size);
    }
    if (*line == '+') {
        note("session 0x%" PRIx64 " has more ephemerals than are listed", session->session);
        return 0;
    }
    char text[4 * NUMBER_BYTES + INET6_ADDRSTRLEN];
    snprintf(text, sizeof text, "%.*s", (int)size, line);
    char *rest;
    item next = {.session = strtoull(text, &rest, 16)};
    int fields =
        sscanf(rest, " %23[0-9] %23[0-9-] %45s", next.timeout_ms, next.member, next.client);
    if (fields < 2 || next.session <= session->session) {
        return complain(EXIT_FAILURE, "sessions: the server's list is malformed");
    }
    if (strcmp(next.member, "-") == 0) {
        *next.member = '\0';
    }
    *session = next;
    return add(list, next, NULL, 0);
}

static int take_page(listing *list, item *session, const zab_result *page)
{
    const char *text = page->data;
    int code = 0;
    for (size_t at = 0; at < page->size && code == 0;) {
        const char *end = memchr(text + at, '\n', page->size - at);
        size_t size = end != NULL ? (size_t)(end - text) - at : page->size - at;
        code = take_line(list, session, text + at, size);
        at += size + 1;
    }
    return code;
}

static int take_znode(void *arg, const char *path, const zab_stat *stat)
{
    return stat->owner != 0 ? add(arg, (item){.session = stat->owner}, path, strlen(path)) : 0;
}

static int fetch(listing *list, client *link)
{
    item session = {0};
    for (;;) {
        char from[NUMBER_BYTES];
        int size = snprintf(from, sizeof from, "%" PRIx64, session.session + 1);
        zab_op op = {.type = ZAB_ADMIN, .path = "sessions", .data = from, .size = (size_t)size};
        zab_result *page = NULL;
        int error = zab_call(link->session, &op, &page);
        if (error == ZAB_OK && page == NULL) {
            error = ZAB_ENOMEM;
        }
        uint64_t before = session.session;
        int code = error == ZAB_OK ? take_page(list, &session, page) : 0;
        zab_result_free(page);
        if (error == ZAB_ENOAUTH || error == ZAB_EUNSUPPORTED) {
            note("showing the owners of the ephemerals in the tree; only zabd's super user is told "
                 "of all sessions and their clients");
            return walk_subtree(link, "/", take_znode, list);
        }
        if (error != ZAB_OK) {
            return client_fail(error, "sessions");
        }
        if (code != 0 || session.session == before || session.session == UINT64_MAX) {
            return code;
        }
    }
}

/* By session, and within one by path. */
static int compare(const void *one, const void *other)
{
    const item *a = one;
    const item *b = other;
    if (a->session != b->session) {
        return a->session < b->session ? -1 : 1;
    }
    return strcmp(a->path != NULL ? a->path : "", b->path != NULL ? b->path : "");
}

static bool is_last_of_session(const listing *list, size_t index)
{
    return index + 1 == list->count || list->items[index + 1].session != list->items[index].session;
}

static void print_json(const listing *list)
{
    begin_list(NULL);
    for (size_t i = 0; i < list->count; i++) {
        const item *at = &list->items[i];
        if (i == 0 || is_last_of_session(list, i - 1)) {
            begin_record(NULL);
            field_hex("id", at->session);
            field_digits("timeout_ms", at->timeout_ms);
            field_digits("member", at->member);
            field_text("client", *at->client != '\0' ? at->client : NULL);
            begin_list("ephemerals");
        }
        if (at->path != NULL) {
            field_text(NULL, at->path);
        }
        if (is_last_of_session(list, i)) {
            end_list();
            end_record();
        }
    }
    end_list();
}

/* Each ephemeral has a whole row, so that grep finds its owner. */
static void lay_out(const listing *list, columns *layout)
{
    columns_take_row(layout,
                     (const char *[]){"SESSION", "TIMEOUT", "MEMBER", "CLIENT", "EPHEMERAL", NULL});
    for (size_t i = 0; i < list->count; i++) {
        const item *at = &list->items[i];
        char id[NUMBER_BYTES];
        snprintf(id, sizeof id, "0x%" PRIx64, at->session);
        if (at->path != NULL || is_last_of_session(list, i)) {
            columns_take_row(layout, (const char *[]){id, at->timeout_ms, at->member, at->client,
                                                      at->path != NULL ? at->path : "", NULL});
        }
    }
}

static void print(listing *list)
{
    if (list->count > 0) {
        qsort(list->items, list->count, sizeof *list->items, compare);
    }
    if (output_json) {
        print_json(list);
        return;
    }
    columns layout = {.prints = false};
    lay_out(list, &layout);
    layout.prints = true;
    lay_out(list, &layout);
}

int run_sessions(const request *asked)
{
    char servers[SERVERS_BYTES];
    request whole = without_chroot(asked, servers);
    client link;
    listing list = {0};
    int code = client_open(&link, &whole);
    if (code == 0) {
        code = fetch(&list, &link);
    }
    client_close(&link);
    if (code == 0 || (code == EXIT_FORBIDDEN && list.count > 0)) {
        print(&list);
    }
    for (size_t i = 0; i < list.count; i++) {
        free(list.items[i].path);
    }
    free(list.items);
    return code;
}
