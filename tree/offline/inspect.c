/* The calls that reading on a stopped member's data. Each reads a folder or a backup into a
 * machine, which checks it; restoring and salvaging also write a seed, which appears only once it
 * is whole. */
#include "tree/offline/bare_tree.h"
#include "tree/offline/reading.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static int inspect(zab_reading *reading, const char *path, const char *new_folder)
{
    (void)new_folder;
    char seed[PATH_MAX];
    struct stat status;
    (void)snprintf(seed, sizeof seed, "%s/" ZAB_SEED_NAME, path);
    if (stat(path, &status) != 0) {
        zab_explain_errno(&reading->why, errno, "cannot read %s", path);
        return ZAB_EIO;
    }
    if (!S_ISDIR(status.st_mode)) {
        return zab_read_backup(reading, path, NULL);
    }
    return access(seed, F_OK) == 0 ? zab_read_backup(reading, seed, NULL)
                                   : zab_read_folder(reading, path);
}

static int salvage(zab_reading *reading, const char *folder, const char *new_folder)
{
    int error = zab_read_folder(reading, folder);
    if (error != ZAB_OK) {
        return error;
    }
    if (reading->holdings.last == 0) {
        return ZAB_FAIL(&reading->why, ZAB_EINVAL, "%s holds no history", folder);
    }
    error = zab_seed_begin(&reading->seed, &reading->env, new_folder, reading->holdings.last,
                           &reading->why);
    for (zab_piece piece = {.first = true}; error == ZAB_OK && !piece.last; piece.first = false) {
        piece.last = true;
        error = reading->machine.save(reading->machine.arg, &piece);
        zab_reading_advance(reading, piece.size);
        if (error != ZAB_OK) {
            return ZAB_FAIL(&reading->why, error, "the machine cannot save its state: %s",
                            zab_error_text(error));
        }
        error = zab_seed_write(&reading->seed, &piece, &reading->why);
    }
    return error;
}

static int open_machine(zab_reading *reading)
{
    const zab_machine *machine = &reading->machine;
    reading->is_tree = reading->options.machine == NULL;
    if (reading->is_tree) {
        return zab_bare_tree_open(&reading->env, &reading->machine) == ZAB_OK
                   ? ZAB_OK
                   : ZAB_FAIL(&reading->why, ZAB_ENOMEM, "out of memory");
    }
    int error = zab_options_copy(&reading->machine, sizeof *machine, reading->options.machine,
                                 "zab_machine", &reading->why);
    return error == ZAB_OK &&
                   (machine->apply == NULL || machine->save == NULL || machine->restore == NULL)
               ? ZAB_FAIL(&reading->why, ZAB_EINVAL, "a machine needs apply, save and restore")
               : error;
}

static int run(int (*step)(zab_reading *, const char *, const char *), const char *from,
               const char *to, const zab_offline_options *given, zab_holdings *holdings,
               zab_reason *why)
{
    zab_offline_options options = {0};
    zab_env env;
    int error = zab_options_copy(&options, sizeof options, given, "zab_offline_options", why);
    if (error == ZAB_OK) {
        error = zab_env_init(&env, options.env, why);
    }
    if (error != ZAB_OK) {
        return error;
    }
    if (from == NULL || to == NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL, "a path is NULL");
    }
    zab_reading *reading = zab_zalloc(&env, sizeof *reading);
    if (reading == NULL) {
        return ZAB_FAIL(why, ZAB_ENOMEM, "out of memory");
    }
    reading->options = options;
    reading->env = env;
    reading->line.env = reading->config.env = &reading->env;
    reading->seed.fd = reading->seed.folder = -1;
    error = open_machine(reading);
    if (error == ZAB_OK) {
        error = step(reading, from, to);
    }
    if (error != ZAB_OK) {
        zab_explain(why, "%s", reading->why.text);
    } else if (holdings != NULL) {
        *holdings = reading->holdings;
    }
    if (reading->is_tree) {
        zab_bare_tree_close(&reading->machine);
    }
    zab_seed_close(&reading->seed);
    zab_buf_free(&reading->line);
    zab_buf_free(&reading->config);
    zab_free(&env, reading);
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
    return run(zab_read_backup, backup, new_folder, options, holdings, why);
}

int zab_salvage(const char *folder, const char *new_folder, const zab_offline_options *options,
                zab_holdings *holdings, zab_reason *why)
{
    return run(salvage, folder, new_folder, options, holdings, why);
}
