/* zab_check_wrapper: joins a dialling and an answering connection in memory, and decides which of
 * their raw bytes arrive, and when. It needs no socket, so its result does not depend on timing. */
#include "net/io/wrap.h"
#include "test/kit/duties.h"
#include "test/kit/trial.h"

#undef zab_check_wrapper

enum {
    DATA_BYTES = 100000,
    SHOWN_BYTES = 16, /* of the data in a row, which the raw bytes must not have */
    ROUNDS_MAX = 64,  /* of raw bytes to and fro, before a handshake or a write counts as stuck */
    NOISE_BYTES = 4096
};

typedef struct wrapper_trial {
    zab_trial trial;
    zab_wrapper_check check;
    zab_wrapper wrappers[2]; /* the dialling one first */
} wrapper_trial;

/* One side of a connection. */
typedef struct side {
    zab_trial *trial;
    const zab_wrapper *wrapper;
    struct side *other;
    zab_raw_io raw;
    void *connection;
    bool is_open;
    bool has_shaken_hands;
    int error; /* the first that was not ZAB_EBUSY */
    zab_reason why;
    zab_buf inbox; /* all that the other side has sent */
    size_t arrived_bytes;
    size_t used_bytes;
    size_t room_bytes; /* for each read */
    zab_buf data;      /* that it has read, and the check has not yet looked at */
} side;

static size_t raw_receive(void *arg, void *out, size_t room)
{
    side *end = arg;
    size_t size = zab_min(room, end->arrived_bytes - end->used_bytes);
    if (size > 0) {
        memcpy(out, end->inbox.data + end->used_bytes, size);
    }
    end->used_bytes += size;
    return size;
}

static void raw_send(void *arg, const void *data, size_t size)
{
    side *end = arg;
    zab_put_raw(&end->other->inbox, data, size);
}

static bool may_call(side *end, const char *name)
{
    end->why = end->error == ZAB_OK ? (zab_reason){""} : end->why;
    return end->error == ZAB_OK && !end->trial->failed && zab_trial_enter(end->trial, name, false);
}

/* Ends a call, and returns whether it did its work. */
static bool went_well(side *end, const char *name, int result)
{
    zab_trial_leave(end->trial);
    if (end->other->inbox.failed) {
        zab_trial_fail(end->trial, ZAB_ENOMEM, NULL, "no memory for the check");
    }
    if (result == ZAB_OK || result == ZAB_EBUSY) {
        return result == ZAB_OK;
    }
    end->error = result;
    if (result != ZAB_ECLOSED && end->why.text[0] == '\0') {
        ZAB_BROKE(end->trial, ZAB_DUTY_CAUSE, "`%s` failed and left `why` empty", name);
    }
    return false;
}

static bool is_sound_count(side *end, const char *name, size_t count, size_t most)
{
    if (count == 0 || count > most) {
        ZAB_BROKE(end->trial, ZAB_DUTY_BYTES, "`%s` reported %zu bytes of %zu", name, count, most);
    }
    return !end->trial->failed;
}

/* Does what the library does when raw bytes have come. */
static void serve(side *end)
{
    if (!end->has_shaken_hands && may_call(end, "handshake")) {
        int result = end->wrapper->handshake(end->connection, &end->why);
        end->has_shaken_hands = went_well(end, "handshake", result);
    }
    while (end->has_shaken_hands && may_call(end, "read")) {
        uint8_t piece[16 << 10];
        size_t room = zab_min(end->room_bytes, sizeof piece);
        size_t got = 0;
        int result = end->wrapper->read(end->connection, piece, room, &got, &end->why);
        if (!went_well(end, "read", result) || !is_sound_count(end, "read", got, room)) {
            break;
        }
        zab_put_raw(&end->data, piece, got);
        if (end->data.failed) {
            zab_trial_fail(end->trial, ZAB_ENOMEM, NULL, "no memory for the check");
        } else if (end->data.size > (size_t)2 * DATA_BYTES) {
            ZAB_BROKE(end->trial, ZAB_DUTY_BYTES, "`read` gives more than was ever written");
        }
    }
    if (end->error == ZAB_OK && end->used_bytes < end->arrived_bytes) {
        ZAB_BROKE(end->trial, ZAB_DUTY_BUSY, "it returned ZAB_EBUSY with %zu raw bytes unused",
                  end->arrived_bytes - end->used_bytes);
    }
}

static bool has_mail(const side *end)
{
    return end->arrived_bytes < end->inbox.size && end->error == ZAB_OK && !end->trial->failed;
}

/* Delivers raw bytes, `cut_bytes` at a time, until neither side has more to say. */
static void settle(side pair[2], size_t cut_bytes)
{
    for (int round = 0; round < ROUNDS_MAX; round++) {
        side *end = &pair[round % 2];
        while (has_mail(end)) {
            end->arrived_bytes += (size_t)zab_min(cut_bytes, end->inbox.size - end->arrived_bytes);
            serve(end);
        }
    }
}

static void open_pair(wrapper_trial *self, side pair[2], const char *host)
{
    zab_trial *trial = &self->trial;
    for (int i = 0; i < 2; i++) {
        pair[i] = (side){.trial = trial,
                         .wrapper = &self->wrappers[i],
                         .other = &pair[1 - i],
                         .raw = {.size = sizeof pair->raw,
                                 .arg = &pair[i],
                                 .receive = raw_receive,
                                 .send = raw_send},
                         .inbox.env = &trial->env,
                         .room_bytes = SIZE_MAX,
                         .data.env = &trial->env};
    }
    for (side *end = pair; end < pair + 2 && may_call(end, "open"); end++) {
        int result = end->wrapper->open(end->wrapper->self, &end->raw, end == pair ? host : NULL,
                                        &end->connection, &end->why);
        zab_trial_leave(trial);
        end->is_open = result == ZAB_OK;
        if (!end->is_open) {
            zab_trial_fail(trial, result, NULL, "`open` failed: %s", end->why.text);
        }
        serve(end);
    }
}

/* If a call was given up, the env may be gone, and so all is left behind. */
static void close_pair(side pair[2])
{
    zab_trial *trial = pair->trial;
    for (side *end = pair; end < pair + 2; end++) {
        if (!zab_trial_enter(trial, "close", false)) {
            return;
        }
        if (end->is_open) {
            end->wrapper->close(end->connection);
        }
    }
    if (!zab_trial_enter(trial, NULL, false)) {
        return;
    }
    for (side *end = pair; end < pair + 2; end++) {
        zab_buf_free(&end->inbox);
        zab_buf_free(&end->data);
    }
}

static void connect_pair(wrapper_trial *self, side pair[2], size_t cut_bytes)
{
    open_pair(self, pair, self->check.host);
    settle(pair, cut_bytes);
    for (side *end = pair; end < pair + 2; end++) {
        if (end->error != ZAB_OK) {
            zab_trial_fail(end->trial, end->error, NULL, "the handshake failed: %s", end->why.text);
        }
    }
    if (!pair[0].has_shaken_hands || !pair[1].has_shaken_hands) {
        ZAB_BROKE(pair->trial, ZAB_DUTY_BUSY, "the handshake waits, though nothing is on its way");
    }
}

/* Writes the first `size` bytes of the scratch. The last of their raw bytes are left on their way.
 */
static void write_data(side pair[2], side *from, size_t size)
{
    const uint8_t *data = from->trial->scratch;
    for (size_t done = 0, waits = 0; done < size && may_call(from, "write");) {
        size_t taken = 0;
        int result =
            from->wrapper->write(from->connection, data + done, size - done, &taken, &from->why);
        if (went_well(from, "write", result) && is_sound_count(from, "write", taken, size - done)) {
            done += taken;
            waits = 0;
        } else if (result == ZAB_EBUSY && ++waits == ROUNDS_MAX) {
            ZAB_BROKE(from->trial, ZAB_DUTY_BUSY, "`write` waits, though nothing is on its way");
        } else {
            settle(pair, SIZE_MAX);
        }
    }
}

static bool has_read_start_of_data(const side *end)
{
    return end->data.size == 0 ||
           (end->data.size <= DATA_BYTES &&
            memcmp(end->data.data, end->trial->scratch, end->data.size) == 0);
}

static void check_transfer(side pair[2], side *from, size_t size, size_t cut_bytes)
{
    zab_trial *trial = from->trial;
    side *to = from->other;
    write_data(pair, from, size);
    settle(pair, cut_bytes);
    if (trial->failed) {
        return;
    }
    const side *failed = from->error != ZAB_OK ? from : to;
    if (failed->error != ZAB_OK) {
        ZAB_BROKE(trial, ZAB_DUTY_BYTES, "a sound connection failed: %s", failed->why.text);
    } else if (to->data.size > size || !has_read_start_of_data(to)) {
        ZAB_BROKE(trial, ZAB_DUTY_BYTES, "other bytes were read than the %zu written", size);
    } else if (to->data.size < size) {
        size_t first_bytes = to->data.size;
        serve(to);
        ZAB_BROKE(trial, to->data.size > first_bytes ? ZAB_DUTY_BUSY : ZAB_DUTY_BYTES,
                  "of %zu bytes written, %zu were read before ZAB_EBUSY", size, first_bytes);
    } else if (size >= SHOWN_BYTES &&
               memmem(to->inbox.data, to->inbox.size, trial->scratch, SHOWN_BYTES) != NULL) {
        ZAB_BROKE(trial, ZAB_DUTY_SECRET, "%d written bytes in a row are among them", SHOWN_BYTES);
    }
    to->data.size = 0;
}

static void check_identity(side *end, const char *expected)
{
    char id[ZAB_ID_MAX] = "";
    if (expected == NULL || !may_call(end, "identity")) {
        return;
    }
    bool is_known = end->wrapper->identity != NULL && end->wrapper->identity(end->connection, id);
    zab_trial_leave(end->trial);
    id[is_known ? ZAB_ID_MAX - 1 : 0] = '\0';
    if (strcmp(id, expected) != 0) {
        ZAB_BROKE(end->trial, ZAB_DUTY_PROVED, "it is \"%s\", not \"%s\"", id, expected);
    }
}

/* Two connections take turns, which shows any state that they share. */
static void check_transfers(wrapper_trial *self)
{
    static const struct {
        size_t size, cut_bytes, room_bytes;
    } cases[] = {{1, 1, 1},
                 {300, 1, SIZE_MAX},
                 {300, SIZE_MAX, 1},
                 {16384, 1000, 100},
                 {16385, SIZE_MAX, SIZE_MAX},
                 {DATA_BYTES, 4099, 5000},
                 {DATA_BYTES, SIZE_MAX, SIZE_MAX}};
    side pairs[2][2];
    connect_pair(self, pairs[0], SIZE_MAX);
    connect_pair(self, pairs[1], 1);
    check_identity(&pairs[0][1], self->check.dialling_id);
    for (size_t i = 0; i < 4 * ZAB_COUNT_OF(cases); i++) {
        side *pair = pairs[i % 2];
        side *from = &pair[i / 2 % 2];
        from->other->room_bytes = cases[i / 4].room_bytes;
        check_transfer(pair, from, cases[i / 4].size, cases[i / 4].cut_bytes);
    }
    close_pair(pairs[0]);
    close_pair(pairs[1]);
}

/* Alters a raw byte in the middle of a short write, or sends all its raw bytes twice. */
static void check_damage(wrapper_trial *self, bool repeats)
{
    enum { SIZE = 1000 };
    side pair[2];
    connect_pair(self, pair, SIZE_MAX);
    side *to = &pair[1];
    write_data(pair, &pair[0], SIZE);
    size_t start = to->arrived_bytes;
    size_t raw_bytes = to->inbox.size - start;
    if (!self->trial.failed && raw_bytes > 0 && zab_buf_reserve(&to->inbox, raw_bytes)) {
        if (repeats) {
            zab_put_raw(&to->inbox, to->inbox.data + start, raw_bytes);
        } else {
            to->inbox.data[start + raw_bytes / 2] ^= 1;
        }
        settle(pair, SIZE_MAX);
    }
    if (to->data.size > SIZE || !has_read_start_of_data(to)) {
        ZAB_BROKE(&self->trial, ZAB_DUTY_INTACT, "`read` gave data that was %s on its way",
                  repeats ? "repeated" : "altered");
    }
    close_pair(pair);
}

static void check_strangers(wrapper_trial *self)
{
    side pair[2];
    open_pair(self, pair, self->check.host);
    for (side *end = pair; end < pair + 2 && !self->trial.failed; end++) {
        end->inbox.size = 0;
        zab_put_raw(&end->inbox, self->trial.scratch, NOISE_BYTES);
        end->arrived_bytes = end->inbox.size;
        serve(end);
        if (end->has_shaken_hands) {
            ZAB_BROKE(&self->trial, ZAB_DUTY_TRUST, "the handshake ended well with random bytes");
        }
    }
    close_pair(pair);
    if (self->check.wrong_host == NULL) {
        return;
    }
    open_pair(self, pair, self->check.wrong_host);
    settle(pair, SIZE_MAX);
    if (pair[0].has_shaken_hands) {
        ZAB_BROKE(&self->trial, ZAB_DUTY_TRUST, "it took the other side for %s",
                  self->check.wrong_host);
    }
    close_pair(pair);
}

static void run(zab_trial *trial)
{
    wrapper_trial *self = (wrapper_trial *)trial;
    for (size_t i = 0; i < DATA_BYTES; i++) {
        trial->scratch[i] = (uint8_t)zab_prng_next(&trial->prng);
    }
    check_transfers(self);
    check_damage(self, false);
    check_damage(self, true);
    check_strangers(self);
}

int zab_check_wrapper(const zab_wrapper_check *check, zab_verdict *verdict)
{
    zab_verdict unused;
    verdict = verdict != NULL ? verdict : &unused;
    *verdict = (zab_verdict){0};
    zab_wrapper_check own;
    int error = zab_options_copy(&own, sizeof own, check, "zab_wrapper_check", &verdict->seen);
    if (error != ZAB_OK) {
        return error;
    }
    if (own.dialling == NULL || own.answering == NULL || own.host == NULL) {
        return ZAB_FAIL(&verdict->seen, ZAB_EINVAL,
                        "the check needs `dialling`, `answering` and `host`");
    }
    zab_wrapper wrappers[2];
    if (zab_wrapper_copy(&wrappers[0], own.dialling, &verdict->seen) != ZAB_OK ||
        zab_wrapper_copy(&wrappers[1], own.answering, &verdict->seen) != ZAB_OK) {
        return ZAB_EINVAL;
    }
    zab_trial *trial;
    error = zab_trial_new(own.env, sizeof(wrapper_trial), DATA_BYTES, &trial, &verdict->seen);
    if (error != ZAB_OK) {
        return error;
    }
    wrapper_trial *self = (wrapper_trial *)trial;
    self->check = own;
    memcpy(self->wrappers, wrappers, sizeof wrappers);
    trial->no_blocking = ZAB_DUTY_WRAPPER_BLOCKS;
    return zab_trial_run(trial, run, own.patience_ms, verdict);
}

int zab_check_wrapper_sized(size_t size, const zab_wrapper_check *check, zab_verdict *verdict)
{
    zab_verdict own;
    int error = zab_check_wrapper(check, &own);
    zab_output_copy(verdict, size, &own, sizeof own);
    return error;
}
