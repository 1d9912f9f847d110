/* Checks, shares and evaluates access control lists. An "auth" entry is replaced by the caller's
 * ids when the list is stored, so a stored list means the same to every replica and at any later
 * time. */
#include "tree/store/acl.h"

#include "tree/session/path.h"
#include "zab/base/hash.h"

typedef struct entry {
    uint32_t permissions;
    zab_identity who;
} entry;

static entry get_entry(zab_reader *reader)
{
    entry item = {.permissions = zab_get_u32(reader)};
    item.who = zab_get_identity(reader);
    return item;
}

void zab_put_acl(zab_buf *out, const zab_acl *acl, size_t count, const zab_schemes *schemes)
{
    zab_scheme_number scheme = ZAB_SCHEME_UNKNOWN;
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || acl[i].scheme != acl[i - 1].scheme) {
            scheme = zab_scheme_find(schemes, acl[i].scheme, NULL);
        }
        zab_bytes id = zab_text(acl[i].id);
        zab_put_u32(out, acl[i].permissions);
        zab_put_u8(out, (uint8_t)scheme);
        size_t start = zab_begin_sized(out);
        if (scheme == ZAB_SCHEME_HOST) {
            zab_put_raw(out, acl[i].scheme, strlen(acl[i].scheme));
            zab_put_u8(out, ':');
        }
        zab_put_raw(out, id.data, id.size);
        zab_end_sized(out, start);
    }
}

typedef struct network {
    uint8_t ip[ZAB_IP_MAX];
    size_t size;
    size_t bits;
} network;

static bool parse_network(zab_bytes id, network *net)
{
    zab_bytes address = id;
    zab_bytes digits = {NULL, 0};
    bool masked = zab_path_split(id, &address, &digits);
    net->size = zab_ip_parse(address, net->ip);
    net->bits = masked ? 0 : 8 * net->size;
    if (net->size == 0 || (masked && (digits.size == 0 || digits.size > 3))) {
        return false;
    }
    for (size_t i = 0; i < digits.size; i++) {
        char digit = ((const char *)digits.data)[i];
        if (digit < '0' || digit > '9') {
            return false;
        }
        net->bits = 10 * net->bits + (size_t)(digit - '0');
    }
    return net->bits <= 8 * net->size;
}

static bool is_valid(zab_identity who)
{
    const char *id = who.id.data;
    if (who.id.size == 0 || memchr(id, '\0', who.id.size) != NULL) {
        return false;
    }
    const char *colon = memchr(id, ':', who.id.size);
    bool has_two_parts = colon != NULL && colon != id + who.id.size - 1;
    switch (who.scheme) {
    case ZAB_SCHEME_WORLD:
        return zab_compare_bytes(who.id, zab_text("anyone")) == 0;
    case ZAB_SCHEME_DIGEST:
        return has_two_parts && colon == memrchr(id, ':', who.id.size);
    case ZAB_SCHEME_IP:
        return parse_network(who.id, &(network){0});
    case ZAB_SCHEME_SASL: /* an @ needs a name before it and a realm after it */
        return id[0] != '@' && id[who.id.size - 1] != '@' &&
               memchr(id, '@', who.id.size) == memrchr(id, '@', who.id.size);
    default:
        return who.scheme == ZAB_SCHEME_HOST && has_two_parts;
    }
}

/* A list being resolved. */
typedef struct draft {
    zab_buf *bytes;
    uint32_t count;
    uint32_t sorted[ZAB_ACL_MAX]; /* the entries' offsets, for finding duplicates */
} draft;

static int compare_entry(const draft *list, entry item, uint32_t offset)
{
    zab_reader reader = {.at = list->bytes->data + offset, .left = list->bytes->size - offset};
    entry other = get_entry(&reader);
    int order = zab_compare_numbers((uint64_t)item.who.scheme << 32 | item.permissions,
                                    (uint64_t)other.who.scheme << 32 | other.permissions);
    return order != 0 ? order : zab_compare_bytes(item.who.id, other.who.id);
}

static int add_entry(draft *list, entry item)
{
    if (!is_valid(item.who)) {
        return ZAB_EBADACL;
    }
    size_t low = 0;
    for (size_t high = list->count; low < high;) {
        size_t middle = (low + high) / 2;
        int order = compare_entry(list, item, list->sorted[middle]);
        if (order == 0) {
            return ZAB_OK;
        }
        low = order > 0 ? middle + 1 : low;
        high = order > 0 ? high : middle;
    }
    if (list->count == ZAB_ACL_MAX) {
        return ZAB_ETOOBIG;
    }
    memmove(&list->sorted[low + 1], &list->sorted[low], (list->count++ - low) * sizeof(uint32_t));
    list->sorted[low] = (uint32_t)list->bytes->size;
    zab_put_u32(list->bytes, item.permissions);
    zab_put_identity(list->bytes, item.who);
    if (list->bytes->failed) {
        return ZAB_ENOMEM;
    }
    return list->bytes->size <= ZAB_ACL_BYTES_MAX ? ZAB_OK : ZAB_ETOOBIG;
}

static int add_own_ids(draft *list, uint32_t permissions, zab_bytes identities)
{
    zab_reader reader = zab_reader_of(identities);
    zab_get_bytes(&reader);
    int error = reader.left > 0 ? ZAB_OK : ZAB_EBADACL;
    while (error == ZAB_OK && reader.left > 0) {
        zab_identity own = zab_get_identity(&reader);
        error =
            own.scheme != ZAB_SCHEME_SUPER ? add_entry(list, (entry){permissions, own}) : ZAB_OK;
    }
    return error;
}

static int resolve(zab_acls *acls, zab_bytes encoded, zab_bytes identities)
{
    zab_reader last = zab_reader_of(zab_buf_bytes(&acls->given));
    if (last.left > 0 && zab_compare_bytes(zab_get_bytes(&last), encoded) == 0 &&
        zab_compare_bytes(zab_get_bytes(&last), identities) == 0) {
        return ZAB_OK;
    }
    draft list; /* too large to clear */
    list.bytes = &acls->resolved;
    list.count = 0;
    zab_buf_rewind(list.bytes, 0);
    zab_buf_rewind(&acls->given, 0);
    int error = encoded.size > 0 ? ZAB_OK : ZAB_EBADACL;
    for (zab_reader reader = zab_reader_of(encoded); error == ZAB_OK && reader.left > 0;) {
        entry item = get_entry(&reader);
        bool own = item.who.scheme == ZAB_SCHEME_AUTH && !reader.failed;
        error = own ? add_own_ids(&list, item.permissions, identities) : add_entry(&list, item);
    }
    if (error != ZAB_OK || encoded.size > ZAB_ACL_BYTES_MAX) {
        return error;
    }
    if (!zab_buf_reserve(&acls->given, 2 * sizeof(uint32_t) + encoded.size + identities.size)) {
        return ZAB_ENOMEM;
    }
    zab_put_bytes(&acls->given, encoded.data, encoded.size);
    zab_put_bytes(&acls->given, identities.data, identities.size);
    return ZAB_OK;
}

/* All that a list gives to one id. A list's grants are in the order of compare_grant. */
typedef struct zab_grant_to_id {
    uint64_t hash;
    uint32_t permissions;
    uint32_t offset; /* of an entry with that id */
} grant;

typedef struct zab_grant_to_network {
    uint64_t ip[2];
    uint32_t permissions;
    uint8_t size;
    uint8_t bits;
} network_grant;

static uint64_t hash_identity(zab_identity who)
{
    return zab_hash_bytes(who.id) + who.scheme;
}

/* The hashes come first since they are quick. Ids that were chosen to collide only take longer. */
static int compare_grant(const zab_shared_acl *acl, uint64_t hash, zab_identity who, size_t index)
{
    const grant *other = &acl->grants[index];
    if (hash != other->hash) {
        return zab_compare_numbers(hash, other->hash);
    }
    zab_reader reader = {.at = acl->bytes + other->offset, .left = acl->size - other->offset};
    zab_identity granted = get_entry(&reader).who;
    int order = zab_compare_numbers(who.scheme, granted.scheme);
    return order != 0 ? order : zab_compare_bytes(who.id, granted.id);
}

/* Returns whether the id has a grant, and sets `*index` to where that is or belongs. */
static bool find_grant(const zab_shared_acl *acl, uint64_t hash, zab_identity who, size_t *index)
{
    size_t low = 0;
    for (size_t high = acl->grant_count; low < high;) {
        size_t middle = (low + high) / 2;
        int order = compare_grant(acl, hash, who, middle);
        if (order == 0) {
            *index = middle;
            return true;
        }
        low = order > 0 ? middle + 1 : low;
        high = order > 0 ? high : middle;
    }
    *index = low;
    return false;
}

static void add_grant(zab_shared_acl *acl, entry item, size_t offset)
{
    network net = {0};
    if (item.who.scheme == ZAB_SCHEME_WORLD) {
        acl->anyone |= item.permissions;
        return;
    }
    if (item.who.scheme == ZAB_SCHEME_IP && parse_network(item.who.id, &net)) {
        acl->networks[acl->network_count++] =
            (network_grant){{zab_load_u64(net.ip), zab_load_u64(net.ip + 8)},
                            item.permissions,
                            (uint8_t)net.size,
                            (uint8_t)net.bits};
        return;
    }
    acl->any_sasl_user |= item.who.scheme == ZAB_SCHEME_SASL ? item.permissions : 0;
    uint64_t hash = hash_identity(item.who);
    size_t at;
    if (!find_grant(acl, hash, item.who, &at)) {
        memmove(&acl->grants[at + 1], &acl->grants[at], (acl->grant_count++ - at) * sizeof(grant));
        acl->grants[at] = (grant){.hash = hash, .offset = (uint32_t)offset};
    }
    acl->grants[at].permissions |= item.permissions;
}

/* Makes a list with no users from resolved bytes. NULL if memory runs out. */
static zab_shared_acl *new_list(const zab_env *env, zab_bytes bytes)
{
    uint32_t count = 0;
    size_t network_count = 0;
    for (zab_reader reader = zab_reader_of(bytes); reader.left > 0; count++) {
        network_count += get_entry(&reader).who.scheme == ZAB_SCHEME_IP;
    }
    size_t grants_offset = sizeof(zab_shared_acl) + bytes.size + -bytes.size % _Alignof(grant);
    size_t networks_offset = grants_offset + (count - network_count) * sizeof(grant);
    zab_shared_acl *acl = zab_alloc(env, networks_offset + network_count * sizeof(network_grant));
    if (acl == NULL) {
        return NULL;
    }
    *acl = (zab_shared_acl){.hash = zab_hash_bytes(bytes),
                            .count = count,
                            .size = (uint32_t)bytes.size,
                            .grants = (void *)((char *)acl + grants_offset),
                            .networks = (void *)((char *)acl + networks_offset)};
    memcpy(acl->bytes, bytes.data, bytes.size);
    for (zab_reader reader = zab_reader_of(bytes); reader.left > 0;) {
        size_t offset = bytes.size - reader.left;
        add_grant(acl, get_entry(&reader), offset);
    }
    return acl;
}

static int compare_lists(const void *key, const zab_map_link *link)
{
    const zab_bytes *bytes = key;
    const zab_shared_acl *acl = (const zab_shared_acl *)link;
    return bytes->size != acl->size ? zab_compare_numbers(bytes->size, acl->size)
                                    : memcmp(bytes->data, acl->bytes, acl->size);
}

int zab_acl_acquire(zab_acls *acls, zab_bytes encoded, zab_bytes identities, zab_shared_acl **acl)
{
    /* A list that is in use is valid, and has neither "auth" nor duplicates. So bytes that equal it
     * need no checking. */
    zab_shared_acl *shared = (zab_shared_acl *)zab_map_find(&acls->lists, compare_lists, &encoded);
    if (shared == NULL) {
        int error = resolve(acls, encoded, identities);
        if (error != ZAB_OK) {
            return error;
        }
        encoded = zab_buf_bytes(&acls->resolved);
        shared = (zab_shared_acl *)zab_map_find(&acls->lists, compare_lists, &encoded);
    }
    if (shared == NULL) {
        shared = new_list(acls->resolved.env, encoded);
        if (shared == NULL) {
            return ZAB_ENOMEM;
        }
        zab_map_insert(&acls->lists, compare_lists, &encoded, &shared->link);
    }
    shared->users++;
    *acl = shared;
    return ZAB_OK;
}

void zab_acl_release(zab_acls *acls, zab_shared_acl *acl)
{
    if (acl != NULL && --acl->users == 0) {
        zab_map_remove(&acls->lists, compare_lists, &(zab_bytes){acl->bytes, acl->size});
        zab_free(acls->resolved.env, acl);
    }
}

static void decode(zab_caller *caller)
{
    zab_reader reader = zab_reader_of(caller->identities);
    caller->address = zab_get_bytes(&reader);
    caller->is_decoded = true;
    caller->is_super = false;
    for (caller->count = 0; reader.left > 0 && caller->count < ZAB_IDENTITIES_MAX;
         caller->count++) {
        zab_identity who = zab_get_identity(&reader);
        caller->ids[caller->count] = who;
        caller->hashes[caller->count] = hash_identity(who);
        caller->is_super |= who.scheme == ZAB_SCHEME_SUPER && who.id.size == 0;
    }
}

bool zab_caller_is_super(zab_caller *caller)
{
    if (!caller->is_decoded) {
        decode(caller);
    }
    return caller->is_super;
}

/* The number of leading bits in which two addresses agree. */
static unsigned common_bits(const uint64_t a[2], const uint64_t b[2])
{
    if (a[0] != b[0]) {
        return (unsigned)__builtin_clzll(a[0] ^ b[0]);
    }
    return a[1] != b[1] ? 64 + (unsigned)__builtin_clzll(a[1] ^ b[1]) : 128;
}

static bool address_may(zab_bytes address, const zab_shared_acl *acl, uint32_t permissions)
{
    if (acl->network_count == 0 || address.size == 0 || address.size > ZAB_IP_MAX) {
        return false;
    }
    uint8_t padded[ZAB_IP_MAX] = {0};
    memcpy(padded, address.data, address.size);
    const uint64_t ip[2] = {zab_load_u64(padded), zab_load_u64(padded + 8)};
    for (size_t i = 0; i < acl->network_count; i++) {
        const network_grant *net = &acl->networks[i];
        if (common_bits(ip, net->ip) >= net->bits && net->size == address.size &&
            (net->permissions & permissions) != 0) {
            return true;
        }
    }
    return false;
}

bool zab_caller_may(zab_caller *caller, const zab_shared_acl *acl, uint32_t permissions)
{
    if ((acl->anyone & permissions) != 0) {
        return true;
    }
    if (zab_caller_is_super(caller)) { /* this decodes it */
        return true;
    }
    for (size_t i = 0, at; i < caller->count; i++) {
        if (find_grant(acl, caller->hashes[i], caller->ids[i], &at) &&
            (acl->grants[at].permissions & permissions) != 0) {
            return true;
        }
    }
    /* As in ZooKeeper, the SASL user named "super" matches every entry of that scheme. */
    if ((acl->any_sasl_user & permissions) != 0 &&
        zab_identities_have(caller->identities,
                            (zab_identity){ZAB_SCHEME_SASL, zab_text("super")})) {
        return true;
    }
    return address_may(caller->address, acl, permissions);
}

bool zab_acl_allows(const zab_shared_acl *acl, zab_bytes identities, uint32_t permissions)
{
    zab_caller caller;
    return zab_caller_may(zab_caller_init(&caller, identities), acl, permissions);
}

const zab_acl *zab_acl_show(const zab_shared_acl *acl, bool hashes, zab_buf *scratch)
{
    /* An id that is shown takes less room than its encoded entry. */
    zab_acl *shown = (void *)zab_buf_extend(scratch, acl->count * sizeof *shown + acl->size);
    if (shown == NULL) {
        return NULL;
    }
    char *text = (char *)(shown + acl->count);
    zab_reader reader = {.at = acl->bytes, .left = acl->size};
    for (size_t i = 0; i < acl->count; i++) {
        entry item = get_entry(&reader);
        shown[i] = zab_identity_show(item.who, text);
        shown[i].permissions = item.permissions;
        if (item.who.scheme == ZAB_SCHEME_DIGEST && !hashes) {
            memcpy(text + strcspn(text, ":"), ":x", sizeof ":x");
        }
        text += item.who.id.size + 2;
    }
    return shown;
}
