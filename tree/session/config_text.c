/* Writes a membership as ZooKeeper's clients expect to find it in /zookeeper/config. */
#include "tree/session/config_text.h"

#include <inttypes.h>

void zab_put_config_text(zab_buf *out, const zab_membership *membership)
{
    if (membership->count == 1 && membership->members[0].address[0] == '\0') {
        return;
    }
    for (const zab_member *at = membership->members; at < membership->members + membership->count;
         at++) {
        size_t digits = strspn(at->note, "0123456789");
        bool fits = digits > 0 && digits <= strlen("65535") &&
                    (at->note[digits] == ';' || at->note[digits] == '\0');
        const char *note = fits ? at->note : "0"; /* Curator's parser demands a second port */
        digits = fits ? digits : 1;
        zab_reason parts[2]; /* with no control characters */
        zab_explain(&parts[0], "server.%" PRIu32 "=%s:%.*s:%s", zab_member_number(at->id),
                    at->address, (int)digits, note, at->observer ? "observer" : "participant");
        zab_explain(&parts[1], "%s", note + digits);
        zab_put_format(out, "%s%s\n", parts[0].text, parts[1].text);
    }
    zab_put_format(out, "version=%" PRIx64, membership->version);
}
