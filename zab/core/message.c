#include "zab/core/message.h"

/* The 64-bit fields, in wire order, then the other parts that a type may have. */
enum {
    ZXID = 1 << 0,
    PREVIOUS = 1 << 1,
    END = 1 << 2,
    COMMIT = 1 << 3,
    ENSEMBLE = 1 << 4,
    NUMBER = 1 << 5,
    BYTES = 1 << 6,
    ADVERT = 1 << 7,
    PAYLOAD = 1 << 8
};

static const size_t field_offsets[] = {
    offsetof(zab_message, zxid),   offsetof(zab_message, previous), offsetof(zab_message, end),
    offsetof(zab_message, commit), offsetof(zab_message, ensemble), offsetof(zab_message, number),
    offsetof(zab_message, bytes),
};

static const unsigned parts_of[] = {
    [ZAB_MSG_ADVERT] = ADVERT,
    [ZAB_MSG_FOLLOW] = ENSEMBLE | NUMBER | BYTES | PAYLOAD,
    [ZAB_MSG_SYNC] = ZXID | END | COMMIT | ENSEMBLE,
    [ZAB_MSG_PIECE] = ZXID | NUMBER | BYTES | PAYLOAD,
    [ZAB_MSG_PROPOSE] = ZXID | PREVIOUS | PAYLOAD,
    [ZAB_MSG_ACK] = ZXID | NUMBER | BYTES,
    [ZAB_MSG_COMMIT] = COMMIT | NUMBER,
    [ZAB_MSG_FORWARD] = PAYLOAD,
    [ZAB_MSG_BARRIER] = NUMBER | BYTES,
    [ZAB_MSG_CONFIRMED] = ZXID | NUMBER | BYTES,
    [ZAB_MSG_NOTE] = PAYLOAD,
    [ZAB_MSG_CHANGE] = NUMBER | PAYLOAD,
    [ZAB_MSG_HAND_OVER] = NUMBER | BYTES,
    [ZAB_MSG_REFUSED] = END | NUMBER | BYTES,
    [ZAB_MSG_HINT] = PAYLOAD,
    [ZAB_MSG_PROBE] = 0,
    [ZAB_MSG_RECEIPT] = 0,
    [ZAB_MSG_FRAGMENT] = PAYLOAD,
};

/* A flag's bit is its place in the list. */
static void put_flags(zab_buf *buf, const bool *flags, size_t count)
{
    unsigned bits = 0;
    for (size_t i = 0; i < count; i++) {
        bits |= (unsigned)flags[i] << i;
    }
    zab_put_u8(buf, (uint8_t)bits);
}

static void get_flags(zab_reader *reader, bool *const *flags, size_t count)
{
    uint8_t bits = zab_get_u8(reader);
    for (size_t i = 0; i < count; i++) {
        *flags[i] = (bits >> i & 1) != 0;
    }
}

static void put_advert(zab_buf *buf, const zab_advert *advert)
{
    zab_put_u8(buf, (uint8_t)advert->phase);
    zab_put_u8(buf, advert->lost);
    const bool flags[] = {advert->bound, advert->overdue, advert->viable, advert->slow};
    put_flags(buf, flags, ZAB_COUNT_OF(flags));
    zab_put_u32(buf, advert->leader);
    zab_put_u32(buf, advert->promised);
    zab_put_u32(buf, advert->roster);
    zab_put_u32(buf, advert->lease_ms);
    zab_put_u32(buf, advert->successor);
    zab_put_u64(buf, advert->last);
    zab_put_u64(buf, advert->ensemble);
    zab_put_u32(buf, advert->timeout_ms);
    zab_put_u32(buf, advert->disk_ms);
    zab_put_u32(buf, advert->quorum_ms);
}

static void get_advert(zab_reader *reader, zab_advert *advert)
{
    advert->phase = (zab_phase)zab_get_u8(reader);
    advert->lost = zab_get_u8(reader);
    bool *const flags[] = {&advert->bound, &advert->overdue, &advert->viable, &advert->slow};
    get_flags(reader, flags, ZAB_COUNT_OF(flags));
    advert->leader = zab_get_u32(reader);
    advert->promised = zab_get_u32(reader);
    advert->roster = zab_get_u32(reader);
    advert->lease_ms = zab_get_u32(reader);
    advert->successor = zab_get_u32(reader);
    advert->last = zab_get_u64(reader);
    advert->ensemble = zab_get_u64(reader);
    advert->timeout_ms = zab_get_u32(reader);
    advert->disk_ms = zab_get_u32(reader);
    advert->quorum_ms = zab_get_u32(reader);
}

void zab_message_put_head(zab_buf *buf, const zab_message *message)
{
    unsigned parts = parts_of[message->type];
    zab_put_u8(buf, (uint8_t)message->type);
    const bool flags[] = {message->snapshot, message->first, message->last};
    put_flags(buf, flags, ZAB_COUNT_OF(flags));
    zab_put_u32(buf, message->epoch);
    for (size_t i = 0; i < ZAB_COUNT_OF(field_offsets); i++) {
        if ((parts >> i & 1) != 0) {
            uint64_t value;
            memcpy(&value, (const char *)message + field_offsets[i], sizeof value);
            zab_put_u64(buf, value);
        }
    }
    if ((parts & ADVERT) != 0) {
        put_advert(buf, &message->advert);
    }
}

bool zab_message_parse(zab_bytes bytes, zab_message *message)
{
    zab_reader reader = zab_reader_of(bytes);
    uint8_t type = zab_get_u8(&reader);
    if (type == 0 || type >= ZAB_COUNT_OF(parts_of)) {
        return false;
    }
    unsigned parts = parts_of[type];
    *message = (zab_message){.type = (zab_message_type)type};
    bool *const flags[] = {&message->snapshot, &message->first, &message->last};
    get_flags(&reader, flags, ZAB_COUNT_OF(flags));
    message->epoch = zab_get_u32(&reader);
    for (size_t i = 0; i < ZAB_COUNT_OF(field_offsets); i++) {
        if ((parts >> i & 1) != 0) {
            uint64_t value = zab_get_u64(&reader);
            memcpy((char *)message + field_offsets[i], &value, sizeof value);
        }
    }
    if ((parts & ADVERT) != 0) {
        get_advert(&reader, &message->advert);
    }
    if ((parts & PAYLOAD) != 0) {
        message->payload = zab_get_raw(&reader, reader.left);
    }
    return zab_reader_done(&reader) && message->advert.phase <= ZAB_PHASE_FOLLOWER;
}
