/* The members' lives, and the scheduler that decides what runs next. */
#include "test/sim/sim.h"

#include <inttypes.h>
#include <stdlib.h>

enum { BLOCK_BYTES = 128, MILLION = 1000000, SCHEDULING_MAX_US = 40, TURNS_MAX = 20 * MILLION };

uint64_t sim_clock_us(const sim_member *m)
{
    return m->clock_base_us + m->sim->now_us * m->clock_rate_ppm / MILLION;
}

uint64_t sim_true_time_us(const sim_member *m, uint64_t clock_us)
{
    if (clock_us == ZAB_NEVER) {
        return ZAB_NEVER;
    }
    uint64_t elapsed = zab_max(clock_us, m->clock_base_us) - m->clock_base_us;
    return (elapsed * MILLION + m->clock_rate_ppm - 1) / m->clock_rate_ppm;
}

static uint64_t true_now_us(void *arg)
{
    return ((const sim *)arg)->now_us;
}

static uint64_t member_now_us(void *arg)
{
    return sim_clock_us(arg);
}

int64_t sim_wall_ms(const sim_member *m, uint64_t true_us)
{
    return 1700000000000 + m->wall_offset_ms + (int64_t)(true_us / MS);
}

static int64_t member_wall_ms(void *arg)
{
    const sim_member *m = arg;
    return sim_wall_ms(m, m->sim->now_us);
}

static int member_random(void *arg, void *out, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        ((uint8_t *)out)[i] = (uint8_t)zab_prng_next(&((sim_member *)arg)->sim->prng);
    }
    return ZAB_OK;
}

static void member_log(void *arg, zab_log_level level, const char *line)
{
    (void)level;
    sim_note(((sim_member *)arg)->sim, ((sim_member *)arg)->id, "logs: %s", line);
}

static void *member_reallocate(void *arg, void *memory, size_t size)
{
    sim_member *m = arg;
    if (size == 0) {
        m->blocks--;
        free(memory);
        return NULL;
    }
    if (++m->allocations == m->failing_allocation) {
        sim_note(m->sim, m->id, "an allocation fails");
        return NULL;
    }
    m->blocks += memory == NULL;
    return realloc(memory, size);
}

void sim_wake(sim_member *m)
{
    m->turn_us = zab_min(m->turn_us, m->sim->now_us + 1 + sim_below(m->sim, SCHEDULING_MAX_US));
}

static void wake(void *arg)
{
    sim_wake(arg);
}

static void on_status(void *arg, const zab_status *status)
{
    sim_member *m = arg;
    m->status = *status;
    m->role_changes++;
    if (status->role == ZAB_HALTED) {
        sim_note(m->sim, m->id, "halted: %s", status->why.text);
        bool excused =
            status->error == ZAB_ECORRUPT
                ? m->damaged && strstr(status->why.text, "storage failed") != NULL
                : m->may_halt && (status->error == ZAB_EIO || status->error == ZAB_ENOMEM);
        SIM_CHECK(m, excused, "halted with no fault to blame: %s", status->why.text);
    } else if (status->role == ZAB_LOOKING) {
        sim_note(m->sim, m->id, "looking");
    } else if (status->role == ZAB_LEADING) {
        m->sim->established++;
        sim_note(m->sim, m->id, "leading epoch %" PRIu32, status->epoch);
    } else {
        sim_note(m->sim, m->id, "%s m%" PRIu32 " in epoch %" PRIu32, zab_role_name(status->role),
                 status->leader, status->epoch);
    }
}

static void on_link_event(void *arg, uint32_t id, const zab_link_event *event)
{
    const sim *s = arg;
    if (s->on_event != NULL) {
        s->on_event(id, event);
    }
}

static void fill_defaults(sim_config *config)
{
    config->workload = config->workload != NULL ? config->workload : &sim_ledger;
    config->voters = config->voters != 0 ? config->voters : 3;
    config->timeout_ms = config->timeout_ms != 0 ? config->timeout_ms : 1000;
    config->session_timeout_ms =
        config->session_timeout_ms != 0 ? config->session_timeout_ms : 6000;
    config->segment_bytes = config->segment_bytes != 0 ? config->segment_bytes : 16384;
    config->counter_max = config->counter_max != 0 ? config->counter_max : UINT32_MAX;
    config->payload_max = config->payload_max != 0 ? config->payload_max : 32;
    config->disk_max_us = config->disk_max_us != 0 ? config->disk_max_us : 400;
}

static void add_member(sim *s, uint32_t id)
{
    sim_member *m = &s->members[id];
    uint64_t drift_ppm = s->config.drift_ppm;
    *m = (sim_member){.sim = s, .id = id, .restart_us = ZAB_NEVER, .hurt = true};
    m->env =
        (zab_env){sizeof m->env, m,   member_reallocate, member_log, member_now_us, member_wall_ms,
                  member_random, NULL};
    m->disk = zab_sim_disk_new(&s->env, zab_prng_next(&s->prng), BLOCK_BYTES);
    m->clock_base_us = 1 + sim_below(s, 1000 * SECONDS);
    m->clock_rate_ppm = MILLION - drift_ppm + sim_below(s, 2 * drift_ppm + 1);
}

sim *sim_new(sim_config config)
{
    fill_defaults(&config);
    sim *s = calloc(1, sizeof *s);
    s->config = config;
    s->prng.state = config.seed;
    s->count = config.voters + config.observers + config.spares;
    s->members_now = ((1U << (config.voters + config.observers)) - 1) << 1;
    s->electorates[0] = s->ever_voted = s->voters_now = ((1U << config.voters) - 1) << 1;
    zab_env_init(&s->env, &(zab_env){.size = sizeof(zab_env), .arg = s, .now_us = true_now_us},
                 NULL);
    s->records.env = s->entries.env = s->leaders.env = s->trace.env = &s->env;
    zab_sim_net_open(&(zab_sim_net_options){.env = &s->env,
                                            .seed = zab_prng_next(&s->prng),
                                            .delays = config.delays,
                                            .on_send = sim_monitor_send,
                                            .on_event = on_link_event,
                                            .arg = s},
                     &s->net);
    for (uint32_t id = 1; id <= s->count; id++) {
        add_member(s, id);
    }
    s->work = config.workload->create(s);
    return s;
}

bool sim_free(sim *s, zab_reason *why)
{
    for (uint32_t id = 1; id <= s->count; id++) {
        sim_kill(&s->members[id]);
        zab_sim_disk_free(s->members[id].disk);
    }
    s->config.workload->destroy(s);
    zab_sim_net_close(s->net);
    zab_buf_free(&s->records);
    zab_buf_free(&s->entries);
    zab_buf_free(&s->leaders);
    zab_buf_free(&s->trace);
    bool passed = !sim_failed(s);
    zab_explain(why, "%s", s->failure.text);
    free(s);
    return passed;
}

static int open_member(sim_member *m, zab_reason *why)
{
    sim *s = m->sim;
    zab_file_storage_options file_options = {.size = sizeof file_options,
                                             .env = &m->env,
                                             .id = m->id,
                                             .segment_bytes = s->config.segment_bytes,
                                             .wake = wake,
                                             .wake_arg = m};
    int error = zab_file_storage_open_on(&file_options, zab_sim_disk_seam(m->disk), &m->files, why);
    if (error != ZAB_OK) {
        return error;
    }
    zab_storage storage = m->unmonitored ? m->files : sim_monitor_storage(m);
    zab_transport transport;
    zab_sim_net_join(s->net, m->id, &transport);
    zab_member members[SIM_MEMBERS_MAX];
    bool joins;
    size_t count = sim_list_members(m, members, &joins);
    uint32_t lease_ms = s->config.lease_ms;
    if (lease_ms != 0 && !m->wants_lease) {
        lease_ms = sim_one_in(s, 2) ? lease_ms >> sim_below(s, 2) : 0;
    }
    zab_broadcast_options options = {.size = sizeof options,
                                     .env = &m->env,
                                     .id = m->id,
                                     .members = members,
                                     .member_count = count,
                                     .join = joins,
                                     .read_lease_ms = lease_ms,
                                     .transport = &transport,
                                     .storage = &storage,
                                     .on_status = on_status,
                                     .wake = wake,
                                     .arg = m,
                                     .timeout_ms = sim_timeout_ms(m),
                                     .snapshot_bytes = s->config.snapshot_bytes,
                                     .found_with_majority =
                                         s->config.found_with_majority && s->records.size == 0};
    return s->config.workload->open(m, &options, why);
}

static void shrink_limits(sim *s, zab_limits *limits)
{
    *limits = (zab_limits){.batch_count = 1U << sim_below(s, 4),
                           .turn_entries = 1U << sim_below(s, 4),
                           .open_count = 4U << sim_below(s, 6),
                           .append_bytes = 512U << sim_below(s, 4),
                           .read_bytes = 256U << sim_below(s, 6),
                           .window_bytes = 1024U << sim_below(s, 4),
                           .tail_min_bytes = (uint32_t)sim_below(s, 1000),
                           .tail_max_bytes = 1000U << sim_below(s, 4),
                           .link_window_min_bytes = 128U << sim_below(s, 5)};
}

bool sim_start(sim_member *m)
{
    if (m->broadcast != NULL) {
        return true;
    }
    sim_note(m->sim, m->id, "starts");
    m->run++;
    if (m->sim->config.mixed_timeouts) {
        static const uint32_t halves[] = {1, 2, 2, 12};
        m->timeout_ms =
            m->sim->config.timeout_ms * halves[sim_below(m->sim, ZAB_COUNT_OF(halves))] / 2;
    }
    m->status = (zab_status){0};
    m->restart_us = m->lane_us[ZAB_LANE_LOG] = m->lane_us[ZAB_LANE_SNAPSHOT] = ZAB_NEVER;
    m->paused_until_us = 0;
    m->turn_us = m->sim->now_us;
    if (open_member(m, &m->open_error) != ZAB_OK) {
        sim_note(m->sim, m->id, "cannot start: %s", m->open_error.text);
        SIM_CHECK(m, m->may_halt, "cannot start, with no fault to blame: %s", m->open_error.text);
        SIM_CHECK(m, m->blocks == 0, "leaked %ld blocks in a failed start", m->blocks);
        return false;
    }
    m->broadcast->core.settings.counter_max = m->sim->config.counter_max;
    if (m->sim->config.tight) {
        shrink_limits(m->sim, &m->broadcast->limits);
        m->broadcast->core.settings.backlog_max_bytes = m->broadcast->limits.window_bytes;
    }
    if (!m->unmonitored) {
        sim_monitor_opened(m);
    }
    return true;
}

void sim_start_all(sim *s)
{
    for (uint32_t id = 1; id <= s->count; id++) {
        sim_start(&s->members[id]);
    }
}

/* Closing writes nothing and sends nothing, so to the others it is a crash. */
static void stop(sim_member *m)
{
    if (m->broadcast != NULL) {
        m->dying = true;
        m->sim->config.workload->close(m);
        SIM_CHECK(m, m->blocks == 0, "leaked %ld blocks", m->blocks);
    }
    m->broadcast = NULL;
    m->tree = NULL;
    m->completed = (zab_requests){0};
    memset(m->flushing, 0, sizeof m->flushing);
    m->dying = false;
    m->status = (zab_status){0};
}

void sim_kill(sim_member *m)
{
    sim_note(m->sim, m->id, "is killed");
    stop(m);
    zab_sim_disk_crash(m->disk);
}

void sim_lose_power(sim_member *m)
{
    sim_note(m->sim, m->id, "loses power");
    if (m->broadcast != NULL) {
        zab_sim_net_vanish(m->sim->net, m->id);
    }
    stop(m);
    zab_sim_disk_lose_power(m->disk);
}

void sim_cut(sim *s, uint32_t a, uint32_t b, bool cut)
{
    sim_note(s, a, "is %s %s%.0" PRIu32, cut ? "cut from" : "joined to", b != 0 ? "m" : "all", b);
    for (uint32_t other = 1; other <= s->count; other++) {
        if (other != a && (b == 0 || other == b)) {
            zab_sim_net_block(s->net, a, other, cut);
            zab_sim_net_block(s->net, other, a, cut);
        }
    }
}

void sim_schedule_lanes(sim_member *m)
{
    sim *s = m->sim;
    for (int lane = 0; lane < ZAB_LANES; lane++) {
        bool idle = m->lane_us[lane] == ZAB_NEVER && m->flushing[lane].request == NULL;
        if (idle && zab_file_storage_runnable(&m->files, (zab_lane)lane)) {
            m->lane_us[lane] = s->now_us + 10 + sim_below(s, s->config.disk_max_us);
        }
    }
}

/* A slow machine runs the scheduler from inside its member's turn. */
static uint64_t turn_due_us(const sim_member *m)
{
    return m->in_turn ? ZAB_NEVER : zab_min(m->turn_us, zab_sim_net_due_us(m->sim->net, m->id));
}

static uint64_t due_us(const sim_member *m)
{
    if (m->broadcast == NULL) {
        return m->restart_us;
    }
    uint64_t disk_us =
        zab_min(sim_lane_due_us(m, ZAB_LANE_LOG), sim_lane_due_us(m, ZAB_LANE_SNAPSHOT));
    return zab_max(zab_min(turn_due_us(m), disk_us), m->paused_until_us);
}

static void take_turn(sim_member *m)
{
    sim *s = m->sim;
    m->turn_us = ZAB_NEVER;
    m->in_turn = true;
    m->turn_entries = 0;
    uint64_t deadline_us = sim_true_time_us(m, zab_broadcast_process(m->broadcast));
    m->in_turn = false;
    m->turn_us = zab_min(m->turn_us, zab_max(deadline_us, s->now_us + 1));
    sim_monitor_turn(m);
    s->config.workload->after_turn(m);
    SIM_CHECK(m, ++s->turns < TURNS_MAX, "spins");
}

static void run_member(sim_member *m)
{
    sim *s = m->sim;
    if (m->broadcast == NULL) {
        sim_start(m);
    } else if (turn_due_us(m) <= s->now_us) {
        take_turn(m);
    } else {
        bool log_is_due = sim_lane_due_us(m, ZAB_LANE_LOG) <= s->now_us;
        sim_run_lane(m, log_is_due ? ZAB_LANE_LOG : ZAB_LANE_SNAPSHOT);
    }
    if (zab_sim_disk_is_dead(m->disk) && !m->in_turn) {
        (sim_one_in(s, 3) ? sim_kill : sim_lose_power)(m);
        m->restart_us = s->now_us + sim_below(s, s->config.timeout_ms * MS);
    } else if (m->broadcast != NULL) {
        sim_schedule_lanes(m);
    }
}

bool sim_run_until(sim *s, bool (*holds)(sim *), uint64_t limit_us)
{
    uint64_t end_us = s->now_us + limit_us;
    while (!sim_failed(s)) {
        if (holds != NULL && holds(s)) {
            return true;
        }
        sim_member *next = NULL;
        uint64_t next_us = end_us;
        for (uint32_t id = 1; id <= s->count; id++) {
            uint64_t at_us = due_us(&s->members[id]);
            if (at_us < next_us) {
                next = &s->members[id];
                next_us = at_us;
            }
        }
        s->now_us = zab_max(s->now_us, next_us);
        if (next == NULL) {
            break;
        }
        run_member(next);
    }
    return false;
}

void sim_run(sim *s, uint64_t duration_us)
{
    sim_run_until(s, NULL, duration_us);
}

uint64_t sim_longest_timeout_us(const sim *s)
{
    uint64_t longest_ms = s->config.timeout_ms;
    for (uint32_t id = 1; id <= s->count; id++) {
        longest_ms = zab_max(longest_ms, s->members[id].timeout_ms);
    }
    return MS * longest_ms;
}

sim_member *sim_leader(sim *s)
{
    sim_member *leader = NULL;
    for (uint32_t id = 1; id <= s->count; id++) {
        sim_member *m = &s->members[id];
        if (m->broadcast != NULL && m->status.role == ZAB_LEADING &&
            (leader == NULL || m->status.epoch > leader->status.epoch)) {
            leader = m;
        }
    }
    return leader;
}

bool sim_converged(sim *s)
{
    const sim_member *leader = sim_leader(s);
    for (uint32_t id = 1; id <= s->count && leader != NULL; id++) {
        const sim_member *m = &s->members[id];
        if (m->broadcast != NULL && zab_config_find(&leader->broadcast->core.config, id) != NULL &&
            (m->status.epoch != leader->status.epoch || m->hurt ||
             m->broadcast->context.applied != leader->broadcast->core.history.last)) {
            return false;
        }
    }
    return leader != NULL;
}

bool sim_is_sealed(const sim_member *m)
{
    const zab_broadcast *broadcast = m->broadcast;
    return broadcast != NULL && broadcast->context.error == ZAB_OK && !broadcast->writer.unsealed &&
           !broadcast->writer.job.busy;
}
