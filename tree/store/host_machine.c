/* Runs a host's state machine beside the store.
 *
 * The store can undo a write, and the machine cannot. So a write with a command is first rehearsed
 * on the store and undone. Only if all its other operations succeed does the machine get the
 * command, and the store then runs the write again with the machine's verdict. No other thread can
 * see half a write meanwhile, so the host is called with no lock held.
 *
 * The machine becomes part of the state with its first command, at the same zxid on every member.
 * Until then it is told nothing and counts for nothing, so the state is that of a plain tree. That
 * is why the members of a running ensemble can be given a machine one at a time. */
#include "tree/store/host_machine.h"

static void begin_call(const zab_host_machine *host)
{
    if (host->calls.begin != NULL) {
        host->calls.begin(host->calls.arg);
    }
}

static void end_call(const zab_host_machine *host)
{
    if (host->calls.end != NULL) {
        host->calls.end(host->calls.arg);
    }
}

/* Ends a call that may have changed the machine's state. */
static void end_change(zab_host_machine *host, int error)
{
    const zab_machine *machine = &host->machine;
    bool can_measure = error == ZAB_OK && machine->footprint != NULL;
    uint64_t footprint_bytes = can_measure ? machine->footprint(machine->arg) : 0;
    end_call(host);
    host->footprint_bytes = footprint_bytes;
    host->has_state = true;
}

static bool is_in_use(const zab_host_machine *host)
{
    return host->store->has_machine && zab_host_machine_is_given(host);
}

int zab_host_machine_init(zab_host_machine *host, zab_store *store, const zab_machine *machine,
                          zab_host_calls calls, zab_reason *why)
{
    *host = (zab_host_machine){
        .store = store, .calls = calls, .answer.env = store->env, .first_piece.env = store->env};
    if (machine == NULL) {
        return ZAB_OK;
    }
    zab_machine *own = &host->machine;
    int error = zab_options_copy(own, sizeof *own, machine, "zab_machine", why);
    if (error != ZAB_OK) {
        return error;
    }
    if (own->apply == NULL || own->save == NULL || own->restore == NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL, "a machine needs apply, save and restore");
    }
    if (own->message != NULL || own->flags != 0) {
        return ZAB_FAIL(why, ZAB_EINVAL,
                        "a machine beside the tree can have no `message` and no `flags`");
    }
    if (own->members == NULL) {
        return ZAB_OK;
    }
    host->membership = zab_zalloc(store->env, sizeof *host->membership);
    return host->membership != NULL ? ZAB_OK : ZAB_FAIL(why, ZAB_ENOMEM, "out of memory");
}

void zab_host_machine_free(zab_host_machine *host)
{
    if (host->store != NULL) {
        zab_free(host->store->env, host->membership);
        zab_buf_free(&host->answer);
        zab_buf_free(&host->first_piece);
    }
}

static int tell_members(zab_host_machine *host)
{
    if (host->membership == NULL) {
        return ZAB_OK;
    }
    begin_call(host);
    int error = host->machine.members(host->machine.arg, host->membership);
    end_change(host, error);
    return error;
}

int zab_host_machine_members(zab_host_machine *host, const zab_membership *membership)
{
    if (host->membership != NULL) {
        *host->membership = *membership;
    }
    return is_in_use(host) ? tell_members(host) : ZAB_OK;
}

static uint64_t limit_less(uint64_t limit_bytes, uint64_t taken_bytes)
{
    return limit_bytes == UINT64_MAX ? UINT64_MAX : limit_bytes - zab_min(limit_bytes, taken_bytes);
}

/* Any other error would be taken for that of another operation, or of the session. */
static int verdict_of(const zab_command_reply *reply)
{
    return reply->error == ZAB_OK || reply->error == ZAB_EFULL ? reply->error : ZAB_EREFUSED;
}

/* The host's callbacks run before the caller gets the answer, and may reuse its memory. */
static int keep_answer(zab_host_machine *host, zab_bytes given, zab_bytes *kept)
{
    zab_buf_rewind(&host->answer, 0);
    if (given.data == NULL || given.size == 0) {
        return ZAB_OK;
    }
    zab_put_raw(&host->answer, given.data, given.size);
    *kept = zab_buf_bytes(&host->answer);
    return host->answer.failed ? ZAB_ENOMEM : ZAB_OK;
}

/* Gives the machine the command, and sets `outcome` to what it said. */
static int run_command(zab_host_machine *host, const zab_entry *entry,
                       const zab_rehearsal *rehearsal, zab_command_reply *outcome)
{
    bool is_first = !host->store->has_machine;
    host->store->has_machine = true;
    if (!zab_host_machine_is_given(host)) {
        return host->may_be_missing ? ZAB_OK : ZAB_EMACHINE;
    }
    int error = is_first ? tell_members(host) : ZAB_OK;
    if (error != ZAB_OK) {
        return error;
    }
    zab_command_reply reply = {0};
    zab_entry command = *entry;
    command.data = rehearsal->command->data.data;
    command.size = rehearsal->command->data.size;
    command.arg = NULL;
    command.limit_bytes = limit_less(entry->limit_bytes, rehearsal->footprint_bytes);
    command.leader_flags = 0;
    command.reply = &reply;
    begin_call(host);
    error = host->machine.apply(host->machine.arg, &command);
    bool has_caller = entry->arg != NULL;
    if (error == ZAB_OK && has_caller) {
        error = keep_answer(host, reply.answer, &outcome->answer);
    }
    end_change(host, error);
    outcome->error = verdict_of(&reply);
    return error;
}

int zab_host_machine_apply(zab_host_machine *host, const zab_entry *entry,
                           const zab_request *request, zab_result *result)
{
    if (!request->has_command && host->footprint_bytes == 0) {
        return zab_store_apply(host->store, entry->zxid, request, result);
    }
    zab_request own = *request;
    own.limit_bytes = limit_less(request->limit_bytes, host->footprint_bytes);
    zab_rehearsal rehearsal = {0};
    int error =
        own.has_command ? zab_store_rehearse(host->store, entry->zxid, &own, &rehearsal) : ZAB_OK;
    if (error == ZAB_OK && rehearsal.command != NULL) {
        error = run_command(host, entry, &rehearsal, &own.command_outcome);
    }
    return error == ZAB_OK ? zab_store_apply(host->store, entry->zxid, &own, result) : error;
}

static void count_piece(zab_host_machine *host, const zab_piece *piece)
{
    host->piece_bytes = (piece->first ? 0 : host->piece_bytes) + piece->size;
    if (piece->last) {
        host->snapshot_bytes = host->piece_bytes;
    }
}

static int save_machine(zab_host_machine *host, zab_piece *piece)
{
    piece->last = true;
    begin_call(host);
    int error = host->machine.save(host->machine.arg, piece);
    end_call(host);
    count_piece(host, piece);
    return error;
}

/* The machine's first piece fixes its point in time, so it is taken together with the tree's. */
static int begin_saving(zab_host_machine *host)
{
    host->saving = ZAB_HOST_PART_TREE;
    host->saves_machine = host->store->has_machine;
    if (zab_host_machine_is_missing(host)) {
        return ZAB_EMACHINE;
    }
    if (!host->saves_machine) {
        return ZAB_OK;
    }
    zab_piece first = {.first = true};
    int error = save_machine(host, &first);
    if (error != ZAB_OK) {
        return error;
    }
    if (first.size > ZAB_PAYLOAD_MAX) {
        return ZAB_ETOOBIG;
    }
    host->first_is_last = first.last;
    zab_buf_rewind(&host->first_piece, 0);
    zab_put_raw(&host->first_piece, first.data, first.size);
    return host->first_piece.failed ? ZAB_ENOMEM : ZAB_OK;
}

int zab_host_machine_save(zab_host_machine *host, zab_piece *piece)
{
    int error = piece->first ? begin_saving(host) : ZAB_OK;
    if (error != ZAB_OK) {
        return error;
    }
    if (host->saving == ZAB_HOST_PART_REST) {
        return save_machine(host, piece);
    }
    if (host->saving == ZAB_HOST_PART_FIRST) {
        host->saving = ZAB_HOST_PART_REST;
        piece->data = host->first_piece.data;
        piece->size = host->first_piece.size;
        piece->last = host->first_is_last;
        return ZAB_OK;
    }
    error = zab_store_save(host->store, piece);
    if (piece->last && host->saves_machine) {
        host->saving = ZAB_HOST_PART_FIRST;
        piece->last = false;
    }
    return error;
}

static int restore_tree(zab_host_machine *host, const zab_piece *piece)
{
    const zab_store *store = host->store;
    host->footprint_bytes = 0;
    int error = zab_store_restore(host->store, piece);
    if (error != ZAB_OK) {
        return error;
    }
    if (host->has_state && !store->has_machine) {
        zab_log(store->env, ZAB_LOG_ERROR,
                "the snapshot is from before the first command, and only a restart can empty the "
                "host's machine");
        return ZAB_EMACHINE;
    }
    if (zab_host_machine_is_missing(host) && !host->may_be_missing) {
        return ZAB_EMACHINE;
    }
    host->restoring = zab_store_awaits_machine(store) ? ZAB_HOST_PART_FIRST : ZAB_HOST_PART_TREE;
    return piece->last && store->has_machine ? ZAB_ECORRUPT : ZAB_OK;
}

int zab_host_machine_restore(zab_host_machine *host, const zab_piece *piece)
{
    if (piece->first || host->restoring == ZAB_HOST_PART_TREE) {
        return restore_tree(host, piece);
    }
    if (!zab_host_machine_is_given(host)) {
        return ZAB_OK;
    }
    zab_piece own = *piece;
    own.first = host->restoring == ZAB_HOST_PART_FIRST;
    host->restoring = ZAB_HOST_PART_REST;
    host->has_state = true;
    count_piece(host, &own);
    begin_call(host);
    int error = host->machine.restore(host->machine.arg, &own);
    if (own.last) {
        end_change(host, error);
    } else {
        end_call(host);
    }
    return error;
}

uint64_t zab_host_machine_tick(zab_host_machine *host, uint64_t now_us)
{
    zab_buf_free_if_large(&host->answer);
    if (host->saving == ZAB_HOST_PART_REST) {
        zab_buf_free(&host->first_piece);
    }
    if (host->machine.tick == NULL) {
        return ZAB_NEVER;
    }
    begin_call(host);
    uint64_t due_us = host->machine.tick(host->machine.arg, now_us);
    end_call(host);
    return due_us;
}

uint64_t zab_host_machine_digest(zab_host_machine *host)
{
    uint64_t digest = zab_store_digest(host->store);
    if (is_in_use(host) && host->machine.digest != NULL) {
        begin_call(host);
        digest += host->machine.digest(host->machine.arg);
        end_call(host);
    }
    return digest;
}
