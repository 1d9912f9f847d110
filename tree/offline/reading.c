/* Reads a stopped member's folder, or a backup, into a machine, and changes no file that it reads.
 * It goes by the driver's own rules, so the machine ends as the member's would once the whole log
 * were committed.
 *
 * The machine gets the history only as far as it is unbroken: up to the first hole, the first entry
 * that it refuses, or `until`. What follows may depend on what is missing, so it is listed and
 * counted, but never applied. */
#include "tree/offline/reading.h"

#include "log/peek.h"
#include "zab/driver/member_list.h"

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
    int error = zab_check_piece_kind(&reading->machine, piece);
    if (error == ZAB_OK) {
        error = reading->machine.restore(reading->machine.arg, piece);
    }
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
    zab_seed seed = reading->backup.seed;
    zab_zxid zxid = seed.zxid;
    reading->holdings.snapshot = reading->holdings.committed = reading->holdings.last = zxid;
    reading->holdings.kept = zxid;
    reading->holdings.promised = (uint32_t)zab_max(zab_zxid_epoch(zxid), seed.after_epoch);
    reading->holdings.level = seed.level;
    if (error == ZAB_OK) {
        error = zab_go_on_after(&seed.after_epoch, reading->options.after, &reading->why);
    }
    if (error == ZAB_OK && reading->options.until != 0 && reading->options.until != zxid) {
        error = ZAB_FAIL(&reading->why, ZAB_EINVAL, "%s holds only the state at zxid 0x%" PRIx64,
                         path, zxid);
    }
    if (error == ZAB_OK && new_folder != NULL) {
        error = zab_seed_write(&reading->env, new_folder, &seed, restore_from_backup, reading,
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
    if (config->level > zab_release_levels(&reading->env).highest) {
        return ZAB_EUNSUPPORTED;
    }
    reading->holdings.level = config->level;
    if (config->count == 0) { /* it stands for a seed */
        return ZAB_OK;
    }
    zab_member_list_describe(config, &reading->holdings.membership);
    zab_buf_rewind(&reading->config, 0);
    zab_put_config(&reading->config, config);
    return reading->config.failed ? ZAB_ENOMEM : ZAB_OK;
}

static int take_head(void *arg, const zab_record *piece)
{
    zab_reading *reading = arg;
    zab_config config;
    zab_seed seed;
    if (zab_parse_seed_head(piece->bytes, &seed)) { /* no epoch may have been stored yet */
        reading->holdings.promised = seed.after_epoch;
    }
    int error = zab_parse_snapshot_head(piece->bytes, &config, &reading->origins, &(zab_bytes){0});
    if (error == ZAB_OK) {
        reading->level_met = config.level;
        error = adopt_config(reading, &config);
    }
    return blame(reading, error, "snapshot's head", 0);
}

static int survey_record(void *arg, const zab_record *record)
{
    zab_survey_add(&((zab_reading *)arg)->survey, record);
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

/* The records that the snapshot covers are listed, but not applied again. */
static bool is_wanted(const zab_reading *reading, zab_zxid zxid)
{
    return zxid > reading->holdings.snapshot && zxid <= reading->limit;
}

/* Accounts for one intact zxid. `error` is that of parsing or applying it. */
static void count(zab_reading *reading, zab_zxid zxid, int error)
{
    if (error != ZAB_OK && is_wanted(reading, zxid)) {
        reading->refusal = error;
        reading->holdings.refused = zxid;
        reading->limit = reading->holdings.kept;
    }
    if (is_wanted(reading, zxid)) {
        reading->holdings.kept = zxid;
    }
    reading->holdings.dropped += zxid > reading->limit;
}

static int take_config(zab_reading *reading, const zab_config *config, zab_zxid zxid)
{
    int error = ZAB_OK;
    if (is_wanted(reading, zxid)) {
        reading->level_met = config->level;
        bool changed = config->version != reading->holdings.membership.version;
        error = adopt_config(reading, config);
        if (error == ZAB_OK && changed) {
            error = tell_members(reading);
        }
    }
    count(reading, zxid, error);
    return reading->options.log_line != NULL ? zab_list_config(reading, zxid, config) : ZAB_OK;
}

static int take_batch(zab_reading *reading, zab_batch *batch, zab_zxid zxid)
{
    bool batch_applies = is_wanted(reading, zxid - batch->count + 1) &&
                         zab_judge_batch(&reading->origins, batch, zxid,
                                         zab_buf_bytes(&reading->config)) == ZAB_BATCH_APPLIES;
    const zab_machine *machine = &reading->machine;
    int error = ZAB_OK;
    for (uint32_t i = 0; error == ZAB_OK && i < batch->count; i++) {
        zab_entry entry = zab_batch_take_entry(batch, zxid, i, (uint8_t)reading->holdings.level);
        bool applies = batch_applies && is_wanted(reading, entry.zxid);
        int verdict = zab_check_batch_kind(machine, batch);
        if (applies && verdict == ZAB_OK) {
            verdict = machine->apply(machine->arg, &entry);
        }
        count(reading, entry.zxid, verdict);
        if (reading->options.log_line != NULL) {
            error = zab_list_entry(reading, &entry, applies && verdict == ZAB_OK);
        }
    }
    return error;
}

static int take_record(void *arg, const zab_record *record)
{
    zab_reading *reading = arg;
    zab_batch batch;
    zab_config config;
    zab_zxid zxid = record->zxid;
    zab_reading_advance(reading, record->bytes.size);
    int error = zab_parse_record(zxid, record->previous, record->bytes, &batch, &config);
    if (error != ZAB_OK) {
        /* Its first entry is the one to blame, since `until` may lie inside the record. */
        bool opens_epoch = zab_zxid_counter(zxid) == 0;
        count(reading, opens_epoch ? zxid : record->previous + 1, error);
        bool lists = reading->options.log_line != NULL;
        error = lists ? zab_list_unreadable(reading, zxid, error) : ZAB_OK;
    } else if (config.count > 0) {
        error = take_config(reading, &config, zxid);
    } else {
        error = take_batch(reading, &batch, zxid);
    }
    return blame(reading, error, "record", zxid);
}

/* Reads the records between two holes. A read stops by itself before damage. */
static int read_run(zab_reading *reading, zab_zxid after, zab_zxid through)
{
    reading->request =
        (zab_storage_request){.op = ZAB_STORE_READ, .zxid = after, .sink = {take_record, reading}};
    return after < through ? ask_storage(reading) : ZAB_OK;
}

static int pass_hole(zab_reading *reading, zab_span hole)
{
    reading->holdings.damaged = true;
    reading->limit = zab_min(reading->limit, hole.after);
    int error = reading->options.log_line != NULL ? zab_list_hole(reading, hole) : ZAB_OK;
    return blame(reading, error, "hole", hole.after);
}

static int read_log(zab_reading *reading)
{
    const zab_holdings *holdings = &reading->holdings;
    const zab_span *holes = (const void *)reading->holes.data;
    zab_zxid after = reading->base;
    for (size_t i = 0; i < reading->holes.size / sizeof *holes; i++) {
        int error = read_run(reading, after, holes[i].after);
        if (error != ZAB_OK || (error = pass_hole(reading, holes[i])) != ZAB_OK) {
            return error;
        }
        after = holes[i].through;
    }
    int error = read_run(reading, after, holdings->last);
    if (error == ZAB_OK && holdings->end_lost) {
        error = pass_hole(reading, (zab_span){.after = holdings->last});
    }
    return error;
}

static int load(zab_reading *reading, const char *folder)
{
    zab_holdings *holdings = &reading->holdings;
    zab_stored stored = {0};
    zab_state state = {.recovering = ZAB_LOST_EPOCH};
    int error =
        reading->storage.load(reading->storage.self, (zab_sink){take_head, reading},
                              (zab_sink){survey_record, reading}, &stored, &reading->damage);
    if (error != ZAB_OK) {
        reading->why = reading->sink_error != ZAB_OK ? reading->why : reading->damage;
        return error;
    }
    zab_bytes encoded = {stored.state, stored.state_size};
    if (encoded.size > 0 && (error = zab_parse_state(encoded, &state)) != ZAB_OK) {
        return blame(reading, error, "state", 0);
    }
    reading->base = zab_survey_finish(&reading->survey, &stored, &reading->holes);
    if (reading->holes.failed) {
        return ZAB_FAIL(&reading->why, ZAB_ENOMEM, "out of memory");
    }
    holdings->last = reading->survey.last;
    uint64_t stored_epoch = zab_max(state.accepted_epoch, zab_zxid_epoch(holdings->last));
    holdings->promised = (uint32_t)zab_max(holdings->promised, stored_epoch);
    if (zab_log_was_emptied(&state, holdings->last)) {
        return ZAB_FAIL(&reading->why, ZAB_ECORRUPT, "the whole log in %s is missing", folder);
    }
    holdings->recovering = state.recovering != 0 && state.ensemble != 0;
    holdings->snapshot = holdings->kept = stored.snapshot;
    holdings->committed = zab_max(stored.snapshot, stored.committed);
    holdings->end_lost = stored.end_lost;
    return ZAB_OK;
}

static int explain_loss(zab_reading *reading)
{
    return ZAB_FAIL(&reading->why, ZAB_ECORRUPT,
                    "%s; the history is whole only through zxid 0x%" PRIx64, reading->damage.text,
                    reading->holdings.kept);
}

/* Says why the machine has not got as far as `until`. */
static int explain_shortfall(zab_reading *reading, const char *folder)
{
    const zab_holdings *holdings = &reading->holdings;
    zab_zxid until = reading->options.until;
    const zab_span *hole = (const void *)reading->holes.data;
    if (holdings->kept == 0 && reading->holes.size > 0 && hole->after == 0) {
        return ZAB_FAIL(&reading->why, ZAB_EINVAL,
                        "no intact snapshot in %s is as early as zxid 0x%" PRIx64
                        ", and the log starts only after 0x%" PRIx64,
                        folder, until, hole->through);
    }
    if (reading->limit < until) {
        return explain_loss(reading);
    }
    return ZAB_FAIL(&reading->why, ZAB_EINVAL,
                    "%s has no entry at zxid 0x%" PRIx64 "; the last before that is 0x%" PRIx64,
                    folder, until, holdings->kept);
}

/* Fails unless the machine has all that was asked for. */
static int judge(zab_reading *reading, const char *folder)
{
    const zab_holdings *holdings = &reading->holdings;
    zab_zxid until = reading->options.until;
    if (holdings->refused == 0 && until != 0 && holdings->kept != until) {
        return explain_shortfall(reading, folder);
    }
    if (holdings->refused == 0 && until == 0 && holdings->damaged) {
        return explain_loss(reading);
    }
    if (reading->damage.text[0] != '\0') {
        zab_log(&reading->env, ZAB_LOG_WARNING, "%s%s", reading->damage.text,
                holdings->damaged ? "" : "; nothing is lost");
    }
    if (holdings->refused != 0) {
        return ZAB_FAIL(&reading->why, reading->refusal,
                        "the entry at zxid 0x%" PRIx64 " halts the machine: %s; the history is "
                        "usable only through zxid 0x%" PRIx64,
                        holdings->refused, zab_error_text(reading->refusal), holdings->kept);
    }
    return ZAB_OK;
}

int zab_read_folder(zab_reading *reading, const char *folder)
{
    zab_zxid until = reading->options.until;
    reading->limit = until != 0 ? until : UINT64_MAX;
    int error = zab_storage_peek(&reading->env, folder, until, &reading->storage,
                                 &reading->holdings.id, &reading->why);
    if (error != ZAB_OK) {
        return error;
    }
    error = load(reading, folder);
    if (error == ZAB_OK && reading->holdings.snapshot != 0) {
        error = read_snapshot(reading);
    }
    if (error == ZAB_OK) {
        error = read_log(reading);
    }
    reading->storage.close(reading->storage.self);
    reading->is_complete = error == ZAB_OK;
    error = error != ZAB_OK ? error : judge(reading, folder);
    if (error == ZAB_EUNSUPPORTED) { /* if its level is the cause, that is the better reason */
        (void)zab_check_level(&reading->env, reading->level_met, folder, &reading->why);
    }
    return error;
}
