/* A member of an ensemble that takes commands from standard input until it ends:
 *
 *     set PATH VALUE
 *     get PATH
 *
 * It prints one line for each command, and one for each change of its role. */
#include <zab/zab.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void on_status(void *arg, const zab_status *status)
{
    (void)arg;
    if (status->leader != 0) {
        printf("%s in epoch %u\n", zab_role_name(status->role), status->epoch);
    } else {
        printf("%s: %s\n", zab_role_name(status->role), status->why.text);
    }
}

static int set(zab_session *session, const char *path, const char *value)
{
    int error = zab_put(session, path, value, strlen(value));
    if (error == ZAB_OK) {
        printf("stored %s\n", path);
    }
    return error;
}

static int get(zab_session *session, const char *path)
{
    /* After a sync, a read sees every write that any member has acknowledged. */
    zab_result *result = NULL;
    zab_op catch_up = {.type = ZAB_SYNC};
    int error = zab_call(session, &catch_up, NULL);
    if (error == ZAB_OK) {
        error = zab_get(session, path, &result);
    }
    if (error == ZAB_OK) {
        printf("%s = %.*s\n", path, (int)result->size,
               result->data != NULL ? (const char *)result->data : "");
    }
    zab_result_free(result);
    return error;
}

static void run(zab_session *session, char *line)
{
    const char *command = strtok(line, " \t\r\n");
    const char *path = strtok(NULL, " \t\r\n");
    const char *value = strtok(NULL, "\r\n");
    int error = ZAB_OK;
    if (value != NULL && strcmp(command, "set") == 0) {
        error = set(session, path, value);
    } else if (path != NULL && value == NULL && strcmp(command, "get") == 0) {
        error = get(session, path);
    } else if (command != NULL) {
        puts("error: write \"set PATH VALUE\" or \"get PATH\"");
    }
    if (error != ZAB_OK) {
        printf("error: %s: %s\n", path,
               error == ZAB_EINVAL ? zab_session_why(session) : zab_error_text(error));
    }
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: kv ID 1=host:port,2=host:port,3=host:port FOLDER\n", stderr);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    zab_options options = {.size = sizeof options,
                           .id = (uint32_t)strtoul(argv[1], NULL, 10),
                           .members = argv[2],
                           .folder = argv[3],
                           .secret = getenv("ZAB_SECRET"),
                           .on_status = on_status};
    zab_node *node;
    zab_reason why;
    int error = zab_open(&options, &node, &why);
    if (error != ZAB_OK) {
        fprintf(stderr, "%s: %s\n", zab_error_name(error), why.text);
        return 1;
    }
    zab_session *session;
    error = zab_session_open(node, NULL, &session);
    if (error != ZAB_OK) {
        fprintf(stderr, "%s: %s\n", zab_error_name(error), zab_error_text(error));
    }
    char *line = NULL;
    for (size_t capacity = 0; error == ZAB_OK && getline(&line, &capacity, stdin) > 0;) {
        run(session, line);
    }
    free(line);
    zab_close(node, 1000);
    return error != ZAB_OK;
}
