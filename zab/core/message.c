/* Encodes and parses messages. One table lays out each type for both directions. */
#include "zab/core/message.h"

enum { FIELDS_MAX = 6, FLAGS_MAX = 3 };

/* Places in a zab_message, in wire order. No field is at place 0, so that stands for none. */
typedef struct layout {
    size_t fields[FIELDS_MAX]; /* of 64 bits */
    size_t flags[FLAGS_MAX];   /* by bit */
    bool has_payload;
} layout;

#define AT(field) offsetof(zab_message, field)

static const layout layouts[] = {
    [ZAB_MSG_ADVERT] = {{AT(advert.vouched)}, .flags = {AT(advert.has_figures)}},
    [ZAB_MSG_FOLLOW] = {{AT(follow.ensemble), AT(follow.transfer.number),
                         AT(follow.transfer.pieces)},
                        .has_payload = true},
    [ZAB_MSG_SYNC] = {{AT(sync.shared), AT(sync.end), AT(sync.commit), AT(sync.ensemble)},
                      .flags = {AT(sync.snapshot), AT(sync.is_vague)}},
    [ZAB_MSG_PIECE] = {{AT(piece.zxid), AT(piece.transfer), AT(piece.index)},
                       .flags = {0, AT(piece.first), AT(piece.last)},
                       .has_payload = true},
    [ZAB_MSG_PROPOSE] = {{AT(propose.zxid), AT(propose.previous)}, .has_payload = true},
    [ZAB_MSG_ACK] = {.fields = {AT(ack.durable), AT(ack.round), AT(ack.stored_bytes)}},
    [ZAB_MSG_COMMIT] = {.fields = {AT(commit.zxid), AT(commit.round)}},
    [ZAB_MSG_FORWARD] = {.has_payload = true},
    [ZAB_MSG_BARRIER] = {.fields = {AT(barrier.number), AT(barrier.purpose)}},
    [ZAB_MSG_CONFIRMED] = {.fields = {AT(barrier.zxid), AT(barrier.number), AT(barrier.purpose)}},
    [ZAB_MSG_NOTE] = {.has_payload = true},
    [ZAB_MSG_CHANGE] = {{AT(change.number), AT(change.level)},
                        .flags = {AT(change.only_lines)},
                        .has_payload = true},
    [ZAB_MSG_HAND_OVER] = {.fields = {AT(change.number), AT(change.member)}},
    [ZAB_MSG_REFUSED] = {.fields = {AT(change.error), AT(change.number), AT(change.member),
                                    AT(change.since)}},
    [ZAB_MSG_HINT] = {.has_payload = true},
    [ZAB_MSG_FETCH] = {{AT(fetch.number), AT(fetch.hole.after), AT(fetch.hole.through),
                        AT(fetch.mark), AT(fetch.transfer.number), AT(fetch.transfer.pieces)},
                       .flags = {AT(fetch.snapshot)}},
    [ZAB_MSG_COPY] = {{AT(propose.zxid), AT(propose.previous)}, .has_payload = true},
    [ZAB_MSG_FETCHED] = {.fields = {AT(fetch.number)}},
    [ZAB_MSG_PROBE] = {.has_payload = false},
    [ZAB_MSG_RECEIPT] = {.has_payload = false},
    [ZAB_MSG_FRAGMENT] = {.flags = {0, AT(fragment.first), AT(fragment.last)}, .has_payload = true},
    [ZAB_MSG_COMPARE] = {{AT(compare.step), AT(compare.time_us)}, .has_payload = true},
};

/* An advert's flags. */
enum {
    BOUND = 1,
    OVERDUE = 2,
    VIABLE = 4,
    SLOW = 8,
    FIT = 16,
    RUNS_TREE = 32,
    LIST_RULES = 64,
    LISTS_WILDCARD = 128
};

static void put_advert(zab_buf *buf, const zab_advert *advert)
{
    zab_put_u8(buf, (uint8_t)advert->phase);
    zab_put_u8(buf, advert->recovering);
    zab_put_u8(buf, (uint8_t)(advert->bound * BOUND | advert->overdue * OVERDUE |
                              advert->viable * VIABLE | advert->slow * SLOW | advert->fit * FIT |
                              advert->runs_tree * RUNS_TREE | advert->list_rules * LIST_RULES |
                              advert->lists_wildcard * LISTS_WILDCARD));
    zab_put_u32(buf, advert->leader);
    zab_put_u32(buf, advert->accepted_epoch);
    zab_put_u32(buf, advert->listed_digest);
    zab_put_u32(buf, advert->lease_ms);
    zab_put_u32(buf, advert->successor);
    zab_put_u64(buf, advert->last);
    zab_put_u64(buf, advert->ensemble);
    zab_put_u32(buf, advert->timeout_ms);
    zab_put_u32(buf, advert->disk_ms);
    zab_put_u32(buf, advert->quorum_ms);
    zab_put_u32(buf, advert->priority);
    zab_put_u8(buf, advert->reach);
    zab_put_u8(buf, advert->levels.lowest);
    zab_put_u8(buf, advert->levels.highest);
    zab_put_u8(buf, advert->level);
    if (advert->has_figures) {
        zab_put_u64(buf, advert->figures.your_vouched);
        zab_put_u64(buf, advert->figures.next_checkpoint);
        zab_put_u64(buf, advert->figures.checkpoint);
        zab_put_u64(buf, advert->figures.digest);
        zab_put_u64(buf, advert->figures.capacity_bytes);
    }
}

static void get_advert(zab_reader *reader, zab_advert *advert)
{
    advert->phase = (zab_phase)zab_get_u8(reader);
    advert->recovering = zab_get_u8(reader);
    uint8_t flags = zab_get_u8(reader);
    advert->bound = (flags & BOUND) != 0;
    advert->overdue = (flags & OVERDUE) != 0;
    advert->viable = (flags & VIABLE) != 0;
    advert->slow = (flags & SLOW) != 0;
    advert->runs_tree = (flags & RUNS_TREE) != 0;
    advert->list_rules = (flags & LIST_RULES) != 0;
    advert->lists_wildcard = (flags & LISTS_WILDCARD) != 0;
    advert->fit = (flags & FIT) != 0;
    advert->leader = zab_get_u32(reader);
    advert->accepted_epoch = zab_get_u32(reader);
    advert->listed_digest = zab_get_u32(reader);
    advert->lease_ms = zab_get_u32(reader);
    advert->successor = zab_get_u32(reader);
    advert->last = zab_get_u64(reader);
    advert->ensemble = zab_get_u64(reader);
    advert->timeout_ms = zab_get_u32(reader);
    advert->disk_ms = zab_get_u32(reader);
    advert->quorum_ms = zab_get_u32(reader);
    advert->priority = zab_get_u32(reader);
    advert->reach = zab_get_u8(reader);
    advert->levels.lowest = zab_get_u8(reader);
    advert->levels.highest = zab_get_u8(reader);
    advert->level = zab_get_u8(reader);
    if (advert->has_figures) {
        advert->figures.your_vouched = zab_get_u64(reader);
        advert->figures.next_checkpoint = zab_get_u64(reader);
        advert->figures.checkpoint = zab_get_u64(reader);
        advert->figures.digest = zab_get_u64(reader);
        advert->figures.capacity_bytes = zab_get_u64(reader);
    }
    reader->failed |= advert->phase >= ZAB_PHASES;
}

void zab_message_put_head(zab_buf *buf, const zab_message *message)
{
    const layout *parts = &layouts[message->type];
    const char *base = (const char *)message;
    uint8_t flags = 0;
    for (int bit = 0; bit < FLAGS_MAX; bit++) {
        if (parts->flags[bit] != 0 && *(const bool *)(base + parts->flags[bit])) {
            flags |= (uint8_t)(1 << bit);
        }
    }
    zab_put_u8(buf, (uint8_t)message->type);
    zab_put_u8(buf, flags);
    zab_put_u32(buf, message->epoch);
    for (int i = 0; i < FIELDS_MAX && parts->fields[i] != 0; i++) {
        zab_put_u64(buf, *(const uint64_t *)(base + parts->fields[i]));
    }
    if (message->type == ZAB_MSG_ADVERT) {
        put_advert(buf, &message->advert);
    }
}

bool zab_message_parse(zab_bytes bytes, zab_message *message)
{
    zab_reader reader = zab_reader_of(bytes);
    uint8_t type = zab_get_u8(&reader);
    if (type == 0 || type >= ZAB_COUNT_OF(layouts)) {
        return false;
    }
    const layout *parts = &layouts[type];
    char *base = memset(message, 0, sizeof *message);
    message->type = (zab_message_type)type;
    uint8_t flags = zab_get_u8(&reader);
    for (int bit = 0; bit < FLAGS_MAX; bit++) {
        if (parts->flags[bit] != 0) {
            *(bool *)(base + parts->flags[bit]) = (flags >> bit & 1) != 0;
        }
    }
    message->epoch = zab_get_u32(&reader);
    for (int i = 0; i < FIELDS_MAX && parts->fields[i] != 0; i++) {
        *(uint64_t *)(base + parts->fields[i]) = zab_get_u64(&reader);
    }
    if (type == ZAB_MSG_ADVERT) {
        get_advert(&reader, &message->advert);
    }
    if (parts->has_payload) {
        message->payload = zab_get_raw(&reader, reader.left);
    }
    return !reader.failed; /* what is left are fields of a later release */
}
