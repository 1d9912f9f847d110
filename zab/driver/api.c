/* The calls of <zab/broadcast.h> that any thread may make. Most only pass on to a module. They
 * touch nothing but the `shared` part of a module and what never changes after opening. */
#include "zab/driver/driver.h"

#include "zab/driver/member_list.h"

#undef zab_broadcast_members
#undef zab_broadcast_metrics
#undef zab_broadcast_status

int zab_broadcast_propose(zab_broadcast *broadcast, const void *data, size_t size, uint32_t epoch,
                          zab_broadcast_done_fn *done, void *arg)
{
    if (zab_is_inherited(broadcast->fork_guard)) {
        return ZAB_EFORKED;
    }
    return zab_outbox_propose(&broadcast->outbox, data, size, epoch, done, arg);
}

int zab_broadcast_barrier(zab_broadcast *broadcast, zab_broadcast_done_fn *done, void *arg)
{
    if (zab_is_inherited(broadcast->fork_guard)) {
        return ZAB_EFORKED;
    }
    if (done == NULL) {
        return zab_refuse(&broadcast->env, "a barrier needs `done`");
    }
    return zab_outbox_barrier(&broadcast->outbox, done, arg);
}

int zab_broadcast_send(zab_broadcast *broadcast, uint32_t to, const void *data, size_t size)
{
    if (zab_is_inherited(broadcast->fork_guard)) {
        return ZAB_EFORKED;
    }
    return zab_outbox_send(&broadcast->outbox, to, data, size);
}

int zab_broadcast_change(zab_broadcast *broadcast, const zab_member *members, size_t count,
                         zab_zxid version, zab_change_done_fn *done, void *arg, zab_reason *why)
{
    if (zab_is_inherited(broadcast->fork_guard)) {
        return zab_refuse_inherited(why);
    }
    const zab_transport *transport = &broadcast->transport;
    int error = zab_member_list_check(members, count, why);
    if (error == ZAB_OK && transport->set_peers == NULL) {
        error = ZAB_FAIL(why, ZAB_EINVAL, "this member was opened to run alone, with no transport");
    }
    if (error == ZAB_OK && broadcast->options.members_rule) {
        error = ZAB_FAIL(why, ZAB_EINVAL, "the lists of members rule, so change those");
    }
    if (error == ZAB_OK && transport->check != NULL) {
        error = transport->check(transport->self, members, count, why);
    }
    if (error != ZAB_OK) {
        return error;
    }
    zab_config config;
    zab_context_lock(&broadcast->context);
    zab_applied_members_get(&broadcast->members, &config);
    zab_context_unlock(&broadcast->context);
    version = version != 0 ? version : config.version;
    error = ZAB_EUNAVAILABLE; /* there is no version before the founding */
    if (version != 0) {
        zab_wanted_change wanted = {.done = done, .arg = arg, .config.env = &broadcast->env};
        zab_config_make(&config, members, count);
        config.version = version;
        zab_put_config(&wanted.config, &config);
        error = zab_change_request_add(&broadcast->change_request, wanted);
    }
    return error == ZAB_OK ? ZAB_OK : ZAB_FAIL(why, error, "%s", zab_error_text(error));
}

int zab_broadcast_hand_over(zab_broadcast *broadcast, uint32_t id, zab_change_done_fn *done,
                            void *arg)
{
    if (zab_is_inherited(broadcast->fork_guard)) {
        return ZAB_EFORKED;
    }
    zab_wanted_change wanted = {.done = done, .arg = arg, .successor = id};
    return id != 0 ? zab_change_request_add(&broadcast->change_request, wanted)
                   : zab_refuse(&broadcast->env, "no member has the id 0");
}

int zab_broadcast_raise_level(zab_broadcast *broadcast, uint32_t level, zab_change_done_fn *done,
                              void *arg)
{
    if (zab_is_inherited(broadcast->fork_guard)) {
        return ZAB_EFORKED;
    }
    zab_wanted_change wanted = {.done = done, .arg = arg, .level = level};
    return level != 0 ? zab_change_request_add(&broadcast->change_request, wanted)
                      : zab_refuse(&broadcast->env, "there is no level 0");
}

int zab_broadcast_backup(zab_broadcast *broadcast, bool first, zab_backup_fn *take, void *arg)
{
    if (zab_is_inherited(broadcast->fork_guard)) {
        return ZAB_EFORKED;
    }
    return take != NULL || !first ? zab_backup_ask(&broadcast->backup, first, take, arg)
                                  : zab_refuse(&broadcast->env, "a backup needs `take`");
}

void zab_broadcast_members(zab_broadcast *broadcast, zab_membership *membership)
{
    if (zab_is_inherited(broadcast->fork_guard)) {
        memset(membership, 0, sizeof *membership);
        return;
    }
    zab_applied_members_describe(&broadcast->members, membership);
}

void zab_broadcast_members_sized(size_t size, zab_broadcast *broadcast, zab_membership *membership)
{
    zab_membership own;
    zab_broadcast_members(broadcast, &own);
    zab_output_copy(membership, size, &own, sizeof own);
}

void zab_broadcast_status(zab_broadcast *broadcast, zab_status *status)
{
    if (broadcast == NULL) {
        *status = (zab_status){0};
        return;
    }
    if (zab_is_inherited(broadcast->fork_guard)) {
        *status = (zab_status){.id = broadcast->options.id, .role = ZAB_HALTED};
        status->error = zab_refuse_inherited(&status->why);
        return;
    }
    zab_status_read(&broadcast->reporter, status);
}

void zab_broadcast_status_sized(size_t size, zab_broadcast *broadcast, zab_status *status)
{
    zab_status own;
    zab_broadcast_status(broadcast, &own);
    zab_output_copy(status, size, &own, sizeof own);
}

void zab_broadcast_metrics(zab_broadcast *broadcast, zab_metrics *metrics)
{
    if (zab_is_inherited(broadcast->fork_guard)) {
        *metrics = (zab_metrics){0};
        return;
    }
    zab_context_lock(&broadcast->context);
    *metrics = broadcast->reporter.shared.metrics;
    zab_context_unlock(&broadcast->context);
}

void zab_broadcast_metrics_sized(size_t size, zab_broadcast *broadcast, zab_metrics *metrics)
{
    zab_metrics own;
    zab_broadcast_metrics(broadcast, &own);
    zab_output_copy(metrics, size, &own, sizeof own);
}

bool zab_broadcast_is_current(zab_broadcast *broadcast)
{
    if (broadcast == NULL || zab_is_inherited(broadcast->fork_guard)) {
        return false;
    }
    uint64_t until_us = broadcast->reporter.shared.current_until_us;
    return until_us != 0 && zab_now_us(&broadcast->env) < until_us;
}

void zab_broadcast_end_lease(zab_broadcast *broadcast)
{
    if (zab_is_inherited(broadcast->fork_guard)) {
        return;
    }
    broadcast->reporter.shared.ending_lease = true;
    zab_broadcast_wake(broadcast);
}

void zab_broadcast_wake(zab_broadcast *broadcast)
{
    if (broadcast == NULL || zab_is_inherited(broadcast->fork_guard)) {
        return;
    }
    zab_context_lock(&broadcast->context);
    zab_context_unlock_and_wake(&broadcast->context, &broadcast->context.shared.woken, ZAB_OK);
}

bool zab_broadcast_is_driver(zab_broadcast *broadcast)
{
    if (zab_is_inherited(broadcast->fork_guard)) {
        return false;
    }
    bool drives = pthread_equal(broadcast->context.shared.driver, pthread_self()) != 0;
    if (drives && broadcast->env.drive != NULL) {
        zab_context_lock(&broadcast->context);
        drives = broadcast->context.shared.processing;
        zab_context_unlock(&broadcast->context);
    }
    return drives;
}
