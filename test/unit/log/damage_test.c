/* Exactly which records survive damage. The test reads the sound folder by docs/formats.md to learn
 * which blocks each record touches, and compares the blocks afterwards to learn which are bad.
 * recovery_test.c has the named cases. */
#include "test/unit/log/rig.h"

#include <inttypes.h>
#include <stdio.h>

enum { FILES_MAX = 40, FILE_BYTES_MAX = 40 * RIG_BLOCK_BYTES, BLOCK = RIG_BLOCK_BYTES };
enum { AT_SIZE = 24, AT_PAYLOAD = 28, RECORD_HEADER_BYTES = 12 };
enum { DAMAGE_KINDS = ZAB_SIM_UNREADABLE + 1 };

typedef struct file_copy {
    char name[ZAB_SIM_NAME_BYTES];
    size_t size;
    uint8_t bytes[FILE_BYTES_MAX];
} file_copy;

typedef struct place {
    uint64_t segment;
    size_t first_block;
    size_t last_block;
} place;

/* The folder before the damage. */
static struct {
    log_rig *rig;
    bool clean; /* how it was stopped */
    size_t file_count;
    file_copy files[FILES_MAX];
    uint64_t newest;
    size_t seal_block;
    place places[ZAB_MODEL_RECORDS_MAX]; /* of each of the model's records */
    zab_reason damage;                   /* what was done to it */
} t;

static bool read_bytes(const char *name, size_t offset, uint8_t *bytes, size_t size)
{
    int file = zab_sim_disk_find(t.rig->disk, name);
    zab_disk disk = zab_sim_disk_seam(t.rig->disk);
    return file >= 0 && disk.ops->read(disk.self, file, offset, bytes, size) == 0;
}

/* It is flushed, or a power loss could bring back a second copy of a record that a start moved. */
static void copy_file(void *arg, const char *name)
{
    const zab_disk *disk = arg;
    disk->ops->flush(disk->self, zab_sim_disk_find(t.rig->disk, name));
    file_copy *copy = &t.files[t.file_count++];
    (void)snprintf(copy->name, sizeof copy->name, "%s", name);
    copy->size = rig_file_bytes(t.rig, name);
    require(t.file_count < FILES_MAX && copy->size <= FILE_BYTES_MAX, "the folder is too large");
    require(read_bytes(name, 0, copy->bytes, copy->size), "cannot read %s", name);
}

static const file_copy *copy_of(const char *name)
{
    size_t i = 0;
    while (strcmp(t.files[i].name, name) != 0) {
        require(++i < t.file_count, "there was no %s", name);
    }
    return &t.files[i];
}

static const file_copy *segment_copy(uint64_t number)
{
    zab_reason name;
    zab_explain(&name, "zab-log.%016" PRIx64, number);
    return copy_of(name.text);
}

static const file_copy *snapshot_copy(zab_zxid zxid)
{
    zab_reason name;
    zab_explain(&name, "zab-snapshot.%016x.%016" PRIx64, 1U, zxid);
    return copy_of(name.text);
}

/* No zxid is used twice here, and a record that a start copied counts in its later place. */
static void place_records(uint64_t number)
{
    const file_copy *copy = segment_copy(number);
    uint8_t stream[FILE_BYTES_MAX] = {0};
    size_t blocks[FILE_BYTES_MAX] = {0};
    size_t size = 0;
    for (size_t index = 1; index < copy->size / BLOCK; index++) {
        const uint8_t *block = copy->bytes + index * BLOCK;
        t.seal_block = zab_load_u32(block + 4) != 0 ? index : t.seal_block;
        for (size_t i = 0; i < zab_load_u32(block + AT_SIZE) >> 16; i++) {
            blocks[size] = index;
            stream[size++] = block[AT_PAYLOAD + i];
        }
    }
    const zab_model *model = &t.rig->done;
    for (size_t at = 0; at < size;) {
        zab_zxid zxid = zab_load_u64(stream + at);
        size_t end = at + RECORD_HEADER_BYTES + zab_load_u32(stream + at + 8);
        size_t count = zab_model_count_through(model, zxid);
        if (count > 0 && model->records[count - 1].zxid == zxid) {
            t.places[count - 1] = (place){number, blocks[at], blocks[end - 1]};
        }
        at = end;
    }
}

static void must(int error)
{
    require(error == ZAB_OK, "%s: %s", t.damage.text, t.rig->why.text);
}

/* Several segments, with seals, truncations, a crash and two snapshots. */
static void build(uint64_t seed, bool clean)
{
    log_rig *rig = t.rig = rig_start(RIG_SIMULATED, seed);
    const zab_model *model = &rig->done;
    must(rig_state(rig));
    for (int i = 1; i <= 22; i++) {
        size_t count = i % 5 == 0 ? 0 : 1 + zab_prng_below(&rig->prng, 3);
        size_t size = zab_prng_below(&rig->prng, i % 4 == 0 ? 260 : 70);
        zab_zxid committed = model->count > 4 ? model->records[model->count - 5].zxid : 0;
        must(rig_append(rig, count, size, committed));
        if (i == 7 || i == 14) {
            must(rig_snapshot(rig, ZAB_STORE_SNAPSHOT_SAVE, model->committed));
        } else if (i == 9 || i == 18) {
            must(rig_truncate(rig, model->records[model->count - 3].zxid));
            rig->epoch += (zab_zxid)1 << 32;
        } else if (i == 12) {
            rig_kill(rig);
            must(rig_restart(rig));
        }
    }
    must(rig_append(rig, 0, 0, 0));
    (clean ? rig_close : rig_kill)(rig);
    t.clean = clean;
    t.file_count = 0;
    t.damage.text[0] = '\0';
    zab_disk disk = zab_sim_disk_seam(rig->disk);
    disk.ops->list(disk.self, ".", copy_file, &disk);
    t.newest = rig_count_files(rig, "zab-log");
    for (uint64_t number = 1; number <= t.newest; number++) {
        place_records(number);
    }
}

static bool is_same(const file_copy *copy, size_t offset, size_t size)
{
    uint8_t bytes[FILE_BYTES_MAX];
    return read_bytes(copy->name, offset, bytes, size) &&
           memcmp(bytes, copy->bytes + offset, size) == 0;
}

static bool is_whole(const file_copy *copy)
{
    return is_same(copy, 0, copy->size);
}

static bool has_blocks(uint64_t number, size_t first, size_t last)
{
    return is_same(segment_copy(number), first * BLOCK, (last + 1 - first) * BLOCK);
}

static bool has_manifest(void)
{
    return is_whole(copy_of("zab-state.a")) || is_whole(copy_of("zab-state.b"));
}

static bool is_described(uint64_t number)
{
    return has_blocks(number, 0, 0) ||
           (number == t.newest ? has_manifest() : has_blocks(number + 1, 0, 0));
}

typedef struct outcome {
    zab_zxid snapshot;
    zab_zxid damaged_snapshot;
    bool has_state;
    bool end_lost;
    uint64_t gap; /* the newest segment whose description is lost, or 0 */
    bool intact[ZAB_MODEL_RECORDS_MAX];
} outcome;

static void predict(outcome *expected)
{
    const zab_model *model = &t.rig->done;
    *expected = (outcome){.has_state = has_manifest()};
    const zab_zxid snapshots[] = {model->older.zxid, model->newest.zxid};
    for (size_t i = 0; i < ZAB_COUNT_OF(snapshots); i++) {
        const file_copy *copy = snapshot_copy(snapshots[i]);
        if (is_whole(copy)) {
            expected->snapshot = snapshots[i];
            expected->damaged_snapshot = 0;
        } else if (rig_count_files(t.rig, copy->name) > 0) {
            expected->damaged_snapshot = snapshots[i];
        }
    }
    for (uint64_t number = 1; number <= t.newest; number++) {
        expected->gap = is_described(number) ? expected->gap : number;
    }
    for (size_t i = 0; i < model->count; i++) {
        place at = t.places[i];
        expected->intact[i] =
            is_described(at.segment) && has_blocks(at.segment, at.first_block, at.last_block);
    }
    bool ends_well = is_described(t.newest) && has_blocks(t.newest, t.seal_block, t.seal_block);
    expected->end_lost = !expected->has_state || (!t.clean && !ends_well);
}

/* Before a gap, a record may be withheld as in doubt. Those that the load gave are taken as the
 * certain ones, of which recovery_test.c checks the number. */
static void allow_for_doubt(outcome *expected)
{
    const zab_model *model = &t.rig->done;
    const zab_taken *log = &t.rig->log;
    for (size_t i = 0; i < model->count && t.places[i].segment < expected->gap; i++) {
        bool was_given = false;
        for (size_t j = 0; j < log->count; j++) {
            was_given = was_given || log->items[j].zxid == model->records[i].zxid;
        }
        expected->intact[i] = expected->intact[i] && was_given;
    }
}

static void check_load(const outcome *expected)
{
    const log_rig *rig = t.rig;
    const zab_model *model = &rig->done;
    const zab_stored *stored = &rig->stored;
    const char *damage = t.damage.text;
    require(stored->heals && !stored->damaged, "%s: all was given up", damage);
    require(expected->has_state ? zab_model_holds_state(model, stored) : stored->state_size == 0,
            "%s: the state is wrong", damage);
    require(stored->snapshot == expected->snapshot, "%s: the snapshot is wrong", damage);
    require(stored->last == zab_model_last(model), "%s: the end is wrong", damage);
    require(stored->end_lost == expected->end_lost, "%s: `end_lost` is wrong", damage);
    require(stored->committed == model->committed, "%s: the commit point is wrong", damage);
    size_t first = zab_model_count_through(model, expected->snapshot);
    while (first > 0 && expected->intact[first - 1]) {
        first--;
    }
    size_t given = 0;
    zab_zxid worn = expected->damaged_snapshot;
    for (size_t i = first; i < model->count; i++) {
        if (!expected->intact[i]) {
            worn = zab_max(worn, model->records[i].zxid);
            continue;
        }
        require(given < rig->log.count &&
                    memcmp(&rig->log.items[given++], &model->records[i], sizeof(zab_digest)) == 0,
                "%s: record %zu did not come as it was", damage, i);
    }
    require(given == rig->log.count, "%s: too many records came", damage);
    require(stored->worn == worn, "%s: `worn` is wrong", damage);
    require((rig->why.text[0] != '\0') == zab_stored_has_damage(stored), "%s: `why` is \"%s\"",
            damage, rig->why.text);
}

static void check_reads(const outcome *expected)
{
    const zab_model *model = &t.rig->done;
    for (size_t i = zab_model_count_through(model, expected->snapshot); i < model->count; i++) {
        size_t run = 0;
        while (i + run < model->count && expected->intact[i + run]) {
            run++;
        }
        zab_taken *taken = &t.rig->log;
        zab_storage_request read = {.op = ZAB_STORE_READ,
                                    .zxid = model->records[i].previous,
                                    .sink = zab_taken_sink(taken, 0)};
        require(rig_run(t.rig, &read) == (run > 0 ? ZAB_OK : ZAB_ECORRUPT) && taken->count == run &&
                    memcmp(taken->items, &model->records[i], run * sizeof(zab_digest)) == 0,
                "%s: a read from record %zu gave %zu, not %zu", t.damage.text, i, taken->count,
                run);
    }
}

/* The same is found again after a power loss, and a snapshot and a purge then heal it. */
static bool check_after_damage(void)
{
    log_rig *rig = t.rig;
    outcome expected;
    predict(&expected);
    must(rig_restart(rig));
    bool was_noticed = zab_stored_has_damage(&rig->stored);
    allow_for_doubt(&expected);
    check_load(&expected);
    check_reads(&expected);
    rig_kill(rig);
    zab_sim_disk_lose_power(rig->disk);
    must(rig_restart(rig));
    check_load(&expected);

    zab_zxid last = rig->stored.last;
    must(rig_truncate(rig, last));
    must(rig_snapshot(rig, ZAB_STORE_SNAPSHOT_SAVE, last));
    must(rig_purge(rig, last));
    must(rig_append(rig, 2, 30, last));
    must(rig_state(rig));
    must(rig_restart(rig));
    rig_check_load(rig);
    return was_noticed;
}

/* With no copy of the state intact, an unreadable one fails the start, as recovery_test.c shows. */
static bool strike(zab_sim_damage damage, const char *name, uint64_t offset)
{
    bool may_fail_the_start = damage == ZAB_SIM_UNREADABLE && strstr(name, "state") != NULL;
    zab_explain(&t.damage, "%s [%d at %s+%" PRIu64 "]", t.damage.text, (int)damage, name, offset);
    return !may_fail_the_start && zab_sim_disk_damage_at(t.rig->disk, damage, name, offset);
}

TEST_EACH(each_damage_at_each_place_loses_only_what_it_touches, 0, 2 * DAMAGE_KINDS)
{
    static const uint64_t steps[] = {[ZAB_SIM_FLIP_BIT] = 53,
                                     [ZAB_SIM_ZERO_BLOCK] = BLOCK,
                                     [ZAB_SIM_SHORTEN] = BLOCK / 2,
                                     [ZAB_SIM_REMOVE] = UINT32_MAX,
                                     [ZAB_SIM_UNREADABLE] = BLOCK + 16};
    zab_sim_damage damage = (zab_sim_damage)(_i / 2);
    size_t outcomes[2] = {0};
    for (uint64_t seed = 0; seed < 3; seed++) {
        for (size_t file = 0; file == 0 || file < t.file_count; file++) {
            bool struck = true;
            for (uint64_t offset = 0; struck; offset += steps[damage]) {
                build(seed, _i % 2 == 0);
                struck = strike(damage, t.files[file].name, offset);
                if (struck) {
                    outcomes[check_after_damage()]++;
                }
                rig_free(t.rig);
            }
        }
    }
    ck_assert_uint_gt(outcomes[false], 5);
    ck_assert_uint_gt(outcomes[true], 5);
}

/* The end file is spared, since losing it along with the log's end cannot be noticed. */
TEST_EACH(several_damages_lose_only_what_they_touch, 0, 2)
{
    zab_prng prng = {(uint64_t)_i};
    for (uint64_t seed = 0; seed < 1500; seed++) {
        build(seed, _i == 0);
        for (uint64_t count = 2 + zab_prng_below(&prng, 7); count > 0; count--) {
            const file_copy *file = &t.files[zab_prng_below(&prng, t.file_count)];
            bool hits_header = zab_prng_below(&prng, 4) == 0;
            uint64_t offset = zab_prng_below(&prng, hits_header ? 64 : file->size);
            if (strcmp(file->name, "zab-end") != 0) {
                strike((zab_sim_damage)zab_prng_below(&prng, DAMAGE_KINDS), file->name, offset);
            }
        }
        check_after_damage();
        rig_free(t.rig);
    }
}
