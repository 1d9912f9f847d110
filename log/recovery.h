/* Loads the log, whatever has happened to it. */
#ifndef LOG_RECOVERY_H
#define LOG_RECOVERY_H

#include "log/file_log.h"

typedef struct zab_recovery {
    zab_file_log *log;
    zab_log_end end; /* as recorded */
    /* Its `snapshot` is given, and its `worn` is that of a newer one that is damaged, or 0. */
    zab_stored *stored;
    zab_reason damage; /* the first that lost anything */
} zab_recovery;

/* Keeps the first damage as the load's reason, and logs any other. */
void zab_recovery_note_damage(zab_recovery *recovery, const zab_reason *damage);

/* Makes the log durable and ready for appends, gives `sink` its records, and fills in the rest of
 * what `stored` says about it. */
int zab_recovery_run(zab_recovery *recovery, zab_sink sink, zab_reason *why);

#endif
