/* Gives the verdict on each caller, and takes note of the verdicts on this process. admission.h has
 * the rules, and why they keep a second process with one id from voting. */
#include "net/peer/admission.h"

#include <string.h>

enum {
    SUCCESSOR_LIMIT_US = 2000000,
    REFUSAL_LIFE_US = 3000000 /* outlasts the longest pause between two calls */
};

/* Behind address translation two live processes can give the same address, so a caller that has not
 * proved to be a restart in time is a duplicate after all. */
static bool may_be_restart(zab_admission *admission, const zab_run *caller, uint64_t now_us)
{
    if (memcmp(&caller->address, &admission->linked.address, sizeof caller->address) != 0) {
        return false;
    }
    if (caller->number != admission->successor_run) {
        admission->successor_run = caller->number;
        admission->successor_until_us = now_us + SUCCESSOR_LIMIT_US;
    }
    return now_us < admission->successor_until_us;
}

void zab_admission_judge_linked(zab_admission *admission, zab_dialer *dialer,
                                zab_handshake *handshake)
{
    const zab_run *caller = &handshake->peer_run;
    if (caller->number == admission->linked.number) {
        handshake->verdict = ZAB_VERDICT_WELCOME;
        return;
    }
    uint64_t now_us = zab_now_us(handshake->self->env);
    if (may_be_restart(admission, caller, now_us)) {
        handshake->verdict = ZAB_VERDICT_LATER;
        zab_dialer_start(dialer);
        zab_dialer_hurry(dialer);
        return;
    }
    handshake->verdict = ZAB_VERDICT_DUPLICATE;
    handshake->first_address = admission->linked.address;
    if (zab_may_complain(&admission->quiet_until_us, now_us)) {
        zab_address_text first = zab_address_format(&admission->linked.address);
        zab_address_text second = zab_address_format(&caller->address);
        zab_log(handshake->self->env, ZAB_LOG_ERROR,
                "refused a second member %u at %s: the first is still running at %s",
                zab_member_number(handshake->peer), second.text, first.text);
    }
}

void zab_admission_judge_unlinked(const zab_admission *admission, zab_dialer *dialer,
                                  zab_handshake *handshake)
{
    uint64_t run = handshake->peer_run.number;
    bool is_known = run == admission->linked.number || run == admission->answered_run;
    bool is_welcome = is_known || zab_dialer_check_vacancy(dialer);
    handshake->verdict = is_welcome ? ZAB_VERDICT_WELCOME : ZAB_VERDICT_LATER;
}

void zab_admission_take_answer(zab_admission *admission, const zab_handshake *handshake)
{
    admission->answered_run = handshake->peer_run.number;
    if (handshake->verdict != ZAB_VERDICT_DUPLICATE) {
        admission->refused_until_us = 0;
        return;
    }
    uint64_t now_us = zab_now_us(handshake->self->env);
    admission->refused_until_us = now_us + REFUSAL_LIFE_US;
    if (zab_may_complain(&admission->quiet_until_us, now_us)) {
        zab_address_text first = zab_address_format(&handshake->first_address);
        zab_address_text own = zab_address_format(&handshake->own_address);
        zab_log(handshake->self->env, ZAB_LOG_ERROR,
                "member %u refuses this process at %s: another member %u is still running at %s",
                zab_member_number(handshake->peer), own.text,
                zab_member_number(handshake->self->id), first.text);
    }
}

bool zab_admission_has_restarted(const zab_admission *admission)
{
    return admission->answered_run == admission->successor_run &&
           admission->answered_run != admission->linked.number;
}
