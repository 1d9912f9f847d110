/* Real folders and backups of the tree, of a host's machine, and of both: each is opened, and given
 * to the offline tools, as each of the three. */
#include "test/unit/net/node/support.h"
#include "test/unit/tree/replica/tally.h"

#include "net/zookeeper/wire/protocol.h"

#include <netinet/in.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <zab/backup.h>

#define CALL(...) zab_call(session, &(zab_op)__VA_ARGS__, NULL)

typedef enum arrangement { TREE, MACHINE, BOTH, ARRANGEMENTS } arrangement;

static tally state;
static zab_machine machine;
static zab_options options;
static zab_node *node;
static zab_session *session;
static zab_reason why;
static char backup[128];
static char fresh[128];
static char printed[1 << 14];
static sem_t answered;
static _Atomic int outcome;

static void on_status(void *arg, const zab_status *status)
{
    (void)arg;
    if (status->role == ZAB_HALTED) {
        outcome = status->error;
    }
}

static void on_done(void *arg, int error, zab_zxid zxid)
{
    (void)arg, (void)error, (void)zxid;
    sem_post(&answered);
}

static void set_up(void)
{
    test_nodes_prepare();
    options = (zab_options){sizeof options, .folder = test_nodes.options[0].folder,
                            .env = test_nodes.options[0].env, .on_status = on_status};
    (void)snprintf(backup, sizeof backup, "%s.backup", options.folder);
    (void)snprintf(fresh, sizeof fresh, "%s.new", options.folder);
    sem_init(&answered, 0, 0);
}

TEST_FIXTURE(set_up, test_nodes_clean_up)

static const zab_machine *empty_machine(arrangement as)
{
    state = (tally){0};
    machine = tally_machine(&state);
    return as != TREE ? &machine : NULL;
}

/* Returns the error with which it failed to open, or halted in its replay. */
static int open_as(arrangement as)
{
    options.machine = empty_machine(as);
    options.with_tree = as == BOTH;
    outcome = ZAB_OK;
    int error = zab_open(&options, &node, &why);
    if (error != ZAB_OK) {
        return error;
    }
    if (zab_broadcast_barrier(zab_node_broadcast(node), on_done, NULL) == ZAB_OK) {
        sem_wait(&answered);
    }
    if (outcome != ZAB_OK) {
        assert_ok(zab_close(node, 0));
    } else if (as != MACHINE) {
        assert_ok(zab_session_open(node, NULL, &session));
    }
    return outcome;
}

static void take(void *file, int error, zab_bytes bytes)
{
    assert_ok(error);
    if (bytes.size == 0) {
        sem_post(&answered);
        return;
    }
    ck_assert_uint_eq(fwrite(bytes.data, bytes.size, 1, file), 1);
    assert_ok(zab_broadcast_backup(zab_node_broadcast(node), false, take, file));
}

static void back_up(void)
{
    FILE *file = fopen(backup, "w");
    assert_ok(zab_broadcast_backup(zab_node_broadcast(node), true, take, file));
    sem_wait(&answered);
    ck_assert_int_eq(fclose(file), 0);
}

static void write_as(arrangement as, bool backs_up)
{
    assert_ok(open_as(as));
    if (as == MACHINE) {
        assert_ok(zab_broadcast_propose(zab_node_broadcast(node), "+7", 2, 0, on_done, NULL));
        sem_wait(&answered);
    } else {
        assert_ok(CALL({ZAB_CREATE, .path = "/a"}));
    }
    if (as == BOTH) {
        assert_ok(CALL(COMMAND("+7")));
        assert_error(CALL(MULTI({ZAB_DELETE, .path = "/a"}, COMMAND("-8"))), ZAB_EREFUSED);
    }
    if (backs_up) {
        back_up();
    }
    assert_ok(zab_close(node, 0));
}

static void expect_data(arrangement written, arrangement as)
{
    assert_ok(open_as(as));
    if (written != MACHINE) {
        assert_ok(CALL({ZAB_EXISTS, .path = "/a"}));
    }
    assert_ok(zab_close(node, 0));
    ck_assert_int_eq(state.state.total, written != TREE ? 7 : 0);
}

static void keep_line(void *arg, const char *line)
{
    (void)arg;
    size_t size = strlen(printed);
    (void)snprintf(printed + size, sizeof printed - size, "%s\n", line);
}

static const zab_offline_options *offline_as(arrangement as)
{
    static zab_offline_options offline;
    printed[0] = '\0';
    offline =
        (zab_offline_options){sizeof offline, .env = options.env, .machine = empty_machine(as),
                              .log_line = keep_line, .with_tree = as == BOTH};
    return &offline;
}

/* A folder that was restored has only a snapshot to tell whose it is. */
TEST_EACH(a_folder_opens_rightly_or_is_refused_and_left_whole, 0, 2 * ARRANGEMENTS)
{
    arrangement written = (arrangement)(_i % ARRANGEMENTS);
    bool is_restored = _i >= ARRANGEMENTS;
    write_as(written, is_restored);
    if (is_restored) {
        assert_ok(zab_restore(backup, fresh, offline_as(written), NULL, &why));
        options.folder = fresh;
    }
    for (arrangement as = TREE; as < ARRANGEMENTS; as++) {
        if (as != written && !(written == TREE && as == BOTH)) {
            assert_error(open_as(as), ZAB_EMACHINE);
            ck_assert_uint_eq(state.state.commands, 0);
        }
    }
    expect_data(written, written);
    if (written == TREE) {
        expect_data(TREE, BOTH);
        expect_data(TREE, TREE);
    }
}

TEST(the_tools_refuse_the_wrong_kind_of_machine)
{
    write_as(BOTH, true);
    assert_error(zab_inspect(backup, offline_as(MACHINE), NULL, &why), ZAB_EMACHINE);
    assert_error(zab_salvage(options.folder, fresh, offline_as(MACHINE), NULL, &why), ZAB_EMACHINE);
}

TEST_EACH(without_the_machine_the_tools_check_and_restore_but_do_not_salvage, 0, 2)
{
    bool has_snapshot = _i == 1;
    write_as(BOTH, has_snapshot);
    assert_ok(zab_inspect(options.folder, offline_as(TREE), NULL, &why));
    const char *line = has_snapshot ? "command \"-8\"" : "command \"-8\" (verdict not known)";
    ck_assert_msg(strstr(printed, line) != NULL, "%s", printed);
    assert_error(zab_salvage(options.folder, fresh, offline_as(TREE), NULL, &why), ZAB_EMACHINE);
    ck_assert_ptr_nonnull(strstr(why.text, "zab_salvage"));
    if (has_snapshot) {
        assert_ok(zab_restore(backup, fresh, offline_as(TREE), NULL, &why));
        options.folder = fresh;
        expect_data(BOTH, BOTH);
    }
}

TEST(a_dry_run_gives_the_verdict_and_writes_nothing)
{
    write_as(BOTH, true);
    zab_offline_options trial = *offline_as(TREE);
    trial.dry_run = true;
    assert_error(zab_salvage(options.folder, fresh, &trial, NULL, &why), ZAB_EMACHINE);
    assert_ok(zab_restore(backup, fresh, &trial, NULL, &why));
    assert_ok(zab_export(backup, fresh, &trial, NULL, &why));
    trial = *offline_as(BOTH);
    trial.dry_run = true;
    assert_ok(zab_salvage(options.folder, fresh, &trial, NULL, &why));
    ck_assert_int_ne(zab_inspect(fresh, offline_as(BOTH), NULL, &why), ZAB_OK);
}

TEST(a_log_is_exported_only_with_its_machine)
{
    write_as(BOTH, false);
    assert_error(zab_export(options.folder, fresh, offline_as(TREE), NULL, &why), ZAB_EMACHINE);
    assert_says(why.text, "export a backup");
    assert_ok(zab_export(options.folder, fresh, offline_as(BOTH), NULL, &why));
}

TEST(the_tree_of_a_backup_is_exported_without_its_machine)
{
    write_as(BOTH, true);
    assert_error(zab_export(backup, fresh, offline_as(MACHINE), NULL, &why), ZAB_EINVAL);
    assert_ok(zab_export(backup, fresh, offline_as(TREE), NULL, &why));
}

TEST_EACH(with_the_machine_a_folder_is_salvaged, 0, 2)
{
    write_as(BOTH, _i == 1);
    assert_ok(zab_salvage(options.folder, fresh, offline_as(BOTH), NULL, &why));
    ck_assert_uint_eq(state.state.members, 1);
    ck_assert(_i == 1 || strstr(printed, "command \"-8\" (ZAB_EREFUSED)") != NULL);
    options.folder = fresh;
    expect_data(BOTH, BOTH);
}

TEST(a_remote_session_gives_no_command)
{
    char server[32];
    zab_listener_options listener = {sizeof listener, .port = (uint16_t)test_free_port()};
    (void)snprintf(server, sizeof server, "127.0.0.1:%u", listener.port);
    zab_options client = {sizeof client, .servers = server};
    zab_node *remote;
    assert_ok(open_as(BOTH));
    assert_ok(zab_listen(node, &listener, &why));
    assert_ok(zab_open(&client, &remote, &why));
    assert_ok(zab_session_open(remote, NULL, &session));
    assert_error(CALL(COMMAND("+1")), ZAB_EUNSUPPORTED);
    assert_error(CALL(MULTI({ZAB_CREATE, .path = "/a"}, COMMAND("+1"))), ZAB_EUNSUPPORTED);
    assert_ok(CALL({ZAB_CREATE, .path = "/a"}));
    assert_ok(zab_close(remote, 0));
    assert_ok(zab_close(node, 0));
}

/* libzab's client sends no command, so this one writes the frames itself. */
TEST(the_listener_takes_no_command)
{
    zab_listener_options listener = {sizeof listener, .port = (uint16_t)test_free_port()};
    assert_ok(open_as(BOTH));
    assert_ok(zab_listen(node, &listener, &why));
    struct sockaddr_in address = {AF_INET, htons(listener.port), {htonl(INADDR_LOOPBACK)}, {0}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    ck_assert_int_eq(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    uint8_t bytes[512] = {[3] = 44, [18] = 0x40, [31] = ZAB_PASSWORD_SIZE}; /* a handshake */
    ck_assert_int_eq(write(fd, bytes, 48), 48);
    ck_assert_int_eq(recv(fd, bytes, 40, MSG_WAITALL), 40);
    zab_op ops[] = {COMMAND("+1"), MULTI({ZAB_CHECK, .path = "/"}, COMMAND("+1"))};
    for (size_t i = 0; i < ZAB_COUNT_OF(ops); i++) {
        enum { REPLY_BYTES = 36, ERROR_OFFSET = 20 };
        zab_buf frame = zab_buf_over(bytes, sizeof bytes);
        zab_wire_put_request(&frame, (zab_bytes){"", 0}, &ops[i]);
        ck_assert_int_eq(write(fd, frame.data, frame.size), (ssize_t)frame.size);
        ck_assert_int_eq(recv(fd, bytes, REPLY_BYTES, MSG_WAITALL), REPLY_BYTES);
        assert_error((int)zab_load_u32(bytes + ERROR_OFFSET), ZAB_EUNSUPPORTED);
    }
    close(fd);
    assert_ok(zab_close(node, 0));
    ck_assert_uint_eq(state.state.commands, 0);
}

static int save_much(void *arg, zab_piece *piece)
{
    static const char largest[ZAB_PAYLOAD_MAX];
    (void)arg;
    *piece = (zab_piece){largest, sizeof largest, piece->first, .last = !piece->first};
    return ZAB_OK;
}

TEST(a_machine_with_no_footprint_counts_as_its_snapshot)
{
    options.machine = empty_machine(BOTH);
    options.with_tree = true;
    machine.footprint = NULL;
    machine.save = save_much;
    assert_ok(zab_open(&options, &node, &why));
    assert_ok(zab_session_open(node, NULL, &session));
    assert_ok(CALL(COMMAND("+1")));
    back_up();
    zab_status status = {0};
    for (int i = 0; i < 2000 && status.footprint_bytes < (uint64_t)2 * ZAB_PAYLOAD_MAX; i++) {
        usleep(10000);
        zab_broadcast_status(zab_node_broadcast(node), &status);
    }
    ck_assert_uint_gt(status.footprint_bytes, (uint64_t)2 * ZAB_PAYLOAD_MAX);
    assert_ok(zab_close(node, 0));
    assert_ok(zab_inspect(backup, offline_as(TREE), NULL, &why));
}

TEST(a_machine_that_cannot_run_beside_the_tree_is_refused)
{
    options.machine = empty_machine(BOTH);
    options.with_tree = true;
    machine.flags = 1;
    assert_error(zab_open(&options, &node, &why), ZAB_EINVAL);
    ck_assert_ptr_nonnull(strstr(why.text, "`flags`"));
    machine.save = NULL;
    assert_error(zab_open(&options, &node, &why), ZAB_EINVAL);
    ck_assert_ptr_nonnull(strstr(why.text, "save"));
}
