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
    for (size_t i = 0; i < count; i++) {
        zab_scheme_number scheme = zab_scheme_find(schemes, acl[i].scheme, NULL);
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

static bool is_in_network(zab_bytes id, zab_bytes identities)
{
    zab_reader reader = zab_reader_of(identities);
    zab_bytes address = zab_get_bytes(&reader);
    const uint8_t *ip = address.data;
    network net;
    if (address.size == 0 || !parse_network(id, &net) || net.size != address.size) {
        return false;
    }
    size_t whole = net.bits / 8;
    size_t rest = net.bits % 8;
    return memcmp(ip, net.ip, whole) == 0 &&
           (rest == 0 || (ip[whole] ^ net.ip[whole]) >> (8 - rest) == 0);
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
    default:
        return who.scheme == ZAB_SCHEME_HOST && has_two_parts;
    }
}

/* A list being resolved. */
typedef struct draft {
    zab_buf *bytes;
    uint32_t anyone;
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
    list->anyone |= item.who.scheme == ZAB_SCHEME_WORLD ? item.permissions : 0;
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

static int compare_lists(const void *key, const zab_map_link *link)
{
    const zab_shared_acl *acl = (const zab_shared_acl *)link;
    return zab_compare_bytes(*(const zab_bytes *)key, (zab_bytes){acl->bytes, acl->size});
}

int zab_acl_acquire(zab_acls *acls, zab_bytes encoded, zab_bytes identities, zab_shared_acl **acl)
{
    draft list; /* too large to clear for every create */
    list.bytes = &acls->resolved;
    list.anyone = list.count = 0;
    zab_buf_rewind(list.bytes, 0);
    int error = encoded.size > 0 ? ZAB_OK : ZAB_EBADACL;
    for (zab_reader reader = zab_reader_of(encoded); error == ZAB_OK && reader.left > 0;) {
        entry item = get_entry(&reader);
        bool own = item.who.scheme == ZAB_SCHEME_AUTH && !reader.failed;
        error = own ? add_own_ids(&list, item.permissions, identities) : add_entry(&list, item);
    }
    if (error != ZAB_OK) {
        return error;
    }
    zab_bytes key = zab_buf_bytes(list.bytes);
    zab_shared_acl *shared = (zab_shared_acl *)zab_map_find(&acls->lists, compare_lists, &key);
    if (shared == NULL) {
        shared = zab_alloc(list.bytes->env, sizeof *shared + key.size);
        if (shared == NULL) {
            return ZAB_ENOMEM;
        }
        *shared = (zab_shared_acl){.hash = zab_hash_bytes(key),
                                   .anyone = list.anyone,
                                   .count = list.count,
                                   .size = (uint32_t)key.size};
        memcpy(shared->bytes, key.data, key.size);
        zab_map_insert(&acls->lists, compare_lists, &key, &shared->link);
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

bool zab_acl_allows(const zab_shared_acl *acl, zab_bytes identities, uint32_t permissions)
{
    bool allowed = (acl->anyone & permissions) != 0;
    for (zab_reader reader = {.at = acl->bytes, .left = acl->size}; !allowed && reader.left > 0;) {
        entry item = get_entry(&reader);
        allowed = (item.permissions & permissions) != 0 &&
                  (item.who.scheme == ZAB_SCHEME_IP ? is_in_network(item.who.id, identities)
                                                    : zab_identities_have(identities, item.who));
    }
    return allowed || zab_identities_have(identities, (zab_identity){.scheme = ZAB_SCHEME_SUPER});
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
