/* zabctl's one session: its credential, its opening, and the wording of its failures. It syncs
 * as it opens, so a command sees every write that had completed before it started. */
#include "client.h"
#include "output.h"

#include "examples/secret_file.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { CLOSE_GRACE_MS = 2000 };

/* Trouble with one server matters only if the command then fails, so it is kept until then. */
static pthread_mutex_t trouble_lock = PTHREAD_MUTEX_INITIALIZER;
static zab_reason trouble;
static zab_log_level trouble_level;

static void keep_trouble(void *arg, zab_log_level level, const char *line)
{
    (void)arg;
    pthread_mutex_lock(&trouble_lock);
    bool is_trouble = strstr(line, "`size` is 0") == NULL; /* an empty value is meant here */
    if (is_trouble && level >= trouble_level) {
        trouble_level = level;
        snprintf(trouble.text, sizeof trouble.text, "%s", line);
    }
    pthread_mutex_unlock(&trouble_lock);
}

int client_fail(int error, const char *subject)
{
    static const char bad_path[] = "not a valid path for this: a name cannot be \".\" or \"..\", "
                                   "or have bad UTF-8 or a control, "
                                   "private or emoji character; / and /zookeeper cannot be deleted";
    char reason[2 * sizeof trouble.text] = "";
    pthread_mutex_lock(&trouble_lock);
    if (*trouble.text != '\0' && (error == ZAB_EUNAVAILABLE || error == ZAB_EUNKNOWN ||
                                  error == ZAB_ETOOBIG || error == ZAB_EAUTHFAILED)) {
        snprintf(reason, sizeof reason, "%s (%s)", zab_error_text(error), trouble.text);
    }
    pthread_mutex_unlock(&trouble_lock);
    return fail(error, subject, error == ZAB_EINVAL ? bad_path : reason);
}

int read_credential(const request *asked, char credential[CREDENTIAL_MAX + 2])
{
    const char *source = asked->text[OPTION_AUTH_FILE];
    size_t size;
    if (source != NULL) {
        secret_file_risk risk = secret_file_check(source);
        if (risk.is_fatal) {
            return complain(EXIT_USAGE, "%s: %s", source, risk.text);
        }
        if (risk.text != NULL) {
            note("%s: %s", source, risk.text);
        }
        FILE *file = fopen(source, "re");
        if (file == NULL) {
            return fail_system("open", source);
        }
        size = fread(credential, 1, CREDENTIAL_MAX + 1, file);
        int code = ferror(file) ? fail_system("read", source) : 0;
        fclose(file);
        if (code != 0) {
            return code;
        }
    } else {
        source = "ZABCTL_AUTH";
        const char *value = getenv(source);
        snprintf(credential, CREDENTIAL_MAX + 2, "%s", value != NULL ? value : "");
        if ((size = strlen(credential)) == 0) {
            return 0;
        }
    }
    credential[size] = '\0';
    size_t line = strcspn(credential, "\r\n");
    if (size > CREDENTIAL_MAX || line + strspn(credential + line, "\r\n") != size ||
        memchr(credential, ':', line) == NULL) {
        return complain(EXIT_USAGE, "%s must hold one line, user:password, of at most %d bytes",
                        source, CREDENTIAL_MAX);
    }
    credential[line] = '\0';
    /* An editor's mark would become part of the name, and the scheme digest takes any name. */
    size_t mark = strlen(BYTE_ORDER_MARK);
    if (strncmp(credential, BYTE_ORDER_MARK, mark) == 0) {
        memmove(credential, credential + mark, line - mark + 1);
    }
    return 0;
}

int client_open(client *link, const request *asked)
{
    static const zab_env env = {.size = sizeof env, .log = keep_trouble};
    *link = (client){0};
    char credential[CREDENTIAL_MAX + 2] = "";
    int code = read_credential(asked, credential);
    if (code != 0) {
        return code;
    }
    if (given(asked, OPTION_SASL) && *credential == '\0') {
        return complain(EXIT_USAGE, "--sasl needs user:password in --auth-file or ZABCTL_AUTH");
    }
    const char *servers = asked->text[OPTION_SERVER];
    zab_options options = {
        .size = sizeof options, .servers = servers, .env = &env, .wrapper = asked->wrapper};
    zab_reason why = {""};
    int error = zab_open(&options, &link->node, &why);
    if (error != ZAB_OK) {
        return fail(error, SERVERS_SOURCE, why.text);
    }
    zab_session_options wishes = {.size = sizeof wishes,
                                  .timeout_ms = (uint32_t)asked->number[OPTION_TIMEOUT]};
    error = zab_session_open(link->node, &wishes, &link->session);
    if (error == ZAB_OK && *credential != '\0') {
        zab_op proof = {.type = ZAB_AUTH,
                        .path = given(asked, OPTION_SASL) ? "sasl" : "digest",
                        .data = credential,
                        .size = strlen(credential)};
        /* A credential takes no deadline, so with a limit only the sync behind it is awaited. */
        error = asked->open_limit_ms != 0 ? zab_submit(link->session, &proof, NULL, NULL)
                                          : zab_call(link->session, &proof, NULL);
    }
    if (error == ZAB_OK) {
        zab_op sync = {.type = ZAB_SYNC, .timeout_ms = asked->open_limit_ms};
        error = zab_call(link->session, &sync, NULL);
    }
    return error == ZAB_OK ? 0 : client_fail(error, servers);
}

void client_close(client *link)
{
    zab_close(link->node, CLOSE_GRACE_MS);
}

int client_conclude(const zab_op *op, int error, zab_result *got, zab_result **result)
{
    if (error == ZAB_OK && result != NULL) {
        *result = got;
        return got != NULL ? 0 : complain(EXIT_FAILURE, "%s: done, but out of memory", op->path);
    }
    int code = 0;
    if (error != ZAB_OK && op->type == ZAB_ADMIN && got != NULL && got->size > 0) {
        zab_reason why;
        snprintf(why.text, sizeof why.text, "%.*s", (int)got->size, (const char *)got->data);
        code = fail(error, op->path, why.text);
    } else if (error == ZAB_EUNSUPPORTED && op->type == ZAB_ADMIN) {
        code = fail(error, op->path, "not supported by this server; it needs zabd");
    } else if (error != ZAB_OK) {
        code = client_fail(error, op->path);
    }
    zab_result_free(got);
    return code;
}

int client_call(client *link, const zab_op *op, zab_result **result)
{
    zab_result *got = NULL;
    int error = zab_call(link->session, op, &got);
    return client_conclude(op, error, got, result);
}

void take_condition(const request *asked, zab_op *op)
{
    if (given(asked, OPTION_IF_VERSION)) {
        op->flags |= ZAB_IF_VERSION;
        op->version = (int32_t)asked->number[OPTION_IF_VERSION];
    }
}

int call_once(const request *asked, zab_op op, void (*show)(const zab_result *result))
{
    take_condition(asked, &op);
    client link;
    zab_result *result = NULL;
    int code = client_open(&link, asked);
    if (code == 0) {
        code = client_call(&link, &op, &result);
    }
    client_close(&link);
    if (code == 0 && show != NULL) {
        show(result);
    }
    zab_result_free(result);
    return code;
}
