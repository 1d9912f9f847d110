/* Keeps the applied configuration, and tells the machine when that changes. The core acts on a
 * configuration as soon as it is logged, but the host sees one only in its place in the history. */
#include "zab/driver/members.h"

#include "zab/driver/member_list.h"

void zab_applied_members_get(const zab_applied_members *members, zab_config *config)
{
    if (!zab_config_parse(zab_buf_bytes(&members->shared.config), config)) {
        *config = members->context->core->settings.listed;
    }
}

void zab_applied_members_describe(zab_applied_members *members, zab_membership *membership)
{
    zab_config config;
    zab_context_lock(members->context);
    zab_applied_members_get(members, &config);
    zab_member_list_describe(&config, membership);
    zab_context_unlock(members->context);
}

static void tell_machine(zab_applied_members *members)
{
    zab_membership *membership = zab_alloc(members->context->env, sizeof *membership);
    int error = ZAB_ENOMEM;
    if (membership != NULL) {
        zab_applied_members_describe(members, membership);
        error = members->context->machine->members(members->context->machine->arg, membership);
    }
    if (error != ZAB_OK) {
        zab_context_halt(members->context, error,
                         "cannot tell the state machine of the members: %s", zab_error_text(error));
    }
    zab_free(members->context->env, membership);
}

bool zab_applied_members_advance(zab_applied_members *members, zab_zxid zxid, bool restored,
                                 zab_config *config)
{
    zab_context *context = members->context;
    zab_applied_members_get(members, config);
    zab_zxid old_version = config->version;
    zab_bytes encoded = zab_configs_at(&context->core->log.configs, zxid);
    zab_context_lock(context);
    members->shared.config.size = 0;
    zab_put_raw(&members->shared.config, encoded.data, encoded.size);
    zab_context_unlock(context);
    if (!zab_context_check_buf(context, &members->shared.config)) {
        return false;
    }
    zab_applied_members_get(members, config);
    if (context->level != 0 && config->level > context->level) {
        zab_log(context->env, ZAB_LOG_INFO, "the level has risen to %d", config->level);
    }
    zab_context_lock(context);
    context->level = config->level;
    zab_context_unlock(context);
    bool changed = config->version != old_version;
    if (context->machine->members != NULL && (restored || changed)) {
        tell_machine(members);
    }
    zab_reason danger;
    if (changed && zab_member_list_check_founders(context->core, &danger) != ZAB_OK) {
        zab_log(context->env, ZAB_LOG_ERROR, "%s", danger.text);
    }
    return true;
}
