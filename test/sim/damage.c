/* Whether a damage may stay is judged from outside the protocol. Each folder is read as a member
 * would load it, and the monitor's table of all records says what each log should hold. */
#include "test/sim/damage.h"

#include <inttypes.h>

enum { DAMAGES_MAX = 4, NOTICE_TIMEOUTS = 4 };

static void copy_buf(zab_buf *buf, const zab_env *env)
{
    zab_buf original = *buf;
    *buf = (zab_buf){.env = env};
    zab_put_raw(buf, original.data, original.size);
}

zab_sim_disk *damage_copy_disk(sim_member *m)
{
    zab_sim_disk *copy = zab_alloc(&m->sim->env, sizeof *copy);
    *copy = *m->server.disk;
    copy_buf(&copy->inodes, &copy->env);
    copy_buf(&copy->namings, &copy->env);
    for (int i = 0; i < zab_sim_inode_count(copy); i++) {
        zab_sim_file *file = &zab_sim_inode_at(copy, i)->file;
        copy_buf(&file->cached, &copy->env);
        copy_buf(&file->durable, &copy->env);
        copy_buf(&file->dirty, &copy->env);
        copy_buf(&file->unreadable, &copy->env);
    }
    return copy;
}

void damage_replace_disk(sim_member *m, zab_sim_disk *copy)
{
    zab_sim_disk_free(m->server.disk);
    m->server.disk = copy;
}

/* What a folder holds. */
typedef struct holdings {
    zab_stored stored;
    zab_buf intact; /* the zxids of its sound records, in order */
} holdings;

static int ignore_head(void *arg, const zab_record *head)
{
    (void)arg;
    (void)head;
    return ZAB_OK;
}

static int note_intact(void *intact, const zab_record *record)
{
    zab_put_raw(intact, &record->zxid, sizeof record->zxid);
    return ZAB_OK;
}

/* Returns whether the member would still know its promise and the end of its log. */
static bool read_folder(sim_member *m, holdings *found)
{
    zab_sim_disk *copy = damage_copy_disk(m);
    zab_sim_disk_set_capacity(copy, UINT64_MAX);
    zab_file_storage_options options = {.size = sizeof options, .env = &m->sim->env, .id = m->id};
    zab_storage storage;
    found->stored = (zab_stored){0};
    found->intact.size = 0;
    int error = zab_file_storage_open_on(&options, zab_sim_disk_seam(copy), &storage, NULL);
    if (error == ZAB_OK) {
        error = storage.load(storage.self, (zab_sink){ignore_head, NULL},
                             (zab_sink){note_intact, &found->intact}, &found->stored, NULL);
        storage.close(storage.self);
    }
    zab_sim_disk_free(copy);
    zab_state state = {0};
    (void)zab_parse_state((zab_bytes){found->stored.state, found->stored.state_size}, &state);
    return error == ZAB_OK && !found->stored.damaged && !found->stored.end_lost &&
           state.ensemble != 0;
}

/* Nothing is borrowed from a member that has only the observers' secret. */
static bool has_sound_copy(sim *s, holdings *folders, zab_zxid zxid)
{
    for (uint32_t id = 1; id <= s->count; id++) {
        if (s->members[id].observer_only) {
            continue;
        }
        bool in_snapshot = zxid <= folders[id].stored.snapshot && sim_is_committed(s, zxid);
        if (in_snapshot || sim_find_item(&folders[id].intact, sizeof zxid, zxid, false) != NULL) {
            return true;
        }
    }
    return false;
}

static bool every_record_has_a_copy(sim *s, holdings *folders)
{
    for (uint32_t id = 1; id <= s->count; id++) {
        const zab_stored *stored = &folders[id].stored;
        for (zab_zxid zxid = stored->last; zxid > stored->snapshot; zxid = sim_previous(s, zxid)) {
            if (!has_sound_copy(s, folders, zxid)) {
                return false;
            }
        }
    }
    return true;
}

static bool is_member(const sim *s, uint32_t id)
{
    return (s->members_now >> id & 1) != 0;
}

static void damage_if_survivable(sim_member *m, holdings *folders)
{
    sim *s = m->sim;
    zab_sim_disk *before = damage_copy_disk(m);
    zab_zxid last = folders[m->id].stored.last;
    zab_reason where;
    zab_sim_damage damage = (zab_sim_damage)sim_below(s, ZAB_SIM_UNREADABLE + 1);
    const char *prefix = sim_one_in(s, 4) ? "zab-snapshot" : "zab-log";
    if (zab_sim_disk_damage(m->server.disk, damage, sim_one_in(s, 8) ? "" : prefix, &where) &&
        read_folder(m, &folders[m->id]) && folders[m->id].stored.last == last &&
        every_record_has_a_copy(s, folders)) {
        sim_note(s, m->id, "its disk is damaged: %s", where.text);
        sim_mark_hurt(m);
        zab_sim_disk_free(before);
    } else {
        damage_replace_disk(m, before);
        read_folder(m, &folders[m->id]);
    }
}

/* Damage that looks like a torn write is left out, and so are changes of members, which may take a
 * copy out of reach. */
static bool may_damage_all(const sim *s)
{
    bool may = s->committed != 0 && s->electorates[0] == s->electorates[1] &&
               s->electorates[2] == 0 && s->change_requests == 0;
    for (uint32_t id = 1; id <= s->count; id++) {
        const sim_member *m = &s->members[id];
        may &= !is_member(s, id) ||
               (!m->hurt && !m->may_halt && !m->server.in_turn && sim_is_sealed(m) &&
                m->broadcast->core.config.version == s->members_version);
    }
    return may && __builtin_popcount(s->members_now) > 1;
}

void damage_all(sim_member *first)
{
    sim *s = first->sim;
    sim_run(s, sim_below(s, s->config.timeout_ms * MS / 4));
    if (!may_damage_all(s)) {
        return;
    }
    holdings folders[SIM_MEMBERS_MAX + 1];
    bool are_known = true;
    for (uint32_t id = 1; id <= s->count; id++) {
        sim_member *m = &s->members[id];
        folders[id] = (holdings){.intact.env = &s->env};
        if (is_member(s, id)) {
            (sim_one_in(s, 2) ? sim_stop : sim_lose_power)(m);
            m->server.restart_us = s->world.now_us + sim_below(s, 2 * MS * s->config.timeout_ms);
            are_known &= read_folder(m, &folders[id]);
        }
    }
    for (uint32_t id = 1; id <= s->count && are_known; id++) {
        for (uint64_t i = is_member(s, id) ? sim_below(s, DAMAGES_MAX + 1) : 0; i > 0; i--) {
            damage_if_survivable(&s->members[id], folders);
        }
    }
    for (uint32_t id = 1; id <= s->count; id++) {
        zab_buf_free(&folders[id].intact);
    }
}

/* A peer that is awake, and remembers that the member vouched for more than `last`. */
static sim_member *find_informed_peer(sim_member *m, zab_zxid last, uint32_t epoch)
{
    for (sim_member *other = &m->sim->members[1]; other <= &m->sim->members[m->sim->count];
         other++) {
        const zab_peer *view = other != m && sim_is_awake(other)
                                   ? zab_core_peer(&other->broadcast->core, m->id)
                                   : NULL;
        if (view != NULL && view->vouched > last && zab_zxid_epoch(view->vouched) >= epoch) {
            return other;
        }
    }
    return NULL;
}

static bool has_stored_its_mark(const sim_member *m)
{
    return m->broadcast != NULL && m->broadcast->core.state.recovering != 0 &&
           m->broadcast->core.log.writes_pending == 0 && m->broadcast->context.error == ZAB_OK;
}

/* Until it has stored what it was told, it must meet nobody else. Where other faults keep it from
 * that, its folder is emptied instead. */
static void start_beside(sim_member *m, sim_member *informed)
{
    sim *s = m->sim;
    uint32_t runs = informed->run + m->run + 1;
    sim_cut(s, m->id, 0, true);
    sim_cut(s, m->id, informed->id, false);
    m->has_older_folder = true;
    sim_start(m);
    for (int i = 0; i < 100 && m->broadcast != NULL && !has_stored_its_mark(m); i++) {
        const zab_peer *view = zab_core_peer(&m->broadcast->core, informed->id);
        if (informed->run + m->run != runs || informed->broadcast == NULL || view == NULL) {
            break;
        }
        SIM_CHECK(m,
                  view->advert.figures.your_vouched <= m->seen.durable || !view->known ||
                      m->broadcast->core.self->advert.recovering != 0,
                  "is told of %" PRIx64 ", which it lacks, and goes on as if it were whole",
                  view->advert.figures.your_vouched);
        informed->server.restart_us = m->server.restart_us = ZAB_NEVER;
        sim_run(s, s->config.timeout_ms * MS / 100);
    }
    if (!has_stored_its_mark(m)) {
        sim_wipe(m);
    }
    m->has_older_folder = false;
}

void damage_put_back(sim_member *m)
{
    sim *s = m->sim;
    if (m->broadcast == NULL || m->hurt || m->server.in_turn || !sim_hurt_are_few(s, 1U << m->id)) {
        return;
    }
    if (m->older.disk == NULL) {
        m->older.last = m->broadcast->core.history.last;
        m->older.epoch = m->broadcast->core.state.accepted_epoch;
        m->older.version = m->broadcast->core.state.ensemble != 0 ? s->members_version : 0;
        sim_kill(m);
        m->older.disk = damage_copy_disk(m);
        sim_start(m);
        return;
    }
    sim_member *informed = find_informed_peer(m, m->older.last, m->older.epoch);
    if (informed != NULL && m->older.version == s->members_version) {
        sim_kill(m);
        sim_note(s, m->id, "its folder is put back to an older copy");
        damage_replace_disk(m, m->older.disk);
        zab_sim_disk_set_capacity(m->server.disk, m->disk_bytes);
        sim_mark_hurt(m);
        m->older.disk = NULL;
        start_beside(m, informed);
    }
}

void damage_demand_agreement(sim *s)
{
    sim_member *m = &s->members[1 + sim_below(s, s->count)];
    uint32_t other_voters = s->voters_now & ~(1U << m->id);
    if (!is_member(s, m->id) ||
        2 * __builtin_popcount(other_voters) <= __builtin_popcount(s->voters_now)) {
        return;
    }
    sim_note(s, m->id, "its state is spoilt");
    m->is_spoilt = true;
    s->config.workload->spoil(m);
    const zab_metrics *metrics = &m->broadcast->context.metrics;
    uint64_t end_us = s->world.now_us + NOTICE_TIMEOUTS * sim_longest_timeout_us(s);
    while (metrics->divergences == 0 && s->world.now_us < end_us && !sim_failed(s)) {
        s->config.workload->act(m, true);
        sim_run(s, s->config.timeout_ms * MS / 4);
    }
    SIM_CHECK(m, metrics->divergences > 0, "goes on serving with a state that differs");
}
