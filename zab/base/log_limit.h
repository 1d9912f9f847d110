/* Bounds the lines that one kind of event may log: 20 in 10 s. What is left out is counted, and the
 * count gets a line when the 10 s are over, so nothing goes unnoticed. */
#ifndef ZAB_BASE_LOG_LIMIT_H
#define ZAB_BASE_LOG_LIMIT_H

#include "zab/base/env.h"

/* Zeros are a limit that has not been used. */
typedef struct zab_log_limit {
    const char *subject;
    uint64_t end_us; /* of the present period */
    uint32_t logged;
    uint64_t left_out;
} zab_log_limit;

/* Whether one more line may be logged. `subject` is static, and names the events in the plural. */
bool zab_log_limit_take(zab_log_limit *limit, const zab_env *env, const char *subject);
/* Logs the count if it is due, as it always is at ZAB_NEVER. Returns when to call again. */
uint64_t zab_log_limit_report(zab_log_limit *limit, const zab_env *env, uint64_t now_us);

#endif
