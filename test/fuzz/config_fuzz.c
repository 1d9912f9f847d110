/* zoo.cfg, then after a NUL every file that it names, such as myid; and the member list that
 * results. zabd's files are built with these functions in place of libc's, so no real file is
 * read. */
#include "examples/tls/tls.h"
#include "examples/zabd/config.h"
#include "net/peer/members.h"
#include "test/fuzz/fuzz.h"

#include <errno.h>
#include <stdio.h>

FILE *fuzz_fopen(const char *path, const char *mode);
int fuzz_access(const char *path, int mode);
char *fuzz_realpath(const char *path, char *real);

static zab_buf files[2];

FILE *fuzz_fopen(const char *path, const char *mode)
{
    zab_buf *file = &files[strcmp(path, "zoo.cfg") != 0];
    errno = ENOENT;
    return file->size > 0 ? fmemopen(file->data, file->size, mode) : NULL;
}

int fuzz_access(const char *path, int mode)
{
    (void)mode;
    errno = ENOENT;
    return strstr(path, "version-2") == NULL && strstr(path, "absent") == NULL ? 0 : -1;
}

char *fuzz_realpath(const char *path, char *real)
{
    (void)path, (void)real;
    return NULL;
}

/* These stand in for a build with TLS, so that its keys are read too. */
const bool tls_is_built = true;

bool tls_open(const tls_settings *settings, zab_wrapper *wrapper, zab_reason *why)
{
    (void)wrapper, (void)why;
    fuzz_require(settings->key_store != NULL, "a server has no key store");
    fuzz_require(settings->trust_store != NULL || settings->client_auth == TLS_NONE,
                 "clients are judged with no trust store");
    return true;
}

void tls_close(zab_wrapper *wrapper)
{
    (void)wrapper;
}

static void count_errors(void *errors, zab_log_level level, const char *line)
{
    (void)line;
    *(size_t *)errors += level == ZAB_LOG_ERROR;
}

static bool parse_members(const char *text)
{
    static zab_members members;
    static zab_endpoint endpoints[ZAB_MEMBERS_MAX];
    zab_reason why;
    if (zab_members_parse(text, &members, &why) != ZAB_OK ||
        zab_members_endpoints(&members, endpoints, &why) != ZAB_OK) {
        return false;
    }
    (void)zab_host_is_loopback(endpoints[0].host);
    return true;
}

void fuzz_one(zab_reader *input)
{
    static config loaded;
    for (size_t i = 0; i < ZAB_COUNT_OF(files); i++) {
        const uint8_t *end = i == 0 && input->left > 0 ? memrchr(input->at, 0, input->left) : NULL;
        zab_bytes bytes = zab_get_raw(input, end != NULL ? (size_t)(end - input->at) : input->left);
        zab_get_u8(input);
        files[i].env = &fuzz_env;
        zab_put_raw(&files[i], bytes.data, bytes.size);
    }
    size_t errors = 0;
    const zab_env env = {.size = sizeof env, .log = count_errors, .arg = &errors};
    bool ok = config_load(&loaded, "zoo.cfg", 0, &env);
    fuzz_require(ok == (errors == 0), "the verdict and the errors disagree");
    fuzz_require(!ok || loaded.node.members == NULL || parse_members(loaded.node.members),
                 "the check passes members that the library refuses");
    config_free(&loaded);
    zab_put_u8(&files[1], '\0');
    if (!files[1].failed) {
        (void)parse_members((const char *)files[1].data);
    }
    zab_buf_free(&files[0]);
    zab_buf_free(&files[1]);
}

void fuzz_make_seeds(void)
{
    static const char *const seeds[][2] = {
        {"\xef\xbb\xbf# note\r\ndataDir = /d\\u0061ta\\\n  /x\r\nclientPort:2181\ntickTime 500\n"
         "minSessionTimeout=900\nmaxClientCnxns=0\nsnapSizeLimitInKb=64\nsslQuorum=false\n",
         "1=a:1, 2=[::1]:2/observer"},
        {"dataDir=/d\ninitLimit=5\nserver.1=127.0.0.1:2888:3888;2181\nquorumListenOnAllIPs=false\n"
         "server.2=[::1]:2889:3889:observer;[::1]:2182\nserver.3=localhost:2890:participant\n",
         "2\n"},
        {"dataDir=/d\nclientPortAddress=0.0.0.0\npeerSecretFile=/s\notherPeerSecretFile=/t\n"
         "peerTimeout=200\nfoundWithMajority=true\nserver.1=a.example:1:2\nserver.2=b.example:1:"
         "2\n",
         "00000000000000001\n"},
        {"dataDir=/d\nobserverSecretFile=/s\notherObserverSecretFile=/"
         "t\nserver.1=localhost:1:2:observer\n"
         "server.2=localhost:3:4\n",
         "00000000000000001\n"},
        {"dataDir=/d\nsecureClientPort=2281\nsecureClientPortAddress=[::]\nssl.clientAuth=want\n"
         "ssl.keyStore.location=k\nssl.keyStore.type=PEM\nssl.keyStore.passwordPath=p\n"
         "ssl.trustStore.location=t\nssl.enabledProtocols=TLSv1.2, TLSv1.3\nsslQuorum=true\n"
         "ssl.quorum.protocol=TLSv1.2\nclient.portUnification=true\n"
         "X509AuthenticationProvider.superUser=CN=a\n",
         "password\n"},
        {"dataDir=/absent/d\ndynamicConfigFile=z.1f\nzookeeper.jute.maxbuffer=0xfffff\ntikTime=5\n"
         "4lw.commands.whitelist=ruok, what,*\nstandaloneEnabled=false\npeerType=observer\n"
         "DigestAuthenticationProvider.superDigest=a:012345678901234567890123456=\n",
         "server.1=localhost:1:2;3\n"},
        {"dataDir=/d\njava.security.auth.login.config=file:///j\nsuperUser.1=a\naudit.enable=true\n"
         "enforce.auth.enabled=true\nenforce.auth.schemes=sasl,digest\nsasl.serverconfig=Server\n"
         "DigestAuthenticationProvider.digestAlg=SHA-256\n"
         "SASLAuthenticationProvider.superPassword=p\n",
         "// a\r\nC { Krb5 optional a=b }\n/* b */ Server { M required\n"
         "user_a=\"\\\"\\351\\t\" \"user_super\"=p; };"},
    };
    zab_buf seed = {.env = &fuzz_env};
    for (size_t i = 0; i < ZAB_COUNT_OF(seeds); i++) {
        zab_put_raw(&seed, seeds[i][0], strlen(seeds[i][0]) + 1);
        zab_put_raw(&seed, seeds[i][1], strlen(seeds[i][1]));
        fuzz_seed(&seed);
    }
}
