/* Makes digest ids exactly as ZooKeeper does, so that its ACLs keep their meaning here. */
#include "tree/store/digest_id.h"

#include "zab/base/secret.h"
#include "zab/base/sha1.h"

#include <strings.h>

static const struct {
    const char *names[3]; /* all that Java takes, the usual one first */
    size_t size;
} hashes[ZAB_DIGEST_HASHES] = {[ZAB_DIGEST_SHA1] = {{"SHA-1", "SHA1", "SHA"}, ZAB_SHA1_SIZE},
                               [ZAB_DIGEST_SHA256] = {{"SHA-256", "SHA256"}, ZAB_SHA256_SIZE}};

int zab_digest_hash_find(const char *name, zab_digest_hash *hash, zab_reason *why)
{
    if (name == NULL) {
        *hash = ZAB_DIGEST_SHA1;
        return ZAB_OK;
    }
    for (zab_digest_hash each = 0; each < ZAB_DIGEST_HASHES; each++) {
        const char *const *names = hashes[each].names;
        for (size_t i = 0; i < ZAB_COUNT_OF(hashes[each].names) && names[i] != NULL; i++) {
            if (strcasecmp(name, names[i]) == 0) {
                *hash = each;
                return ZAB_OK;
            }
        }
    }
    return ZAB_FAIL(why, ZAB_EUNSUPPORTED,
                    "the digest algorithm \"%.32s\" is not supported; there are SHA-1 and SHA-256",
                    name);
}

const char *zab_digest_hash_name(zab_digest_hash hash)
{
    return hashes[hash].names[0];
}

zab_digest_hash zab_digest_hash_of(zab_bytes id)
{
    zab_bytes text;
    (void)zab_split_at_colon(id, &text);
    bool is_padded = text.size > 0 && ((const char *)text.data)[text.size - 1] == '=';
    zab_digest_hash hash = 0;
    while (hash < ZAB_DIGEST_HASHES &&
           !(is_padded && text.size == (hashes[hash].size + 2) / 3 * 4)) {
        hash++;
    }
    return hash;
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

int zab_put_digest_id(zab_buf *out, zab_digest_hash hash, zab_bytes credential)
{
    zab_bytes password;
    zab_bytes user = zab_split_at_colon(credential, &password);
    if (user.size > ZAB_USER_MAX) {
        return ZAB_ETOOBIG;
    }
    if (memchr(user.data, '\0', user.size) != NULL) {
        return ZAB_EAUTHFAILED;
    }
    uint8_t digest[ZAB_SHA256_SIZE];
    if (hash == ZAB_DIGEST_SHA1) {
        zab_sha1(credential, digest);
    } else {
        zab_hasher state = zab_sha256_start();
        zab_hasher_add(&state, user.data, credential.size);
        zab_hasher_finish(&state, digest);
    }
    zab_put_raw(out, user.data, user.size);
    zab_put_u8(out, ':');
    put_base64(out, digest, hashes[hash].size);
    return ZAB_OK;
}

int zab_digest_id(const char *credential, const char *algorithm, char id[ZAB_DIGEST_ID_MAX],
                  zab_reason *why)
{
    if (credential == NULL || id == NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL, "`credential` or `id` is NULL");
    }
    zab_digest_hash hash;
    int error = zab_digest_hash_find(algorithm, &hash, why);
    if (error != ZAB_OK) {
        return error;
    }
    zab_buf out = zab_buf_over(id, ZAB_DIGEST_ID_MAX);
    if (zab_put_digest_id(&out, hash, (zab_bytes){credential, strlen(credential)}) != ZAB_OK) {
        return ZAB_FAIL(why, ZAB_ETOOBIG, "the user's name is over %d bytes", ZAB_USER_MAX);
    }
    zab_put_u8(&out, '\0');
    return ZAB_OK;
}
