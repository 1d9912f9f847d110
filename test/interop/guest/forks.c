/* A host that forks. */
#include "test/interop/guest/guest.h"

#include <arpa/inet.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

typedef struct handles {
    zab_node *node;
    zab_session *session;
    zab_claim *claim;
    zab_cache *cache;
    zab_task *task;
} handles;

static pid_t fork_child(void)
{
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        alarm(PATIENCE_MS / 1000);
    }
    return child;
}

/* From here on, any system call kills the process, but one that reads a clock, reports a failure or
 * exits. */
static void forbid_system_calls(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 4, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clock_gettime, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, STDERR_FILENO, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
    struct sock_fprog filter = {sizeof rules / sizeof rules[0], rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

static handles take_handles(zab_node *node, const char *path)
{
    handles all = {.node = node, .session = open_session(node)};
    zab_claim_options lock = {.size = sizeof lock, .kind = ZAB_CLAIM_LOCK, .path = path};
    zab_cache_options cache = {.size = sizeof cache, .path = path};
    zab_task_options pass = {.size = sizeof pass, .kind = ZAB_TASK_PASS, .path = path};
    CHECK(zab_claim_start(all.session, &lock, &all.claim) == ZAB_OK);
    CHECK(zab_claim_wait(all.claim, 0, NULL) == ZAB_OK);
    CHECK(zab_cache_start(all.session, &cache, &all.cache) == ZAB_OK);
    CHECK(zab_cache_wait(all.cache, 0) == ZAB_OK);
    CHECK(zab_task_start(all.session, &pass, NULL, NULL, &all.task) == ZAB_OK);
    return all;
}

static void try_recipes(const handles *all)
{
    zab_grant grant = {.held = true};
    CHECK(!zab_claim_held(all->claim, &grant) && !grant.held && grant.error == ZAB_EFORKED);
    CHECK(zab_claim_wait(all->claim, 0, NULL) == ZAB_EFORKED);
    zab_claim_resign(all->claim);
    CHECK(zab_claim_release(all->claim, NULL) == ZAB_EFORKED);
    CHECK(zab_claim_release_wait(all->claim, 0) == ZAB_EFORKED);

    CHECK(zab_cache_wait(all->cache, 0) == ZAB_EFORKED);
    const zab_view *view = zab_view_take(all->cache);
    zab_view_info info;
    zab_view_get_info(view, &info);
    CHECK(info.error == ZAB_EFORKED && info.age_us == ZAB_NEVER && !zab_view_is_valid(view));
    CHECK(zab_view_find(view, "/other") == NULL && !zab_view_next_child(view, "/other", NULL));
    zab_view_give_back(view);
    zab_cache_release(all->cache);
    zab_task_cancel(all->task);
    zab_task_release(all->task);
}

static void try_session(zab_session *session)
{
    zab_op ping = {.type = ZAB_PING};
    CHECK(zab_call(session, &ping, NULL) == ZAB_EFORKED);
    CHECK(zab_submit(session, &ping, NULL, NULL) == ZAB_EFORKED);
    CHECK(zab_get(session, "/", NULL) == ZAB_EFORKED);
    CHECK(zab_get_children(session, "/", NULL) == ZAB_EFORKED);
    CHECK(zab_create(session, "/x", "", 1, 0, NULL) == ZAB_EFORKED);
    CHECK(zab_set(session, "/x", "", 1, -1) == ZAB_EFORKED);
    CHECK(zab_put(session, "/x", "", 1) == ZAB_EFORKED);
    CHECK(zab_delete(session, "/x", -1) == ZAB_EFORKED && zab_session_why(session) != NULL);
    zab_session_info info;
    zab_session_get_info(session, &info);
    CHECK(info.held_until_us == 0 && zab_session_env(session) != NULL);

    handles none;
    zab_claim_options lock = {.size = sizeof lock, .kind = ZAB_CLAIM_LOCK, .path = "/x"};
    zab_cache_options cache = {.size = sizeof cache, .path = "/x"};
    zab_task_options count = {.size = sizeof count, .kind = ZAB_TASK_COUNT, .path = "/x"};
    CHECK(zab_claim_start(session, &lock, &none.claim) == ZAB_EFORKED && none.claim == NULL);
    CHECK(zab_try_lock(session, "/x", &none.claim) == ZAB_EFORKED && none.claim == NULL);
    CHECK(zab_cache_start(session, &cache, &none.cache) == ZAB_EFORKED && none.cache == NULL);
    CHECK(zab_task_start(session, &count, NULL, NULL, NULL) == ZAB_EFORKED);
    CHECK(zab_task_run(session, &count, NULL) == ZAB_EFORKED);
}

static void try_node(zab_node *node)
{
    zab_session *session;
    zab_reason why;
    zab_metrics metrics;
    CHECK(zab_session_open(node, NULL, &session) == ZAB_EFORKED && session == NULL);
    CHECK(zab_listen(node, NULL, &why) == ZAB_EFORKED && strstr(why.text, "fork") != NULL);
    CHECK(zab_serve_metrics(node, NULL, NULL) == ZAB_EFORKED);
    CHECK(zab_descriptor(node) == ZAB_EFORKED && zab_process(node) == ZAB_EFORKED);
    zab_node_metrics(node, &metrics);
    zab_node_reset_longest_turn(node);
    CHECK(zab_shutdown(node, 1000, NULL, NULL) == ZAB_EFORKED);
    CHECK(zab_close(node, 1000) == ZAB_EFORKED);
}

static void try_tree(zab_tree *tree)
{
    zab_session *session;
    zab_tree_counts counts;
    CHECK(zab_tree_open_session(tree, NULL, &session) == ZAB_EFORKED);
    zab_tree_count(tree, &counts);
    CHECK(counts.znodes == 0 && zab_tree_has_scheme(tree, "ip") && zab_tree_broadcast(tree));
    CHECK(zab_tree_list(tree, ZAB_LIST_WATCHES, NULL, NULL) == ZAB_EFORKED);
    CHECK(zab_tree_list_from(tree, ZAB_LIST_WATCHES, NULL, NULL, NULL) == ZAB_EFORKED);
    CHECK(zab_tree_drain(tree) && zab_tree_close(tree) == ZAB_EFORKED);
}

static void try_broadcast(zab_broadcast *broadcast)
{
    zab_status status;
    zab_membership membership;
    zab_metrics metrics;
    zab_broadcast_status(broadcast, &status);
    CHECK(status.role == ZAB_HALTED && status.error == ZAB_EFORKED && !status.serves);
    zab_broadcast_members(broadcast, &membership);
    CHECK(membership.count == 0);
    zab_broadcast_metrics(broadcast, &metrics);
    CHECK(zab_broadcast_propose(broadcast, "", 1, 0, NULL, NULL) == ZAB_EFORKED);
    CHECK(zab_broadcast_barrier(broadcast, NULL, NULL) == ZAB_EFORKED);
    CHECK(zab_broadcast_send(broadcast, 0, "", 1) == ZAB_EFORKED);
    CHECK(zab_broadcast_change(broadcast, NULL, 0, 0, NULL, NULL, NULL) == ZAB_EFORKED);
    CHECK(zab_broadcast_hand_over(broadcast, 1, NULL, NULL) == ZAB_EFORKED);
    CHECK(zab_broadcast_raise_level(broadcast, 2, NULL, NULL) == ZAB_EFORKED);
    CHECK(zab_broadcast_backup(broadcast, true, NULL, NULL) == ZAB_EFORKED);
    CHECK(!zab_broadcast_is_current(broadcast) && !zab_broadcast_is_driver(broadcast));
    zab_broadcast_end_lease(broadcast);
    zab_broadcast_wake(broadcast);
    CHECK(zab_broadcast_process(broadcast) == ZAB_NEVER);
    CHECK(zab_broadcast_close(broadcast) == ZAB_EFORKED);
}

static void try_storage(const zab_storage *storage)
{
    zab_sink sink = {0};
    CHECK(storage->load(storage->self, sink, sink, &(zab_stored){0}, NULL) == ZAB_EFORKED);
    zab_storage_request clear = {.op = ZAB_STORE_CLEAR};
    storage->submit(storage->self, &clear);
    CHECK(storage->next(storage->self) == &clear && clear.error == ZAB_EFORKED);
    storage->close(storage->self);
}

static atomic_bool stops_writing;

/* So that some forks happen while the library's locks are held. */
static void *keep_writing(void *session)
{
    while (!stops_writing) {
        CHECK(write_znode(session, 1) == ZAB_OK);
    }
    return NULL;
}

static void release(const handles *all)
{
    zab_task_cancel(all->task);
    zab_cache_release(all->cache);
    CHECK(zab_claim_release(all->claim, NULL) == ZAB_ECLOSED);
}

void scene_fork(char **arguments)
{
    ports at = read_ports(arguments);
    zab_node *node = open_node(
        (zab_options){.id = 1, .members = at.members, .folder = "data", .read_lease_ms = 1000});
    CHECK(zab_listen(node, &at.listener, NULL) == ZAB_OK);
    handles local = take_handles(node, "/local");
    handles remote = take_handles(open_node((zab_options){.servers = at.servers}), "/remote");
    handles orphans = take_handles(open_node((zab_options){.folder = "closed"}), "/orphans");
    CHECK(zab_close(orphans.node, 0) == ZAB_OK);
    zab_storage storage;
    zab_file_storage_options files = {.size = sizeof files, .folder = "bare", .id = 1};
    CHECK(zab_file_storage_open(&files, &storage, NULL) == ZAB_OK);
    pthread_t writer;
    CHECK(pthread_create(&writer, NULL, keep_writing, remote.session) == 0);

    for (int round = 0; round < 20; round++) {
        pid_t child = fork_child();
        if (child == 0) {
            forbid_system_calls();
            try_recipes(&local), try_session(local.session), try_node(local.node);
            try_recipes(&remote), try_session(remote.session), try_node(remote.node);
            try_recipes(&orphans);
            try_tree(zab_node_tree(node));
            try_broadcast(zab_node_broadcast(node));
            try_storage(&storage);
            _exit(0);
        }
        await_success(child);
    }

    stops_writing = true;
    pthread_join(writer, NULL);
    CHECK(write_znode(local.session, 1) == ZAB_OK && write_znode(remote.session, 1) == ZAB_OK);
    CHECK(zab_claim_held(local.claim, NULL) && zab_claim_held(remote.claim, NULL));
    CHECK(zab_file_storage_open(&files, &(zab_storage){0}, NULL) == ZAB_EINUSE);
    storage.close(storage.self);
    CHECK(zab_close(remote.node, 0) == ZAB_OK && zab_close(node, 0) == ZAB_OK);
    release(&local), release(&remote), release(&orphans);
}

/* The child says so on its output, since nobody can wait for it. */
void scene_daemon(char **arguments)
{
    (void)arguments;
    zab_session *session = open_session(open_node((zab_options){.folder = "data"}));
    CHECK(write_znode(session, 1) == ZAB_OK);
    if (fork_child() != 0) {
        _exit(0);
    }
    puts(zab_error_text(write_znode(session, 1)));
    zab_node *own = open_node((zab_options){.folder = "own"});
    puts(zab_error_text(write_znode(open_session(own), 1)));
    CHECK(zab_close(own, 0) == ZAB_OK);
}

/* Forks a child that does nothing until the other end of the pipe is closed. */
static pid_t fork_idler(const int ends[2])
{
    pid_t child = fork_child();
    if (child == 0) {
        close(ends[1]);
        _exit(read(ends[0], &(char){0}, 1) != 0);
    }
    return child;
}

static int dial(uint16_t port)
{
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    return fd;
}

void scene_restart(char **arguments)
{
    ports at = read_ports(arguments);
    zab_metrics_options metrics = {.size = sizeof metrics,
                                   .port = (uint16_t)strtoul(arguments[2], NULL, 10)};
    int ends[2];
    pid_t idlers[3];
    CHECK(pipe(ends) == 0);
    for (int run = 0; run < 3; run++) {
        zab_node *node = open_node((zab_options){.id = 1, .members = at.members, .folder = "data"});
        CHECK(zab_listen(node, &at.listener, NULL) == ZAB_OK);
        CHECK(zab_serve_metrics(node, &metrics, NULL) == ZAB_OK);
        int client = dial(at.listener.port);
        zab_node *remote = open_node((zab_options){.servers = at.servers});
        CHECK(write_znode(open_session(remote), 1) == ZAB_OK); /* so `client` is accepted too */
        idlers[run] = fork_idler(ends);
        CHECK(zab_close(remote, 0) == ZAB_OK && zab_close(node, 0) == ZAB_OK);
        CHECK(read(client, &(char){0}, 1) == 0);
        close(client);
    }
    close(ends[1]);
    for (int run = 0; run < 3; run++) {
        await_success(idlers[run]);
    }
}

static void expect_in_use(zab_options options)
{
    zab_node *node;
    zab_reason why;
    CHECK(zab_open(&options, &node, &why) == ZAB_EINUSE);
    CHECK(strstr(why.text, "forked child") != NULL);
}

void scene_crash(char **arguments)
{
    ports at = read_ports(arguments);
    zab_options options = {
        .size = sizeof options, .id = 1, .members = at.members, .folder = "data"};
    int ends[2];
    CHECK(pipe(ends) == 0);
    CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0); /* to wait for the idler */
    pid_t crashing = fork_child();
    if (crashing == 0) {
        open_node(options);
        fork_idler(ends);
        _exit(0);
    }
    await_success(crashing);
    expect_in_use(options);
    options.folder = "another";
    expect_in_use(options);
    close(ends[1]);
    CHECK(wait(NULL) > 0);
    options.folder = "data";
    CHECK(zab_close(open_node(options), 0) == ZAB_OK);
}

/* Test frameworks and fuzzers set up once, and then fork for each case. */
void scene_forked_kit(char **arguments)
{
    (void)arguments;
    zab_sim *sim;
    CHECK(zab_sim_open(NULL, &sim, NULL) == ZAB_OK);
    pid_t child = fork_child();
    if (child == 0) {
        CHECK(zab_sim_run(sim, 5000, NULL, NULL) == ZAB_OK && zab_sim_leader(sim) != 0);
        _exit(0);
    }
    await_success(child);
    CHECK(zab_sim_close(sim) == ZAB_OK);
}
