/* The calls that work on a stopped member's data. Each reads a folder or a backup into a machine,
 * which checks it. Restoring and salvaging then write a seed, and exporting a snapshot. */
#include "tree/offline/reading.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#undef zab_export
#undef zab_inspect
#undef zab_restore
#undef zab_salvage

/* A seed is never installed over other data, so it counts only in a folder with no history. */
static int read_folder_or_seed(zab_reading *reading, const char *folder)
{
    char seed[PATH_MAX];
    (void)snprintf(seed, sizeof seed, "%s/" ZAB_SEED_NAME, folder);
    int error = zab_read_folder(reading, folder);
    if (access(seed, F_OK) != 0) {
        return error;
    }
    if (reading->holdings.promised != 0 || reading->holdings.last != 0 ||
        (error != ZAB_OK && error != ZAB_EINVAL)) {
        zab_log(&reading->env, ZAB_LOG_WARNING, "ignoring %s, since the folder has data", seed);
        return error;
    }
    reading->is_complete = false;
    reading->holdings = (zab_holdings){0};
    return zab_read_backup(reading, seed, NULL);
}

static int inspect(zab_reading *reading, const char *path, const char *new_folder)
{
    (void)new_folder;
    struct stat status;
    if (stat(path, &status) != 0) {
        zab_explain_errno(&reading->why, errno, "cannot read %s", path);
        return ZAB_EIO;
    }
    return S_ISDIR(status.st_mode) ? read_folder_or_seed(reading, path)
                                   : zab_read_backup(reading, path, NULL);
}

/* A backup cannot tell what came after it. `risk` is when that makes zxids repeat. */
static void warn_unless_after_is_given(const zab_reading *reading, const char *risk)
{
    if (reading->options.after == 0) {
        zab_log(&reading->env, ZAB_LOG_WARNING,
                "nothing tells how far the old ensemble got, so zxids and fencing tokens may "
                "repeat if %s; to rule that out, do this again with `after` (zabctl --after)",
                risk);
    }
}

static int restore(zab_reading *reading, const char *backup, const char *new_folder)
{
    int error = zab_read_backup(reading, backup, new_folder);
    if (error == ZAB_OK) {
        warn_unless_after_is_given(reading, "it began with a restore, salvage or import, above all "
                                            "in the last days");
    }
    return error;
}

static int save_machine(void *arg, zab_piece *piece)
{
    zab_reading *reading = arg;
    piece->last = true; /* unless the machine says that more is to come */
    int error = reading->machine.save(reading->machine.arg, piece);
    zab_reading_advance(reading, piece->size);
    if (error != ZAB_OK) {
        zab_explain(&reading->why, "the machine cannot save its state: %s", zab_error_text(error));
    }
    return error;
}

/* A missing machine is told of before any damage, since an `until` at the hole would not help. */
static int salvage(zab_reading *reading, const char *folder, const char *new_folder)
{
    int error = zab_read_folder(reading, folder);
    if (reading->is_complete && zab_reading_lacks_machine(reading)) {
        return ZAB_FAIL(
            &reading->why, ZAB_EMACHINE,
            "%s holds a host's machine beside the tree, so only a program that has that "
            "machine can salvage it: call zab_salvage with `machine` and `with_tree`",
            folder);
    }
    if (error != ZAB_OK) {
        return error;
    }
    if (reading->holdings.kept == 0) {
        return ZAB_FAIL(&reading->why, ZAB_EINVAL, "%s holds no history", folder);
    }
    zab_seed seed = {.zxid = reading->holdings.kept,
                     .level = (uint8_t)reading->holdings.level,
                     .after_epoch = reading->holdings.promised};
    error = zab_go_on_after(&seed.after_epoch, reading->options.after, &reading->why);
    if (error != ZAB_OK || new_folder == NULL) {
        return error;
    }
    return zab_seed_write(&reading->env, new_folder, &seed, save_machine, reading, &reading->why);
}

static int export(zab_reading *reading, const char *path, const char *zookeeper_data_dir)
{
    if (!reading->is_tree) {
        return ZAB_FAIL(&reading->why, ZAB_EINVAL, "only a tree can be exported");
    }
    int error = inspect(reading, path, NULL);
    if (error != ZAB_OK) {
        return error;
    }
    if (reading->holdings.kept == 0) {
        return ZAB_FAIL(&reading->why, ZAB_EINVAL, "%s holds no history", path);
    }
    /* A snapshot's tree is right without the host's machine, but the verdicts in a log are not. */
    if (zab_reading_lacks_machine(reading) &&
        reading->holdings.kept != reading->holdings.snapshot) {
        return ZAB_FAIL(
            &reading->why, ZAB_EMACHINE,
            "%s holds a host's machine beside the tree, on which its log depends: export "
            "a backup, or call zab_export with `machine` and `with_tree`",
            path);
    }
    error = zookeeper_data_dir != NULL ? zab_write_export(reading, zookeeper_data_dir) : ZAB_OK;
    bool is_backup = reading->holdings.id == 0;
    if (error == ZAB_OK && is_backup) {
        warn_unless_after_is_given(reading,
                                   "it was restored, or had 128 elections, since the backup");
    }
    return error;
}

static int open_machine(zab_reading *reading)
{
    zab_machine *machine = &reading->machine;
    zab_reason *why = &reading->why;
    reading->is_tree = reading->options.machine == NULL || reading->options.with_tree;
    if (reading->is_tree) {
        return zab_bare_tree_open(&reading->tree, &reading->env, reading->options.machine, machine,
                                  why);
    }
    int error =
        zab_options_copy(machine, sizeof *machine, reading->options.machine, "zab_machine", why);
    bool is_whole = machine->apply != NULL && machine->save != NULL && machine->restore != NULL;
    if (error == ZAB_OK && !is_whole) {
        return ZAB_FAIL(why, ZAB_EINVAL, "a machine needs apply, save and restore");
    }
    return error;
}

/* A step that gets NULL for its second path writes nothing. */
static int run(int (*step)(zab_reading *, const char *, const char *), const char *from,
               const char *to, const zab_offline_options *given, zab_holdings *holdings,
               zab_reason *why)
{
    zab_reading reading = {0};
    zab_offline_options *options = &reading.options;
    if (holdings != NULL) {
        *holdings = reading.holdings;
    }
    int error = zab_options_copy(options, sizeof *options, given, "zab_offline_options", why);
    if (error != ZAB_OK || (error = zab_env_init(&reading.env, options->env, why)) != ZAB_OK) {
        return error;
    }
    if (from == NULL || to == NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL, "a path is NULL");
    }
    reading.line.env = reading.scratch.env = reading.config.env = &reading.env;
    reading.survey.gaps.env = reading.holes.env = &reading.env;
    error = open_machine(&reading);
    if (error == ZAB_OK) {
        error = step(&reading, from, options->dry_run ? NULL : to);
    }
    if (error != ZAB_OK) {
        zab_explain(why, "%s", reading.why.text);
    } else if (zab_reading_lacks_machine(&reading)) {
        zab_log(&reading.env, ZAB_LOG_WARNING,
                "this holds a host's machine beside the tree, whose part is checked only by its "
                "checksums; to salvage it takes a program that has that machine");
    }
    if (holdings != NULL && (error == ZAB_OK || reading.is_complete)) {
        *holdings = reading.holdings;
    } else if (holdings != NULL) {
        holdings->promised = reading.holdings.promised;
    }
    if (reading.is_tree) {
        zab_host_machine_free(&reading.tree.host);
        zab_store_free(&reading.tree.store);
        zab_buf_free(&reading.tree.changes);
    }
    zab_buf_free(&reading.line);
    zab_buf_free(&reading.scratch);
    zab_buf_free(&reading.config);
    zab_buf_free(&reading.survey.gaps);
    zab_buf_free(&reading.holes);
    return error;
}

int zab_inspect(const char *path, const zab_offline_options *options, zab_holdings *holdings,
                zab_reason *why)
{
    return run(inspect, path, "", options, holdings, why);
}

int zab_restore(const char *backup, const char *new_folder, const zab_offline_options *options,
                zab_holdings *holdings, zab_reason *why)
{
    return run(restore, backup, new_folder, options, holdings, why);
}

int zab_salvage(const char *folder, const char *new_folder, const zab_offline_options *options,
                zab_holdings *holdings, zab_reason *why)
{
    return run(salvage, folder, new_folder, options, holdings, why);
}

int zab_export(const char *path, const char *zookeeper_data_dir, const zab_offline_options *options,
               zab_holdings *holdings, zab_reason *why)
{
    return run(export, path, zookeeper_data_dir, options, holdings, why);
}

/* The membership lies in the middle, so what follows it moves when it grows. */
static void copy_holdings(zab_holdings *holdings, size_t size, size_t membership_size,
                          const zab_holdings *own)
{
    if (holdings == NULL) {
        return;
    }
    size_t head_size = offsetof(zab_holdings, membership);
    size_t end = head_size + membership_size;
    size_t own_end = head_size + sizeof own->membership;
    zab_output_copy(holdings, end, own, own_end);
    zab_output_copy((char *)holdings + end, size - end, (const char *)own + own_end,
                    sizeof *own - own_end);
}

int zab_inspect_sized(size_t size, size_t membership_size, const char *path,
                      const zab_offline_options *options, zab_holdings *holdings, zab_reason *why)
{
    zab_holdings own;
    int error = zab_inspect(path, options, &own, why);
    copy_holdings(holdings, size, membership_size, &own);
    return error;
}

int zab_restore_sized(size_t size, size_t membership_size, const char *backup,
                      const char *new_folder, const zab_offline_options *options,
                      zab_holdings *holdings, zab_reason *why)
{
    zab_holdings own;
    int error = zab_restore(backup, new_folder, options, &own, why);
    copy_holdings(holdings, size, membership_size, &own);
    return error;
}

int zab_salvage_sized(size_t size, size_t membership_size, const char *folder,
                      const char *new_folder, const zab_offline_options *options,
                      zab_holdings *holdings, zab_reason *why)
{
    zab_holdings own;
    int error = zab_salvage(folder, new_folder, options, &own, why);
    copy_holdings(holdings, size, membership_size, &own);
    return error;
}

int zab_export_sized(size_t size, size_t membership_size, const char *path,
                     const char *zookeeper_data_dir, const zab_offline_options *options,
                     zab_holdings *holdings, zab_reason *why)
{
    zab_holdings own;
    int error = zab_export(path, zookeeper_data_dir, options, &own, why);
    copy_holdings(holdings, size, membership_size, &own);
    return error;
}
