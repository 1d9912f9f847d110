/* Puts the workload and the monitor on the servers of the kit's world, through its hooks. */
#include "test/sim/sim.h"

#include <inttypes.h>
#include <stdlib.h>

enum { BLOCK_BYTES = 128, TURNS_MAX = 20000000, FIXED_HEAP_BYTES = 512 << 10 };

uint64_t sim_clock_us(const sim_member *m)
{
    return zab_now_us(&m->server.env);
}

static uint64_t true_now_us(void *arg)
{
    return ((const sim *)arg)->world.now_us;
}

static void member_log(void *arg, zab_log_level level, const char *line)
{
    (void)level;
    sim_note(((sim_member *)arg)->sim, ((sim_member *)arg)->id, "logs: %s", line);
}

/* Each block begins with its size. */
static void *member_reallocate(void *arg, void *memory, size_t size)
{
    sim_member *m = arg;
    max_align_t *block = memory != NULL ? (max_align_t *)memory - 1 : NULL;
    uint64_t heap_bytes = m->heap_bytes + size - (block != NULL ? *(size_t *)block : 0);
    if (size == 0) {
        m->heap_bytes = heap_bytes;
        m->blocks--;
        free(block);
        return NULL;
    }
    if (++m->allocations == m->failing_allocation ||
        heap_bytes > m->server.memory_bytes + FIXED_HEAP_BYTES) {
        sim_note(m->sim, m->id, "an allocation fails");
        return NULL;
    }
    m->heap_bytes = heap_bytes;
    m->blocks += memory == NULL;
    block = realloc(block, sizeof *block + size);
    *(size_t *)block = size;
    return block + 1;
}

/* This takes the place of the library's, so that each member can be of its own release. */
zab_levels zab_release_levels(const zab_env *env)
{
    const sim_member *m = env->reallocate == member_reallocate ? env->arg : NULL;
    return (zab_levels){ZAB_LEVEL_FIRST, m != NULL ? m->highest_level : ZAB_LEVEL_FIRST};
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
                ? m->damaged && strstr(status->why.text, "a restart mends it") != NULL
                : m->may_halt && (status->error == ZAB_EIO || status->error == ZAB_ENOMEM);
        excused |= m->expects_conflict && strstr(status->why.text, "conflict") != NULL;
        SIM_CHECK(m, excused, "halted with no fault to blame: %s", status->why.text);
    } else if (!status->serves) {
        sim_note(m->sim, m->id, "%s", zab_role_name(status->role));
    } else if (status->role == ZAB_LEADING) {
        m->sim->established++;
        m->terms++;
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

/* A member that lacks the voters' secret cannot tell who has it. */
static bool is_observer_only(void *arg, uint32_t id, uint32_t peer)
{
    const sim *s = arg;
    return s->members[peer].observer_only && !s->members[id].observer_only;
}

static void fill_defaults(sim_config *config)
{
    config->workload = config->workload != NULL ? config->workload : &sim_ledger;
    config->observer_trust = config->observer_trust != 0 ? config->observer_trust : ZAB_TRUST_FULL;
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
    *m = (sim_member){.sim = s, .id = id, .hurt = true, .disk_bytes = UINT64_MAX};
    m->highest_level = ZAB_LEVEL_FIRST;
    m->observer_only = s->config.observers_only && id > s->config.voters;
    zab_sim_add_server(&s->world, &m->server,
                       (zab_env){.reallocate = member_reallocate, .log = member_log});
    m->server.disk = zab_sim_disk_new(&s->env, zab_prng_next(&s->world.prng), BLOCK_BYTES);
    m->server.clock_base_us = 1 + sim_below(s, 1000 * SECONDS);
    m->server.clock_rate_ppm = ZAB_SIM_MILLION - drift_ppm + sim_below(s, 2 * drift_ppm + 1);
}

static void start_member(zab_sim_server *server)
{
    sim_start((sim_member *)server);
}

static void close_member(zab_sim_server *server)
{
    sim_member *m = (sim_member *)server;
    m->dying = true;
    m->sim->mended += m->broadcast->context.metrics.records_mended;
    m->sim->config.workload->close(m);
    SIM_CHECK(m, m->blocks == 0, "leaked %ld blocks", m->blocks);
    m->broadcast = NULL;
    m->tree = NULL;
    m->dying = false;
    m->status = (zab_status){0};
}

static void after_step(zab_sim_server *server, bool took_turn)
{
    sim_member *m = (sim_member *)server;
    sim *s = m->sim;
    if (took_turn) {
        sim_monitor_turn(m);
        sim_check_change_request(m);
        s->config.workload->after_turn(m);
        m->turn_entries = 0;
        SIM_CHECK(m, ++s->turns < TURNS_MAX, "spins");
    }
    /* A slow machine runs the scheduler from inside its member's turn, which must end first. */
    if (zab_sim_disk_is_dead(server->disk) && !server->in_turn) {
        (sim_one_in(s, 3) ? sim_kill : sim_lose_power)(m);
        server->restart_us = s->world.now_us + sim_below(s, s->config.timeout_ms * MS);
    }
}

sim *sim_new(sim_config config)
{
    fill_defaults(&config);
    sim *s = calloc(1, sizeof *s);
    s->config = config;
    s->world = (zab_sim_world){
        .hooks = {.start = start_member, .close = close_member, .after_step = after_step},
        .prng = {config.seed},
        .disk_max_us = config.disk_max_us,
        .segment_bytes = config.segment_bytes};
    s->count = config.voters + config.observers + config.spares;
    s->members_now = ((1U << (config.voters + config.observers)) - 1) << 1;
    s->electorates[0] = s->ever_voted = s->voters_now = ((1U << config.voters) - 1) << 1;
    zab_env_init(&s->env, &(zab_env){.size = sizeof(zab_env), .arg = s, .now_us = true_now_us},
                 NULL);
    s->records.env = s->entries.env = s->leaders.env = s->trace.env = &s->env;
    zab_sim_net_open(&(zab_sim_net_options){.env = &s->env,
                                            .seed = zab_prng_next(&s->world.prng),
                                            .delays = config.delays,
                                            .on_send = sim_monitor_send,
                                            .on_event = on_link_event,
                                            .observer_only = is_observer_only,
                                            .arg = s},
                     &s->world.net);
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
        zab_sim_disk_free(s->members[id].server.disk);
        if (s->members[id].older.disk != NULL) {
            zab_sim_disk_free(s->members[id].older.disk);
        }
    }
    s->config.workload->destroy(s);
    zab_sim_net_close(s->world.net);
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
    zab_broadcast_options options;
    int error = zab_sim_boot(&m->server, &options, why);
    if (error != ZAB_OK) {
        return error;
    }
    zab_storage storage = m->unmonitored ? m->server.storage : sim_monitor_storage(m);
    zab_member members[SIM_MEMBERS_MAX];
    options.member_count = sim_list_members(m, members, &options.join);
    options.members_rule = m->ruling_list != 0;
    for (zab_member *at = members; at < members + options.member_count; at++) {
        if (m->addresses[at->id] != NULL) {
            memcpy(at->address, m->addresses[at->id], strlen(m->addresses[at->id]) + 1);
        }
    }
    uint32_t lease_ms = s->config.lease_ms;
    if (lease_ms != 0 && !m->wants_lease) {
        lease_ms = sim_one_in(s, 2) ? lease_ms >> sim_below(s, 2) : 0;
    }
    options.members = members;
    options.read_lease_ms = lease_ms;
    options.priority = s->config.priorities[m->id];
    options.observer_trust = s->config.observer_trust;
    options.observer_lease_max_ms = s->config.lease_ms;
    options.storage = &storage;
    options.on_status = on_status;
    options.timeout_ms = sim_timeout_ms(m);
    options.snapshot_bytes = s->config.snapshot_bytes;
    options.found_with_majority = s->config.found_with_majority && s->records.size == 0;
    return s->config.workload->open(m, &options, why);
}

static void shrink_limits(sim *s, zab_limits *limits)
{
    *limits = (zab_limits){.open_bytes = limits->open_bytes,
                           .batch_count = 1U << sim_below(s, 4),
                           .turn_entries = 1U << sim_below(s, 4),
                           .open_count = 4U << sim_below(s, 6),
                           .append_bytes = 512U << sim_below(s, 4),
                           .window_bytes = 1024U << sim_below(s, 4),
                           .tail_min_bytes = (uint32_t)sim_below(s, 1000),
                           .tail_max_bytes = 1000U << sim_below(s, 4),
                           .link_window_min_bytes = 128U << sim_below(s, 5),
                           .scrub_bytes = 512U << sim_below(s, 4),
                           .scrub_rest_timeouts = 1U << sim_below(s, 5),
                           .slack_min_bytes = 2048,
                           .shrink_min_bytes = 256U << sim_below(s, 8)};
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
    int error = open_member(m, &m->open_error);
    if (error == ZAB_EUNSUPPORTED && m->sim->may_raise && m->highest_level < SIM_NEXT_LEVEL) {
        sim_note(m->sim, m->id, "went back too late, and is upgraded: %s", m->open_error.text);
        m->highest_level = SIM_NEXT_LEVEL;
        error = open_member(m, &m->open_error);
    }
    m->was_upgraded |= m->highest_level == SIM_NEXT_LEVEL;
    if (error != ZAB_OK) {
        sim_note(m->sim, m->id, "cannot start: %s", m->open_error.text);
        SIM_CHECK(m, m->may_halt, "cannot start, with no fault to blame: %s", m->open_error.text);
        SIM_CHECK(m, m->blocks == 0, "leaked %ld blocks in a failed start", m->blocks);
        return false;
    }
    m->server.broadcast = m->broadcast;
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

void sim_stop(sim_member *m)
{
    sim_note(m->sim, m->id, "stops");
    zab_sim_stop(&m->server);
}

void sim_kill(sim_member *m)
{
    sim_note(m->sim, m->id, "is killed");
    zab_sim_kill(&m->server, false);
}

void sim_lose_power(sim_member *m)
{
    sim_note(m->sim, m->id, "loses power");
    zab_sim_kill(&m->server, true);
}

void sim_cut(sim *s, uint32_t a, uint32_t b, bool cut)
{
    sim_note(s, a, "is %s %s%.0" PRIu32, cut ? "cut from" : "joined to", b != 0 ? "m" : "all", b);
    for (uint32_t other = 1; other <= s->count; other++) {
        if (other != a && (b == 0 || other == b)) {
            zab_sim_net_block(s->world.net, a, other, cut);
            zab_sim_net_block(s->world.net, other, a, cut);
        }
    }
}

bool sim_run_until(sim *s, bool (*holds)(sim *), uint64_t limit_us)
{
    uint64_t end_us = s->world.now_us + limit_us;
    while (!sim_failed(s)) {
        if (holds != NULL && holds(s)) {
            return true;
        }
        if (!zab_sim_world_step(&s->world, end_us)) {
            break;
        }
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

static bool have_converged(sim *s, bool with_leavers)
{
    const sim_member *leader = sim_leader(s);
    for (uint32_t id = 1; id <= s->count && leader != NULL; id++) {
        const sim_member *m = &s->members[id];
        const zab_config_member *listed = zab_config_find(&leader->broadcast->core.config, id);
        bool counts = m->broadcast != NULL && listed != NULL &&
                      (with_leavers || listed->in[ZAB_NEW].role != ZAB_ABSENT);
        if (counts && (m->status.epoch != leader->status.epoch || m->hurt || m->is_spoilt ||
                       m->broadcast->context.applied != leader->broadcast->core.history.last)) {
            return false;
        }
    }
    return leader != NULL;
}

bool sim_converged(sim *s)
{
    return have_converged(s, true);
}

bool sim_only_leavers_remain(sim *s)
{
    return have_converged(s, false) &&
           sim_leader(s)->broadcast->core.config.stage == ZAB_STAGE_SETTLING;
}

bool sim_is_sealed(const sim_member *m)
{
    const zab_broadcast *broadcast = m->broadcast;
    return broadcast != NULL && broadcast->context.error == ZAB_OK && !broadcast->writer.unsealed &&
           !broadcast->writer.job.busy;
}
