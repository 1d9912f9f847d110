/* A host that is short of threads, descriptors or disk, or has a plain file system. */
#include "test/interop/guest/guest.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

static atomic_bool lacks_fallocate;

/* This stands in for libc's. Like musl's, it only passes on the file system's answer. */
int posix_fallocate(int file, off_t offset, off_t size)
{
    if (lacks_fallocate) {
        return EOPNOTSUPP;
    }
    return fallocate(file, 0, offset, size) == 0 ? 0 : errno;
}

static uint64_t count_znodes(zab_node *node)
{
    zab_tree_counts counts;
    zab_tree_count(zab_node_tree(node), &counts);
    return counts.znodes;
}

void scene_no_fallocate(char **arguments)
{
    (void)arguments;
    lacks_fallocate = true;
    uint64_t kept = 0;
    for (int run = 0; run < 2; run++) {
        zab_node *node = open_node((zab_options){.folder = "data"});
        zab_session *session = open_session(node);
        for (int i = 0; i < 5; i++) {
            CHECK(write_znode(session, 100000) == ZAB_OK);
        }
        CHECK(run == 0 || count_znodes(node) == kept + 5);
        kept = count_znodes(node);
        CHECK(zab_close(node, 0) == ZAB_OK);
    }
}

static void limit_descriptors(rlim_t most)
{
    struct rlimit now;
    CHECK(getrlimit(RLIMIT_NOFILE, &now) == 0);
    now.rlim_cur = most;
    CHECK(setrlimit(RLIMIT_NOFILE, &now) == 0);
}

static void *do_nothing(void *arg)
{
    return arg;
}

static void count_write(void *count, const zab_result *result)
{
    CHECK(result->error == ZAB_OK);
    ++*(atomic_int *)count;
}

static void submit_write(zab_session *session, atomic_int *count)
{
    zab_op create = {ZAB_CREATE, .path = "/n", .flags = ZAB_SEQUENTIAL};
    CHECK(zab_submit(session, &create, count_write, count) == ZAB_OK);
}

static void drive(zab_node **nodes, int count)
{
    for (int i = 0; i < count; i++) {
        CHECK(zab_process(nodes[i]) >= 0);
    }
    pause_ms(5);
}

static atomic_int warnings;

static void count_warning(void *words, zab_log_level level, const char *line)
{
    warnings += level == ZAB_LOG_WARNING && strstr(line, words) != NULL;
}

/* Makes every new thread fail, as it does at the limit of a container. */
static void forbid_threads(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone3, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EAGAIN),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    struct sock_fprog filter = {sizeof rules / sizeof rules[0], rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, do_nothing, NULL) == EAGAIN);
}

void scene_no_threads(char **arguments)
{
    (void)arguments;
    forbid_threads();
    zab_env env = {.size = sizeof env, .arg = (char[]){"start a thread"}, .log = count_warning};
    zab_node *node = open_node(
        (zab_options){.folder = "data", .env = &env, .host_loop = true, .snapshot_bytes = 1});
    zab_session *session = open_session(node);
    atomic_int done = 0;
    for (int wanted = 1; wanted <= 20; wanted++) {
        for (submit_write(session, &done); done < wanted;) {
            drive(&node, 1);
        }
    }
    CHECK(zab_close(node, 0) == ZAB_OK && warnings == 1);
}

/* Writes, which leads to snapshots, until the storage has to wait. */
static void starve(zab_node *node, zab_session *session)
{
    zab_op create = {ZAB_CREATE, .path = "/n", .flags = ZAB_SEQUENTIAL};
    limit_descriptors(0);
    for (int before = warnings; warnings == before; drive(&node, 1)) {
        CHECK(zab_submit(session, &create, NULL, NULL) == ZAB_OK);
    }
}

void scene_no_descriptors(char **arguments)
{
    (void)arguments;
    zab_env env = {.size = sizeof env, .arg = (char[]){"for a descriptor"}, .log = count_warning};
    zab_node *node = open_node(
        (zab_options){.folder = "data", .env = &env, .host_loop = true, .snapshot_bytes = 1});
    zab_session *session = open_session(node);
    starve(node, session);
    limit_descriptors(1024);
    atomic_int done = 0;
    for (submit_write(session, &done); done == 0;) {
        drive(&node, 1);
    }
    starve(node, session);
    CHECK(zab_close(node, 0) == ZAB_OK);
}

/* With ports, all but the last are in ensembles of three. The folders are left to be measured. */
static void crowd(char **arguments, bool host_loop)
{
    enum { NODES = 100 };
    zab_node *nodes[NODES];
    atomic_int done = 0;
    limit_descriptors(1024);
    for (int i = 0; i < NODES; i++) {
        char folder[32];
        char members[96];
        (void)snprintf(folder, sizeof folder, "data%d", i);
        zab_options options = {.folder = folder, .host_loop = host_loop};
        if (arguments[0] != NULL && i < NODES - 1) {
            char **three = arguments + (i - i % 3);
            (void)snprintf(members, sizeof members, "1=127.0.0.1:%s,2=127.0.0.1:%s,3=127.0.0.1:%s",
                           three[0], three[1], three[2]);
            options.id = (uint32_t)i % 3 + 1;
            options.members = members;
        }
        nodes[i] = open_node(options);
    }
    for (int i = 0; i < NODES; i++) {
        submit_write(open_session(nodes[i]), &done);
    }
    int idle_threads = host_loop ? 1 : 1 + NODES;
    while (done < NODES || count_entries("/proc/self/task") > idle_threads) {
        drive(nodes, host_loop ? NODES : 0);
    }
    printf("%d\n", count_entries("/proc/self/fd"));
    for (int i = 0; i < NODES; i++) {
        CHECK(zab_close(nodes[i], 0) == ZAB_OK);
    }
}

void scene_crowd(char **arguments)
{
    crowd(arguments, true);
}

void scene_threaded_crowd(char **arguments)
{
    crowd(arguments, false);
}
