/* The vectors are those of FIPS 180-2 and RFC 4231. */
#include "test/unit/test.h"
#include "zab/base/sha256.h"

#include <stdio.h>

static void assert_digest(const uint8_t digest[ZAB_SHA256_SIZE], const char *expected)
{
    char hex[2 * ZAB_SHA256_SIZE + 1];
    for (size_t i = 0; i < ZAB_SHA256_SIZE; i++) {
        (void)snprintf(hex + 2 * i, 3, "%02x", digest[i]);
    }
    ck_assert_str_eq(hex, expected);
}

static void assert_hash(const char *text, int repeats, const char *expected)
{
    zab_hasher hash = zab_sha256_start();
    for (int i = 0; i < repeats; i++) {
        zab_hasher_add(&hash, text, strlen(text));
    }
    uint8_t digest[ZAB_SHA256_SIZE];
    zab_hasher_finish(&hash, digest);
    assert_digest(digest, expected);
}

static void assert_mac(const void *secret, size_t size, const char *text, const char *expected)
{
    zab_hmac_key key;
    zab_hmac_key_init(&key, secret, size);
    uint8_t mac[ZAB_SHA256_SIZE];
    zab_hmac(&key, text, strlen(text), mac);
    assert_digest(mac, expected);
}

TEST(sha256_matches_the_published_vectors)
{
    assert_hash("", 1, "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
    assert_hash("abc", 1, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    assert_hash("abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq", 1,
                "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1");
    assert_hash("a", 1000000, "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0");
}

TEST(hmac_matches_the_published_vectors)
{
    uint8_t secret[131];
    assert_mac(memset(secret, 0x0b, 20), 20, "Hi There",
               "b0344c61d8db38535ca8afceaf0bf12b881dc200c9833da726e9376c2e32cff7");
    assert_mac("Jefe", 4, "what do ya want for nothing?",
               "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
    assert_mac(memset(secret, 0xaa, 131), 131,
               "Test Using Larger Than Block-Size Key - Hash Key First",
               "60e431591ee0b67f0d8a26aacbf5b77f8e0bc6213728c5140546040f0ee37f54");
}

TEST_EACH(any_differing_byte_makes_macs_unequal, 0, ZAB_SHA256_SIZE)
{
    uint8_t zeros[ZAB_SHA256_SIZE] = {0};
    uint8_t other[ZAB_SHA256_SIZE] = {0};
    ck_assert(zab_hmac_equal(zeros, other));
    other[_i] = 1;
    ck_assert(!zab_hmac_equal(zeros, other));
}
