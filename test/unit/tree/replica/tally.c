/* The tally. Its snapshots have many pieces, so that commands are applied between them. */
#include "test/unit/tree/replica/tally.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int apply(void *arg, const zab_entry *entry)
{
    tally *self = arg;
    char text[32];
    (void)snprintf(text, sizeof text, "%.*s", (int)entry->size, (const char *)entry->data);
    if (strcmp(text, "halt") == 0) {
        return ZAB_EIO;
    }
    if (self->on_apply != NULL) {
        self->on_apply(entry);
    }
    zab_command_reply unheard;
    zab_command_reply *reply = entry->reply != NULL ? entry->reply : &unheard;
    int64_t total = self->state.total + strtoll(text, NULL, 10);
    if (total < 0) {
        reply->error = ZAB_ENONODE; /* which the caller must not take for the tree's */
    } else if (total > self->state.total && (uint64_t)total > entry->limit_bytes) {
        reply->error = ZAB_EFULL;
    } else {
        self->state.total = total;
        self->state.commands++;
    }
    int size = snprintf(self->answer, sizeof self->answer, "%" PRId64, self->state.total);
    reply->answer = (zab_bytes){self->answer, (size_t)size};
    return ZAB_OK;
}

static int save(void *arg, zab_piece *piece)
{
    tally *self = arg;
    ck_assert(piece->last);
    if (piece->first) {
        self->saved = self->state;
        self->saved_bytes = 0;
    }
    piece->data = (const char *)&self->saved + self->saved_bytes++;
    piece->size = 1;
    piece->last = self->saved_bytes == sizeof self->saved;
    return ZAB_OK;
}

static int restore(void *arg, const zab_piece *piece)
{
    tally *self = arg;
    self->restored_bytes = piece->first ? 0 : self->restored_bytes;
    ck_assert_uint_eq(piece->size, 1);
    ck_assert_uint_lt(self->restored_bytes, sizeof self->state);
    memcpy((char *)&self->state + self->restored_bytes++, piece->data, 1);
    ck_assert(piece->last == (self->restored_bytes == sizeof self->state));
    self->restores += piece->last;
    return ZAB_OK;
}

static int check(void *arg, const void *data, size_t size)
{
    (void)arg;
    return size > 0 && strchr("+-h", *(const char *)data) != NULL ? ZAB_OK : ZAB_EINVAL;
}

static int members(void *arg, const zab_membership *membership)
{
    ((tally *)arg)->state.members = membership->count;
    return ZAB_OK;
}

static uint64_t tick(void *arg, uint64_t now_us)
{
    (void)now_us;
    ((tally *)arg)->ticks++;
    return ZAB_NEVER;
}

/* It is not 0 for an empty machine, which must still agree with a member that has none. */
static uint64_t digest(void *arg)
{
    const tally_state *state = &((tally *)arg)->state;
    return 1 + (uint64_t)state->total * 1000003 + state->commands * 101 + state->members;
}

static uint64_t footprint(void *arg)
{
    return (uint64_t)((tally *)arg)->state.total;
}

zab_machine tally_machine(tally *self)
{
    return (zab_machine){.size = sizeof(zab_machine),
                         .arg = self,
                         .apply = apply,
                         .save = save,
                         .restore = restore,
                         .tick = tick,
                         .members = members,
                         .check = check,
                         .digest = digest,
                         .footprint = footprint};
}
