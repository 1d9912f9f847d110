/* ACLs, in the notation of ZooKeeper's shell. */
#include "client.h"
#include "output.h"

#include <string.h>

static const char letters[] = "cdrwa";
static const uint32_t bits[] = {ZAB_MAY_CREATE, ZAB_MAY_DELETE, ZAB_MAY_READ, ZAB_MAY_WRITE,
                                ZAB_MAY_ADMIN};

int parse_acl(acl_list *list, char *text)
{
    for (char *entry; (entry = strsep(&text, ",")) != NULL;) {
        char *first = strchr(entry, ':'); /* an id may hold colons */
        char *last = strrchr(entry, ':');
        if (first == last || last[1 + strspn(last + 1, letters)] != '\0') {
            return complain(EXIT_USAGE, "\"%s\" is not SCHEME:ID:PERMISSIONS, with letters of %s",
                            entry, letters);
        }
        if (list->count == ZAB_ACL_MAX) {
            return complain(EXIT_USAGE, "an ACL has at most %d entries", ZAB_ACL_MAX);
        }
        *first = *last = '\0';
        zab_acl *added = &list->entries[list->count++];
        *added = (zab_acl){.scheme = entry, .id = first + 1};
        for (size_t i = 0; letters[i] != '\0'; i++) {
            added->permissions |= strchr(last + 1, letters[i]) != NULL ? bits[i] : 0;
        }
    }
    return 0;
}

static void show_acl(const zab_result *result)
{
    begin_list(NULL);
    for (const zab_acl *at = result->acl; at < result->acl + result->acl_count; at++) {
        char permissions[sizeof letters] = "";
        for (size_t i = 0; letters[i] != '\0'; i++) {
            if (at->permissions & bits[i]) {
                permissions[strlen(permissions)] = letters[i];
            }
        }
        if (output_json) {
            begin_record(NULL);
            field_text("scheme", at->scheme);
            field_text("id", at->id);
            field_text("permissions", permissions);
            end_record();
        } else {
            put_text(at->scheme);
            putchar(':');
            put_text(at->id);
            printf(":%s\n", permissions);
        }
    }
    end_list();
}

int run_getacl(const request *asked)
{
    return call_once(asked, (zab_op){.type = ZAB_GET_ACL, .path = asked->words[0]}, show_acl);
}

int run_setacl(const request *asked)
{
    acl_list acl = {.count = 0};
    for (size_t i = 1; i < asked->count; i++) {
        if (parse_acl(&acl, asked->words[i]) != 0) {
            return EXIT_USAGE;
        }
    }
    zab_op op = {
        .type = ZAB_SET_ACL, .path = asked->words[0], .acl = acl.entries, .acl_count = acl.count};
    return call_once(asked, op, NULL);
}
