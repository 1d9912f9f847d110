/* The answer to the super user's command "sessions": a page of the ensemble's sessions, each with
 * its ephemerals. <zab/session.h> gives the form. A znode's path has no control character, so it
 * cannot pass for another line. */
#include "net/zookeeper/server/listener.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    PAGE_ITEMS = 2048,
    /* A page cannot end within a session's ephemerals, so these cut the list of one short. */
    PAGE_ITEMS_MAX = 32768,
    PAGE_BYTES_MAX = 4 << 20
};

typedef struct page {
    zab_buf *out;
    size_t items;
} page;

static void put_session(zab_buf *out, const zab_listed *item)
{
    zab_put_format(out, "%" PRIx64 " %" PRIu32, item->session, item->timeout_ms);
    if (item->member != 0) {
        zab_put_format(out, " %" PRIu32, zab_member_number(item->member));
    } else {
        zab_put_format(out, " -");
    }
    zab_put_format(out, " %s\n", item->address);
}

static bool take(void *arg, const zab_listed *item)
{
    page *made = arg;
    made->items++;
    if (item->path.size == 0) {
        if (made->items > PAGE_ITEMS || made->out->size > PAGE_BYTES_MAX / 4) {
            return false;
        }
        put_session(made->out, item);
        return true;
    }
    if (made->items > PAGE_ITEMS_MAX || made->out->size > PAGE_BYTES_MAX) {
        zab_put_format(made->out, "+\n");
        return false;
    }
    zab_put_raw(made->out, item->path.data, item->path.size);
    zab_put_u8(made->out, '\n');
    return true;
}

int zab_session_list_put(zab_buf *out, zab_tree *tree, zab_bytes from)
{
    char digits[sizeof "ffffffffffffffff"] = "";
    if (from.size == 0 || from.size >= sizeof digits) {
        return ZAB_EINVAL;
    }
    memcpy(digits, from.data, from.size);
    if (strspn(digits, "0123456789abcdef") != from.size) {
        return ZAB_EINVAL;
    }
    zab_listed first = {.session = strtoull(digits, NULL, 16)};
    int error = zab_tree_list_from(tree, ZAB_LIST_HOLDINGS, &first, take, &(page){.out = out});
    return out->failed ? ZAB_ENOMEM : error;
}
