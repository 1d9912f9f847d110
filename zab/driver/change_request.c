/* Sends the host's request for a change to each leader in turn, until its outcome is known.
 *
 * A change of members is done when a configuration with its number is applied, and is neither
 * preparing nor joint. A hand-over is done when the successor leads, and a raise when its level is
 * applied.
 *
 * A request must not lie in wait through an outage, and then take effect when nobody expects it. So
 * it is given up after a while with no quorum. A leader that has just lost its quorum would still
 * log it, so it is first sent only after a quorum round. Until then it is sure to have failed. */
#include "zab/driver/change_request.h"

#include <inttypes.h>

enum { RETRIES_PER_TIMEOUT = 20, PATIENCE_TIMEOUTS = 5 };

int zab_change_request_add(zab_change_request *request, zab_wanted_change wanted)
{
    zab_context *context = request->context;
    int drawn = context->env->random(context->env->arg, &wanted.number, sizeof wanted.number);
    int error = ZAB_OK;
    wanted.number |= 1;
    wanted.asked_us = zab_now_us(context->env);
    zab_context_lock(context);
    if (wanted.config.failed) {
        error = ZAB_ENOMEM;
    } else if (context->shared.closed) {
        error = ZAB_ECLOSED;
    } else if (request->shared.busy) {
        error = ZAB_ECHANGING;
    } else if (drawn != ZAB_OK) {
        error = ZAB_EIO;
    } else {
        request->shared.busy = true;
        request->wanted = wanted;
    }
    if (zab_context_unlock_and_wake(context, &context->shared.woken, error) != ZAB_OK) {
        zab_buf_free(&wanted.config);
    }
    return error;
}

static void collect(zab_change_request *request)
{
    zab_context_lock(request->context);
    if (request->shared.busy && request->state == ZAB_CHANGE_NONE) {
        request->state = ZAB_CHANGE_DUE;
        request->retry_until_us = request->sent_epoch = 0;
        request->patience_since_us = request->wanted.asked_us;
    }
    zab_context_unlock(request->context);
}

static void finish(zab_change_request *request, int error, const char *why)
{
    request->state = ZAB_CHANGE_NONE;
    zab_wanted_change ended = request->wanted;
    zab_buf_free(&ended.config);
    zab_reason command = {"a change of members"};
    if (ended.successor != 0) {
        zab_explain(&command, "a hand-over to member %" PRIu32, zab_member_number(ended.successor));
    } else if (ended.level != 0) {
        zab_explain(&command, "a raise to level %" PRIu32, ended.level);
    }
    zab_context_log_command(request->context, command.text, error);
    zab_context_lock(request->context);
    request->shared.busy = false;
    zab_context_unlock(request->context);
    if (ended.done != NULL) {
        ended.done(ended.arg, error, why);
    }
}

static void send_to_leader(zab_change_request *request)
{
    zab_context *context = request->context;
    const zab_wanted_change *wanted = &request->wanted;
    if (request->sent_epoch != context->epoch) {
        request->retry_until_us = context->now_us + context->core->settings.timeout_us / 2;
    }
    request->state = ZAB_CHANGE_SENT;
    request->is_repeated = request->sent_epoch != 0;
    request->sent_epoch = context->epoch;
    zab_message message = {
        .type = wanted->successor != 0 ? ZAB_MSG_HAND_OVER : ZAB_MSG_CHANGE,
        .change = {.number = wanted->number, .member = wanted->successor, .level = wanted->level},
        .payload = zab_buf_bytes(&wanted->config)};
    zab_context_tell_leader(context, (zab_input){.message = &message});
}

static void probe(zab_change_request *request)
{
    request->state = ZAB_CHANGE_PROBING;
    zab_message message = {
        .type = ZAB_MSG_BARRIER,
        .barrier = {.number = request->wanted.number, .purpose = ZAB_FOR_CHANGE}};
    zab_context_tell_leader(request->context, (zab_input){.message = &message});
}

void zab_change_request_confirm(zab_change_request *request, uint64_t number)
{
    if (request->state == ZAB_CHANGE_PROBING && number == request->wanted.number) {
        request->state = ZAB_CHANGE_CLEARED;
        request->context->again = true;
    }
}

static uint64_t patience_end_us(const zab_change_request *request)
{
    return request->patience_since_us +
           PATIENCE_TIMEOUTS * request->context->core->settings.timeout_us;
}

/* Once the request is sent, the leader bounds it. A candidate counts too, since an election takes
 * as long as the disks do. */
static bool is_in_hand(const zab_change_request *request)
{
    return request->sent_epoch != 0 && request->context->core->leader != NULL;
}

uint64_t zab_change_request_deadline(const zab_change_request *request)
{
    const zab_context *context = request->context;
    if (request->state == ZAB_CHANGE_NONE) {
        return ZAB_NEVER;
    }
    if (request->state == ZAB_CHANGE_RETRYING) {
        return request->retry_us;
    }
    return is_in_hand(request) ? context->now_us + context->core->settings.timeout_us
                               : patience_end_us(request);
}

static void give_up(zab_change_request *request)
{
    if (request->sent_epoch == 0) {
        finish(request, ZAB_ENOQUORUM, "no leader with a quorum is in reach; nothing was changed");
    } else {
        finish(request, ZAB_EUNKNOWN, "the quorum was lost after the leader had been asked");
    }
}

static void finish_refused(zab_change_request *request)
{
    const zab_change_head *refusal = &request->refusal;
    bool is_known_error = refusal->error > 0 && refusal->error <= -(int64_t)ZAB_ETOOBIG;
    int error = is_known_error ? -(int)refusal->error : ZAB_EINVAL;
    zab_reason why;
    uint32_t member = zab_member_number((uint32_t)refusal->member);
    if (error == ZAB_ENOQUORUM && request->wanted.level != 0) {
        zab_explain(&why,
                    "member %" PRIu32
                    " is not in reach, and may not speak that level: start it, or remove it",
                    member);
    } else if (error == ZAB_EUNSUPPORTED) {
        zab_explain(&why, "the release of member %" PRIu32 " does not speak level %" PRIu32, member,
                    request->wanted.level);
    } else if (error == ZAB_ENOQUORUM) {
        zab_explain(&why, "member %" PRIu32 " is not in reach%s", member,
                    request->wanted.successor != 0
                        ? ", or not up to date"
                        : ": a change needs a quorum of the new voters at their present "
                          "addresses, and all of them if it adds one");
    } else if (error == ZAB_EINVAL) {
        zab_explain(&why, "member %" PRIu32 " is not a voter", member);
    } else if (error == ZAB_ENOAUTH) {
        zab_explain(&why, "this member is an observer, which the leader does not trust with that; "
                          "ask a voter");
    } else if (error == ZAB_EBADVERSION) {
        zab_explain(&why, "the membership has changed meanwhile");
    } else if (error == ZAB_ETOOBIG) {
        zab_explain(&why, "the old and new members together are too many");
    } else {
        zab_explain(&why, "%s", zab_error_text(error));
    }
    finish(request, error, why.text);
}

static void ask_leader(zab_change_request *request)
{
    const zab_context *context = request->context;
    uint32_t successor = request->wanted.successor;
    uint32_t level = request->wanted.level;
    bool is_cleared = request->sent_epoch != 0 || request->state == ZAB_CHANGE_CLEARED;
    bool election_passed = request->sent_epoch != 0 && request->sent_epoch != context->epoch;
    bool rests = request->state == ZAB_CHANGE_RETRYING && context->now_us < request->retry_us;
    if (request->state == ZAB_CHANGE_REFUSED) {
        if (context->applied >= request->refusal.since) {
            finish_refused(request);
        }
    } else if (!is_cleared) {
        if (request->state == ZAB_CHANGE_DUE) {
            probe(request);
        }
    } else if (successor == context->leader || (level != 0 && level == context->level)) {
        finish(request, ZAB_OK, "");
    } else if (level != 0 && level < context->level) {
        finish(request, ZAB_EINVAL, "the level is higher than that, and never falls");
    } else if (successor != 0 && election_passed) {
        finish(request, ZAB_ENOQUORUM, "another member won the election");
    } else if (request->state != ZAB_CHANGE_SENT && !rests) {
        send_to_leader(request);
    }
}

/* Patience is checked before it is renewed, so that a pause of this process uses it up too. */
void zab_change_request_pump(zab_change_request *request)
{
    const zab_context *context = request->context;
    collect(request);
    if (request->state == ZAB_CHANGE_NONE) {
        return;
    }
    if (context->now_us >= patience_end_us(request)) {
        give_up(request);
        return;
    }
    if (zab_context_has_leader(context)) {
        ask_leader(request);
    }
    if (is_in_hand(request)) {
        request->patience_since_us = context->now_us;
    }
}

void zab_change_request_rewind(zab_change_request *request)
{
    if (request->state != ZAB_CHANGE_NONE) {
        request->state = ZAB_CHANGE_DUE;
    }
}

/* A leader knows a repeated change only until the next one begins. So its refusal stands only once
 * this member has applied the configurations before it, and has not found its own among them. */
void zab_change_request_refuse(zab_change_request *request, const zab_change_head *refusal)
{
    const zab_context *context = request->context;
    if (request->state == ZAB_CHANGE_NONE || refusal->number != request->wanted.number) {
        return;
    }
    if (refusal->error == (uint64_t)-ZAB_ENOQUORUM && context->now_us < request->retry_until_us) {
        request->state = request->state == ZAB_CHANGE_DUE ? ZAB_CHANGE_DUE : ZAB_CHANGE_RETRYING;
        request->retry_us =
            context->now_us + context->core->settings.timeout_us / RETRIES_PER_TIMEOUT;
        return;
    }
    request->refusal = *refusal;
    if (request->is_repeated && request->wanted.config.size > 0) {
        request->state = ZAB_CHANGE_REFUSED;
        request->context->again = true;
    } else {
        finish_refused(request);
    }
}

void zab_change_request_note_config(zab_change_request *request, const zab_config *config,
                                    bool restored)
{
    if (request->state == ZAB_CHANGE_NONE || request->wanted.config.size == 0) {
        return;
    }
    bool is_own = config->change == request->wanted.number;
    bool is_over = !zab_config_is_changing(config);
    if (is_own && is_over && config->unready == 0) {
        finish(request, ZAB_OK, "");
    } else if (is_own && is_over && config->unready == ZAB_UNREADY_ASKER) {
        finish(request, ZAB_ENOQUORUM,
               "this member was out of the new leader's reach for too long");
    } else if (is_own && is_over) {
        zab_reason why;
        zab_explain(&why,
                    "member %" PRIu32
                    " did not come and catch up; is it running, and does it list the members?",
                    zab_member_number(config->unready));
        finish(request, ZAB_ENOQUORUM, why.text);
    } else if (!is_own && restored && request->sent_epoch != 0) {
        finish(request, ZAB_EUNKNOWN, "a snapshot from the leader hides what became of the change");
    }
}

void zab_change_request_close(zab_change_request *request)
{
    collect(request);
    if (request->state != ZAB_CHANGE_NONE) {
        finish(request, request->sent_epoch != 0 ? ZAB_EUNKNOWN : ZAB_ECLOSED,
               "the replica closed or halted first");
    }
}
