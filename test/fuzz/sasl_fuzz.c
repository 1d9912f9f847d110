/* A token of DIGEST-MD5, as either side reads it. And whatever user and password the input holds,
 * the server must accept the client's response with that password, and with no other. */
#include "test/fuzz/fuzz.h"
#include "tree/session/path.h"
#include "tree/session/sasl.h"

#define CHALLENGE "realm=\"zk-sasl-md5\",nonce=\"abc\",charset=utf-8,algorithm=md5-sess"

static void exchange(const char *credential)
{
    static zab_sasl_token token;
    const char *colon = strchr(credential, ':');
    char expected[ZAB_SASL_PROOF_SIZE + 1];
    zab_buf out = {.env = &fuzz_env};
    if (colon != NULL &&
        zab_sasl_respond(zab_text(CHALLENGE), zab_text(credential), "xyz", &out, expected)) {
        fuzz_require(zab_sasl_parse(zab_buf_bytes(&out), &token) &&
                         zab_sasl_is_response(&token, "abc"),
                     "a response cannot be read");
        zab_buf_rewind(&out, 0);
        fuzz_require(!zab_sasl_verify(&token, colon, &out), "a wrong password passes");
        fuzz_require(zab_sasl_verify(&token, colon + 1, &out) &&
                         zab_sasl_is_confirmation(zab_buf_bytes(&out), expected),
                     "the right password fails");
    }
    zab_buf_free(&out);
}

void fuzz_one(zab_reader *input)
{
    static zab_sasl_token token;
    zab_bytes bytes = zab_get_raw(input, input->left);
    char expected[ZAB_SASL_PROOF_SIZE + 1] = "";
    zab_buf out = {.env = &fuzz_env};
    if (zab_sasl_parse(bytes, &token) && zab_sasl_is_response(&token, "abc")) {
        (void)zab_sasl_verify(&token, "pw", &out);
    }
    (void)zab_sasl_respond(bytes, zab_text("bob:pw"), "xyz", &out, expected);
    (void)zab_sasl_is_confirmation(bytes, expected);
    zab_buf_rewind(&out, 0);
    zab_put_raw(&out, bytes.data, bytes.size);
    zab_put_u8(&out, '\0');
    exchange((const char *)out.data);
    zab_buf_free(&out);
}

void fuzz_make_seeds(void)
{
    static const char *const seeds[] = {
        CHALLENGE ",qop=\"auth-int, auth\"", "rspauth=759fc7812cb3c3e63c8b82502b0d2393",
        "b\"\\\xc3\xa9:p\xc3\xa9:\xe2\x82\xac",
        "username=\"b\\ob\", realm = \"zk-sasl-md5\",nonce=\"abc\",nc=00000001,cnonce=\"xyz\","
        "digest-uri=\"zookeeper/zk-sasl-md5\",maxbuf=65536,qop=auth,authzid=\"bob\","
        "response=09ddb04f405e55afd5bc9aec3c60c101"};
    zab_buf seed = {.env = &fuzz_env};
    for (size_t i = 0; i < ZAB_COUNT_OF(seeds); i++) {
        zab_put_raw(&seed, seeds[i], strlen(seeds[i]));
        fuzz_seed(&seed);
    }
}
