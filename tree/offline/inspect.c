/* Reads a stopped member's folder, or a backup, into a machine, and makes seeds of either. */
#include "zab/driver/driver.h"

#include "log/peek.h"
#include "tree/offline/bare_tree.h"
#include "tree/offline/seed.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zab/backup.h>

enum { PROGRESS_BYTES = 1 << 20 };

typedef struct job {
    zab_offline_options options;
    zab_env env;
    zab_machine machine;
    bool is_tree;
    zab_holdings holdings;
    zab_reason why;
    int error; /* of a sink, which `why` explains */
    uint64_t bytes;
    zab_buf line;
    zab_seed_writer seed;

    zab_storage storage;
    zab_storage_request request;
    zab_zxid log_start;
    uint64_t pieces;
    zab_origins origins;
    zab_buf config;
} job;

static void advance(job *work, size_t bytes)
{
    work->bytes += bytes;
    if (work->options.progress != NULL && work->bytes % PROGRESS_BYTES < bytes) {
        work->options.progress(work->options.arg, work->bytes);
    }
}

static int blame(job *work, int error, const char *what, zab_zxid zxid)
{
    if (error != ZAB_OK) {
        zab_explain(&work->why, "cannot load the %s at zxid 0x%" PRIx64 ": %s", what, zxid,
                    zab_error_text(error));
    }
    return work->error = error;
}

static int tell_members(job *work)
{
    const zab_machine *machine = &work->machine;
    return machine->members != NULL && work->holdings.membership.count > 0
               ? machine->members(machine->arg, &work->holdings.membership)
               : ZAB_OK;
}

static int restore(job *work, const zab_piece *piece)
{
    advance(work, piece->size);
    int error = work->machine.restore(work->machine.arg, piece);
    error = error == ZAB_OK && piece->last ? tell_members(work) : error;
    if (error == ZAB_OK && piece->last && work->is_tree && work->options.snapshot_line != NULL) {
        error = zab_bare_tree_list(&work->machine, work->options.snapshot_line, work->options.arg);
    }
    return blame(work, error, "snapshot", work->holdings.snapshot);
}

static int read_backup(job *work, const char *path, const char *new_folder)
{
    zab_archive_reader reader = {.fd = -1};
    int error = zab_archive_open(&reader, &work->env, path, &work->why);
    work->holdings.snapshot = work->holdings.committed = work->holdings.last = reader.zxid;
    work->holdings.promised = zab_zxid_epoch(reader.zxid);
    if (error == ZAB_OK && new_folder != NULL) {
        error = zab_seed_begin(&work->seed, &work->env, new_folder, reader.zxid, &work->why);
    }
    for (zab_piece piece = {0}; error == ZAB_OK && !piece.last;) {
        error = zab_archive_read(&reader, &piece, &work->why);
        piece.first = work->pieces++ == 0;
        error = error != ZAB_OK ? error : restore(work, &piece);
        if (error == ZAB_OK && new_folder != NULL) {
            error = zab_seed_write(&work->seed, &piece, &work->why);
        }
    }
    zab_archive_close(&reader);
    return error;
}

static int adopt_config(job *work, const zab_config *config)
{
    zab_members_describe(NULL, config, &work->holdings.membership);
    zab_buf_rewind(&work->config, 0);
    zab_put_config(&work->config, config);
    return work->config.failed ? ZAB_ENOMEM : ZAB_OK;
}

static int take_head(void *arg, const zab_record *piece)
{
    job *work = arg;
    zab_config config;
    int error = zab_parse_snapshot_head(piece->bytes, &config, &work->origins);
    error = error == ZAB_OK && config.count > 0 ? adopt_config(work, &config) : error;
    return blame(work, error, "snapshot's head", 0);
}

static int measure_log(void *arg, const zab_record *record)
{
    job *work = arg;
    work->log_start = work->holdings.last == 0 ? record->previous : work->log_start;
    work->holdings.last = record->zxid;
    return ZAB_OK;
}

/* Only the completion says whether a piece is the last. */
static int copy_piece(void *arg, const zab_record *piece)
{
    job *work = arg;
    zab_buf_rewind(&work->line, 0);
    zab_put_raw(&work->line, piece->bytes.data, piece->bytes.size);
    return work->line.failed ? ZAB_ENOMEM : ZAB_OK;
}

static int ask_storage(job *work)
{
    work->storage.submit(work->storage.self, &work->request);
    (void)work->storage.next(work->storage.self);
    if (work->error == ZAB_OK && work->request.error != ZAB_OK) {
        work->why = work->request.why;
    }
    return work->request.error;
}

static int read_snapshot(job *work)
{
    work->request = (zab_storage_request){ZAB_STORE_SNAPSHOT_READ, .zxid = work->holdings.snapshot,
                                          .sink = {copy_piece, work}};
    int error = ask_storage(work); /* the head */
    while (error == ZAB_OK && !work->request.last) {
        error = ask_storage(work);
        zab_piece piece = {work->line.data, work->line.size, work->pieces++ == 0,
                           work->request.last};
        error = error != ZAB_OK ? error : restore(work, &piece);
    }
    return error;
}

static void begin_line(job *work, zab_zxid zxid)
{
    zab_buf_rewind(&work->line, 0);
    zab_put_format(&work->line, "0x%" PRIx64 " ", zxid);
}

static int end_line(job *work, zab_zxid zxid, const char *remark)
{
    zab_put_format(&work->line, "%s%s", remark,
                   zxid > work->holdings.committed ? " (not known to be committed)" : "");
    zab_put_u8(&work->line, '\0');
    if (!work->line.failed) {
        work->options.log_line(work->options.arg, (const char *)work->line.data);
    }
    return work->line.failed ? ZAB_ENOMEM : ZAB_OK;
}

static int take_entry(job *work, const zab_entry *entry, bool applies)
{
    const zab_machine *machine = &work->machine;
    bool describes = work->is_tree && work->options.log_line != NULL;
    int error = applies && !describes ? machine->apply(machine->arg, entry) : ZAB_OK;
    if (error != ZAB_OK || work->options.log_line == NULL) {
        return error;
    }
    begin_line(work, entry->zxid);
    if (describes) {
        error = zab_bare_tree_describe(machine, entry, applies, &work->line);
    } else {
        zab_put_quoted(&work->line, (zab_bytes){entry->data, entry->size});
    }
    bool skipped = !applies && entry->zxid > work->holdings.snapshot;
    return error != ZAB_OK ? error : end_line(work, entry->zxid, skipped ? " (not applied)" : "");
}

static int take_config(job *work, zab_zxid zxid, const zab_config *config)
{
    static const char *const stages[] = {"", " (preparing a change)", " (joint)", " (changed)"};
    int error = ZAB_OK;
    if (zxid > work->holdings.snapshot) {
        bool news = config->version != work->holdings.membership.version;
        error = adopt_config(work, config);
        error = error == ZAB_OK && news ? tell_members(work) : error;
    }
    if (error != ZAB_OK || work->options.log_line == NULL) {
        return error;
    }
    begin_line(work, zxid);
    zab_put_format(&work->line, "members");
    for (const zab_config_member *member = config->members;
         member < config->members + config->count; member++) {
        zab_member_role role = member->in[zab_config_current_set(config)].role;
        if (role != ZAB_ABSENT) {
            zab_put_format(&work->line, " %" PRIu32 "%s", member->id,
                           role == ZAB_OBSERVER ? "/observer" : "");
        }
    }
    return end_line(work, zxid, stages[config->stage]);
}

static int take_record(void *arg, const zab_record *record)
{
    job *work = arg;
    zab_batch batch;
    zab_config config;
    advance(work, record->bytes.size);
    int error = zab_parse_record(record->zxid, record->previous, record->bytes, &batch, &config);
    if (error != ZAB_OK || config.count > 0) {
        return blame(work, error != ZAB_OK ? error : take_config(work, record->zxid, &config),
                     "record", record->zxid);
    }
    bool applies =
        record->zxid > work->holdings.snapshot &&
        zab_origins_accept(&work->origins, &batch.origin, zab_buf_bytes(&work->config)) &&
        (batch.epoch == 0 || batch.epoch == zab_zxid_epoch(record->zxid));
    for (uint32_t i = 0; error == ZAB_OK && i < batch.count; i++) {
        zab_bytes payload = zab_get_bytes(&batch.payloads);
        error = take_entry(work,
                           &(zab_entry){record->previous + 1 + i, payload.data,
                                        .size = payload.size, .time_ms = batch.time_ms},
                           applies);
    }
    return blame(work, error, "record", record->zxid);
}

static int load(job *work, const char *folder)
{
    zab_holdings *holdings = &work->holdings;
    zab_stored stored = {0};
    zab_state state = {.recovering = ZAB_LOST_EPOCH};
    zab_reason cause = {""};
    int error = work->storage.load(work->storage.self, (zab_sink){take_head, work},
                                   (zab_sink){measure_log, work}, &stored, &cause);
    if (error != ZAB_OK || stored.damaged) {
        work->why = work->error != ZAB_OK ? work->why : cause;
        return error != ZAB_OK ? error : ZAB_ECORRUPT;
    }
    if (stored.state_size > 0) {
        error = blame(work, zab_parse_state((zab_bytes){stored.state, stored.state_size}, &state),
                      "state", 0);
    }
    work->log_start = holdings->last != 0 ? work->log_start : stored.snapshot;
    holdings->promised = state.accepted_epoch;
    holdings->recovering = state.recovering != 0 && state.ensemble != 0;
    holdings->snapshot = stored.snapshot;
    holdings->committed = zab_max(stored.snapshot, stored.committed);
    holdings->last = zab_max(holdings->last, stored.snapshot);
    bool emptied = state.ensemble != 0 && state.recovering == 0 && holdings->last == 0;
    return error == ZAB_OK && (emptied || holdings->last < holdings->committed)
               ? ZAB_FAIL(&work->why, ZAB_ECORRUPT, "part of the log in %s is missing", folder)
               : error;
}

static int read_folder(job *work, const char *folder)
{
    int error =
        zab_storage_peek(&work->env, folder, &work->storage, &work->holdings.id, &work->why);
    if (error != ZAB_OK) {
        return error;
    }
    error = load(work, folder);
    error = error == ZAB_OK && work->holdings.snapshot != 0 ? read_snapshot(work) : error;
    if (error == ZAB_OK && work->log_start < work->holdings.last) {
        work->request = (zab_storage_request){ZAB_STORE_READ, .zxid = work->log_start,
                                              .sink = {take_record, work}};
        error = ask_storage(work);
    }
    work->storage.close(work->storage.self);
    return error;
}

static int inspect(job *work, const char *path, const char *new_folder)
{
    (void)new_folder;
    char seed[PATH_MAX];
    struct stat status;
    (void)snprintf(seed, sizeof seed, "%s/" ZAB_SEED_NAME, path);
    if (stat(path, &status) != 0) {
        zab_explain_errno(&work->why, errno, "cannot read %s", path);
        return ZAB_EIO;
    }
    return !S_ISDIR(status.st_mode)  ? read_backup(work, path, NULL)
           : access(seed, F_OK) == 0 ? read_backup(work, seed, NULL)
                                     : read_folder(work, path);
}

static int salvage(job *work, const char *folder, const char *new_folder)
{
    int error = read_folder(work, folder);
    if (error == ZAB_OK && work->holdings.last == 0) {
        return ZAB_FAIL(&work->why, ZAB_EINVAL, "%s holds no history", folder);
    }
    error = error != ZAB_OK ? error
                            : zab_seed_begin(&work->seed, &work->env, new_folder,
                                             work->holdings.last, &work->why);
    for (zab_piece piece = {.first = true}; error == ZAB_OK && !piece.last; piece.first = false) {
        piece.last = true;
        error = work->machine.save(work->machine.arg, &piece);
        advance(work, piece.size);
        error = error != ZAB_OK
                    ? ZAB_FAIL(&work->why, error, "the machine cannot save its state: %s",
                               zab_error_text(error))
                    : zab_seed_write(&work->seed, &piece, &work->why);
    }
    return error;
}

static int open_machine(job *work)
{
    const zab_machine *machine = &work->machine;
    work->is_tree = work->options.machine == NULL;
    if (work->is_tree) {
        return zab_bare_tree_open(&work->env, &work->machine) == ZAB_OK
                   ? ZAB_OK
                   : ZAB_FAIL(&work->why, ZAB_ENOMEM, "out of memory");
    }
    int error = zab_options_copy(&work->machine, sizeof *machine, work->options.machine,
                                 "zab_machine", &work->why);
    return error == ZAB_OK &&
                   (machine->apply == NULL || machine->save == NULL || machine->restore == NULL)
               ? ZAB_FAIL(&work->why, ZAB_EINVAL, "a machine needs apply, save and restore")
               : error;
}

static int run(int (*step)(job *, const char *, const char *), const char *from, const char *to,
               const zab_offline_options *given, zab_holdings *holdings, zab_reason *why)
{
    zab_offline_options options = {0};
    zab_env env;
    int error = zab_options_copy(&options, sizeof options, given, "zab_offline_options", why);
    error = error != ZAB_OK ? error : zab_env_init(&env, options.env, why);
    if (error == ZAB_OK && (from == NULL || to == NULL)) {
        error = ZAB_FAIL(why, ZAB_EINVAL, "a path is NULL");
    }
    job *work = error == ZAB_OK ? zab_zalloc(&env, sizeof *work) : NULL;
    if (work == NULL) {
        return error != ZAB_OK ? error : ZAB_FAIL(why, ZAB_ENOMEM, "out of memory");
    }
    work->options = options;
    work->env = env;
    work->line.env = work->config.env = &work->env;
    work->seed.fd = work->seed.folder = -1;
    error = open_machine(work);
    error = error != ZAB_OK ? error : step(work, from, to);
    if (error != ZAB_OK) {
        zab_explain(why, "%s", work->why.text);
    } else if (holdings != NULL) {
        *holdings = work->holdings;
    }
    if (work->is_tree) {
        zab_bare_tree_close(&work->machine);
    }
    zab_seed_close(&work->seed);
    zab_buf_free(&work->line);
    zab_buf_free(&work->config);
    zab_free(&env, work);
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
    return run(read_backup, backup, new_folder, options, holdings, why);
}

int zab_salvage(const char *folder, const char *new_folder, const zab_offline_options *options,
                zab_holdings *holdings, zab_reason *why)
{
    return run(salvage, folder, new_folder, options, holdings, why);
}
