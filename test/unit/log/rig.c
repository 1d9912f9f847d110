#include "test/unit/log/rig.h"

#include "zab/base/crc32c.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

static void wake(void *arg)
{
    sem_post(&((log_rig *)arg)->woken);
}

log_rig *rig_new(rig_kind kind, uint64_t seed)
{
    log_rig *rig = calloc(1, sizeof *rig);
    if (rig == NULL) {
        abort();
    }
    rig->kind = kind;
    rig->prng.state = seed;
    rig->env = test_env(&rig->heap);
    sem_init(&rig->woken, 0, 0);
    rig->options = (zab_file_storage_options){.size = sizeof rig->options,
                                              .env = &rig->env,
                                              .id = RIG_ID,
                                              .segment_bytes = RIG_SEGMENT_BYTES};
    if (kind == RIG_SIMULATED) {
        zab_env env = rig->env;
        env.arg = &rig->disk_heap;
        rig->disk = zab_sim_disk_new(&env, ~seed, RIG_BLOCK_BYTES);
    } else if (kind == RIG_REAL) {
        (void)snprintf(rig->root, sizeof rig->root, "/tmp/zab-log-test-XXXXXX");
        ck_assert_ptr_nonnull(mkdtemp(rig->root));
        (void)snprintf(rig->folder, sizeof rig->folder, "%s/parent/data", rig->root);
        rig->options.folder = rig->folder;
        rig->options.segment_bytes = 64 << 10;
        rig->options.wake = wake;
        rig->options.wake_arg = rig;
    }
    return rig;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

void rig_free(log_rig *rig)
{
    rig_close(rig);
    zab_sim_disk_free(rig->disk);
    if (rig->kind == RIG_REAL) {
        ck_assert_int_eq(nftw(rig->root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    }
    require(rig->heap.live == 0 && rig->disk_heap.live == 0, "memory leaked");
    sem_destroy(&rig->woken);
    free(rig);
}

int rig_open(log_rig *rig)
{
    if (rig->kind == RIG_MEMORY) {
        return zab_memory_storage_open(&rig->env, &rig->storage);
    }
    if (rig->kind == RIG_REAL) {
        return zab_file_storage_open(&rig->options, &rig->storage, &rig->why);
    }
    return zab_file_storage_open_on(&rig->options, zab_sim_disk_seam(rig->disk), &rig->storage,
                                    &rig->why);
}

void rig_close(log_rig *rig)
{
    if (rig->storage.self != NULL) {
        rig->storage.close(rig->storage.self);
        rig->storage.self = NULL;
    }
}

int rig_restart(log_rig *rig)
{
    rig_close(rig);
    rig->stored = (zab_stored){0};
    int error = rig_open(rig);
    return error != ZAB_OK ? error
                           : rig->storage.load(rig->storage.self, rig_sink(&rig->head),
                                               rig_sink(&rig->log), &rig->stored, &rig->why);
}

log_rig *rig_start(rig_kind kind, uint64_t seed)
{
    log_rig *rig = rig_new(kind, seed);
    require(rig_restart(rig) == ZAB_OK, "%s", rig->why.text);
    rig_check_load(rig);
    return rig;
}

static rig_digest digest_of(const zab_record *record)
{
    return (rig_digest){record->zxid, record->previous, (uint32_t)record->bytes.size,
                        zab_crc32c(0, record->bytes.data, record->bytes.size)};
}

static bool same(const rig_digest *a, const rig_digest *b, size_t count)
{
    return memcmp(a, b, count * sizeof *a) == 0;
}

static int take(void *arg, const zab_record *record)
{
    rig_taken *taken = arg;
    if (taken->count == RIG_RECORDS_MAX) {
        return ZAB_ETOOBIG;
    }
    taken->items[taken->count++] = digest_of(record);
    return taken->count == taken->enough ? ZAB_EBUSY : ZAB_OK;
}

zab_sink rig_sink(rig_taken *taken)
{
    taken->count = taken->enough = 0;
    return (zab_sink){take, taken};
}

zab_storage_request *rig_wait(log_rig *rig)
{
    zab_storage_request *request;
    while ((request = rig->storage.next(rig->storage.self)) == NULL) {
        if (rig->kind == RIG_REAL) {
            sem_wait(&rig->woken);
        } else {
            require(rig->kind == RIG_SIMULATED &&
                        (zab_file_storage_run(&rig->storage, ZAB_LANE_SNAPSHOT) ||
                         zab_file_storage_run(&rig->storage, ZAB_LANE_LOG)),
                    "no request completes");
        }
    }
    return request;
}

int rig_run(log_rig *rig, zab_storage_request *request)
{
    rig->storage.submit(rig->storage.self, request);
    require(rig_wait(rig) == request, "another request completed");
    if (request->error != ZAB_OK) {
        rig->why = request->why;
        require(rig->why.text[0] != '\0', "a failure has no reason");
    }
    return request->error;
}

static void copy_model(rig_model *to, const rig_model *from)
{
    memcpy(to, from, offsetof(rig_model, records) + from->count * sizeof(rig_digest));
}

/* Runs a request whose effect is in `attempted` already. */
static int attempt(log_rig *rig, zab_storage_request request)
{
    int error = rig_run(rig, &request);
    if (error == ZAB_OK) {
        copy_model(&rig->done, &rig->attempted);
    }
    return error;
}

static uint64_t draw(log_rig *rig, uint64_t bound)
{
    return zab_prng_below(&rig->prng, bound);
}

static uint8_t *draw_bytes(log_rig *rig, size_t size)
{
    uint8_t *bytes = malloc(size + 8);
    if (bytes == NULL) {
        abort();
    }
    for (size_t i = 0; i < size; i += 8) {
        zab_store_u64(bytes + i, zab_prng_next(&rig->prng));
    }
    return bytes;
}

static size_t count_through(const rig_model *model, zab_zxid zxid)
{
    size_t count = 0;
    while (count < model->count && model->records[count].zxid <= zxid) {
        count++;
    }
    return count;
}

zab_zxid rig_last(const rig_model *model)
{
    return model->count > 0 ? model->records[model->count - 1].zxid : model->base;
}

int rig_state(log_rig *rig)
{
    uint8_t bytes[8];
    zab_store_u64(bytes, ++rig->attempted.state);
    return attempt(rig,
                   (zab_storage_request){.op = ZAB_STORE_STATE, .bytes = {bytes, sizeof bytes}});
}

int rig_append(log_rig *rig, size_t count, size_t size, zab_zxid committed)
{
    rig_model *model = &rig->attempted;
    require(model->count + count <= RIG_RECORDS_MAX, "the model is full");
    zab_record records[RIG_RECORDS_MAX];
    uint8_t *bytes = draw_bytes(rig, count * size);
    for (size_t i = 0; i < count; i++) {
        zab_zxid last = rig_last(model);
        records[i] = (zab_record){last + 1 + draw(rig, 2), last, {bytes + i * size, size}};
        model->records[model->count++] = digest_of(&records[i]);
    }
    model->committed = zab_max(model->committed, committed);
    int error = attempt(rig, (zab_storage_request){.op = ZAB_STORE_APPEND,
                                                   .zxid = committed,
                                                   .records = records,
                                                   .record_count = count});
    free(bytes);
    return error;
}

int rig_truncate(log_rig *rig, zab_zxid zxid)
{
    rig->attempted.count = count_through(&rig->attempted, zxid);
    return attempt(rig, (zab_storage_request){.op = ZAB_STORE_TRUNCATE, .zxid = zxid});
}

static void reset_model(rig_model *model, zab_zxid base)
{
    model->count = 0;
    model->committed = model->snapshot_bytes = 0;
    model->base = model->purged = model->snapshot = base;
}

int rig_snapshot(log_rig *rig, zab_storage_op save_or_install, zab_zxid zxid)
{
    rig_digest head = {0};
    uint64_t total = 0;
    for (uint64_t i = 0, count = 1 + draw(rig, 3); i < count; i++) {
        size_t size = draw(rig, 4) * 70;
        uint8_t *bytes = draw_bytes(rig, size);
        zab_record piece = {.bytes = {bytes, size}};
        head = i == 0 ? digest_of(&piece) : head;
        total += size;
        int error = attempt(rig, (zab_storage_request){.op = ZAB_STORE_SNAPSHOT_WRITE,
                                                       .zxid = zxid,
                                                       .bytes = piece.bytes,
                                                       .first = i == 0});
        free(bytes);
        if (error != ZAB_OK) {
            return error;
        }
    }
    if (save_or_install == ZAB_STORE_SNAPSHOT_INSTALL) {
        reset_model(&rig->attempted, zxid);
    }
    rig->attempted.snapshot = zxid;
    rig->attempted.head = head;
    rig->attempted.snapshot_bytes = total;
    return attempt(rig, (zab_storage_request){.op = save_or_install, .zxid = zxid});
}

int rig_purge(log_rig *rig, zab_zxid zxid)
{
    rig->done.purged = rig->attempted.purged = zab_max(rig->done.purged, zxid);
    return attempt(rig, (zab_storage_request){.op = ZAB_STORE_PURGE, .zxid = zxid});
}

int rig_clear(log_rig *rig)
{
    reset_model(&rig->attempted, 0);
    return attempt(rig, (zab_storage_request){.op = ZAB_STORE_CLEAR});
}

int rig_read(log_rig *rig, zab_zxid after, size_t enough)
{
    rig_taken taken;
    zab_storage_request request = {.op = ZAB_STORE_READ, .zxid = after, .sink = rig_sink(&taken)};
    taken.enough = enough;
    int error = rig_run(rig, &request);
    size_t first = count_through(&rig->done, after);
    size_t expected = zab_min(rig->done.count - first, enough > 0 ? enough : SIZE_MAX);
    require(error == ZAB_OK ? taken.count == expected : taken.count <= expected,
            "read %zu records, not %zu", taken.count, expected);
    require(same(taken.items, rig->done.records + first, taken.count), "read other records");
    return error;
}

/* A zxid that the log holds, or starts after, at or past `lowest`. */
static zab_zxid draw_zxid(log_rig *rig, zab_zxid lowest)
{
    size_t first = count_through(&rig->done, lowest);
    size_t index = first + draw(rig, rig->done.count - first + 1);
    return index > 0 ? rig->done.records[index - 1].zxid : rig->done.base;
}

int rig_random_request(log_rig *rig)
{
    const rig_model *model = &rig->done;
    zab_zxid settled = draw_zxid(rig, zab_max(model->committed, model->snapshot));
    switch (draw(rig, 16)) {
    case 0:
        return rig_state(rig);
    case 1:
    case 2:
        return rig_truncate(rig, settled);
    case 3:
    case 4:
        return settled > model->snapshot ? rig_snapshot(rig, ZAB_STORE_SNAPSHOT_SAVE, settled)
                                         : ZAB_OK;
    case 5:
        return rig_purge(rig, zab_min(model->snapshot, draw_zxid(rig, model->purged)));
    case 6:
        return draw(rig, 3) == 0 ? rig_clear(rig)
                                 : rig_snapshot(rig, ZAB_STORE_SNAPSHOT_INSTALL,
                                                zab_max(1, model->snapshot + draw(rig, 3)));
    case 7:
    case 8:
        return rig_read(rig, draw_zxid(rig, model->purged), draw(rig, 5));
    default: {
        size_t count = draw(rig, 6);
        size_t size = draw(rig, draw(rig, 8) == 0 ? 900 : 120);
        return rig_append(rig, count, size, draw(rig, 3) == 0 ? settled : model->committed);
    }
    }
}

bool rig_loaded(const log_rig *rig, const rig_model *model)
{
    if (rig->stored.snapshot != model->snapshot ||
        rig->stored.snapshot_bytes != model->snapshot_bytes ||
        rig->head.count != (model->snapshot != 0) ||
        !same(rig->head.items, &model->head, rig->head.count)) {
        return false;
    }
    if (rig->log.count > model->count) {
        return false;
    }
    size_t first = model->count - rig->log.count;
    return first <= count_through(model, model->purged) &&
           same(rig->log.items, model->records + first, rig->log.count);
}

void rig_check_load(log_rig *rig)
{
    const zab_stored *stored = &rig->stored;
    rig_model *done = &rig->done;
    rig_model *attempted = &rig->attempted;
    require(!stored->damaged, "a false alarm: %s", rig->why.text);
    uint64_t state = stored->state_size == 8 ? zab_load_u64(stored->state) : 0;
    require(state == done->state || state == attempted->state, "the state is wrong");
    bool either = stored->committed == done->committed || stored->committed == attempted->committed;
    require(either, "the commit point is wrong");
    if (!rig_loaded(rig, done)) {
        zab_zxid last = rig->log.count > 0 ? rig->log.items[rig->log.count - 1].zxid : 0;
        if (attempted->count > done->count && last > rig_last(done)) {
            attempted->count = count_through(attempted, last);
        }
        require(rig_loaded(rig, attempted), "the log or the snapshot is wrong");
        copy_model(done, attempted);
    }
    done->state = state;
    done->committed = stored->committed;
    copy_model(attempted, done);
}
