/* Measures the machine and the disk, keeps a reserve there, and tells the core what this member can
 * hold.
 *
 * A member gets room back only by writing a snapshot and then purging. So it must never be without
 * the room for one. The machine may take a quarter of the disk, which leaves a quarter for the next
 * snapshot and half for the log. The reserve keeps that room when others fill the disk. */
#include "zab/driver/gauge.h"

#include "zab/base/memory.h"

enum {
    DISK_SHARES = 4,
    /* The others are for copies while a snapshot is taken, for queues, and for the holes in the
     * heap that deletes leave and larger values cannot use. */
    MEMORY_SHARES = 4,
    CUSHION_SHARES = 4,
    CUSHION_PER_BYTE = 8,
    IDLE_TIMEOUTS = 10,
    STEADY_MEASUREMENTS = 3
};

static uint64_t less(uint64_t a, uint64_t b)
{
    return a - zab_min(a, b);
}

static uint64_t unmeasured_bytes(const zab_gauge *gauge)
{
    return gauge->jobs->written_bytes - gauge->written_bytes;
}

static uint64_t free_bytes(const zab_gauge *gauge)
{
    return less(gauge->room.free_bytes, unmeasured_bytes(gauge));
}

/* For what no measurement shows: growth since the last, and the room that files take in advance. */
static uint64_t slack_bytes(const zab_gauge *gauge)
{
    return gauge->footprint_bytes / 8 + gauge->room.used_bytes / 16 +
           gauge->context->limits->slack_min_bytes;
}

bool zab_gauge_is_fresh(const zab_gauge *gauge)
{
    return !gauge->is_unknown && (!gauge->jobs->heals || gauge->releases == gauge->jobs->releases);
}

bool zab_gauge_snapshot_fits(const zab_gauge *gauge)
{
    return free_bytes(gauge) >= gauge->footprint_bytes;
}

/* Until a member first serves, its machine may grow by all of the log that it has to replay. */
uint64_t zab_gauge_spare_bytes(const zab_gauge *gauge, uint64_t saved_bytes)
{
    const zab_context *context = gauge->context;
    uint64_t growth_bytes = context->metrics.elections > 0 ? 0 : context->metrics.log_bytes;
    uint64_t snapshot_bytes = less(gauge->footprint_bytes, saved_bytes) + growth_bytes;
    return gauge->is_unknown ? 0 : less(free_bytes(gauge), snapshot_bytes + slack_bytes(gauge));
}

/* The log takes a third of the spare room, and leaves the rest for the time of the snapshot. */
bool zab_gauge_log_is_full(const zab_gauge *gauge)
{
    uint64_t share_bytes = zab_max(zab_gauge_spare_bytes(gauge, 0), slack_bytes(gauge)) / 2;
    return gauge->context->metrics.log_bytes >= share_bytes;
}

bool zab_gauge_is_tight(const zab_gauge *gauge)
{
    return zab_gauge_spare_bytes(gauge, 0) < gauge->room.used_bytes;
}

static bool is_far_below_peak(const zab_gauge *gauge)
{
    return gauge->peak_bytes >
           2 * gauge->footprint_bytes + gauge->context->limits->shrink_min_bytes;
}

bool zab_gauge_has_shrunk(const zab_gauge *gauge)
{
    return is_far_below_peak(gauge) && gauge->steady_count >= STEADY_MEASUREMENTS;
}

void zab_gauge_note_compaction(zab_gauge *gauge)
{
    gauge->peak_bytes = zab_max(gauge->footprint_bytes, gauge->context->metrics.snapshot_bytes);
}

void zab_gauge_start(zab_gauge *gauge)
{
    const zab_context *context = gauge->context;
    gauge->memory_capacity_bytes = context->options->capacity_bytes;
    if (gauge->memory_capacity_bytes == 0) {
        gauge->memory_capacity_bytes = zab_memory_share(context->env, MEMORY_SHARES, 0, UINT64_MAX);
    }
    context->core->capacity_bytes = gauge->memory_capacity_bytes;
    gauge->room.free_bytes = UINT64_MAX;
    gauge->is_unknown = gauge->jobs->heals;
    gauge->peak_bytes = context->metrics.snapshot_bytes;
}

static void on_measured(zab_job *job)
{
    zab_gauge *gauge = job->owner;
    gauge->room = job->request.room;
    gauge->is_unknown = false;
    gauge->written_bytes = gauge->asked.written_bytes;
    gauge->releases = gauge->asked.releases;
    uint64_t disk_bytes =
        gauge->room.used_bytes / DISK_SHARES + gauge->room.free_bytes / DISK_SHARES;
    uint64_t capacity_bytes = zab_min(gauge->memory_capacity_bytes, disk_bytes);
    if (capacity_bytes != gauge->context->core->capacity_bytes) {
        zab_context_step(gauge->context,
                         &(zab_input){.type = ZAB_IN_CAPACITY, .figure = capacity_bytes});
    }
}

/* A machine that has yet to catch up is not at rest, and will soon need what its snapshot did. */
static void measure_machine(zab_gauge *gauge)
{
    const zab_context *context = gauge->context;
    const zab_machine *machine = context->machine;
    uint64_t before = gauge->footprint_bytes;
    gauge->footprint_bytes = machine->footprint != NULL ? machine->footprint(machine->arg)
                                                        : context->metrics.snapshot_bytes;
    bool is_steady = gauge->footprint_bytes >= before - before / 16;
    if (!zab_context_has_leader(context)) {
        gauge->footprint_bytes = zab_max(gauge->footprint_bytes, context->metrics.snapshot_bytes);
        is_steady = false;
    }
    gauge->steady_count = is_steady ? gauge->steady_count + 1 : 0;
    gauge->peak_bytes = zab_max(gauge->peak_bytes, gauge->footprint_bytes);
}

/* The cushion is earned by writing, so that many quiet members on one disk take little of it. */
static uint64_t cushion_bytes(const zab_gauge *gauge)
{
    const zab_context *context = gauge->context;
    uint64_t earned_bytes =
        CUSHION_PER_BYTE * zab_max(gauge->room.used_bytes, gauge->jobs->written_bytes);
    return zab_max(zab_min(earned_bytes, context->limits->cushion_bytes),
                   context->options->reserve_bytes);
}

/* Others may fill the disk just after a measurement, so the reserve must last until the next. */
static uint64_t margin_bytes(const zab_gauge *gauge)
{
    uint64_t share_bytes = gauge->room.free_bytes / CUSHION_SHARES;
    return zab_max(3 * slack_bytes(gauge), zab_min(cushion_bytes(gauge), share_bytes));
}

static void measure_disk(zab_gauge *gauge)
{
    zab_room room = {.reserve_bytes = gauge->footprint_bytes + margin_bytes(gauge)};
    gauge->job = (zab_job){.request = {.op = ZAB_STORE_RESERVE, .room = room},
                           .background = true,
                           .done = on_measured,
                           .owner = gauge};
    zab_jobs_submit(gauge->jobs, &gauge->job);
}

static uint64_t due_us(const zab_gauge *gauge)
{
    uint64_t timeout_us = gauge->context->core->settings.timeout_us;
    uint64_t step_bytes = zab_max(zab_gauge_spare_bytes(gauge, 0), slack_bytes(gauge)) / 8;
    if (gauge->asked.at_us == 0 || !zab_gauge_is_fresh(gauge) ||
        unmeasured_bytes(gauge) > zab_min(step_bytes, margin_bytes(gauge) / 4)) {
        return 0;
    }
    bool is_idle = gauge->jobs->written_bytes == gauge->asked.written_bytes &&
                   gauge->steady_count >= STEADY_MEASUREMENTS;
    return gauge->asked.at_us + (is_idle ? IDLE_TIMEOUTS * timeout_us : timeout_us);
}

uint64_t zab_gauge_pump(zab_gauge *gauge)
{
    if (!gauge->job.busy && gauge->context->now_us >= due_us(gauge)) {
        gauge->asked.at_us = gauge->context->now_us | 1;
        gauge->asked.written_bytes = gauge->jobs->written_bytes;
        gauge->asked.releases = gauge->jobs->releases;
        measure_machine(gauge);
        if (gauge->jobs->heals) {
            measure_disk(gauge);
        } else {
            gauge->written_bytes = gauge->asked.written_bytes;
        }
    }
    return gauge->job.busy ? ZAB_NEVER : due_us(gauge);
}
