/* ChaCha20-Poly1305 and HKDF, against the vectors of RFC 8439 and RFC 5869, and against OpenSSL.
 * Most tests run twice: with the processor's vector instructions, and then without. */
#include "test/unit/test.h"
#include "zab/base/aead.h"
#include "zab/base/env.h"
#include "zab/base/hkdf.h"
#include "zab/base/poly1305.h"
#include "zab/base/prng.h"

#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <stdlib.h>
#include <string.h>

#define ZEROS "00000000000000000000000000000000"
#define ONES "ffffffffffffffffffffffffffffffff"
#define SMALL(byte) byte "000000000000000000000000000000"

enum { TEXT_MAX = 20000, TAG = ZAB_AEAD_TAG_SIZE };

typedef struct octets {
    uint8_t data[300];
    size_t size;
} octets;

static octets from_hex(const char *hex)
{
    octets out = {.size = strlen(hex) / 2};
    for (size_t i = 0; i < out.size; i++) {
        char pair[] = {hex[2 * i], hex[2 * i + 1], '\0'};
        out.data[i] = (uint8_t)strtoul(pair, NULL, 16);
    }
    return out;
}

static zab_bytes bytes_of(const octets *given)
{
    return (zab_bytes){given->data, given->size};
}

static void fill(zab_prng *prng, uint8_t *out, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        out[i] = (uint8_t)zab_prng_next(prng);
    }
}

/* Sections 2.8.2 and A.5. */
static const struct {
    const char *key, *nonce, *associated, *text, *sealed;
} sealings[] = {
    {"808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9f", "070000004041424344454647",
     "50515253c0c1c2c3c4c5c6c7",
     "Ladies and Gentlemen of the class of '99: If I could offer you only one tip for the future, "
     "sunscreen would be it.",
     "d31a8d34648e60db7b86afbc53ef7ec2a4aded51296e08fea9e2b5a736ee62d6"
     "3dbea45e8ca9671282fafb69da92728b1a71de0a9e060b2905d6a5b67ecd3b36"
     "92ddbd7f2d778b8c9803aee328091b58fab324e4fad675945585808b4831d7bc"
     "3ff4def08e4b7a9de576d26586cec64b6116"
     "1ae10b594f09e26a7e902ecbd0600691"},
    {"1c9240a5eb55d38af333888604f6b5f0473917c1402b80099dca5cbc207075c0", "000000000102030405060708",
     "f33388860000000000004e91",
     "Internet-Drafts are draft documents valid for a maximum of six months and may be updated, "
     "replaced, or obsoleted by other documents at any time. It is inappropriate to use "
     "Internet-Drafts as reference material or to cite them other than as /\xe2\x80\x9cwork in "
     "progress./\xe2\x80\x9d",
     "64a0861575861af460f062c79be643bd5e805cfd345cf389f108670ac76c8cb2"
     "4c6cfc18755d43eea09ee94e382d26b0bdb7b73c321b0100d4f03b7f355894cf"
     "332f830e710b97ce98c8a84abd0b948114ad176e008d33bd60f982b1ff37c855"
     "9797a06ef4f0ef61c186324e2b3506383606907b6a7c02b0f9f6157b53c867e4"
     "b9166c767b804d46a59b5216cde7a4e99040c5a40433225ee282a1b0a06c523e"
     "af4534d7f83fa1155b0047718cbc546a0d072b04b3564eea1b422273f548271a"
     "0bb2316053fa76991955ebd63159434ecebb4e466dae5a1073a6727627097a10"
     "49e617d91d361094fa68f0ff77987130305beaba2eda04df997b714d6c6f2c29"
     "a6ad5cb4022b02709b"
     "eead9d67890cbb22392336fea1851f38"}};

TEST_EACH(sealing_matches_the_rfc_and_any_flipped_bit_is_refused, 0, 2 * ZAB_COUNT_OF(sealings))
{
    zab_aead_key key = {.portable = _i % 2};
    memcpy(key.bytes, from_hex(sealings[_i / 2].key).data, sizeof key.bytes);
    octets nonce = from_hex(sealings[_i / 2].nonce);
    octets associated = from_hex(sealings[_i / 2].associated);
    octets sealed = from_hex(sealings[_i / 2].sealed);
    zab_bytes text = {sealings[_i / 2].text, strlen(sealings[_i / 2].text)};
    uint8_t out[sizeof sealed.data];
    zab_aead_seal(&key, nonce.data, bytes_of(&associated), text, out);
    ck_assert_mem_eq(out, sealed.data, sealed.size);
    octets *inputs[] = {&nonce, &associated, &sealed};
    for (size_t i = 0; i < ZAB_COUNT_OF(inputs); i++) {
        for (size_t bit = 0; bit < 8 * inputs[i]->size; bit++) {
            inputs[i]->data[bit / 8] ^= (uint8_t)(1 << bit % 8);
            ck_assert(
                !zab_aead_open(&key, nonce.data, bytes_of(&associated), bytes_of(&sealed), out));
            inputs[i]->data[bit / 8] ^= (uint8_t)(1 << bit % 8);
        }
    }
    ck_assert(
        !zab_aead_open(&key, nonce.data, bytes_of(&associated), (zab_bytes){out, TAG - 1}, out));
    ck_assert_mem_eq(out, sealed.data, sealed.size);
    ck_assert(zab_aead_open(&key, nonce.data, bytes_of(&associated), bytes_of(&sealed), out));
    ck_assert_mem_eq(out, text.data, text.size);
}

static void make_mac(const uint8_t *key, zab_bytes data, bool avx2, uint8_t tag[TAG])
{
    zab_poly1305 mac;
    zab_poly1305_start(&mac, key, avx2);
    zab_poly1305_add_padded(&mac, data.data, data.size);
    zab_poly1305_finish(&mac, tag);
}

/* Section A.3, vectors 5 to 11: the key, the data and the tag. They try the edges of the carries.
 */
static const char *const edges[][3] = {
    {SMALL("02") ZEROS, ONES, SMALL("03")},
    {SMALL("02") ONES, SMALL("02"), SMALL("03")},
    {SMALL("01") ZEROS, ONES "f0ffffffffffffffffffffffffffffff" SMALL("11"), SMALL("05")},
    {SMALL("01") ZEROS, ONES "fbfefefefefefefefefefefefefefefe01010101010101010101010101010101",
     ZEROS},
    {SMALL("02") ZEROS, "fdffffffffffffffffffffffffffffff", "faffffffffffffffffffffffffffffff"},
    {"01000000000000000400000000000000" ZEROS,
     "e33594d7505e43b900000000000000003394d7505e4379cd0100000000000000" ZEROS SMALL("01"),
     "14000000000000005500000000000000"},
    {"01000000000000000400000000000000" ZEROS,
     "e33594d7505e43b900000000000000003394d7505e4379cd0100000000000000" ZEROS, SMALL("13")}};

TEST_EACH(poly1305_matches_the_rfc_at_its_edges, 0, ZAB_COUNT_OF(edges))
{
    octets data = from_hex(edges[_i][1]);
    uint8_t tag[TAG];
    make_mac(from_hex(edges[_i][0]).data, bytes_of(&data), false, tag);
    ck_assert_mem_eq(tag, from_hex(edges[_i][2]).data, TAG);
}

/* Random bytes never come near the bounds of the limbs, so most bytes here are all ones or zeros.
 */
TEST_EACH(poly1305_matches_openssl_on_extreme_inputs, 0, 2)
{
    bool avx2 = _i == 0 && zab_aead_has_avx2();
    zab_prng prng = {1};
    for (size_t round = 0; round < 3000; round++) {
        uint8_t input[ZAB_POLY1305_KEY_SIZE + 40 * ZAB_POLY1305_BLOCK];
        uint8_t *data = input + ZAB_POLY1305_KEY_SIZE;
        size_t size = (1 + round % 40) * ZAB_POLY1305_BLOCK;
        memset(input, round % 3 == 2 ? 0 : 0xff, sizeof input);
        for (size_t changes = round / 120; changes > 0; changes--) {
            fill(&prng, input + zab_prng_below(&prng, ZAB_POLY1305_KEY_SIZE + size), 1);
        }
        uint8_t tag[TAG];
        uint8_t expected[TAG];
        make_mac(input, (zab_bytes){data, size}, avx2, tag);
        ck_assert_ptr_nonnull(EVP_Q_mac(NULL, "POLY1305", NULL, NULL, NULL, input,
                                        ZAB_POLY1305_KEY_SIZE, data, size, expected, TAG, NULL));
        ck_assert_mem_eq(tag, expected, TAG);
    }
}

static void seal_with_openssl(const zab_aead_key *key, const uint8_t *nonce, zab_bytes associated,
                              zab_bytes text, uint8_t *sealed)
{
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    int size;
    ck_assert(EVP_EncryptInit(context, EVP_chacha20_poly1305(), key->bytes, nonce) &&
              EVP_EncryptUpdate(context, NULL, &size, associated.data, (int)associated.size) &&
              EVP_EncryptUpdate(context, sealed, &size, text.data, (int)text.size) &&
              EVP_EncryptFinal(context, sealed + size, &size) &&
              EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, TAG, sealed + text.size));
    EVP_CIPHER_CTX_free(context);
}

/* Every size up to a few batches, then larger ones, at any alignment and opened with any overlap.
 */
TEST_EACH(sealing_matches_openssl_on_random_inputs, 0, 2)
{
    enum { EVERY_SIZE = 1600, SHIFT_MAX = 40 };
    static uint8_t text[TEXT_MAX];
    static uint8_t expected[TEXT_MAX + TAG];
    static uint8_t memory[SHIFT_MAX + TEXT_MAX + TAG];
    zab_prng prng = {2};
    for (size_t round = 0; round < EVERY_SIZE + 200; round++) {
        size_t size = round < EVERY_SIZE ? round : zab_prng_below(&prng, TEXT_MAX);
        zab_aead_key key = {.portable = _i};
        uint8_t nonce[ZAB_AEAD_NONCE_SIZE];
        octets associated = {.size = zab_prng_below(&prng, sizeof associated.data)};
        fill(&prng, key.bytes, sizeof key.bytes);
        fill(&prng, nonce, sizeof nonce);
        fill(&prng, associated.data, associated.size);
        fill(&prng, text, size);
        uint8_t *sealed = memory + zab_prng_below(&prng, SHIFT_MAX);
        zab_aead_seal(&key, nonce, bytes_of(&associated), (zab_bytes){text, size}, sealed);
        seal_with_openssl(&key, nonce, bytes_of(&associated), (zab_bytes){text, size}, expected);
        ck_assert(memcmp(sealed, expected, size + TAG) == 0);
        ck_assert(zab_aead_open(&key, nonce, bytes_of(&associated), (zab_bytes){sealed, size + TAG},
                                memory));
        ck_assert(memcmp(memory, text, size) == 0);
    }
}

static void derive(zab_bytes salt, zab_bytes secret, zab_bytes info, uint8_t out[ZAB_SHA256_SIZE])
{
    zab_hmac_key key;
    zab_hkdf_extract(salt, secret, &key);
    zab_hkdf_expand(&key, info, out);
}

/* The first 32 bytes of test case 1. */
TEST(hkdf_matches_the_rfc)
{
    octets salt = from_hex("000102030405060708090a0b0c");
    octets secret = from_hex("0b0b0b0b0b0b0b0b0b0b0b0b0b0b0b0b0b0b0b0b0b0b");
    octets info = from_hex("f0f1f2f3f4f5f6f7f8f9");
    octets expected = from_hex("3cb25f25faacd57a90434f64d0362f2a2d2d0a90cf1a5a4c5db02d56ecc4c5bf");
    uint8_t out[ZAB_SHA256_SIZE];
    derive(bytes_of(&salt), bytes_of(&secret), bytes_of(&info), out);
    ck_assert_mem_eq(out, expected.data, sizeof out);
}

TEST(hkdf_matches_openssl_on_random_inputs)
{
    zab_prng prng = {3};
    for (int round = 0; round < 300; round++) {
        octets in[3];
        for (size_t i = 0; i < ZAB_COUNT_OF(in); i++) {
            in[i].size = 1 + zab_prng_below(&prng, ZAB_HKDF_INFO_MAX);
            fill(&prng, in[i].data, in[i].size);
        }
        uint8_t out[ZAB_SHA256_SIZE];
        uint8_t expected[ZAB_SHA256_SIZE];
        size_t size = sizeof expected;
        derive(bytes_of(&in[0]), bytes_of(&in[1]), bytes_of(&in[2]), out);
        EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_id(EVP_PKEY_HKDF, NULL);
        ck_assert(EVP_PKEY_derive_init(context) > 0 &&
                  EVP_PKEY_CTX_set_hkdf_md(context, EVP_sha256()) > 0 &&
                  EVP_PKEY_CTX_set1_hkdf_salt(context, in[0].data, (int)in[0].size) > 0 &&
                  EVP_PKEY_CTX_set1_hkdf_key(context, in[1].data, (int)in[1].size) > 0 &&
                  EVP_PKEY_CTX_add1_hkdf_info(context, in[2].data, (int)in[2].size) > 0 &&
                  EVP_PKEY_derive(context, expected, &size) > 0);
        EVP_PKEY_CTX_free(context);
        ck_assert_mem_eq(out, expected, sizeof out);
    }
}
