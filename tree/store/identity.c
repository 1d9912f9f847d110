#include "tree/store/identity.h"

#include "zab/base/map.h"
#include "zab/base/sha1.h"

#include <arpa/inet.h>
#include <zab/session.h>

size_t zab_ip_parse(zab_bytes text, uint8_t ip[ZAB_IP_MAX])
{
    char copy[INET6_ADDRSTRLEN];
    if (text.size == 0 || text.size >= sizeof copy) {
        return 0;
    }
    memcpy(copy, text.data, text.size);
    copy[text.size] = '\0';
    if (inet_pton(AF_INET, copy, ip) == 1) {
        return sizeof(struct in_addr);
    }
    return inet_pton(AF_INET6, copy, ip) == 1 ? sizeof(struct in6_addr) : 0;
}

int zab_identities_start(zab_buf *identities, const char *address)
{
    static const uint8_t mapped_ipv4[12] = {[10] = 0xff, [11] = 0xff};
    uint8_t ip[ZAB_IP_MAX] = {0};
    size_t size = 0;
    if (address != NULL) {
        size = zab_ip_parse((zab_bytes){address, strcspn(address, "%")}, ip);
        if (size == 0) {
            return ZAB_EINVAL;
        }
    }
    /* An IPv4 client of an IPv6 socket is an IPv4 client. */
    bool mapped = size == ZAB_IP_MAX && memcmp(ip, mapped_ipv4, sizeof mapped_ipv4) == 0;
    size_t skip = mapped ? sizeof mapped_ipv4 : 0;
    zab_put_bytes(identities, ip + skip, size - skip);
    return identities->failed ? ZAB_ENOMEM : ZAB_OK;
}

/* The number of digest ids, or SIZE_MAX if the bytes are malformed. */
static size_t count_ids(zab_bytes identities)
{
    zab_reader reader = zab_reader_of(identities);
    size_t count = 0;
    for (zab_get_bytes(&reader); reader.left > 0; count++) {
        zab_get_bytes(&reader);
    }
    return reader.failed ? SIZE_MAX : count;
}

bool zab_identities_are_sound(zab_bytes identities)
{
    return count_ids(identities) <= ZAB_IDENTITIES_MAX;
}

bool zab_identities_have(zab_bytes identities, zab_bytes id)
{
    zab_reader reader = zab_reader_of(identities);
    for (zab_get_bytes(&reader); reader.left > 0;) {
        if (zab_compare_bytes(zab_get_bytes(&reader), id) == 0) {
            return true;
        }
    }
    return false;
}

int zab_identities_add(zab_buf *identities, zab_bytes id)
{
    zab_bytes before = zab_buf_bytes(identities);
    if (zab_identities_have(before, id)) {
        return ZAB_OK;
    }
    if (count_ids(before) >= ZAB_IDENTITIES_MAX) {
        return ZAB_ETOOBIG;
    }
    zab_put_bytes(identities, id.data, id.size);
    if (identities->failed) {
        zab_buf_rewind(identities, before.size);
        return ZAB_ENOMEM;
    }
    return ZAB_OK;
}

static void put_base64(zab_buf *out, const uint8_t *data, size_t size)
{
    static const uint8_t digits[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t i = 0; i < size; i += 3) {
        uint8_t group[4] = {0};
        size_t count = zab_min(3, size - i);
        memcpy(group + 1, data + i, count);
        for (size_t j = 0; j < 4; j++) {
            zab_put_u8(out, j <= count ? digits[zab_load_u32(group) >> (18 - 6 * j) & 63] : '=');
        }
    }
}

int zab_put_digest_id(zab_buf *out, zab_bytes credential)
{
    const char *text = credential.size > 0 ? credential.data : "";
    const char *colon = memchr(text, ':', credential.size);
    size_t user_size = colon != NULL ? (size_t)(colon - text) : credential.size;
    if (user_size > ZAB_USER_MAX) {
        return ZAB_ETOOBIG;
    }
    if (memchr(text, '\0', user_size) != NULL) {
        return ZAB_EAUTHFAILED;
    }
    uint8_t digest[ZAB_SHA1_SIZE];
    zab_sha1(credential, digest);
    zab_put_raw(out, text, user_size);
    zab_put_u8(out, ':');
    put_base64(out, digest, sizeof digest);
    return ZAB_OK;
}
