/* The commands on one znode. */
#include "client.h"
#include "output.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void show_children(const zab_result *result)
{
    begin_list(NULL);
    for (size_t i = 0; i < result->child_count; i++) {
        field_text(NULL, result->children[i]);
    }
    end_list();
}

int run_ls(const request *asked)
{
    return call_once(asked, (zab_op){.type = ZAB_GET_CHILDREN, .path = asked->words[0]},
                     show_children);
}

void put_stat(const char *name, const zab_stat *stat)
{
    begin_record(name);
    field_hex("czxid", stat->czxid);
    field_hex("mzxid", stat->mzxid);
    field_hex("pzxid", stat->pzxid);
    field_number("ctime_ms", stat->ctime_ms);
    field_number("mtime_ms", stat->mtime_ms);
    field_number("version", stat->version);
    field_number("cversion", stat->cversion);
    field_number("aversion", stat->aversion);
    field_number("data_size", stat->data_size);
    field_number("child_count", stat->child_count);
    field_hex("owner", stat->owner);
    end_record();
}

static void show_stat(const zab_result *result)
{
    put_stat(NULL, &result->stat);
}

int run_stat(const request *asked)
{
    return call_once(asked, (zab_op){.type = ZAB_EXISTS, .path = asked->words[0]}, show_stat);
}

static void show_value(const zab_result *result)
{
    const char *bytes = result->data;
    if (output_json) {
        begin_record(NULL);
        field_value(bytes, result->size);
        put_stat("stat", &result->stat);
        end_record();
    } else if (result->size > 0 && isatty(STDOUT_FILENO)) {
        put_escaped(stdout, bytes, result->size, "\n\t");
        fputs(bytes[result->size - 1] != '\n' ? "\n" : "", stdout);
    } else if (result->size > 0) {
        fwrite(bytes, 1, result->size, stdout);
    }
}

int run_get(const request *asked)
{
    return call_once(asked, (zab_op){.type = ZAB_GET_DATA, .path = asked->words[0]}, show_value);
}

/* Gives `op` the second operand, or `otherwise`. "-" is standard input, unless it follows "--". */
static int take_value(const request *asked, const char *otherwise, zab_op *op)
{
    static char input[ZAB_DATA_MAX + 1];
    const char *word = asked->count > 1 ? asked->words[1] : otherwise;
    if (strcmp(word, "-") != 0 || (asked->count > 1 && asked->plain_count < 2)) {
        op->data = word;
        op->size = strlen(word);
        return 0;
    }
    op->data = input;
    op->size = fread(input, 1, sizeof input, stdin);
    if (ferror(stdin)) {
        return fail_system("read", "standard input");
    }
    if (op->size > ZAB_DATA_MAX) {
        return complain(EXIT_FAILURE, "a value has at most %d bytes", ZAB_DATA_MAX);
    }
    return 0;
}

int run_set(const request *asked)
{
    zab_op op = {.type = ZAB_SET_DATA, .path = asked->words[0]};
    int code = take_value(asked, "-", &op);
    return code != 0 ? code : call_once(asked, op, output_json ? show_stat : NULL);
}

/* Looks first, because a parent that exists may lie in a znode that forbids creating it. */
static int create_parents(client *link, const zab_op *child)
{
    char *path = strdup(child->path);
    if (path == NULL) {
        return fail(ZAB_ENOMEM, child->path, NULL);
    }
    zab_op look = {.type = ZAB_EXISTS, .path = path};
    zab_op make = {.type = ZAB_CREATE,
                   .path = path,
                   .data = "",
                   .acl = child->acl,
                   .acl_count = child->acl_count};
    int code = 0;
    for (char *end = strchr(path + 1, '/'); end != NULL && code == 0; end = strchr(end + 1, '/')) {
        *end = '\0';
        if (zab_call(link->session, &look, NULL) == ZAB_ENONODE) {
            int error = zab_call(link->session, &make, NULL);
            code = error == ZAB_OK || error == ZAB_EEXISTS ? 0 : client_fail(error, path);
        }
        *end = '/';
    }
    free(path);
    return code;
}

static int create(client *link, const zab_op *op, bool with_parents)
{
    zab_result *got = NULL;
    int error = zab_call(link->session, op, &got);
    zab_result *result = NULL;
    int code;
    if (error == ZAB_ENONODE && with_parents) {
        zab_result_free(got);
        code = create_parents(link, op);
        if (code == 0) {
            code = client_call(link, op, &result);
        }
    } else {
        code = client_conclude(op, error, got, &result);
    }
    if (code == 0 && result != NULL) {
        begin_record(NULL);
        field_text(output_json ? "path" : NULL, result->path);
        if (output_json) {
            put_stat("stat", &result->stat);
        }
        end_record();
    }
    zab_result_free(result);
    return code;
}

int describe_create(const request *asked, zab_op *op, acl_list *acl)
{
    if (given(asked, OPTION_CONTAINER) &&
        (given(asked, OPTION_TTL) || given(asked, OPTION_SEQUENTIAL))) {
        return complain(EXIT_USAGE, "--container goes with neither --ttl nor --sequential");
    }
    op->ttl_ms = asked->number[OPTION_TTL];
    op->flags |= given(asked, OPTION_SEQUENTIAL) ? ZAB_SEQUENTIAL : 0;
    op->flags |= given(asked, OPTION_CONTAINER) ? ZAB_CONTAINER : 0;
    int code = given(asked, OPTION_ACL) ? parse_acl(acl, asked->text[OPTION_ACL]) : 0;
    op->acl = acl->count > 0 ? acl->entries : NULL;
    op->acl_count = acl->count;
    return code;
}

int run_create(const request *asked)
{
    zab_op op = {.type = ZAB_CREATE, .path = asked->words[0]};
    acl_list acl = {.count = 0};
    int code = describe_create(asked, &op, &acl);
    if (code != 0 || (code = take_value(asked, "", &op)) != 0) {
        return code;
    }
    client link;
    code = client_open(&link, asked);
    if (code == 0) {
        code = create(&link, &op, given(asked, OPTION_PARENTS));
    }
    client_close(&link);
    return code;
}
