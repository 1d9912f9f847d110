/* The loss of a handle's session: it has expired, has moved away, or was refused. The loss is noted
 * while the store changes, and reported once callbacks may run. A host's handle then asks for a new
 * session. A client's does not, since that is for the client to decide. */
#include "tree/replica/replica.h"

void zab_handle_lose(zab_handle *handle, int cause)
{
    handle->lost_id = handle->id;
    handle->id = handle->fence = 0;
    handle->loss = cause;
    handle->loss_unheard = true;
    zab_watch_drop(&handle->life.watchers, false);
    zab_handle_schedule(handle);
}

/* Prepares a host's handle to ask for a new session. */
static void start_again(zab_handle *handle)
{
    const zab_env *env = &handle->tree->env;
    uint8_t password[ZAB_PASSWORD_SIZE];
    if (env->random(env->arg, password, sizeof password) ==
        ZAB_OK) { /* else keep the old password */
        memcpy(handle->terms.password, password, sizeof password);
    }
    handle->life.state = ZAB_LIFE_WAITING;
    handle->waiting_since_us = zab_now_us(env);
}

/* Whether a client's attach was refused, and the news waits for consistent caches (delay.c). */
static bool is_refusal_delayed(const zab_handle *handle)
{
    return handle->client && handle->life.state == ZAB_LIFE_WAITING &&
           zab_handle_is_delayed(handle);
}

/* Tells the host of a loss that it has not heard of. The writes that are still with the broadcast
 * carry the old fence and are sure to fail, so they get the cause and not "outcome unknown". */
void zab_handle_report_loss(zab_handle *handle)
{
    int cause = handle->loss;
    if (!handle->loss_unheard || is_refusal_delayed(handle)) {
        return;
    }
    handle->loss_unheard = false;
    if (handle->life.state == ZAB_LIFE_RELEASED) {
        return;
    }
    if (handle->closing && handle->life.end.type == ZAB_END && handle->life.request_count == 0) {
        handle->loss = cause == ZAB_EEXPIRED ? ZAB_OK : cause; /* the host asked for the end */
        return;
    }
    zab_delay_give_up(handle);
    if (!handle->client) {
        handle->life.shown_id = 0;
        start_again(handle);
        zab_life_interrupt(&handle->life, ZAB_EVENT_EXPIRED, cause, cause);
    } else if (cause == ZAB_EEXPIRED) {
        handle->life.state = ZAB_LIFE_IN_DOUBT;
        zab_life_interrupt(&handle->life, ZAB_EVENT_EXPIRED, cause, cause);
    } else if (handle->life.state != ZAB_LIFE_IN_DOUBT) {
        zab_life_doubt(&handle->life, cause, cause);
    }
}
