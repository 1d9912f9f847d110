/* How a step asks the driver to send, write or halt. Nothing happens until the step has ended. */
#include "zab/core/steps.h"

void zab_core_act(zab_core *core, zab_action action)
{
    zab_put_raw(&core->actions, &action, sizeof action);
}

void zab_core_send(zab_core *core, zab_peer *peer, zab_message message)
{
    message.epoch = core->state.accepted_epoch;
    zab_core_act(core, (zab_action){.type = ZAB_DO_SEND, .peer = peer, .message = message});
}

void zab_core_write(zab_core *core, zab_action action)
{
    core->log.writes_pending++;
    core->log.backlog_bytes += action.receipt.bytes;
    action.type = ZAB_DO_WRITE;
    action.receipt.zxid = core->history.last;
    action.receipt.generation = core->log.generation;
    zab_core_act(core, action);
}

void zab_core_store(zab_core *core, zab_storage_op op, const zab_message *message)
{
    zab_core_write(core, (zab_action){.op = op,
                                      .peer = core->leader,
                                      .message = *message,
                                      .receipt.bytes = zab_window_cost(message->payload)});
}

void zab_core_save_state(zab_core *core)
{
    zab_core_write(core, (zab_action){.op = ZAB_STORE_STATE, .state = core->state});
}

/* The first cause stands, since all that follows it may be its effect. */
void zab_core_fail(zab_core *core, int error, const char *cause)
{
    if (core->error == ZAB_OK) {
        core->error = error;
        core->cause = cause;
    }
}
