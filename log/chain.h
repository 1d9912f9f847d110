/* Finds the segments that make up the log, and how far each of them counts. */
#ifndef LOG_CHAIN_H
#define LOG_CHAIN_H

#include "log/file_log.h"

/* Fills in the log's `segments`, so that they start at or before `snapshot`, and the manifest's
 * `newest`. `end` is the recorded end of the newest segment, or zeros. If that segment's
 * description is lost, the last entry only says how far the log is certain to go. Changes no file.
 */
int zab_chain_find(zab_file_log *log, zab_zxid snapshot, const zab_log_end *end, zab_reason *why);

/* Raises the cursor's segment's `durable_blocks` and `committed` to the highest that any intact
 * block notes, even past damage. */
int zab_chain_survey(zab_cursor *cursor, zab_reason *why);

#endif
