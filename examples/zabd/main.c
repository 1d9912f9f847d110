/* zabd: a ZooKeeper-compatible server made of one node and one listener. See docs/zabd.md. */
#include "config.h"
#include "names.h"
#include "server.h"

#include <ctype.h>
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <malloc.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum { EXIT_USAGE = 2, LINE_BYTES = 8192 /* an audit record may need it */, CLOSE_GRACE_MS = 250 };

static const char usage[] =
    "Usage: zabd [--id N|hostname] [zoo.cfg]\n"
    "       zabd [--id N|hostname] --check zoo.cfg\n"
    "Serves ZooKeeper's client protocol, alone or as a member of an ensemble.\n"
    "With no file it runs alone on 127.0.0.1:2181, with its data in ./zabd-data.\n"
    "\n"
    "  --check    list what is wrong with the file, and start nothing\n"
    "  --id       this member's number, in place of myid; with hostname, the number in\n"
    "             which the host's name ends, as 2 in zabd-2.zabd.example\n"
    "  --help     show this text\n"
    "  --version  show the version\n";

static void print_line(FILE *to, const char *prefix, zab_log_level level, const char *line)
{
    static const char *const levels[] = {"", "warning: ", "error: "};
    char text[LINE_BYTES];
    snprintf(text, sizeof text, "%s", line);
    for (char *at = text; *at != '\0'; at++) {
        *at = (char)(iscntrl((unsigned char)*at) ? '?' : *at);
    }
    fprintf(to, "%s%s%s\n", prefix, levels[level], text);
}

static void log_line(void *arg, zab_log_level level, const char *line)
{
    (void)arg;
    struct timespec now;
    struct tm utc;
    char date[64];
    clock_gettime(CLOCK_REALTIME, &now);
    size_t used = strftime(date, sizeof date, "%FT%T", gmtime_r(&now.tv_sec, &utc));
    snprintf(date + used, sizeof date - used, ".%03ldZ ", now.tv_nsec / 1000000);
    print_line(stderr, date, level, line);
}

static void print_finding(void *arg, zab_log_level level, const char *line)
{
    (void)arg;
    print_line(stdout, "", level, line);
}

static const char *manner_of_port(const zab_listener_options *listener)
{
    if (listener->unify_port) {
        return ", plain or with TLS";
    }
    return listener->wrapper != NULL && listener->secure_port == 0 ? " with TLS" : "";
}

static int check(const char *path, uint32_t id)
{
    const zab_env env = {.size = sizeof env, .log = print_finding};
    config settings;
    bool ok = config_load(&settings, path, id, &env);
    if (ok) {
        printf("ok: member %u would listen on %s port %u%s\n", zab_member_number(settings.node.id),
               settings.listener.host, settings.listener.port, manner_of_port(&settings.listener));
    }
    if (ok && settings.listener.secure_port != 0) {
        printf("ok: TLS would be on %s port %u\n", settings.listener.secure_host,
               settings.listener.secure_port);
    }
    if (ok && settings.metrics.port != 0) {
        printf("ok: metrics would be on %s port %u\n", settings.metrics.host,
               settings.metrics.port);
    }
    config_free(&settings);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void on_status(void *halted, const zab_status *status)
{
    char line[LINE_BYTES];
    if (status->leader != 0) {
        snprintf(line, sizeof line, "member %u is %s: leader %u, epoch %u, zxid 0x%" PRIx64,
                 zab_member_number(status->id), zab_role_name(status->role),
                 zab_member_number(status->leader), status->epoch, status->applied);
    } else {
        snprintf(line, sizeof line, "member %u is %s%s%s", zab_member_number(status->id),
                 zab_role_name(status->role), status->why.text[0] != '\0' ? ": " : "",
                 status->why.text);
    }
    log_line(NULL, status->role == ZAB_HALTED ? ZAB_LOG_ERROR : ZAB_LOG_INFO, line);
    if (status->role == ZAB_HALTED) {
        atomic_store((atomic_bool *)halted, true);
        kill(getpid(), SIGTERM);
    }
}

/* The listener fits its connections to the soft limit. */
static void allow_all_descriptors(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

/* glibc would give each thread a heap of its own, which takes 64 MiB of RLIMIT_AS and cannot use
 * what another has freed. Nearly all is allocated by one thread anyway. */
static void share_one_heap(void)
{
#ifdef M_ARENA_MAX
    mallopt(M_ARENA_MAX, 1);
#endif
}

static void announce(const config *settings)
{
    char *folder = realpath(settings->node.folder, NULL);
    char line[LINE_BYTES];
    snprintf(line, sizeof line, "zabd " ZAB_VERSION " listens on %s port %u%s; data is in %s",
             settings->listener.host, settings->listener.port, manner_of_port(&settings->listener),
             folder != NULL ? folder : settings->node.folder);
    log_line(NULL, ZAB_LOG_INFO, line);
    free(folder);
    if (settings->listener.secure_port != 0) {
        snprintf(line, sizeof line, "TLS is on %s port %u", settings->listener.secure_host,
                 settings->listener.secure_port);
        log_line(NULL, ZAB_LOG_INFO, line);
    }
    if (settings->metrics.port != 0) {
        snprintf(line, sizeof line, "metrics are on %s port %u", settings->metrics.host,
                 settings->metrics.port);
        log_line(NULL, ZAB_LOG_INFO, line);
    }
}

/* How a start has ended. */
typedef enum outcome { STARTED, STOPPED, FAILED } outcome;

static outcome open_member(config *settings, const sigset_t *stop, zab_node **node, zab_reason *why)
{
    if (!await_name(settings->peer_host, stop, settings->node.env)) {
        return STOPPED;
    }
    return zab_open(&settings->node, node, why) == ZAB_OK ? STARTED : FAILED;
}

/* One server line stands for a standalone server, unless the data is of a larger ensemble. The file
 * may then be an old one, and no other member's list has to agree with a list of one. So this list
 * does not rule: it takes standaloneEnabled=false to remove the others. */
static outcome open_node(config *settings, const sigset_t *stop, zab_node **node, zab_reason *why)
{
    zab_options *options = &settings->node;
    if (options->members != NULL) {
        return open_member(settings, stop, node, why);
    }
    int error = zab_open(options, node, why);
    if (error != ZAB_EINVAL || settings->members[0] == '\0') {
        return error == ZAB_OK ? STARTED : FAILED;
    }
    char line[LINE_BYTES];
    snprintf(line, sizeof line, "not starting standalone: %s", why->text);
    log_line(NULL, ZAB_LOG_INFO, line);
    bool would_rule = options->members_rule;
    options->members = settings->members;
    options->members_rule = false;
    options->join = would_rule; /* or the list would be refused as outgrown */
    outcome opened = open_member(settings, stop, node, why);
    if (opened == STARTED && would_rule) {
        log_line(NULL, ZAB_LOG_WARNING,
                 "one server line means a standalone server, so the stored members stay. List them "
                 "all; or to remove the others, add the line standaloneEnabled=false");
    }
    return opened;
}

static outcome start(config *settings, const sigset_t *stop, zab_node **node, zab_reason *why)
{
    const char *hosts[] = {settings->listener.host, settings->listener.secure_host,
                           settings->metrics.port != 0 ? settings->metrics.host : NULL};
    for (size_t i = 0; i < sizeof hosts / sizeof hosts[0]; i++) {
        if (!await_name(hosts[i], stop, settings->node.env)) {
            return STOPPED;
        }
    }
    outcome opened = open_node(settings, stop, node, why);
    if (opened != STARTED) {
        return opened;
    }
    bool listens = zab_listen(*node, &settings->listener, why) == ZAB_OK &&
                   (settings->metrics.port == 0 ||
                    zab_serve_metrics(*node, &settings->metrics, why) == ZAB_OK);
    return listens ? STARTED : FAILED;
}

/* A hangup comes from a closed terminal, or from a tool that expects a reload. */
static void await_stop(sigset_t signals)
{
    sigaddset(&signals, SIGHUP);
    int number;
    while (sigwait(&signals, &number) == 0 && number == SIGHUP) {
        log_line(NULL, ZAB_LOG_WARNING,
                 "ignoring SIGHUP: the configuration is read only at a start");
    }
}

static int serve(const char *path, uint32_t id)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigaddset(&stop, SIGINT);
    sigset_t blocked = stop;
    sigaddset(&blocked, SIGHUP);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    const zab_env env = {.size = sizeof env, .log = log_line};
    atomic_bool halted = false;
    config settings;
    zab_reason why = {"not started, because of the configuration"};
    zab_node *node = NULL;
    bool ok = config_load(&settings, path, id, &env);
    settings.node.on_status = on_status;
    settings.node.arg = &halted;
    allow_all_descriptors();
    share_one_heap();
    outcome started = ok ? start(&settings, &stop, &node, &why) : FAILED;
    if (started == STARTED) {
        announce(&settings);
        await_stop(stop);
    }
    ok = started != FAILED;
    zab_close(node, CLOSE_GRACE_MS);
    log_line(NULL, ok ? ZAB_LOG_INFO : ZAB_LOG_ERROR, ok ? "stopped" : why.text);
    config_free(&settings);
    return ok && !halted ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* Returns the id that the argument of --id stands for, or says why there is none and returns 0. */
static uint32_t read_id(const char *argument)
{
    if (strcmp(argument, "hostname") != 0) {
        uint32_t id = parse_id(argument);
        if (id == 0) {
            print_line(stderr, "", ZAB_LOG_ERROR,
                       "--id takes a number from 0 to 4294967295, or the word hostname");
        }
        return id;
    }
    char name[HOST_NAME_MAX + 1] = "";
    gethostname(name, HOST_NAME_MAX);
    name[strcspn(name, ".")] = '\0';
    const char *ordinal = strchr(name, '\0');
    while (ordinal > name && isdigit((unsigned char)ordinal[-1])) {
        ordinal--;
    }
    uint32_t id = parse_id(ordinal);
    if (id == 0) {
        char line[LINE_BYTES];
        snprintf(line, sizeof line,
                 "--id: the host's name, %s, does not end in a number from 0 to 4294967295", name);
        print_line(stderr, "", ZAB_LOG_ERROR, line);
    }
    return id;
}

int main(int argc, char **argv)
{
    static const struct option options[] = {{"check", no_argument, NULL, 'c'},
                                            {"id", required_argument, NULL, 'i'},
                                            {"help", no_argument, NULL, 'h'},
                                            {"version", no_argument, NULL, 'V'},
                                            {0}};
    bool checking = false;
    uint32_t id = 0;
    int option;
    while ((option = getopt_long(argc, argv, "h", options, NULL)) == 'c' || option == 'i') {
        checking |= option == 'c';
        if (option == 'i' && (id = read_id(optarg)) == 0) {
            return EXIT_USAGE;
        }
    }
    if (option == 'h' || option == 'V') {
        fputs(option == 'h' ? usage : "zabd " ZAB_VERSION "\n", stdout);
        return EXIT_SUCCESS;
    }
    if (option != -1 || argc - optind > 1 || (checking && optind == argc)) {
        fputs(usage, stderr);
        return EXIT_USAGE;
    }
    return checking ? check(argv[optind], id) : serve(argv[optind], id);
}
