/* Reads a stopped member's folder, or a backup, into a machine, and changes no file that it reads.
 * It goes by the driver's own rules, so the machine ends as the member's would once the whole log
 * were committed. */
#include "tree/offline/reading.h"

#include "log/peek.h"
#include "zab/driver/member_list.h"
#include "zab/driver/rules.h"

#include <inttypes.h>

enum { PROGRESS_BYTES = 1 << 20 };

void zab_reading_advance(zab_reading *reading, size_t bytes)
{
    reading->bytes += bytes;
    if (reading->options.progress != NULL && reading->bytes % PROGRESS_BYTES < bytes) {
        reading->options.progress(reading->options.arg, reading->bytes);
    }
}

/* Explains `error`, if it is one, and returns it. */
static int blame(zab_reading *reading, int error, const char *what, zab_zxid zxid)
{
    if (error != ZAB_OK) {
        zab_explain(&reading->why, "cannot load the %s at zxid 0x%" PRIx64 ": %s", what, zxid,
                    zab_error_text(error));
    }
    return reading->sink_error = error;
}

static int tell_members(zab_reading *reading)
{
    const zab_machine *machine = &reading->machine;
    return machine->members != NULL && reading->holdings.membership.count > 0
               ? machine->members(machine->arg, &reading->holdings.membership)
               : ZAB_OK;
}

static int restore(zab_reading *reading, const zab_piece *piece)
{
    zab_reading_advance(reading, piece->size);
    int error = reading->machine.restore(reading->machine.arg, piece);
    if (error == ZAB_OK && piece->last) {
        error = tell_members(reading);
    }
    bool lists = reading->is_tree && reading->options.snapshot_line != NULL;
    if (error == ZAB_OK && piece->last && lists) {
        error = zab_list_snapshot(reading);
    }
    return blame(reading, error, "snapshot", reading->holdings.snapshot);
}

static int restore_from_backup(void *arg, zab_piece *piece)
{
    zab_reading *reading = arg;
    int error = zab_archive_read(&reading->backup, piece, &reading->why);
    return error == ZAB_OK ? restore(reading, piece) : error;
}

int zab_read_backup(zab_reading *reading, const char *path, const char *new_folder)
{
    int error = zab_archive_open(&reading->backup, &reading->env, path, &reading->why);
    zab_zxid zxid = reading->backup.zxid;
    reading->holdings.snapshot = reading->holdings.committed = reading->holdings.last = zxid;
    reading->holdings.promised = zab_zxid_epoch(zxid);
    if (error == ZAB_OK && new_folder != NULL) {
        error = zab_seed_write(&reading->env, new_folder, zxid, restore_from_backup, reading,
                               &reading->why);
    } else {
        for (zab_piece piece = {0}; error == ZAB_OK && !piece.last;) {
            error = restore_from_backup(reading, &piece);
        }
    }
    zab_archive_close(&reading->backup);
    return error;
}

static int adopt_config(zab_reading *reading, const zab_config *config)
{
    zab_member_list_describe(NULL, config, &reading->holdings.membership);
    zab_buf_rewind(&reading->config, 0);
    zab_put_config(&reading->config, config);
    return reading->config.failed ? ZAB_ENOMEM : ZAB_OK;
}

static int take_head(void *arg, const zab_record *piece)
{
    zab_reading *reading = arg;
    zab_config config;
    int error = zab_parse_snapshot_head(piece->bytes, &config, &reading->origins, &(zab_bytes){0});
    if (error == ZAB_OK && config.count > 0) {
        error = adopt_config(reading, &config);
    }
    return blame(reading, error, "snapshot's head", 0);
}

static int measure_log(void *arg, const zab_record *record)
{
    zab_reading *reading = arg;
    reading->log_start = reading->holdings.last == 0 ? record->previous : reading->log_start;
    reading->holdings.last = record->zxid;
    return ZAB_OK;
}

/* Only the completion says whether a piece is the last. */
static int copy_piece(void *arg, const zab_record *piece)
{
    zab_reading *reading = arg;
    zab_buf_rewind(&reading->scratch, 0);
    zab_put_raw(&reading->scratch, piece->bytes.data, piece->bytes.size);
    return reading->scratch.failed ? ZAB_ENOMEM : ZAB_OK;
}

static int ask_storage(zab_reading *reading)
{
    reading->storage.submit(reading->storage.self, &reading->request);
    (void)reading->storage.next(reading->storage.self);
    if (reading->sink_error == ZAB_OK && reading->request.error != ZAB_OK) {
        reading->why = reading->request.why;
    }
    return reading->request.error;
}

static int read_snapshot(zab_reading *reading)
{
    reading->request = (zab_storage_request){
        ZAB_STORE_SNAPSHOT_READ, .zxid = reading->holdings.snapshot, .sink = {copy_piece, reading}};
    int error = ask_storage(reading); /* the head */
    for (bool first = true; error == ZAB_OK && !reading->request.last; first = false) {
        error = ask_storage(reading);
        if (error == ZAB_OK) {
            error = restore(reading, &(zab_piece){reading->scratch.data, reading->scratch.size,
                                                  first, reading->request.last});
        }
    }
    return error;
}

static int take_config(zab_reading *reading, const zab_config *config, zab_zxid zxid)
{
    int error = ZAB_OK;
    if (zxid > reading->holdings.snapshot) {
        bool changed = config->version != reading->holdings.membership.version;
        error = adopt_config(reading, config);
        if (error == ZAB_OK && changed) {
            error = tell_members(reading);
        }
    }
    bool lists = error == ZAB_OK && reading->options.log_line != NULL;
    return lists ? zab_list_config(reading, zxid, config) : error;
}

/* The records that the snapshot covers are listed, but not applied again. */
static int take_batch(zab_reading *reading, zab_batch *batch, zab_zxid zxid)
{
    bool applies = zxid > reading->holdings.snapshot &&
                   zab_judge_batch(&reading->origins, batch, zxid,
                                   zab_buf_bytes(&reading->config)) == ZAB_BATCH_APPLIES;
    int error = ZAB_OK;
    for (uint32_t i = 0; error == ZAB_OK && i < batch->count; i++) {
        zab_entry entry = zab_batch_take_entry(batch, zxid, i);
        error = applies ? reading->machine.apply(reading->machine.arg, &entry) : ZAB_OK;
        if (error == ZAB_OK && reading->options.log_line != NULL) {
            error = zab_list_entry(reading, &entry, applies);
        }
    }
    return error;
}

static int take_record(void *arg, const zab_record *record)
{
    zab_reading *reading = arg;
    zab_batch batch;
    zab_config config;
    zab_reading_advance(reading, record->bytes.size);
    int error = zab_parse_record(record->zxid, record->previous, record->bytes, &batch, &config);
    if (error == ZAB_OK) {
        error = config.count > 0 ? take_config(reading, &config, record->zxid)
                                 : take_batch(reading, &batch, record->zxid);
    }
    return blame(reading, error, "record", record->zxid);
}

static int load(zab_reading *reading, const char *folder)
{
    zab_holdings *holdings = &reading->holdings;
    zab_stored stored = {0};
    zab_state state = {.recovering = ZAB_LOST_EPOCH};
    zab_reason cause = {""};
    int error = reading->storage.load(reading->storage.self, (zab_sink){take_head, reading},
                                      (zab_sink){measure_log, reading}, &stored, &cause);
    if (error != ZAB_OK || stored.damaged) {
        reading->why = reading->sink_error != ZAB_OK ? reading->why : cause;
        return error != ZAB_OK ? error : ZAB_ECORRUPT;
    }
    zab_bytes encoded = {stored.state, stored.state_size};
    if (encoded.size > 0 && (error = zab_parse_state(encoded, &state)) != ZAB_OK) {
        return blame(reading, error, "state", 0);
    }
    reading->log_start = holdings->last != 0 ? reading->log_start : stored.snapshot;
    holdings->promised = state.accepted_epoch;
    holdings->recovering = state.recovering != 0 && state.ensemble != 0;
    holdings->snapshot = stored.snapshot;
    holdings->committed = zab_max(stored.snapshot, stored.committed);
    holdings->last = zab_max(holdings->last, stored.snapshot);
    if (zab_stored_has_gap(&stored, &state, reading->log_start, holdings->last)) {
        return ZAB_FAIL(&reading->why, ZAB_ECORRUPT, "part of the log in %s is missing", folder);
    }
    return ZAB_OK;
}

int zab_read_folder(zab_reading *reading, const char *folder)
{
    int error = zab_storage_peek(&reading->env, folder, &reading->storage, &reading->holdings.id,
                                 &reading->why);
    if (error != ZAB_OK) {
        return error;
    }
    error = load(reading, folder);
    if (error == ZAB_OK && reading->holdings.snapshot != 0) {
        error = read_snapshot(reading);
    }
    if (error == ZAB_OK && reading->log_start < reading->holdings.last) {
        reading->request = (zab_storage_request){ZAB_STORE_READ, .zxid = reading->log_start,
                                                 .sink = {take_record, reading}};
        error = ask_storage(reading);
    }
    reading->storage.close(reading->storage.self);
    return error;
}
