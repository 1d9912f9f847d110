/* A period begins with the first event after the last one has ended. */
#include "zab/base/log_limit.h"

#include <inttypes.h>

enum { LINES_PER_PERIOD = 20, PERIOD_US = 10000000 };

bool zab_log_limit_take(zab_log_limit *limit, const zab_env *env, const char *subject)
{
    uint64_t now_us = zab_now_us(env);
    if (now_us >= limit->end_us) {
        (void)zab_log_limit_report(limit, env, now_us);
        *limit = (zab_log_limit){.subject = subject, .end_us = now_us + PERIOD_US};
    }
    if (limit->logged == LINES_PER_PERIOD) {
        limit->left_out++;
        return false;
    }
    limit->logged++;
    return true;
}

uint64_t zab_log_limit_report(zab_log_limit *limit, const zab_env *env, uint64_t now_us)
{
    if (limit->left_out == 0) {
        return ZAB_NEVER;
    }
    if (now_us < limit->end_us) {
        return limit->end_us;
    }
    zab_log(env, ZAB_LOG_WARNING, "audit: left out %" PRIu64 " more lines on %s", limit->left_out,
            limit->subject);
    limit->left_out = 0;
    return ZAB_NEVER;
}
