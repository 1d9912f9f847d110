/* Checks ZAB's invariants. It listens at each member's storage, links and machine, and keeps every
 * record that was ever appended. A record names its predecessor, so a zxid stands for a whole log.
 */
#include "test/sim/sim.h"

#include "zab/base/crc32c.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct known_record {
    zab_zxid zxid;
    zab_zxid previous;
    uint32_t checksum;
    uint32_t stored_by;        /* members that ever had it durable, as bits by id */
    uint32_t voters[ZAB_SETS]; /* that must store it, by the configuration in force; 0 for a set
                                  that need not */
    uint8_t level;
    bool committed;
    bool digested;
    uint64_t digest; /* of the state after it */
} known_record;

/* The index of the first item at or after `key`, among items that begin with their key. */
static size_t lower_bound(const zab_buf *items, size_t item_bytes, uint64_t key)
{
    size_t low = 0;
    size_t high = items->size / item_bytes;
    while (low < high) {
        size_t middle = (low + high) / 2;
        uint64_t found;
        memcpy(&found, items->data + middle * item_bytes, sizeof found);
        low = found < key ? middle + 1 : low;
        high = found < key ? high : middle;
    }
    return low;
}

void *sim_find_item(zab_buf *items, size_t item_bytes, uint64_t key, bool add)
{
    size_t at = lower_bound(items, item_bytes, key) * item_bytes;
    if (at < items->size && memcmp(items->data + at, &key, sizeof key) == 0) {
        return items->data + at;
    }
    if (!add) {
        return NULL;
    }
    zab_buf_extend(items, item_bytes);
    memmove(items->data + at + item_bytes, items->data + at, items->size - at - item_bytes);
    memset(items->data + at, 0, item_bytes);
    return memcpy(items->data + at, &key, sizeof key);
}

static known_record *record_at(sim *s, zab_zxid zxid)
{
    return sim_find_item(&s->records, sizeof(known_record), zxid, false);
}

zab_zxid sim_previous(sim *s, zab_zxid zxid)
{
    return record_at(s, zxid)->previous;
}

bool sim_is_committed(sim *s, zab_zxid zxid)
{
    return record_at(s, zxid)->committed;
}

static bool log_holds(sim *s, zab_zxid last, zab_zxid zxid)
{
    while (last > zxid && record_at(s, last) != NULL) {
        last = record_at(s, last)->previous;
    }
    return last == zxid;
}

static bool is_stored(sim_member *m, zab_zxid zxid)
{
    const known_record *record = record_at(m->sim, zxid);
    return zxid == 0 || (record != NULL && (record->stored_by >> m->id & 1) != 0);
}

static void note_durable(sim_member *m, zab_zxid last)
{
    m->seen.durable = last;
    known_record *record = record_at(m->sim, last);
    for (; record != NULL && !is_stored(m, record->zxid);
         record = record_at(m->sim, record->previous)) {
        record->stored_by |= 1U << m->id;
    }
}

static void note_voters(sim *s, known_record *known, zab_bytes bytes)
{
    zab_config config;
    zab_reader reader = zab_reader_of(bytes);
    if (!zab_is_config(bytes)) {
        const known_record *before = record_at(s, known->previous);
        if (before == NULL) {
            abort(); /* a log begins with a configuration */
        }
        memcpy(known->voters, before->voters, sizeof known->voters);
        return;
    }
    zab_get_config(&reader, &config);
    for (const zab_config_member *member = config.members; member < config.members + config.count;
         member++) {
        bool counts[] = {config.stage != ZAB_STAGE_SETTLING, config.stage >= ZAB_STAGE_JOINT};
        for (int set = 0; set < ZAB_SETS; set++) {
            known->voters[set] |= (uint32_t)(counts[set] && member->in[set].role == ZAB_VOTER)
                                  << member->id;
        }
    }
    s->ever_voted |= known->voters[ZAB_OLD] | known->voters[ZAB_NEW];
    uint32_t before = known->previous != 0 ? record_at(s, known->previous)->voters[ZAB_OLD] : 0;
    uint32_t after = known->previous != 0 ? record_at(s, known->previous)->voters[ZAB_NEW] : 0;
    uint32_t now = known->voters[ZAB_OLD] != 0 ? known->voters[ZAB_OLD] : known->voters[ZAB_NEW];
    if (known->previous != 0 && now != before && now != after) {
        sim_fail(s, 0, "the voters change at %" PRIx64 " with no joint quorum between",
                 known->zxid);
    }
}

/* The level never falls, and does not rise before every member has been upgraded. */
static void note_level(sim *s, known_record *known, zab_bytes bytes)
{
    uint8_t before = known->previous != 0 ? record_at(s, known->previous)->level : ZAB_LEVEL_FIRST;
    zab_config config = {.level = before};
    if (zab_is_config(bytes)) {
        zab_get_config(&(zab_reader){.at = bytes.data, .left = bytes.size}, &config);
    }
    known->level = config.level;
    s->may_raise |= config.level > before;
    if (config.level < before) {
        sim_fail(s, 0, "the level falls at %" PRIx64, known->zxid);
    }
    for (size_t i = 0; i < config.count && config.level > before; i++) {
        sim_member *m = &s->members[config.members[i].id];
        SIM_CHECK(m, m->was_upgraded || config.members[i].in[ZAB_NEW].role == ZAB_ABSENT,
                  "was never upgraded, but the level rises at %" PRIx64, known->zxid);
    }
}

static void check_append(sim_member *m, const zab_record *record)
{
    uint32_t checksum = zab_crc32c(0, record->bytes.data, record->bytes.size);
    known_record *known = record_at(m->sim, record->zxid);
    if (known == NULL) {
        known = sim_find_item(&m->sim->records, sizeof *known, record->zxid, true);
        known->previous = record->previous;
        known->checksum = checksum;
        note_voters(m->sim, known, record->bytes);
        note_level(m->sim, known, record->bytes);
    }
    SIM_CHECK(m, known->level <= m->highest_level, "logs %" PRIx64 ", of a level that it lacks",
              record->zxid);
    SIM_CHECK(m, known->previous == record->previous && known->checksum == checksum,
              "two different records have zxid %" PRIx64, record->zxid);
}

/* A log may lose a commit only while its member counts in no quorum. */
static void check_cut(sim_member *m, zab_zxid keeps)
{
    const known_record *record = record_at(m->sim, m->seen.durable);
    while (record != NULL && !record->committed) {
        record = record_at(m->sim, record->previous);
    }
    SIM_CHECK(m, record == NULL || record->zxid <= keeps, "cuts the committed record %" PRIx64,
              record->zxid);
    m->seen.durable = zab_min(m->seen.durable, keeps);
}

/* A promise never goes back, and a member drops its mark only when it holds again every commit
 * that it once stored. A deposed leader cannot give it those of later epochs, which it never
 * vouched for. */
static void check_state(sim_member *m, zab_bytes bytes)
{
    zab_state state = {0};
    zab_parse_state(bytes, &state);
    SIM_CHECK(m, state.accepted_epoch >= m->seen.promised,
              "takes back its promise of epoch %" PRIu32, m->seen.promised);
    if (state.recovering != 0 || !m->hurt || (m->sim->voters_now >> m->id & 1) == 0 ||
        !m->broadcast->core.self->voter) {
        return;
    }
    SIM_CHECK(m, state.accepted_epoch >= m->seen.followed,
              "counts in quorums again below epoch %" PRIu32 ", which it had followed",
              m->seen.followed);
    if (state.accepted_epoch < zab_zxid_epoch(m->sim->committed)) {
        return;
    }
    zab_zxid owed = m->sim->committed;
    while (!is_stored(m, owed)) {
        owed = record_at(m->sim, owed)->previous;
    }
    SIM_CHECK(m, owed <= m->seen.durable, "counts in quorums again without the commit %" PRIx64,
              owed);
}

static bool changes_log_or_state(const zab_storage_request *request)
{
    return request->op == ZAB_STORE_STATE || request->op == ZAB_STORE_TRUNCATE ||
           request->op == ZAB_STORE_CLEAR || request->op == ZAB_STORE_SNAPSHOT_INSTALL ||
           request->record_count > 0;
}

static void spy_submit(void *self, zab_storage_request *request)
{
    sim_member *m = self;
    m->seen.writes += changes_log_or_state(request);
    for (size_t i = 0; i < request->record_count; i++) {
        check_append(m, &request->records[i]);
    }
    if (request->op == ZAB_STORE_STATE) {
        check_state(m, request->bytes);
    } else if (request->op == ZAB_STORE_TRUNCATE || request->op == ZAB_STORE_CLEAR) {
        check_cut(m, request->zxid);
    } else if (request->op == ZAB_STORE_SNAPSHOT_INSTALL) {
        check_cut(m, request->zxid);
        m->seen.durable = 0;
    } else if (request->op == ZAB_STORE_SNAPSHOT_SAVE) {
        const known_record *record = record_at(m->sim, request->zxid);
        SIM_CHECK(m, record != NULL && record->committed, "saves an uncommitted snapshot");
    }
    m->server.storage.submit(m->server.storage.self, request);
}

static zab_storage_request *spy_next(void *self)
{
    sim_member *m = self;
    zab_storage_request *request = m->server.storage.next(m->server.storage.self);
    if (request == NULL || request->error != ZAB_OK) {
        return request;
    }
    m->seen.writes -= changes_log_or_state(request);
    zab_state state;
    if (request->record_count > 0) {
        note_durable(m, request->records[request->record_count - 1].zxid);
    } else if (request->op == ZAB_STORE_SNAPSHOT_INSTALL) {
        note_durable(m, request->zxid);
    } else if (request->op == ZAB_STORE_STATE &&
               zab_parse_state(request->bytes, &state) == ZAB_OK) {
        m->seen.promised = state.accepted_epoch;
    }
    return request;
}

static int spy_load(void *self, zab_sink head, zab_sink log, zab_stored *stored, zab_reason *why)
{
    sim_member *m = self;
    int error = m->server.storage.load(m->server.storage.self, head, log, stored, why);
    zab_state state = {0};
    if (error == ZAB_OK && stored->state_size > 0) {
        zab_parse_state((zab_bytes){stored->state, stored->state_size}, &state);
    }
    if (error == ZAB_OK && (stored->state_size > 0 || !m->damaged) && !m->has_older_folder) {
        SIM_CHECK(m, state.accepted_epoch >= m->seen.promised,
                  "forgot its promise of epoch %" PRIu32, m->seen.promised);
    }
    if (error == ZAB_OK) {
        m->seen.promised = state.accepted_epoch;
        m->seen.voted = (uint32_t)zab_min(m->seen.voted, state.accepted_epoch);
    }
    return error;
}

static void spy_close(void *self)
{
    sim_member *m = self;
    m->server.storage.close(m->server.storage.self);
}

zab_storage sim_monitor_storage(sim_member *m)
{
    m->seen.writes = 0;
    return (zab_storage){sizeof(zab_storage), m, spy_load, spy_submit, spy_next, spy_close};
}

/* The end of a leader's log, as far as it has been queued for storage. */
static zab_zxid last_known(sim_member *m)
{
    const sim *s = m->sim;
    for (zab_link *link = m->broadcast->writer.queue.first; link != NULL; link = link->next) {
        const zab_write *write = ZAB_ITEM(link, zab_write, link);
        if (write->op == ZAB_STORE_APPEND) {
            check_append(m, &write->record);
        }
    }
    size_t count =
        lower_bound(&s->records, sizeof(known_record), m->broadcast->core.history.last + 1);
    return ((const known_record *)s->records.data)[count - 1].zxid;
}

/* The leader goes by its latest configuration, which may lie after the record. */
static bool has_quorum(sim *s, const known_record *record, zab_zxid last)
{
    for (const known_record *at = record_at(s, last); at != NULL && at->zxid >= record->zxid;
         at = record_at(s, at->previous)) {
        bool enough = true;
        for (int set = 0; set < ZAB_SETS; set++) {
            enough &= at->voters[set] == 0 ||
                      2 * __builtin_popcount(record->stored_by & at->voters[set]) >
                          __builtin_popcount(at->voters[set]);
        }
        if (enough) {
            return true;
        }
    }
    return false;
}

static void check_commit(sim_member *m)
{
    sim *s = m->sim;
    zab_zxid commit = m->broadcast->core.log.commit;
    SIM_CHECK(m, commit >= m->seen.commit, "its commit point went back");
    if (commit == m->seen.commit) {
        return;
    }
    /* It may have committed that in the turn in which it halted, when nothing is checked. */
    bool loaded = m->seen.commit == 0 && m->broadcast->core.phase != ZAB_PHASE_LEADER &&
                  m->broadcast->core.ready == 0;
    m->seen.commit = commit;
    zab_zxid last = commit > s->committed ? last_known(m) : 0;
    known_record *record = record_at(s, commit);
    if (record == NULL || commit <= s->committed) {
        SIM_CHECK(m, record != NULL && record->committed,
                  "commits %" PRIx64 ", which the others did not", commit);
        return;
    }
    SIM_CHECK(m, loaded || zab_zxid_epoch(commit) == m->seen.led,
              "commits the inherited %" PRIx64 " before its own epoch's first record", commit);
    SIM_CHECK(m, has_quorum(s, record, last), "commits %" PRIx64 " before a quorum has stored it",
              commit);
    SIM_CHECK(m, log_holds(s, commit, s->committed),
              "commits %" PRIx64 ", which drops the commit %" PRIx64, commit, s->committed);
    for (; record != NULL && !record->committed; record = record_at(s, record->previous)) {
        record->committed = true;
    }
    s->committed = commit;
    zab_config config;
    zab_reader reader = zab_reader_of(zab_configs_at(&m->broadcast->core.log.configs, commit));
    zab_get_config(&reader, &config);
    sim_note_config(s, &config);
}

static void check_leadership(sim_member *m)
{
    sim *s = m->sim;
    const zab_core *core = &m->broadcast->core;
    uint32_t epoch = core->state.accepted_epoch;
    if (core->phase != ZAB_PHASE_LEADER || m->seen.led == epoch) {
        return;
    }
    m->seen.led = epoch;
    SIM_CHECK(m, sim_leader_of(s, zab_zxid_of(epoch, 0)) == NULL,
              "is the second leader of epoch %" PRIu32, epoch);
    sim_find_item(&s->leaders, sizeof(zab_zxid), zab_zxid_of(epoch, m->id), true);
    SIM_CHECK(m, m->seen.promised >= epoch, "leads before its own promise is durable");
    SIM_CHECK(m, core->state.recovering == 0 && (s->ever_voted >> m->id & 1) != 0,
              "leads without a vote");
    SIM_CHECK(m,
              epoch <= zab_zxid_epoch(s->committed) || log_holds(s, m->seen.durable, s->committed),
              "leads epoch %" PRIu32 " without the commit %" PRIx64, epoch, s->committed);
}

/* Runs before anything that a member does can show, since it may halt before its turn ends. */
static void check_core(sim_member *m)
{
    if (!m->unmonitored) {
        check_leadership(m);
        check_commit(m);
    }
}

void sim_add_entry(sim *s, zab_zxid zxid)
{
    zab_put_raw(&s->entries, &zxid, sizeof zxid);
}

zab_zxid sim_last_entry(const sim *s)
{
    zab_zxid last = 0;
    if (s->entries.size > 0) {
        memcpy(&last, s->entries.data + s->entries.size - sizeof last, sizeof last);
    }
    return last;
}

uint64_t sim_count_leaders(const sim *s)
{
    return s->leaders.size / sizeof(zab_zxid);
}

uint32_t sim_last_epoch(const sim *s)
{
    const zab_zxid *leaders = (const void *)s->leaders.data;
    return s->leaders.size > 0 ? zab_zxid_epoch(leaders[sim_count_leaders(s) - 1]) : 0;
}

sim_member *sim_leader_of(sim *s, zab_zxid zxid)
{
    const zab_zxid *leaders = (const void *)s->leaders.data;
    uint32_t epoch = zab_zxid_epoch(zxid);
    size_t at = lower_bound(&s->leaders, sizeof *leaders, zab_zxid_of(epoch, 0));
    bool found = at < sim_count_leaders(s) && zab_zxid_epoch(leaders[at]) == epoch;
    return found ? &s->members[zab_zxid_counter(leaders[at])] : NULL;
}

static int spy_apply(void *arg, const zab_entry *entry)
{
    sim_member *m = arg;
    sim *s = m->sim;
    check_core(m);
    m->turn_entries++;
    if (m->apply_us != 0) {
        zab_sim_schedule_lanes(&m->server);
        sim_run(s, m->apply_us);
    }
    const known_record *record = record_at(s, m->broadcast->applier.applying.zxid);
    SIM_CHECK(m,
              record != NULL && record->committed && record->previous < entry->zxid &&
                  entry->zxid <= record->zxid && is_stored(m, record->zxid),
              "applies %" PRIx64 " before it is committed and stored here", entry->zxid);
    SIM_CHECK(m, record == NULL || entry->level == record->level,
              "applies %" PRIx64 " at the wrong level", entry->zxid);
    /* Every member applies the same entries, so this one must be the next after its last. */
    size_t at = lower_bound(&s->entries, sizeof(zab_zxid), m->seen.entry + 1) * sizeof(zab_zxid);
    bool is_new = at == s->entries.size;
    SIM_CHECK(m,
              entry->zxid > m->seen.entry &&
                  (is_new || memcmp(s->entries.data + at, &entry->zxid, sizeof(zab_zxid)) == 0),
              "applies %" PRIx64 " after %" PRIx64 ", unlike the others", entry->zxid,
              m->seen.entry);
    m->seen.entry = entry->zxid;
    return s->config.workload->apply(m, entry, is_new);
}

static int spy_save(void *arg, zab_piece *piece)
{
    const zab_machine *machine = &((sim_member *)arg)->seen.machine;
    return machine->save(machine->arg, piece);
}

static int spy_restore(void *arg, const zab_piece *piece)
{
    sim_member *m = arg;
    zab_zxid zxid = m->broadcast->applier.replay.position;
    SIM_CHECK(m, zxid >= m->seen.entry, "restores a snapshot that is behind it");
    m->seen.entry = piece->last ? zxid : m->seen.entry;
    if (m->is_spoilt && m->broadcast->context.metrics.divergences > 0) {
        m->is_spoilt = false;
        m->seen.repaired = zxid;
    }
    return m->seen.machine.restore(m->seen.machine.arg, piece);
}

static void spy_message(void *arg, uint32_t from, const void *data, size_t size)
{
    const zab_machine *machine = &((sim_member *)arg)->seen.machine;
    machine->message(machine->arg, from, data, size);
}

static uint64_t spy_tick(void *arg, uint64_t now_us)
{
    const zab_machine *machine = &((sim_member *)arg)->seen.machine;
    return machine->tick != NULL ? machine->tick(machine->arg, now_us) : ZAB_NEVER;
}

static int spy_members(void *arg, const zab_membership *membership)
{
    const zab_machine *machine = &((sim_member *)arg)->seen.machine;
    return machine->members(machine->arg, membership);
}

static int spy_check(void *arg, const void *data, size_t size)
{
    const zab_machine *machine = &((sim_member *)arg)->seen.machine;
    return machine->check(machine->arg, data, size);
}

static uint64_t spy_digest(void *arg)
{
    const zab_machine *machine = &((sim_member *)arg)->seen.machine;
    return machine->digest(machine->arg);
}

static uint64_t spy_footprint(void *arg)
{
    const zab_machine *machine = &((sim_member *)arg)->seen.machine;
    return machine->footprint(machine->arg);
}

void sim_monitor_opened(sim_member *m)
{
    const zab_core *core = &m->broadcast->core;
    m->seen.machine = m->broadcast->machine;
    m->broadcast->machine = (zab_machine){sizeof(zab_machine),
                                          m,
                                          spy_apply,
                                          spy_save,
                                          spy_restore,
                                          spy_message,
                                          spy_tick,
                                          m->seen.machine.members != NULL ? spy_members : NULL,
                                          m->seen.machine.check != NULL ? spy_check : NULL,
                                          spy_digest,
                                          m->seen.machine.footprint != NULL ? spy_footprint : NULL,
                                          NULL,
                                          m->seen.machine.flags};
    m->seen.commit = m->seen.entry = m->seen.digested = 0;
    m->seen.led = 0;
    bool finds_damage = m->broadcast->context.metrics.damage_found > 0;
    SIM_CHECK(m, m->damaged || !finds_damage, "finds damage that nobody did: %s",
              m->broadcast->reporter.damage.text);
    bool knows_of_loss = m->damaged && core->state.recovering != 0;
    if (!knows_of_loss && !m->has_older_folder) {
        SIM_CHECK(m, log_holds(m->sim, core->history.last, m->seen.durable),
                  "silently lost its durable record %" PRIx64, m->seen.durable);
    }
    m->damaged = finds_damage;
    note_durable(m, core->history.last);
}

static void check_digest(sim_member *m)
{
    const zab_broadcast *broadcast = m->broadcast;
    known_record *record = record_at(m->sim, broadcast->context.applied);
    if (record == NULL || m->is_spoilt || broadcast->applier.replay.in_snapshot ||
        broadcast->applier.applying.zxid != 0 || broadcast->context.applied == m->seen.digested) {
        return;
    }
    m->seen.digested = broadcast->context.applied;
    uint64_t digest = m->sim->config.workload->digest(m);
    SIM_CHECK(m, !record->digested || record->digest == digest,
              "its state at %" PRIx64 " differs from another member's", record->zxid);
    record->digested = true;
    record->digest = digest;
}

/* Paused members are asked too. */
static void check_leases(sim *s)
{
    for (sim_member *m = &s->members[1]; m <= &s->members[s->count]; m++) {
        if (m->broadcast != NULL && !m->unmonitored && zab_broadcast_is_current(m->broadcast)) {
            s->leased_reads++;
            SIM_CHECK(m, m->broadcast->context.applied >= s->committed,
                      "its lease vouches for %" PRIx64 ", behind the commit %" PRIx64,
                      m->broadcast->context.applied, s->committed);
        }
    }
}

void sim_monitor_turn(sim_member *m)
{
    const zab_core *core = &m->broadcast->core;
    if (m->broadcast->context.error != ZAB_OK || m->unmonitored) {
        return;
    }
    check_core(m);
    check_digest(m);
    sim_check_bounds(m);
    if (m->sim->config.lease_ms != 0) {
        check_leases(m->sim);
    }
    SIM_CHECK(m, !core->mending.has_diverged || (m->is_spoilt && !m->status.serves),
              "takes its state for spoilt, and %s", m->is_spoilt ? "serves" : "is wrong");
    const zab_saver *saver = &m->broadcast->saver;
    bool is_healing =
        m->broadcast->context.worn != 0 || (m->damaged && saver->stage != ZAB_SAVER_IDLE);
    if (m->hurt && m->run > m->hurt_in_run && core->self->advert.recovering == 0 &&
        core->log.writes_pending == 0 && !is_healing && !m->has_older_folder) {
        sim_note(m->sim, m->id, "counts in quorums");
        m->hurt = m->damaged = false;
        zab_sim_disk_remap(m->server.disk); /* or a bad sector could yet hide the log's end */
    }
}

static void note_sync(sim *s, uint32_t from, uint32_t to, const zab_sync *sync)
{
    static const char *const names[] = {"DIFF", "TRUNC", "SNAP"};
    int kind = sync->snapshot ? 2 : sync->shared < s->members[to].seen.durable;
    s->syncs[kind]++;
    sim_note(s, from, "syncs m%" PRIu32 " by %s", to, names[kind]);
}

void sim_monitor_send(void *arg, uint32_t from, uint32_t to, zab_bytes bytes)
{
    sim *s = arg;
    sim_member *m = &s->members[from];
    zab_message message;
    zab_reader frame = zab_reader_of(bytes);
    zab_get_raw(&frame, ZAB_CHECKSUM_BYTES);
    if (!zab_message_parse((zab_bytes){frame.at, frame.left}, &message)) {
        sim_fail(s, from, "sends a malformed message");
        return;
    }
    sim_trace_message(s, from, to, &message);
    if (m->unmonitored) {
        return;
    }
    check_core(m);
    if (message.type == ZAB_MSG_FOLLOW) {
        if (m->broadcast->core.leader->advert.phase == ZAB_PHASE_CANDIDATE) {
            SIM_CHECK(m, message.epoch > m->seen.voted, "promises epoch %" PRIu32 " twice",
                      message.epoch);
            m->seen.voted = message.epoch;
        }
        SIM_CHECK(m, m->seen.promised >= message.epoch && m->seen.writes == 0,
                  "promises epoch %" PRIu32 " before its storage has drained", message.epoch);
    } else if (message.type == ZAB_MSG_ACK) {
        m->seen.followed = (uint32_t)zab_max(m->seen.followed, message.epoch);
        SIM_CHECK(m, message.ack.durable <= m->seen.durable && is_stored(m, message.ack.durable),
                  "acknowledges %" PRIx64 " before it is durable", message.ack.durable);
    } else if (message.type == ZAB_MSG_SYNC) {
        note_sync(s, from, to, &message.sync);
    }
}
