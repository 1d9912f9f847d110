/* Each request changes `attempted` before it runs, and `done` once it has succeeded. After a
 * failure or a crash, a load must find one of the two, or for an append something between. */
#include "test/unit/log/rig.h"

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

void rig_kill(log_rig *rig)
{
    zab_sim_disk_die(rig->disk);
    rig_close(rig);
    zab_sim_disk_crash(rig->disk);
}

int rig_restart(log_rig *rig)
{
    rig_close(rig);
    rig->why = (zab_reason){""};
    rig->stored = (zab_stored){0};
    int error = rig_open(rig);
    return error != ZAB_OK
               ? error
               : rig->storage.load(rig->storage.self, zab_taken_sink(&rig->head, 0),
                                   zab_taken_sink(&rig->log, 0), &rig->stored, &rig->why);
}

log_rig *rig_start(rig_kind kind, uint64_t seed)
{
    log_rig *rig = rig_new(kind, seed);
    require(rig_restart(rig) == ZAB_OK, "%s", rig->why.text);
    rig_check_load(rig);
    return rig;
}

static bool is_named(const zab_sim_inode *node, const char *prefix)
{
    return node->name[0] != '\0' && strncmp(node->name, prefix, strlen(prefix)) == 0;
}

size_t rig_count_files(const log_rig *rig, const char *prefix)
{
    size_t count = 0;
    for (int file = 0; file < zab_sim_inode_count(rig->disk); file++) {
        count += is_named(zab_sim_inode_at(rig->disk, file), prefix);
    }
    return count;
}

uint64_t rig_file_bytes(const log_rig *rig, const char *prefix)
{
    uint64_t bytes = 0;
    for (int file = 0; file < zab_sim_inode_count(rig->disk); file++) {
        const zab_sim_inode *node = zab_sim_inode_at(rig->disk, file);
        bytes += is_named(node, prefix) ? node->file.size : 0;
    }
    return bytes;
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

static void copy_model(zab_model *to, const zab_model *from)
{
    memcpy(to, from, offsetof(zab_model, records) + from->count * sizeof(zab_digest));
}

static int attempt(log_rig *rig, zab_storage_request request)
{
    zab_model_apply(&rig->attempted, &request);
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

int rig_state(log_rig *rig)
{
    uint8_t bytes[8];
    zab_store_u64(bytes, ++rig->states);
    return attempt(rig,
                   (zab_storage_request){.op = ZAB_STORE_STATE, .bytes = {bytes, sizeof bytes}});
}

int rig_append(log_rig *rig, size_t count, size_t size, zab_zxid committed)
{
    zab_zxid last = zab_model_last(&rig->attempted);
    require(rig->attempted.count + count <= ZAB_MODEL_RECORDS_MAX, "the model is full");
    zab_record records[ZAB_MODEL_RECORDS_MAX];
    uint8_t *bytes = draw_bytes(rig, count * size);
    for (size_t i = 0; i < count; i++) {
        records[i] = (zab_record){
            zab_max(last, rig->epoch) + 1 + draw(rig, 2), last, {bytes + i * size, size}};
        last = records[i].zxid;
    }
    int error = attempt(rig, (zab_storage_request){.op = ZAB_STORE_APPEND,
                                                   .zxid = committed,
                                                   .records = records,
                                                   .record_count = count});
    free(bytes);
    return error;
}

int rig_truncate(log_rig *rig, zab_zxid zxid)
{
    return attempt(rig, (zab_storage_request){.op = ZAB_STORE_TRUNCATE, .zxid = zxid});
}

int rig_snapshot(log_rig *rig, zab_storage_op save_or_install, zab_zxid zxid)
{
    for (uint64_t i = 0, count = 1 + draw(rig, 3); i < count; i++) {
        size_t size = draw(rig, 4) * 70;
        uint8_t *bytes = draw_bytes(rig, size);
        int error = attempt(rig, (zab_storage_request){.op = ZAB_STORE_SNAPSHOT_WRITE,
                                                       .zxid = zxid,
                                                       .bytes = {bytes, size},
                                                       .first = i == 0});
        free(bytes);
        if (error != ZAB_OK) {
            return error;
        }
    }
    return attempt(rig, (zab_storage_request){.op = save_or_install, .zxid = zxid});
}

int rig_purge(log_rig *rig, zab_zxid zxid)
{
    rig->done.purged = zab_max(rig->done.purged, zxid);
    return attempt(rig, (zab_storage_request){.op = ZAB_STORE_PURGE, .zxid = zxid});
}

int rig_clear(log_rig *rig)
{
    return attempt(rig, (zab_storage_request){.op = ZAB_STORE_CLEAR});
}

int rig_reserve(log_rig *rig, uint64_t bytes, zab_room *room)
{
    zab_storage_request request = {.op = ZAB_STORE_RESERVE, .room.reserve_bytes = bytes};
    int error = rig_run(rig, &request);
    *room = request.room;
    return error;
}

int rig_read(log_rig *rig, zab_zxid after, size_t enough)
{
    zab_taken taken;
    zab_storage_request request = {
        .op = ZAB_STORE_READ, .zxid = after, .sink = zab_taken_sink(&taken, enough)};
    int error = rig_run(rig, &request);
    if (error != ZAB_OK) { /* it may stop anywhere, but what came must be right */
        require(enough == 0 || taken.count <= enough, "read more than enough");
        if (taken.count == 0) {
            return error;
        }
        taken.enough = taken.count;
    }
    zab_reason seen;
    require(zab_model_judge_read(&rig->done, after, &taken, "", &seen) == NULL, "%s", seen.text);
    return error;
}

static zab_zxid draw_zxid(log_rig *rig, zab_zxid lowest)
{
    return zab_model_draw_zxid(&rig->done, &rig->prng, lowest);
}

int rig_random_request(log_rig *rig)
{
    const zab_model *model = &rig->done;
    zab_zxid settled = draw_zxid(rig, zab_max(model->committed, model->newest.zxid));
    switch (draw(rig, 16)) {
    case 0:
        return rig_state(rig);
    case 1:
    case 2:
        return rig_truncate(rig, settled);
    case 3:
    case 4:
        return settled > model->newest.zxid ? rig_snapshot(rig, ZAB_STORE_SNAPSHOT_SAVE, settled)
                                            : ZAB_OK;
    case 5:
        return rig_purge(rig, zab_min(model->newest.zxid, draw_zxid(rig, model->purged)));
    case 6:
        return draw(rig, 3) == 0 ? rig_clear(rig)
                                 : rig_snapshot(rig, ZAB_STORE_SNAPSHOT_INSTALL,
                                                zab_max(1, model->newest.zxid + draw(rig, 3)));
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

bool rig_loaded(const log_rig *rig, const zab_model *model)
{
    uint64_t snapshot_bytes = 0;
    for (size_t i = 0; i < model->newest.count; i++) {
        snapshot_bytes += model->newest.pieces[i].size;
    }
    bool ends_right = !rig->stored.heals || rig->stored.last == zab_model_last(model);
    return rig->stored.snapshot_bytes == snapshot_bytes && ends_right &&
           zab_model_judge_history(model, &rig->stored, &rig->head, &rig->log, "", NULL) == NULL;
}

void rig_check_load(log_rig *rig)
{
    const zab_stored *stored = &rig->stored;
    zab_model *done = &rig->done;
    zab_model *attempted = &rig->attempted;
    require(!zab_stored_has_damage(stored), "a false alarm: %s", rig->why.text);
    zab_digest state = zab_model_holds_state(done, stored) ? done->state : attempted->state;
    require(zab_model_holds_state(done, stored) || zab_model_holds_state(attempted, stored),
            "the state is wrong");
    bool either = stored->committed == done->committed || stored->committed == attempted->committed;
    require(either, "the commit point is wrong");
    if (!rig_loaded(rig, done)) {
        zab_zxid last = rig->log.count > 0 ? rig->log.items[rig->log.count - 1].zxid : 0;
        if (attempted->count > done->count && last > zab_model_last(done)) {
            attempted->count = zab_model_count_through(attempted, last);
        }
        require(rig_loaded(rig, attempted), "the log or the snapshot is wrong");
        copy_model(done, attempted);
    }
    done->state = state;
    done->committed = stored->committed;
    copy_model(attempted, done);
}
