/* Runs the scene that the first argument names, and has what the scenes share. */
#include "test/interop/guest/guest.h"

#include <dirent.h>
#include <sys/wait.h>
#include <time.h>

/* It makes one system call before the exit, since a forked child may be allowed no others. */
void check_that(bool holds, const char *text, const char *file, int line)
{
    if (!holds) {
        char message[512];
        (void)snprintf(message, sizeof message, "%s:%d: %s\n", file, line, text);
        _exit(write(STDERR_FILENO, message, strlen(message)) > 0 ? 1 : 2);
    }
}

zab_node *open_node(zab_options options)
{
    zab_node *node;
    zab_reason why;
    options.size = sizeof options;
    check_that(zab_open(&options, &node, &why) == ZAB_OK, why.text, __FILE__, __LINE__);
    return node;
}

zab_session *open_session(zab_node *node)
{
    zab_session_options options = {.size = sizeof options, .timeout_ms = 40000};
    zab_session *session;
    CHECK(zab_session_open(node, &options, &session) == ZAB_OK);
    return session;
}

int write_znode(zab_session *session, size_t size)
{
    static char value[100000];
    zab_op create = {ZAB_CREATE, .path = "/n", .flags = ZAB_SEQUENTIAL, .data = value,
                     .size = size};
    return zab_call(session, &create, NULL);
}

void pause_ms(long ms)
{
    nanosleep(&(struct timespec){ms / 1000, ms % 1000 * 1000000}, NULL);
}

void await_success(pid_t child)
{
    int status = 0;
    CHECK(waitpid(child, &status, 0) == child);
    CHECK(!WIFSIGNALED(status));
    CHECK(WEXITSTATUS(status) == 0);
}

int count_entries(const char *folder)
{
    DIR *entries = opendir(folder);
    int count = 0;
    for (const struct dirent *entry; entries != NULL && (entry = readdir(entries)) != NULL;) {
        count += entry->d_name[0] != '.';
    }
    CHECK(entries != NULL && closedir(entries) == 0);
    return count;
}

ports read_ports(char **arguments)
{
    ports given = {.listener = {.size = sizeof given.listener,
                                .port = (uint16_t)strtoul(arguments[1], NULL, 10)}};
    (void)snprintf(given.members, sizeof given.members, "1=127.0.0.1:%s", arguments[0]);
    (void)snprintf(given.servers, sizeof given.servers, "127.0.0.1:%s", arguments[1]);
    return given;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(char **arguments);
    } scenes[] = {{"fork", scene_fork},
                  {"daemon", scene_daemon},
                  {"restart", scene_restart},
                  {"crash", scene_crash},
                  {"forked_kit", scene_forked_kit},
                  {"fault", scene_fault},
                  {"overflow", scene_overflow},
                  {"longjmp", scene_longjmp},
                  {"stack", scene_stack},
                  {"waker", scene_waker},
                  {"failed_factory", scene_failed_factory},
                  {"no_fallocate", scene_no_fallocate},
                  {"no_threads", scene_no_threads},
                  {"no_descriptors", scene_no_descriptors},
                  {"crowd", scene_crowd},
                  {"threaded_crowd", scene_threaded_crowd}};
    alarm(PATIENCE_MS / 1000);
    for (size_t i = 0; argc > 1 && i < sizeof scenes / sizeof scenes[0]; i++) {
        if (strcmp(argv[1], scenes[i].name) == 0) {
            scenes[i].run(argv + 2);
            return 0;
        }
    }
    (void)fprintf(stderr, "usage: guest SCENE PORT...\n");
    return 2;
}
