/* Halting, counting, and the hand-shake between the driving thread and the others.
 *
 * No request for a turn is lost. Outside a turn the host is woken, once. During one a flag is left,
 * and the turn reads that under the same lock as it ends. */
#include "zab/driver/context.h"

void zab_context_tell_leader(zab_context *context, zab_input input)
{
    input.type = ZAB_IN_MESSAGE;
    input.peer = context->core->self;
    zab_context_step(context, &input);
}

void zab_context_halt(zab_context *context, int error, const char *format, ...)
{
    if (context->error != ZAB_OK) {
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    zab_vexplain(&context->why, format, arguments);
    va_end(arguments);
    context->error = error;
}

void zab_context_out_of_memory(zab_context *context)
{
    zab_context_halt(context, ZAB_ENOMEM, "out of memory");
}

bool zab_context_enter(zab_context *context)
{
    zab_context_lock(context);
    bool entered = !context->shared.processing;
    if (entered) {
        context->shared.processing = true;
        context->shared.woken = false;
        context->shared.driver = pthread_self();
    }
    zab_context_unlock(context);
    return entered;
}

bool zab_context_leave(zab_context *context)
{
    zab_context_lock(context);
    context->shared.processing = false;
    bool wanted = context->shared.woken || context->shared.submitted;
    zab_context_unlock(context);
    return wanted;
}

int zab_context_unlock_and_wake(zab_context *context, bool *wanted, int error)
{
    bool wake = error == ZAB_OK && !*wanted && !context->shared.processing;
    *wanted |= error == ZAB_OK;
    zab_context_unlock(context);
    if (wake && context->options->wake != NULL) {
        context->options->wake(context->options->arg);
    }
    return error;
}

void zab_context_log_command(zab_context *context, const char *command, int error)
{
    if (zab_log_limit_take(&context->command_lines, context->env,
                           "changes of members, hand-overs and backups")) {
        zab_log(context->env, ZAB_LOG_INFO, "%s has ended: %s", command, zab_error_text(error));
    }
}
