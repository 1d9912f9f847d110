/* MD5 against the vectors of RFC 1321, and DIGEST-MD5 against an exchange with ZooKeeper. */
#include "test/unit/test.h"
#include "tree/session/path.h"
#include "tree/session/sasl.h"
#include "zab/base/md5.h"

#include <stdio.h>

#define FIXED "realm=\"zk-sasl-md5\",digest-uri=\"zookeeper/zk-sasl-md5\","
#define BOB "username=\"bob\",cnonce=\"xyz\","
#define FRESH "nonce=\"abc\",nc=00000001,"
#define RESPONSE "response=5b8c6ce6c3d7f87cca33bf00dde2324c"

static const char *const hashes[][2] = {
    {"", "d41d8cd98f00b204e9800998ecf8427e"},
    {"abc", "900150983cd24fb0d6963f7d28e17f72"},
    {"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789",
     "d174ab98d277d9f5a5611c2c9f419d9f"},
    {"12345678901234567890123456789012345678901234567890123456789012345678901234567890",
     "57edf4a22be3c955ac49da2e2107b67a"}};

TEST_EACH(md5_gives_the_known_hashes, 0, ZAB_COUNT_OF(hashes))
{
    uint8_t digest[ZAB_MD5_SIZE];
    char text[2 * ZAB_MD5_SIZE + 1];
    zab_hasher hash = zab_md5_start();
    zab_hasher_add(&hash, hashes[_i][0], strlen(hashes[_i][0]));
    zab_hasher_finish(&hash, digest);
    for (size_t i = 0; i < sizeof digest; i++) {
        snprintf(text + 2 * i, 3, "%02x", digest[i]);
    }
    ck_assert_str_eq(text, hashes[_i][1]);
}

static const char *const responses[][2] = {
    {FIXED BOB FRESH "qop=auth," RESPONSE, "rspauth=759fc7812cb3c3e63c8b82502b0d2393"},
    {" UserName = \"b\\ob\" ,, cnonce=xyz,maxbuf=1," FIXED FRESH RESPONSE,
     "rspauth=759fc7812cb3c3e63c8b82502b0d2393"},
    {FIXED BOB FRESH "authzid=\"bob\",response=09ddb04f405e55afd5bc9aec3c60c101",
     "rspauth=d7bf3195a1f3ab89df2fd757d39f0023"},
    {FIXED BOB FRESH "authzid=\"bob\"," RESPONSE, ""},
    {FIXED BOB FRESH "response=", ""},
    {FIXED BOB FRESH, ""},
    {FIXED BOB FRESH RESPONSE "0", ""},
    {FIXED BOB FRESH "qop=auth-conf," RESPONSE, ""},
    {FIXED BOB FRESH RESPONSE ",username=\"super\"", ""},
    {FIXED BOB "nonce=\"abd\",nc=00000001," RESPONSE, ""},
    {FIXED BOB "nonce=\"abc\",nc=00000002," RESPONSE, ""},
    {"realm=\"zk-sasl-md5\",digest-uri=\"zookeeper/other\"," BOB FRESH RESPONSE, ""},
    {FIXED FRESH RESPONSE, ""},
    {FIXED BOB FRESH RESPONSE ",a=\"b\\", ""}};

TEST_EACH(only_a_right_response_is_confirmed, 0, ZAB_COUNT_OF(responses))
{
    static zab_sasl_token token;
    char confirmation[64] = "";
    zab_buf out = zab_buf_over(confirmation, sizeof confirmation);
    bool passes = zab_sasl_parse(zab_text(responses[_i][0]), &token) &&
                  zab_sasl_is_response(&token, "abc") && zab_sasl_verify(&token, "pw", &out);
    ck_assert_int_eq(passes, responses[_i][1][0] != '\0');
    ck_assert_str_eq(confirmation, responses[_i][1]);
}

TEST(a_client_responds_and_checks_the_server)
{
    char response[512] = "";
    char expected[ZAB_SASL_PROOF_SIZE + 1];
    zab_buf out = zab_buf_over(response, sizeof response - 1);
    ck_assert(zab_sasl_respond(zab_text("realm=\"zk-sasl-md5\",nonce=\"abc\",charset=utf-8"),
                               zab_text("bob:pw"), "xyz", &out, expected));
    ck_assert_ptr_nonnull(strstr(response, RESPONSE));
    ck_assert(zab_sasl_is_confirmation(zab_text(responses[0][1]), expected));
    ck_assert(!zab_sasl_is_confirmation(zab_text(responses[2][1]), expected));
    ck_assert(!zab_sasl_is_confirmation(zab_text("rspauth="), expected));
    ck_assert(!zab_sasl_respond(zab_text("nonce=a,qop=\"auth-conf\""), zab_text("bob:pw"), "xyz",
                                &out, expected));
}
