/* Puts a log into words for an operator: a line for each entry and each configuration. A line says
 * so if its entry is not applied, or is not known to be committed. */
#include "tree/offline/bare_tree.h"
#include "tree/offline/reading.h"

#include <inttypes.h>

static void begin_line(zab_reading *reading, zab_zxid zxid)
{
    zab_buf_rewind(&reading->line, 0);
    zab_put_format(&reading->line, "0x%" PRIx64 " ", zxid);
}

static int end_line(zab_reading *reading, zab_zxid zxid, const char *remark)
{
    zab_put_format(&reading->line, "%s%s", remark,
                   zxid > reading->holdings.committed ? " (not known to be committed)" : "");
    zab_put_u8(&reading->line, '\0');
    if (!reading->line.failed) {
        reading->options.log_line(reading->options.arg, (const char *)reading->line.data);
    }
    return reading->line.failed ? ZAB_ENOMEM : ZAB_OK;
}

int zab_list_entry(zab_reading *reading, const zab_entry *entry, bool applies)
{
    const zab_machine *machine = &reading->machine;
    int error;
    begin_line(reading, entry->zxid);
    if (reading->is_tree) {
        error = zab_bare_tree_describe(machine, entry, applies, &reading->line);
    } else {
        error = applies ? machine->apply(machine->arg, entry) : ZAB_OK;
        zab_put_quoted(&reading->line, (zab_bytes){entry->data, entry->size});
    }
    if (error != ZAB_OK) {
        return error;
    }
    bool skipped = !applies && entry->zxid > reading->holdings.snapshot;
    return end_line(reading, entry->zxid, skipped ? " (not applied)" : "");
}

int zab_list_config(zab_reading *reading, zab_zxid zxid, const zab_config *config)
{
    static const char *const stages[] = {"", " (preparing a change)", " (joint)", " (changed)"};
    begin_line(reading, zxid);
    zab_put_format(&reading->line, "members");
    for (const zab_config_member *member = config->members;
         member < config->members + config->count; member++) {
        zab_member_role role = member->in[zab_config_current_set(config)].role;
        if (role != ZAB_ABSENT) {
            zab_put_format(&reading->line, " %" PRIu32 "%s", member->id,
                           role == ZAB_OBSERVER ? "/observer" : "");
        }
    }
    return end_line(reading, zxid, stages[config->stage]);
}
