/* Configuration that worker threads read for every request, with no lock and no waiting. Change
 * /config/host and /config/port in one multi, and no thread ever sees one without the other. */
#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <zab/zab.h>
#ifdef __cplusplus
#include <atomic>
using std::atomic_bool, std::atomic_int;
#else
#include <stdatomic.h>
#endif

enum { THREADS = 4, STALE_US = 5000000, LINE_BYTES = 256 };

static zab_cache *config;
static atomic_bool stopping;
static atomic_int thread_count;

/* Lent for as long as the view. A value has no final NUL. */
static zab_bytes setting(const zab_view *view, const char *path, const char *otherwise)
{
    const zab_view_node *node = zab_view_find(view, path);
    return node && node->value.size > 0 ? node->value : (zab_bytes){otherwise, strlen(otherwise)};
}

/* One view for the whole request. It stays readable with no server in reach, and tells its age. */
static void route_request(char route[LINE_BYTES])
{
    const zab_view *view = zab_view_take(config);
    zab_bytes host = setting(view, "/config/host", "localhost");
    zab_bytes port = setting(view, "/config/port", "80");
    zab_view_info info;
    zab_view_get_info(view, &info);
    snprintf(route, LINE_BYTES, "%.*s:%.*s%s", (int)host.size, (const char *)host.data,
             (int)port.size, (const char *)port.data, info.age_us > STALE_US ? " (stale)" : "");
    zab_view_give_back(view);
}

static void *work(void *arg)
{
    int number = ++thread_count;
    char last[LINE_BYTES] = "";
    const struct timespec until_next_request = {.tv_nsec = 1000000};
    while (!stopping) {
        char route[LINE_BYTES];
        route_request(route);
        if (strcmp(route, last) != 0) {
            printf("thread %d routes to %s\n", number, route);
            memcpy(last, route, sizeof last);
        }
        nanosleep(&until_next_request, NULL);
    }
    return arg;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        errx(2, "usage: hot_config HOST:PORT,HOST:PORT");
    }
    setlinebuf(stdout);
    zab_options options = {.size = sizeof options, .servers = argv[1]};
    zab_cache_options subtree = {.size = sizeof subtree, .path = "/config"};
    zab_node *node;
    zab_session *session;
    zab_reason why;
    if (zab_open(&options, &node, &why) != ZAB_OK) {
        errx(1, "%s", why.text);
    }
    int error = zab_session_open(node, NULL, &session);
    if (!error) {
        error = zab_cache_start(session, &subtree, &config);
    }
    if (!error) {
        error = zab_cache_wait(config, 30000);
    }
    if (error) {
        errx(1, "cannot read the configuration: %s", zab_error_text(error));
    }

    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        if (pthread_create(&threads[i], NULL, work, NULL) != 0) {
            errx(1, "cannot start a thread");
        }
    }
    int received;
    sigwait(&stop, &received);
    stopping = true;
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    zab_cache_release(config);
    zab_close(node, 1000);
}
