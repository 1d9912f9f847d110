/* Makes, encodes and parses configurations, and keeps the list of those in a log. */
#include "zab/core/config.h"

#include "zab/base/map.h"
#include "zab/base/prng.h"

/* The first two values are those of format version 1. */
static const uint8_t pin_bytes[] = {[ZAB_PIN_LINE] = 0, [ZAB_PIN_NONE] = 1, [ZAB_PIN_NOTE] = 2};

bool zab_terms_have_one_line(const zab_member_terms *one, const zab_member_terms *other)
{
    return zab_compare_bytes(one->address, other->address) == 0 &&
           zab_compare_bytes(one->note, other->note) == 0;
}

bool zab_address_is_wildcard(zab_bytes address)
{
    static const char ipv4[] = "0.0.0.0:";
    const char *text = address.data;
    if (address.size == 0 || text[0] != '[') {
        return address.size > strlen(ipv4) && memcmp(text, ipv4, strlen(ipv4)) == 0;
    }
    size_t end = 1;
    while (end < address.size && (text[end] == '0' || text[end] == ':')) {
        end++;
    }
    return end < address.size && text[end] == ']';
}

void zab_config_make(zab_config *config, const zab_member *members, size_t count)
{
    *config = (zab_config){.count = count};
    for (size_t i = 0; i < count; i++) {
        zab_member_terms terms = {.role = members[i].observer ? ZAB_OBSERVER : ZAB_VOTER,
                                  .address = {members[i].address, strlen(members[i].address)},
                                  .note = {members[i].note, strlen(members[i].note)}};
        config->members[i] = (zab_config_member){members[i].id, 0, {terms, terms}};
    }
}

const zab_config_member *zab_config_find(const zab_config *config, uint32_t id)
{
    for (size_t i = 0; i < config->count; i++) {
        if (config->members[i].id == id) {
            return &config->members[i];
        }
    }
    return NULL;
}

uint32_t zab_config_digest(const zab_config *config)
{
    uint32_t digest = 0;
    for (const zab_config_member *member = config->members;
         member < config->members + config->count; member++) {
        zab_member_role role = member->in[zab_config_current_set(config)].role;
        zab_prng mixer = {(uint64_t)member->id << 2 | role};
        digest += role != ZAB_ABSENT ? (uint32_t)zab_prng_next(&mixer) : 0;
    }
    return digest;
}

static int sets_stored(const zab_config *config)
{
    return config->stage == ZAB_STAGE_STABLE ? 1 : ZAB_SETS;
}

void zab_put_config(zab_buf *buf, const zab_config *config)
{
    zab_put_u8(buf, ZAB_FORMAT_VERSION);
    zab_put_u8(buf, ZAB_RECORD_CONFIG);
    zab_put_u8(buf, config->level);
    zab_put_u64(buf, config->ensemble);
    zab_put_u64(buf, config->since);
    zab_put_u64(buf, config->version);
    zab_put_u64(buf, config->change);
    zab_put_u32(buf, config->unready);
    zab_put_u8(buf, (uint8_t)config->stage);
    zab_put_u8(buf, (uint8_t)config->count);
    for (const zab_config_member *member = config->members;
         member < config->members + config->count; member++) {
        zab_put_u32(buf, member->id);
        zab_put_u32(buf, member->lease_ms);
        for (const zab_member_terms *terms = member->in; terms < member->in + sets_stored(config);
             terms++) {
            zab_put_u8(buf, (uint8_t)terms->role);
            zab_put_u8(buf, pin_bytes[terms->pin]);
            zab_put_bytes(buf, terms->address.data, terms->address.size);
            zab_put_bytes(buf, terms->note.data, terms->note.size);
        }
    }
}

static zab_member_terms get_terms(zab_reader *reader)
{
    zab_member_terms terms = {.role = zab_get_u8(reader)};
    uint8_t byte = zab_get_u8(reader);
    const uint8_t *pin = memchr(pin_bytes, byte, sizeof pin_bytes);
    terms.pin = pin != NULL ? (zab_pin)(pin - pin_bytes) : ZAB_PIN_NONE;
    terms.address = zab_get_bytes(reader);
    terms.note = zab_get_bytes(reader);
    reader->failed |=
        terms.role > ZAB_VOTER || zab_max(terms.address.size, terms.note.size) >= ZAB_ADDRESS_MAX;
    return terms;
}

void zab_get_config(zab_reader *reader, zab_config *config)
{
    uint8_t version = zab_get_u8(reader);
    uint8_t kind = zab_get_u8(reader);
    config->level = version > 1 ? zab_get_u8(reader) : ZAB_LEVEL_FIRST;
    config->ensemble = zab_get_u64(reader);
    config->since = zab_get_u64(reader);
    config->version = zab_get_u64(reader);
    config->change = zab_get_u64(reader);
    config->unready = zab_get_u32(reader);
    config->stage = zab_get_u8(reader);
    size_t count = zab_get_u8(reader);
    bool valid = version != 0 && version <= ZAB_FORMAT_VERSION && kind == ZAB_RECORD_CONFIG &&
                 config->stage <= ZAB_STAGE_SETTLING && count <= ZAB_MEMBERS_MAX;
    size_t voters[ZAB_SETS] = {0};
    for (config->count = 0; valid && config->count < count; config->count++) {
        zab_config_member member = {.id = zab_get_u32(reader)};
        member.lease_ms = zab_get_u32(reader);
        for (int set = 0; set < ZAB_SETS; set++) {
            member.in[set] = set < sets_stored(config) ? get_terms(reader) : member.in[ZAB_OLD];
            voters[set] += member.in[set].role == ZAB_VOTER;
        }
        valid = member.id != 0 && member.lease_ms <= ZAB_LEASE_MAX_MS &&
                zab_config_find(config, member.id) == NULL;
        config->members[config->count] = member;
    }
    reader->failed |= !valid || zab_min(voters[0], voters[1]) == 0 ||
                      zab_max(voters[0], voters[1]) > ZAB_VOTERS_MAX;
}

bool zab_config_parse(zab_bytes bytes, zab_config *config)
{
    zab_reader reader = zab_reader_of(bytes);
    zab_get_config(&reader, config);
    return zab_reader_done(&reader);
}

uint64_t zab_record_mark(zab_bytes record)
{
    if (!zab_is_config(record)) {
        return 0;
    }
    zab_config config;
    zab_reader reader = zab_reader_of(record);
    zab_get_config(&reader, &config);
    return zab_get_u64(&reader);
}

/* One entry of the list, and the offsets between which it lies. */
typedef struct entry {
    zab_bytes encoded;
    size_t start;
    size_t end;
} entry;

/* The one in force at `zxid`, or zeros if there is none. */
static entry find(const zab_buf *configs, zab_zxid zxid)
{
    entry found = {0};
    zab_reader reader = zab_reader_of(zab_buf_bytes(configs));
    while (reader.left > 0 && zab_get_u64(&reader) <= zxid) {
        found.encoded = zab_get_bytes(&reader);
        found.start = found.end;
        found.end = configs->size - reader.left;
    }
    return found;
}

bool zab_configs_add(zab_buf *configs, zab_zxid since, zab_bytes encoded)
{
    size_t at = find(configs, since - 1).end;
    size_t later_bytes = configs->size - at;
    size_t size = sizeof since + sizeof(uint32_t) + encoded.size;
    if (find(configs, since).end != at || zab_buf_extend(configs, size) == NULL) {
        return false;
    }
    memmove(configs->data + at + size, configs->data + at, later_bytes);
    zab_buf place = zab_buf_over(configs->data + at, size);
    zab_put_u64(&place, since);
    zab_put_bytes(&place, encoded.data, encoded.size);
    return true;
}

void zab_configs_cut(zab_buf *configs, zab_zxid last)
{
    configs->size = find(configs, last).end;
}

bool zab_configs_trim(zab_buf *configs, zab_zxid zxid)
{
    size_t start = find(configs, zxid).start;
    zab_buf_consume(configs, start);
    return start > 0;
}

zab_bytes zab_configs_at(const zab_buf *configs, zab_zxid zxid)
{
    return find(configs, zxid).encoded;
}
