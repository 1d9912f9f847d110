/* Backups, restores and salvage, on real folders. */
#include "test/unit/net/node/support.h"
#include "test/unit/tree/session/diary.h"

#include "zab/base/crc32c.h"

#include <glob.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <zab/backup.h>

#define CALL(...) call(OP(__VA_ARGS__))

enum { VALUES = 300, VALUE_BYTES = 4096 };

static zab_session *session;
static zab_result *last;
static zab_offline_options offline;
static zab_holdings holdings;
static zab_reason why;
static char backup[128];
static char fresh[TEST_NODES][128];
static char printed[1 << 16];

static int call(const zab_op *op)
{
    zab_result_free(last);
    return zab_call(session, op, &last);
}

static void open_all(void)
{
    for (size_t i = 0; i < TEST_NODES; i++) {
        test_node_open(i);
    }
    assert_ok(zab_session_open(
        test_nodes.nodes[0],
        &(zab_session_options){sizeof(zab_session_options), .timeout_ms = 30000}, &session));
}

static void close_all(void)
{
    for (size_t i = 0; i < TEST_NODES; i++) {
        test_node_close(i);
    }
}

/* With `snapshots`, the log has been purged. */
static void start(bool snapshots, int values)
{
    static const char value[VALUE_BYTES];
    test_nodes_prepare();
    offline = (zab_offline_options){sizeof offline, .env = test_nodes.options[0].env};
    (void)snprintf(backup, sizeof backup, "%s.backup", test_nodes.options[0].folder);
    for (size_t i = 0; i < TEST_NODES; i++) {
        test_nodes.options[i].snapshot_bytes = snapshots ? 100 << 10 : 0;
        (void)snprintf(fresh[i], sizeof fresh[i], "%s.new/data", test_nodes.options[i].folder);
    }
    open_all();
    assert_ok(CALL(ZAB_CREATE, .path = "/v"));
    for (int i = 0; i < values; i++) {
        assert_ok(CALL(ZAB_CREATE, ZAB_SEQUENTIAL, "/v/n", .data = value, .size = sizeof value));
    }
}

static void stop(void)
{
    zab_result_free(last);
    last = NULL;
    test_nodes_clean_up();
}

static struct {
    FILE *file;
    sem_t answered;
    size_t size;
} taking;

static void take(void *arg, int error, zab_bytes bytes)
{
    (void)arg;
    assert_ok(error);
    taking.size = bytes.size > 0 ? fwrite(bytes.data, 1, bytes.size, taking.file) : 0;
    sem_post(&taking.answered);
}

/* A write goes between any two pieces. */
static void back_up(size_t i)
{
    zab_broadcast *broadcast = zab_node_broadcast(test_nodes.nodes[i]);
    taking.file = fopen(backup, "w");
    sem_init(&taking.answered, 0, 0);
    for (bool first = true; first || taking.size > 0; first = false) {
        assert_ok(zab_broadcast_backup(broadcast, first, take, NULL));
        sem_wait(&taking.answered);
        if (taking.size > 0) {
            assert_error(zab_broadcast_backup(broadcast, true, take, NULL), ZAB_EBUSY);
            assert_ok(zab_broadcast_backup(broadcast, false, NULL, &i)); /* drops only its own */
        }
        assert_ok(CALL(ZAB_CREATE, ZAB_SEQUENTIAL, .path = "/v/later"));
    }
    ck_assert_int_eq(fclose(taking.file), 0);
}

static void found_anew(uint32_t children)
{
    zab_zxid old = last->zxid;
    for (size_t i = 0; i < TEST_NODES; i++) {
        test_nodes.options[i].folder = fresh[i];
    }
    for (int run = 0; run < 2; run++) {
        open_all();
        assert_ok(CALL(ZAB_SET_DATA, .path = "/v"));
        ck_assert(last->stat.child_count == children && last->stat.version == run + 1);
        ck_assert_uint_gt(last->zxid >> 32, old >> 32);
        /* A watcher may have seen writes that are now lost. */
        assert_error(zab_call(session,
                              OP(ZAB_ADD_WATCH, ZAB_CONTINUOUS, "/", WATCH(NULL), .since = old),
                              NULL),
                     ZAB_ECOMPACTED);
        close_all();
    }
}

TEST_EACH(a_backup_of_any_member_founds_a_new_ensemble, 0, 3)
{
    start(_i == 0, VALUES);
    back_up((size_t)_i);
    close_all();
    assert_ok(zab_inspect(backup, &offline, &holdings, &why));
    ck_assert(holdings.id == 0 && holdings.last > 0 && holdings.last < last->zxid);
    for (int i = 0; i <= _i; i++) { /* on one member, or more */
        assert_ok(zab_restore(backup, fresh[i], &offline, NULL, &why));
    }
    assert_ok(zab_inspect(fresh[0], &offline, NULL, &why));
    assert_error(zab_restore(backup, test_nodes.options[0].folder, &offline, NULL, &why),
                 ZAB_EINVAL);
    assert_says(why.text, "holds data");
    found_anew(VALUES);
    stop();
}

static uint32_t checksum_files(const char *folder)
{
    char pattern[256];
    glob_t found;
    uint32_t crc = 0;
    (void)snprintf(pattern, sizeof pattern, "%s/*", folder);
    ck_assert_int_eq(glob(pattern, 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        static char bytes[1 << 16];
        FILE *file = fopen(found.gl_pathv[i], "r");
        crc = zab_crc32c(crc, found.gl_pathv[i], strlen(found.gl_pathv[i]));
        for (size_t size; (size = fread(bytes, 1, sizeof bytes, file)) > 0;) {
            crc = zab_crc32c(crc, bytes, size);
        }
        ck_assert_int_eq(fclose(file), 0);
    }
    globfree(&found);
    return crc;
}

TEST_EACH(one_survivor_founds_a_new_ensemble_and_stays_as_it_was, 0, 2)
{
    start(_i, VALUES);
    const char *folder = test_nodes.options[0].folder;
    assert_error(zab_inspect(folder, &offline, NULL, &why), ZAB_EINUSE);
    close_all();
    uint32_t before = checksum_files(folder);
    assert_ok(zab_salvage(folder, fresh[1], &offline, &holdings, &why));
    ck_assert(holdings.id == 1 && holdings.last == last->zxid && !holdings.recovering);
    ck_assert(holdings.membership.count == TEST_NODES && (holdings.snapshot != 0) == _i);
    ck_assert_uint_eq(checksum_files(folder), before);
    found_anew(VALUES);
    stop();
}

static void print(void *arg, const char *line)
{
    (void)arg;
    size_t used = strlen(printed);
    (void)snprintf(printed + used, sizeof printed - used, "%s\n", line);
}

TEST(the_log_and_the_snapshot_are_printed_as_text)
{
    start(false, 0);
    assert_ok(CALL(ZAB_CREATE, ZAB_EPHEMERAL, "/e", TEXT("\033[2J\"")));
    back_up(0);
    zab_op parts[] = {{ZAB_CHECK, ZAB_IF_VERSION, "/v", .version = 7}, {ZAB_DELETE, .path = "/e"}};
    assert_error(CALL(ZAB_MULTI, .ops = parts, .op_count = 2), ZAB_EBADVERSION);
    close_all();
    offline.log_line = offline.snapshot_line = print;
    assert_ok(zab_inspect(test_nodes.options[0].folder, &offline, NULL, &why));
    assert_says(printed, "znode \"/e\" ephemeral czxid=0x");
    assert_says(printed, " members 1 2 3\n");
    assert_says(printed, " new session, timeout=30000\n");
    assert_says(printed, " create \"/e\" \"\\x1b[2J\\x22\" ephemeral\n");
    assert_says(printed, " check \"/v\" if-version=7; delete \"/e\" (ZAB_EBADVERSION)");
    stop();
}

static void flip(const char *path, long offset)
{
    FILE *file = fopen(path, "r+");
    ck_assert_int_eq(fseek(file, offset, SEEK_SET), 0);
    int byte = fgetc(file);
    ck_assert(byte != EOF && fseek(file, offset, SEEK_SET) == 0 && fputc(byte ^ 1, file) != EOF);
    ck_assert_int_eq(fclose(file), 0);
}

TEST(damage_is_found_and_nothing_is_dropped_unasked)
{
    start(false, 0);
    back_up(1);
    close_all();
    FILE *file = fopen(backup, "r");
    for (long offset = 0; fgetc(file) != EOF && fflush(file) == 0; offset++) {
        flip(backup, offset);
        ck_assert_int_ne(zab_restore(backup, fresh[0], &offline, NULL, &why), ZAB_OK);
        flip(backup, offset);
    }
    ck_assert_int_eq(fclose(file), 0);
    assert_error(zab_inspect(fresh[0], &offline, NULL, &why), ZAB_EINVAL);
    assert_says(why.text, "none of libzab's files");
    assert_error(zab_inspect(fresh[1], &offline, NULL, &why), ZAB_EIO);

    char segment[256];
    const char *folder = test_nodes.options[0].folder;
    (void)snprintf(segment, sizeof segment, "%s/zab-log.0000000000000001", folder);
    flip(segment, 2 * 4096 + 50);
    assert_error(zab_salvage(folder, fresh[0], &offline, &holdings, &why), ZAB_ECORRUPT);
    assert_says(why.text, segment);
    assert_error(zab_inspect(fresh[0], &offline, NULL, &why), ZAB_EINVAL);

    ck_assert(holdings.damaged && holdings.kept != 0 && holdings.kept < holdings.last);
    offline.until = holdings.kept;
    assert_error(zab_restore(backup, fresh[0], &offline, NULL, &why), ZAB_EINVAL);
    assert_ok(zab_salvage(folder, fresh[0], &offline, NULL, &why));
    assert_ok(zab_inspect(fresh[0], &offline, &holdings, &why));
    ck_assert(!holdings.damaged && holdings.last == offline.until);
    stop();
}

TEST(each_failed_allocation_is_an_error)
{
    start(false, 1);
    back_up(0);
    assert_ok(CALL(ZAB_DELETE, .path = "/v/n0000000000"));
    close_all();
    offline.log_line = offline.snapshot_line = print;
    int error = ZAB_ENOMEM;
    for (long nth = 1; error == ZAB_ENOMEM; nth++) {
        test_nodes.heap.fail_at = test_nodes.heap.made + nth;
        error = zab_salvage(test_nodes.options[0].folder, fresh[0], &offline, NULL, &why);
        ck_assert_int_eq(test_nodes.heap.live, 1); /* `last` */
    }
    assert_ok(error);
    test_nodes.heap.fail_at = 0;
    assert_ok(zab_inspect(fresh[0], &offline, &holdings, &why));
    ck_assert_uint_eq(holdings.last, last->zxid);
    stop();
}
