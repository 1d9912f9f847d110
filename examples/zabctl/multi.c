/* `multi`: one transaction, from lines that are written as the commands on one znode are. All of
 * the input is read and checked before anything is sent. */
#include "client.h"
#include "output.h"
#include "quoting.h"

#include <stdlib.h>
#include <string.h>

typedef struct transaction {
    zab_op ops[ZAB_MULTI_MAX];
    size_t lines[ZAB_MULTI_MAX]; /* of the input, from 1 */
    size_t count;
} transaction;

static const struct step {
    const char *name;
    const char *synopsis;
    size_t least; /* operands */
    size_t most;
    zab_op_type type;
} steps[] = {{"check", "[--if-version N] PATH", 1, 1, ZAB_CHECK},
             {"create", "[--sequential] [--container] [--ttl MS] [--acl ACL] PATH [VALUE]", 1, 2,
              ZAB_CREATE},
             {"set", "[--if-version N] PATH VALUE", 2, 2, ZAB_SET_DATA},
             {"rm", "[--if-version N] PATH", 1, 1, ZAB_DELETE},
             {0}};

static int check_step(const struct step *step, const request *asked)
{
    for (option common = 0; common <= OPTION_VERSION; common++) {
        if (given(asked, common)) {
            return complain(EXIT_USAGE, "zabctl's own options belong on its command line");
        }
    }
    if (check_options(asked, step->name, step->synopsis) != 0) {
        return EXIT_USAGE;
    }
    if (asked->count < step->least || asked->count > step->most) {
        return complain(EXIT_USAGE, "write %s %s", step->name, step->synopsis);
    }
    return check_path(asked);
}

/* The operation gets a copy of the ACL, which lasts as long as the program. */
static int take_create_options(const request *asked, zab_op *op)
{
    acl_list acl = {.count = 0};
    int code = describe_create(asked, op, &acl);
    op->acl = NULL;
    if (code != 0 || acl.count == 0) {
        return code;
    }
    zab_acl *copy = malloc(acl.count * sizeof *copy);
    if (copy == NULL) {
        return fail(ZAB_ENOMEM, "multi", NULL);
    }
    op->acl = memcpy(copy, acl.entries, acl.count * sizeof *copy);
    return 0;
}

static int take_step(word_list *line, zab_op *op)
{
    const struct step *step = steps;
    while (step->name != NULL && strcmp(step->name, line->words[0]) != 0) {
        step++;
    }
    if (step->name == NULL) {
        return complain(EXIT_USAGE, "\"%s\" is none of check, create, set and rm", line->words[0]);
    }
    char *arguments[WORDS_MAX]; /* a copy, since they are reordered */
    memcpy(arguments, line->words + 1, line->count * sizeof *arguments);
    request asked;
    if (parse_arguments(&asked, arguments) != 0 || check_step(step, &asked) != 0) {
        return EXIT_USAGE;
    }
    *op = (zab_op){.type = step->type, .path = asked.words[0]};
    op->data = step->type == ZAB_CREATE ? "" : NULL;
    for (size_t i = 0; i < line->count; i++) {
        if (line->words[i] == asked.words[1]) {
            op->data = line->words[i];
            op->size = line->sizes[i];
        } else if (strlen(line->words[i]) != line->sizes[i]) {
            return complain(EXIT_USAGE, "only a value may hold a zero byte");
        }
    }
    take_condition(&asked, op);
    return step->type == ZAB_CREATE ? take_create_options(&asked, op) : 0;
}

static int take_line(transaction *all, char *text, size_t size, size_t number)
{
    word_list line;
    int code = split_words(&line, text, size);
    if (code != 0 || line.count == 0) {
        return code;
    }
    if (all->count == ZAB_MULTI_MAX) {
        return complain(EXIT_USAGE, "a transaction has at most %d steps", ZAB_MULTI_MAX);
    }
    all->lines[all->count] = number;
    return take_step(&line, &all->ops[all->count++]);
}

/* The operations point into memory that lasts as long as the program. */
static int read_transaction(transaction *all)
{
    /* An escape takes four bytes for one. */
    static char input[4 * ZAB_REQUEST_MAX + 1];
    size_t size = fread(input, 1, sizeof input, stdin);
    if (ferror(stdin)) {
        return fail_system("read", "standard input");
    }
    if (size == sizeof input) {
        return complain(EXIT_USAGE, "a transaction has at most %d bytes", ZAB_REQUEST_MAX);
    }
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    size_t mark_size = strlen(byte_order_mark);
    size_t at = memcmp(input, byte_order_mark, mark_size) == 0 ? mark_size : 0;
    for (size_t number = 1; at < size; number++) {
        const char *end = memchr(input + at, '\n', size - at);
        size_t length = end != NULL ? (size_t)(end - input) - at : size - at;
        int code = take_line(all, input + at, length, number);
        if (code != 0) {
            return complain(code, "in line %zu; nothing was sent", number);
        }
        at += length + 1;
    }
    return all->count > 0 ? 0 : complain(EXIT_USAGE, "standard input has no step");
}

static void show_results(const transaction *all, const zab_result *whole)
{
    begin_list(NULL);
    for (size_t i = 0; i < whole->result_count; i++) {
        const zab_result *result = &whole->results[i];
        bool is_create = all->ops[i].type == ZAB_CREATE;
        if (output_json) {
            begin_record(NULL);
            field_text("path", is_create ? result->path : all->ops[i].path);
            if (is_create || all->ops[i].type == ZAB_SET_DATA) {
                put_stat("stat", &result->stat);
            }
            end_record();
        } else if (is_create) {
            field_text(NULL, result->path);
        }
    }
    end_list();
}

/* Names the step that failed, if the server got as far as the steps. */
static int explain_failure(const transaction *all, const zab_result *whole, int error)
{
    for (size_t i = 0; whole != NULL && i < whole->result_count; i++) {
        if (whole->results[i].error == error) {
            zab_reason subject;
            snprintf(subject.text, sizeof subject.text, "nothing was changed: line %zu: %s",
                     all->lines[i], all->ops[i].path);
            return client_fail(error, subject.text);
        }
    }
    if (error == ZAB_ETOOBIG) {
        return client_fail(error, "nothing was changed: a path, or the whole transaction");
    }
    return client_fail(error, "multi");
}

static int commit(client *link, const transaction *all)
{
    zab_op multi = {.type = ZAB_MULTI, .ops = all->ops, .op_count = all->count};
    zab_result *whole = NULL;
    int error = zab_call(link->session, &multi, &whole);
    int code = 0;
    if (error != ZAB_OK) {
        code = explain_failure(all, whole, error);
    } else if (whole == NULL) {
        code = complain(EXIT_FAILURE, "multi: done, but out of memory");
    } else {
        show_results(all, whole);
    }
    zab_result_free(whole);
    return code;
}

int run_multi(const request *asked)
{
    static transaction all;
    client link = {0};
    int code = read_transaction(&all);
    if (code == 0 && (code = client_open(&link, asked)) == 0) {
        code = commit(&link, &all);
    }
    client_close(&link);
    return code;
}
