/* zoo.cfg and myid. Each test runs in a folder of its own. */
#include "examples/zabd/config.h"
#include "net/peer/members.h"
#include "net/zookeeper/wire/reconfig.h"
#include "test/unit/test.h"
#include "tree/session/path.h"
#include "zab/base/env.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCAL "dataDir=.\nserver.1=127.0.0.1:2888:3888\nserver.2=localhost:2889:3889\n"
#define REMOTE "dataDir=.\nserver.1=a.example:2888:3888\nserver.2=b.example:2888:3888\n"
#define ALONE "clientPortAddress=::1\n"
#define PLACEHOLDER "put the id of this server here (1-255)\n"
#define PROMETHEUS                                                                                 \
    "metricsProvider.className=org.apache.zookeeper.metrics.prometheus."                           \
    "PrometheusMetricsProvider\n"
#define HASH "0123456789abcdefghijklmnopq="

static char folder[] = "/tmp/zabd_config_XXXXXX";
static config loaded;
static char errors[4096];
static char notices[4096];

static void write_bytes(const char *path, const char *bytes, size_t size)
{
    FILE *file = fopen(path, "w");
    ck_assert_ptr_nonnull(file);
    ck_assert_uint_eq(fwrite(bytes, 1, size, file), size);
    fclose(file);
}

static void write_text(const char *path, const char *text)
{
    write_bytes(path, text, strlen(text));
}

static void set_up(void)
{
    memset(strrchr(folder, '_') + 1, 'X', 6);
    ck_assert_ptr_nonnull(mkdtemp(folder));
    ck_assert_int_eq(chdir(folder), 0);
    umask(077);
    write_text("myid", "2\n");
    write_text("secret", "0123456789abcdef\r\n");
    write_text("other", "fedcba9876543210");
    write_text("short", "0123456789abcde\n");
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static void tear_down(void)
{
    config_free(&loaded);
    loaded = (config){0};
    ck_assert_int_eq(nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
}

static void note(void *arg, zab_log_level level, const char *line)
{
    (void)arg;
    char *text = level == ZAB_LOG_ERROR ? errors : notices;
    snprintf(text + strlen(text), sizeof notices - strlen(text), "%s\n", line);
}

static bool load_file(const char *path)
{
    static const zab_env env = {.size = sizeof env, .log = note};
    config_free(&loaded);
    notices[0] = errors[0] = '\0';
    return config_load(&loaded, path, 0, &env);
}

static bool load(const char *text)
{
    write_text("zoo.cfg", text);
    return load_file("zoo.cfg");
}

#define assert_loads(file) ck_assert_msg(load(file), "%s", errors)
#define assert_has(text, part) ck_assert_msg(strstr(text, part) != NULL, "got: %s", text)

TEST(no_file_means_standalone_on_loopback)
{
    ck_assert(load_file(NULL));
    ck_assert_str_eq(loaded.node.folder, "zabd-data");
    ck_assert_ptr_null(loaded.node.members);
    ck_assert_str_eq(loaded.listener.host, "127.0.0.1");
    ck_assert_uint_eq(loaded.listener.port, 2181);
}

TEST(a_stock_file_loads_with_notices)
{
    assert_loads("tickTime=2000\ninitLimit=10\nsyncLimit=5\ndataDir=d\ndataLogDir=/l\n"
                 "clientPort=1\nclientPort=2182\nsslQuorum=false\n");
    ck_assert_uint_eq(loaded.node.id, 1);
    ck_assert_str_eq(loaded.listener.host, "127.0.0.1");
    ck_assert_uint_eq(loaded.listener.port, 2182);
    ck_assert_uint_eq(loaded.listener.session_timeout_min_ms, 4000);
    ck_assert_uint_eq(loaded.listener.session_timeout_max_ms, 40000);
    ck_assert_uint_eq(loaded.listener.address_connections_max, 60);
    ck_assert_str_eq(notices, "zoo.cfg:5: dataLogDir is not used: all data is in d\n"
                              "zoo.cfg:7: clientPort replaces line 6\n"
                              "zoo.cfg: only clients on this machine can connect; for others, add "
                              "the line clientPortAddress=0.0.0.0\n"
                              "zoo.cfg: ignoring keys that have no meaning for zabd: initLimit, "
                              "syncLimit, sslQuorum\n");
}

static const char *const spellings[] = {
    "dataDir=a b/é\nclientPort=7",
    "\ufeffdataDir=a b/é\r\nclientPort=7\r\n",
    "dataDir=a b/é\rclientPort=7\r",
    "\n  # note \\\n! note\n\tdataDir = a b/é \t\n\n clientPort : 7 \n",
    "dataDir a\\ b/\\u00e9\nclientPort\t7\n",
    "DATADIR=a \\\r\n    b/\\\n é\nclient\\\n  port=\\u0037\\",
};

TEST_EACH(every_spelling_reads_the_same, 0, ZAB_COUNT_OF(spellings))
{
    assert_loads(spellings[_i]);
    ck_assert_str_eq(loaded.node.folder, "a b/é");
    ck_assert_uint_eq(loaded.listener.port, 7);
    assert_has(notices, "only clients on this machine");
    ck_assert_str_eq(strchr(notices, '\n'), "\n");
}

TEST(an_observer_needs_only_its_own_secret)
{
    assert_loads(
        "dataDir=.\nserver.1=a.example:1\nserver.2=b.example:1:observer\nclientPortAddress=::\n"
        "observerSecretFile=secret\notherObserverSecretFile=other\n");
    ck_assert_str_eq(loaded.node.observer_secret, "0123456789abcdef");
    ck_assert_str_eq(loaded.node.other_observer_secret, "fedcba9876543210");
    ck_assert_ptr_null(loaded.node.secret);
}

static const struct {
    mode_t file, folder;
    const char *error, *notice;
} modes[] = {
    {0660, 0775, "", ""},
    {0600, 01777, "", ""},
    {0604, 0700, "", "link: anyone can read this secret file; run chmod o-r on it\n"},
    {0602, 0700, "link: anyone can write this secret file; run chmod o-rw on it\n", ""},
    {0600, 0777, "link: anyone can replace this secret file; run chmod o-w on its folder\n", ""}};

TEST_EACH(the_permissions_of_a_secret_file_are_judged, 0, ZAB_COUNT_OF(modes))
{
    ck_assert(chmod("secret", modes[_i].file) == 0 && chmod(".", modes[_i].folder) == 0);
    ck_assert_int_eq(symlink("secret", "link"), 0);
    write_text("zoo.cfg", LOCAL "peerSecretFile=link\n");
    ck_assert(load_file("zoo.cfg") == (modes[_i].error[0] == '\0'));
    ck_assert_str_eq(errors, modes[_i].error);
    ck_assert_str_eq(notices, modes[_i].notice);
}

TEST(every_key_reaches_its_option)
{
    assert_loads(
        "dataDir=.\nserver.1=a.example:1:2:participant;2181\n"
        "server.2=[2001:db8::1]:3:4;[::]:2182\nserver.30 = c.example:5:6:Observer\n"
        "server.4=d.example:7\nquorumListenOnAllIPs=true\nminSessionTimeout=300\n"
        "maxSessionTimeout=-1\nmaxClientCnxns=0\nmaxCnxns=9\nsnapCount=9999999\nsnapSizeLimitInKb="
        "4194304\n"
        "peerSecretFile=secret\notherPeerSecretFile=other\npeerTimeout=250\n"
        "foundWithMajority=yes\nreconfigEnabled=true\njoinEnsemble=true\nreadLease=20\n"
        "treeSizeLimitInKb=8388608\nleaderPriority=7\ncacheMaxLease=30000\n"
        "watchHistoryInKb=3\nmetricsProvider.httpPort=7000\nmetricsProvider.httpHost=[::1]\n");
    ck_assert(loaded.listener.allow_reconfig && loaded.node.join && !loaded.node.members_rule);
    ck_assert_uint_eq(loaded.node.read_lease_ms, 20);
    ck_assert_uint_eq(loaded.node.priority, 7);
    ck_assert_uint_eq(loaded.tree.history_bytes, 3072);
    ck_assert_uint_eq(loaded.tree.cache_lease_max_ms, 30000);
    ck_assert_uint_eq(loaded.node.capacity_bytes, 8ULL << 30);
    ck_assert_str_eq(loaded.metrics.host, "::1");
    ck_assert_uint_eq(loaded.metrics.port, 7000);
    ck_assert_str_eq(loaded.node.members,
                     "1=a.example:1;2;0.0.0.0:2181,2=[2001:db8::1]:3;4;[::]:2182,"
                     "4=d.example:7;0,30=c.example:5/observer;6");
    ck_assert_uint_eq(loaded.node.id, 2);
    ck_assert_str_eq(loaded.node.bind_host, "0.0.0.0");
    ck_assert_str_eq(loaded.node.secret, "0123456789abcdef");
    ck_assert_str_eq(loaded.node.other_secret, "fedcba9876543210");
    ck_assert_uint_eq(loaded.node.timeout_ms, 250);
    ck_assert_uint_eq(loaded.node.snapshot_bytes, 4ULL << 30);
    ck_assert(loaded.node.found_with_majority);
    ck_assert_str_eq(loaded.listener.host, "::");
    ck_assert_uint_eq(loaded.listener.port, 2182);
    ck_assert_uint_eq(loaded.listener.session_timeout_min_ms, 300);
    ck_assert_uint_eq(loaded.listener.session_timeout_max_ms, 60000);
    ck_assert_uint_eq(loaded.listener.address_connections_max, 0);
    ck_assert_uint_eq(loaded.listener.connections_max, 9);
    ck_assert_str_eq(notices, "");
}

static const char *const mistakes[][2] = {
    {"clientPort=2181\n", "zoo.cfg: add a line such as dataDir="},
    {"dataDir=\n", "zoo.cfg:1: dataDir=: write a plain path"},
    {"dataDir=\"/d\"\n", "zoo.cfg:1: dataDir=\"/d\": write a plain path"},
    {"dataDir=/d # data\n", "zoo.cfg:1: a comment needs"},
    {"dataDir=c:\\users\n", "zoo.cfg:1: \\u must be followed"},
    {"dataDir=.\r\n\r\nclientPort=65536\n", "zoo.cfg:3: clientPort=65536: not a whole number"},
    {"dataDir=.\ntickTime=2,000\n", "zoo.cfg:2: tickTime=2,000: not a whole number"},
    {"dataDir=.\nmaxCnxns=\n", "zoo.cfg:2: maxCnxns=: not a whole number"},
    {"dataDir=.\nmaxSessionTimeout=5000\n", "minSessionTimeout (6000) is above"},
    {"dataDir=.\nfoundWithMajority=1\n", "zoo.cfg:2: foundWithMajority=1: write true or false"},
    {"dataDir=.\nclientPortAddress=a b\n", "zoo.cfg:2: clientPortAddress=a b: not a name"},
    {"dataDir=.\nsecureClientPort=2281\n", "zoo.cfg:2: secureClientPort is not supported"},
    {"dataDir=.\nSSLQuorum=true\n", "zoo.cfg:2: SSLQuorum is not supported"},
    {"dataDir=.\nquorum.auth.serverRequireSasl=true\n", "is not supported: zabd has no SASL"},
    {"dataDir=.\nsessionRequireClientSASLAuth=true\n",
     "zoo.cfg:2: SASL is required, but there are no users"},
    {"dataDir=.\nsessionRequiresClientSASLAuth=true\n",
     "is not a key; write sessionRequireClientSASLAuth"},
    {"dataDir=.\nrequireClientAuthScheme=sasl\n", "what works is enforce.auth.enabled"},
    {"dataDir=.\nenforce.auth.enabled=true\n", "zoo.cfg:2: enforce.auth.enabled is true, so add"},
    {"dataDir=.\nenforce.auth.enabled=true\nenforce.auth.schemes= ,\n", "is true, so add"},
    {"dataDir=.\nenforce.auth.enabled=true\nenforce.auth.schemes=digest,world\n",
     "zoo.cfg:3: enforce.auth.schemes: world is not one of"},
    {"dataDir=.\nenforce.auth.enabled=true\nenforce.auth.schemes="
     "digest\nDigestAuthenticationProvider.enabled=false\n",
     "digest is required, but"},
    {"dataDir=.\nenforce.auth.enabled=true\nenforce.auth.schemes=x509\n", "no client port has TLS"},
    {"dataDir=.\nenforce.auth.enable=true\n", "is not a key; write enforce.auth.enabled"},
    {"dataDir=.\nDigestAuthenticationProvider.digestAlg=SHA3-256\n",
     "digestAlg=SHA3-256: not supported"},
    {"dataDir=.\nDigestAuthenticationProvider.digestAlg=sha256\nDigestAuthenticationProvider."
     "superDigest=a:" HASH "\n",
     "openssl sha256"},
    {"dataDir=.\njava.security.auth.login.config=absent\n", "absent: No such file"},
    {"dataDir=.\nsasl.serverconfig=Mine\n", "name the JAAS file too"},
    {"dataDir=.\ndynamicConfigFile=x\n", "x: No such file"},
    {"dataDir=.\nweight.1=0\n", "zoo.cfg:2: weight.1 is not supported"},
    {"dataDir=.\nserver1=a:1:2\n", "zoo.cfg:2: server1 is not a key; write server.N"},
    {"dataDir=.\nserver.-1=a:1:2\n", "zoo.cfg:2: server.-1: the id is not"},
    {"dataDir=.\nserver.=a:1:2\n", "zoo.cfg:2: server.: the id is not"},
    {"dataDir=.\nserver.1=a:1:2\nserver.1=b:1:2\nserver.1=c:1:2\n",
     "zoo.cfg:4: server.1 has another address on line 2"},
    {LOCAL "server.02=localhost:1\n", "server.02 has another address on line 3"},
    {"dataDir=.\nserver.1=a\n", "zoo.cfg:2: server.1: the quorum port"},
    {"dataDir=.\nserver.1=::1:1:2\n", "zoo.cfg:2: server.1: the host is not"},
    {"dataDir=.\nserver.1=a:1:2:watcher\n", "zoo.cfg:2: server.1: only an election port"},
    {"dataDir=.\nserver.1=a:1:2|b:1:2\n", "only one address"},
    {"dataDir=.\nserver.1=a:1:2;b:c\n", "the client port is not"},
    {"dataDir=.\nserver.1=a:1:2:observer\n", "0 servers vote"},
    {"dataDir=\u00a0d\n", "zoo.cfg:1: the line has a no-break space"},
    {"dataDir=.\nserver.1=a:1:2 # first\n", "zoo.cfg:2: a comment needs"},
    {"dataDir=myid/d\n", "zoo.cfg:1: dataDir=myid/d: Not a directory"},
    {"dataDir=.\njute.maxbuffer=4M\n", "zoo.cfg:2: jute.maxbuffer=4M: write a number"},
    {"dataDir=.\n4lw.commands.whitelist=ruok # dump\n", "a comment needs"},
    {"dataDir=.\nzookeeper.sslQuorum=true\n", "zoo.cfg:2: sslQuorum is not supported"},
    {"dataDir=.\nsecureClinetPort=1\n", "looks like secureClientPort, which is not supported"},
    {"dataDir=.\naudit.enabled=true\n", "is not a key; write audit.enable"},
    {"dataDir=.\npeer_secret_file=secret\n", "is not a key; write peerSecretFile"},
    {"dataDir=.\ndynamicConfFile=x\n", "is not a key; write dynamicConfigFile"},
    {"dataDir=.\nsever.1=a:1:2\n", "sever.1 is not a key; write server.N"},
    {"dataDri=.\n", "zoo.cfg:1: dataDri is not a key; write dataDir"},
    {"dataDir=.\npeerType=watcher\n", "write participant or observer"},
    {"dataDir=.\nstandaloneEnabled=false\n", "add a line for each member"},
    {"dataDir=.\ndynamicConfigFile=myid\n", "myid:1: only server.N lines belong"},
    {"dataDir=.\ndynamicConfigFile=/dev/null\n", "add a line for each member"},
    {LOCAL "dynamicConfigFile=x\n", "zoo.cfg:2: with dynamicConfigFile, server.1 belongs in"},
    {LOCAL "clientPort=2889\n", "but that is the client port"},
    {LOCAL "server.3=127.0.0.1:2888:1\n", "zoo.cfg:4: server.3 has the address of server.1"},
    {LOCAL "server.2=localhost:2889:2;3\nclientPort=4\n",
     "zoo.cfg:4: server.2 has the client port"},
    {LOCAL "server.2=localhost:2889:2;a:3\nclientPortAddress=b\n", "has the client address a"},
    {LOCAL "quorumListenOnAllIPs=true\n", "add the line peerSecretFile="},
    {LOCAL "otherPeerSecretFile=other\n", "add the line peerSecretFile="},
    {LOCAL "observerSecretFile=other\n", "not enough for a voter"},
    {LOCAL "peerSecretFile=other\nobserverSecretFile=other\n", "must differ"},
    {LOCAL "otherObserverSecretFile=other\n", "without observerSecretFile"},
    {LOCAL "observer_secret_file=other\n", "is not a key; write observerSecretFile"},
    {LOCAL "peerSecretFile=short\n", "zoo.cfg:4: peerSecretFile: the secret"},
    {LOCAL "peerSecretFile=absent\n", "zoo.cfg:4: peerSecretFile: No such file"},
    {"dataDir=.\nreadLease=19\n", "zoo.cfg:2: readLease=19: write 0 for none, or from 20"},
    {"dataDir=.\njoinEnsemble=true\n", "joinEnsemble is true, so add server lines"},
    {"dataDir=.\nmetricsProvider.httpPort=0\n", "httpPort=0: not a whole number from 1"},
    {"dataDir=.\nmetricsProvider.httpPort=2181\n", "httpPort=2181: that is this member's"},
    {LOCAL "metricsProvider.httpPort=2889\n", "httpPort=2889: that is this member's"},
    {"dataDir=.\nmetricsProvider.httpHost=a b\n", "httpHost=a b: not a name"},
    {REMOTE "peerSecretFile=secret\n", "add the line clientPortAddress="},
    {REMOTE "clientPortAddress=0.0.0.0\n", "add the line peerSecretFile="},
};

TEST_EACH(a_mistake_is_named, 0, ZAB_COUNT_OF(mistakes))
{
    ck_assert(!load(mistakes[_i][0]));
    assert_has(errors, mistakes[_i][1]);
}

#define WITH_JAAS "dataDir=.\njava.security.auth.login.config=jaas\n"
#define MODULE "org.apache.zookeeper.server.auth.DigestLoginModule required "

static const char *password_of(const char *user)
{
    static char password[ZAB_ID_MAX];
    return loaded.tree.sasl_password(loaded.tree.arg, user, password) ? password : "(nobody)";
}

TEST(a_jaas_file_is_read_as_people_write_it)
{
    write_text("jaas", "\xef\xbb\xbf// users\r\n"
                       "Client { " MODULE "username=\"x\" user_eve=\"e\"; };\r\n"
                       "Kafka { com.sun.security.auth.module.Krb5LoginModule required\r\n"
                       "  keyTab=\"${home}/k\"; }\r\n"
                       "/* Server { " MODULE "user_old=\"o\"; };\r\n*/ # more\r\n"
                       "Server{\r\n  " MODULE "// user_gone=\"g\"\r\n"
                       "\tuser_ann = \"a//b /*;}#=\" user_bob=\"1\" user_super=plain\r\n"
                       "  \"user_c@d\"=\"q\\\"\\\\\\t\\351\" debug=true;\r\n"
                       "  other.Module OPTIONAL user_bob=\"2\"\r\n};");
    ck_assert_msg(
        load(ALONE "dataDir=.\njava.security.auth.login.config==file:jaas\n"
                   "authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider\n"
                   "zookeeper.superUser=ann\nsuperUser.2=bob\naudit.enable=true\n"
                   "SASLAuthenticationProvider.superPassword=new\n"
                   "enforce.auth.enabled=true\nenforce.auth.schemes=sasl , sasl\n"),
        "%s", errors);
    ck_assert_ptr_null(strstr(notices, "zoo.cfg"));
    ck_assert_str_eq(password_of("ann"), "a//b /*;}#=");
    ck_assert_str_eq(password_of("bob"), "2");
    ck_assert_str_eq(password_of("c@d"), "q\"\\\t\xc3\xa9");
    ck_assert_str_eq(password_of("super"), "new");
    const char *const others[] = {"eve", "old", "gone", "x", "", "Ann"};
    for (size_t i = 0; i < ZAB_COUNT_OF(others); i++) {
        ck_assert_str_eq(password_of(others[i]), "(nobody)");
    }
    ck_assert_str_eq(loaded.tree.sasl_super_users, "ann,bob,");
    ck_assert_str_eq(loaded.listener.required_schemes, "sasl");
    ck_assert(loaded.tree.audit);
}

TEST(the_section_can_be_chosen_and_a_missing_one_is_told)
{
    write_text("jaas", "Mine { " MODULE "user_ann=\"a\"; };");
    ck_assert(load(WITH_JAAS "sasl.serverconfig=Mine\n"));
    ck_assert_str_eq(password_of("ann"), "a");
    ck_assert(load(WITH_JAAS));
    assert_has(notices, "SASL is off, since there is no section named Server");
    ck_assert(!load(WITH_JAAS "sasl.serverconfig=Other\n"));
    assert_has(errors, "no such section");
    ck_assert(load("dataDir=.\nauthProvider.sasl=a.SASLAuthenticationProvider\n"));
    assert_has(notices, "java.security.auth.login.config=FILE");
}

static const char *const jaas_mistakes[][2] = {
    {"Server {\r\n com.sun.security.auth.module.Krb5LoginModule required; };", "jaas:2: Kerberos"},
    {"Server { " MODULE "\n\nuser_a=\"hidden;\n};", "jaas:3: a string has no closing quote"},
    {"Server { " MODULE "user_a=\"hidden\\", "no closing quote"},
    {"Server { " MODULE "user_a=hidden!; };", "needs double quotes"},
    {"Server { " MODULE "user_a=\"a\"hidden\"b\"; };", "expected = after"},
    {"Server { " MODULE "user_a=\"a\"; user_b=\"hidden\"; };", "expected required"},
    {"Server { " MODULE "user_a=; };", "expected a value"},
    {"Server { " MODULE "user_a=\"\"; };", "needs a name and a password"},
    {"Server { " MODULE "user_a=\"${hidden}\"; };", "no Java properties"},
    {"Server { " MODULE "user_a=\"hidden\\0\"; };", "cannot hold"},
    {"Server { " MODULE "password=\"hidden\"; };", "has no user"},
    {"Server { " MODULE "user_a=\"hidden\";", "expected a module's name or }"},
    {"Server { " MODULE "user_a=\"hidden\"; };\nServer {};",
     "jaas:2: the server's section is there twice"},
    {"\n/* hidden", "jaas:2: this comment has no end"},
    {"hidden=1", "expected {"},
};

TEST_EACH(a_mistake_in_a_jaas_file_is_named_and_not_quoted, 0, ZAB_COUNT_OF(jaas_mistakes))
{
    write_text("jaas", jaas_mistakes[_i][0]);
    ck_assert(!load(WITH_JAAS));
    assert_has(errors, jaas_mistakes[_i][1]);
    ck_assert_ptr_null(strstr(errors, "hidden"));
}

TEST(every_fault_is_named_once)
{
    ck_assert(!load(REMOTE "server.2=b\ntickTime=x\nx=\\u\nsslQuorum=true\n"));
    const char *const parts[] = {":6: \\u must",
                                 ":5: tickTime=x",
                                 ":4: server.2: the quorum port",
                                 "clientPortAddress=0.0.0.0",
                                 "peerSecretFile=/",
                                 ":7: sslQuorum"};
    char *rest = errors;
    for (size_t i = 0; i < ZAB_COUNT_OF(parts); i++) {
        const char *line = strsep(&rest, "\n");
        assert_has(line, parts[i]);
    }
    ck_assert_str_eq(rest, "");
}

TEST(properties_of_the_jvm_are_keys)
{
    write_text("myid", "1\n");
    assert_loads("dataDir=.\n");
    ck_assert_str_eq(loaded.listener.words, "");
    ck_assert_uint_eq(loaded.metrics.port, 0);
    ck_assert_str_eq(loaded.metrics.host, "127.0.0.1");
    ck_assert(!loaded.listener.refuse_ttl && !loaded.listener.read_only_mode);
    assert_loads(ALONE
                 "dataDir=.\nreadonlymode.enabled=true\njute.maxbuffer=0x200000\n"
                 "zookeeper.DigestAuthenticationProvider.superDigest=super:" HASH "\n"
                 "zookeeper.enforceQuota=true\nextendedTypesEnabled=false\n"
                 "znode.container.checkIntervalMs=70\n4lw.commands.whitelist=ruok , MNTR,ruok\n");
    ck_assert(loaded.listener.refuse_ttl && loaded.listener.read_only_mode);
    ck_assert(loaded.node.tree->enforce_quotas);
    ck_assert_uint_eq(loaded.listener.request_bytes_max, 2 << 20);
    ck_assert_uint_eq(loaded.tree.container_interval_ms, 70);
    ck_assert_str_eq(loaded.tree.super_digest, "super:" HASH);
    ck_assert_str_eq(loaded.listener.words, "ruok,mntr,");
    ck_assert_str_eq(notices, "");
}

static const char *const remarks[][2] = {
    {"jute.maxbuffer=50000000", "lowered to zabd's limit, 10485760"},
    {"4lw.commands.whitelist=ruok,kill", "ignoring kill, which is not"},
    {"tikTime=5", "ignoring tikTime; did you mean tickTime?"},
    {"initLimt=5", "did you mean initLimit?"},
    {"maxClientCnxn=5", "did you mean maxClientCnxns?"},
    {"reconfigEnable=true", "did you mean reconfigEnabled?"},
    {"joinEnsamble=true", "did you mean joinEnsemble?"},
    {"leaderPriority=0", "gives way only to those that set a higher one"},
    {"readLeaseMs=500", "did you mean readLease?"},
    {"watchHistoryKb=5", "did you mean watchHistoryInKb?"},
    {"metricProvider.httpPort=7000", "did you mean metricsProvider.httpPort?"},
    {"metricsProvider.httpHost=::", "no metrics are served without"},
    {PROMETHEUS, "without a line such as metricsProvider.httpPort=7000"},
    {PROMETHEUS "metricsProvider.httpPort=7000", "zab_*, and on loopback unless you add"},
    {PROMETHEUS "metricsProvider.httpPort=7000\nmetricsProvider.httpHost=::", "named zab_*\n"},
    {"localSessionsEnabled=true", "every session is global"},
    {"peerType=observer", "ignoring peerType"},
    {"forceSync=no\nserverCnxnFactory=x\nauthProvider.1=x\nssl.quorum.protocol=x\nsyncEnabled=true",
     "for zabd: forceSync, serverCnxnFactory, authProvider.1, ssl.quorum.protocol, syncEnabled\n"},
};

TEST_EACH(a_harmless_line_gets_one_notice, 0, ZAB_COUNT_OF(remarks))
{
    char text[256];
    snprintf(text, sizeof text, LOCAL "%s\n", remarks[_i][0]);
    assert_loads(text);
    assert_has(notices, remarks[_i][1]);
    ck_assert_str_eq(strchr(notices, '\n'), "\n");
}

static const char *const slips[] = {
    "DigestAuthenticationProvider.superDigest=" HASH,
    "DigestAuthenticationProvider.superDigest=super:\n" HASH,
    "DigestAuthenticationProvider.superDigset=super:" HASH,
    "tickTime=1\\\nDigestAuthenticationProvider.superDigest=super:" HASH,
    "peerSecretFile=" HASH,
    "peerSecret=" HASH,
};

TEST_EACH(no_message_shows_a_secret, 0, ZAB_COUNT_OF(slips))
{
    ck_assert(!load(slips[_i]));
    ck_assert_ptr_null(strstr(errors, "0123456789"));
    ck_assert_ptr_null(strstr(notices, "0123456789"));
}

TEST(the_dynamic_file_gives_the_members)
{
    write_text("z.dynamic.10000000a",
               "server.2=[::1]:3:4:observer;[::1]:6\nserver.3=localhost:7:8\n"
               "server.1=localhost:1:2;5\n");
    assert_loads("dataDir=.\ndynamicConfigFile=z.dynamic.10000000a\ninitLimit=9\nsyncLimit=4\n");
    ck_assert_str_eq(loaded.node.members, "1=localhost:1;2;0.0.0.0:5,2=[::1]:3/observer;4;[::1]:6,"
                                          "3=localhost:7;8");
    assert_has(loaded.listener.settings, "tickTime=3000\ninitLimit=9\nsyncLimit=4\nelectionAlg=3\n"
                                         "electionPort=4\nquorumPort=3\npeerType=1\n");
}

TEST(members_may_be_numbered_from_zero_and_their_lines_rule)
{
    write_text("myid", "0\n");
    assert_loads(LOCAL "server.0=localhost:1:2\n");
    ck_assert_uint_eq(loaded.node.id, ZAB_MEMBER_ZERO);
    assert_has(loaded.node.members, "0=localhost:1;2,1=");
    ck_assert(loaded.node.members_rule);
    ck_assert(!load(LOCAL));
    assert_has(errors, "has no server.0 line");
}

static const char *const server_lines[] = {"a:1",
                                           "a:1:0",
                                           "a:1:00",
                                           "a:1:02",
                                           "a:01:2",
                                           "a:1:65536",
                                           "a:0",
                                           "a:1:2:OBSERVER",
                                           "a:1:participant;3",
                                           "a : 1 : 2 ; b : 3",
                                           "[::1]:1:2;[::]:3",
                                           "[a]:1",
                                           "a:1;[b]:3",
                                           "::1:1",
                                           "a:1:2:3",
                                           "a:1:",
                                           "a:1;",
                                           "a:1;:3",
                                           "a:1;0",
                                           "a:1;03",
                                           "a:1:2|b:1:2",
                                           "a:1;3;4",
                                           "a,b:1",
                                           "a:1;b,c:3",
                                           "a*:1"};

/* Otherwise a change could log a line with which no member then starts. */
TEST_EACH(a_line_that_a_change_takes_is_read_alike_from_the_file, 0, ZAB_COUNT_OF(server_lines))
{
    static zab_membership changed;
    static zab_members listed;
    char text[256];
    snprintf(text, sizeof text, "+server.3=%s", server_lines[_i]);
    changed.count = 0;
    bool is_taken = zab_reconfig_apply(zab_text(text), &changed, NULL) == ZAB_OK;
    snprintf(text, sizeof text, LOCAL ALONE "peerSecretFile=secret\nserver.3=%s\n",
             server_lines[_i]);
    ck_assert_msg(load(text) == is_taken, "%s: %s", server_lines[_i], errors);
    if (is_taken) {
        assert_ok(zab_members_parse(loaded.node.members, &listed, NULL));
        ck_assert_str_eq(listed.list[2].address, changed.members[0].address);
        ck_assert_str_eq(listed.list[2].note, changed.members[0].note);
        ck_assert(listed.list[2].observer == changed.members[0].observer);
    }
}

static const char *const client_hosts[][3] = {{"0.0.0.0", "b.example", "0.0.0.0"},
                                              {"::", "b.example", "::"},
                                              {"b.example", "0.0.0.0", "b.example"},
                                              {"0.0.0.0", "[0:0:0:0:0:0:0:0]", "0.0.0.0"}};

TEST_EACH(a_wildcard_contradicts_no_client_address, 0, ZAB_COUNT_OF(client_hosts))
{
    char text[256];
    snprintf(text, sizeof text, LOCAL "clientPortAddress=%s\nserver.2=localhost:2889;%s:2181\n",
             client_hosts[_i][0], client_hosts[_i][1]);
    assert_loads(text);
    ck_assert_str_eq(loaded.listener.host, client_hosts[_i][2]);
    assert_has(loaded.node.members, client_hosts[_i][1]);
}

static const struct {
    const char *text;
    uint64_t mib;
} snapshot_limits[] = {{LOCAL "snapCount=10000\nsnapSizeLimitInKb=4194304\n", 64},
                       {LOCAL "snapSizeLimitInKb=4194304\n", 64},
                       {LOCAL "snapCount=1000000\nsnapSizeLimitInKb=4194304\n", 640},
                       {LOCAL "snapCount=1000000\nsnapSizeLimitInKb=2048\n", 2}};

TEST_EACH(the_count_bounds_a_large_snapshot_limit, 0, ZAB_COUNT_OF(snapshot_limits))
{
    assert_loads(snapshot_limits[_i].text);
    ck_assert_uint_eq(loaded.node.snapshot_bytes, snapshot_limits[_i].mib << 20);
}

TEST(one_server_is_standalone_unless_that_is_disabled)
{
    write_text("myid", PLACEHOLDER);
    assert_loads("dataDir=.\nserver.1=localhost:1:2;3\n");
    ck_assert_ptr_null(loaded.node.members);
    ck_assert_str_eq(loaded.listener.settings, "tickTime=3000\n");
    assert_loads("dataDir=.\nserver.1=localhost:1:2\nstandaloneEnabled=false\nclientPort=3\n");
    ck_assert_str_eq(loaded.node.members, "1=localhost:1;2");
}

TEST(a_lone_server_says_so_if_its_number_is_not_that_of_myid)
{
    assert_loads("dataDir=.\n");
    assert_has(notices, "myid: not used: this server is member 1, as it has no server line");
    assert_loads("dataDir=.\nserver.0=localhost:1:2\n");
    assert_has(notices, "myid: not used: this server is member 0, as its one server line says");
    assert_loads("dataDir=.\nserver.2=localhost:1:2\n");
    ck_assert_ptr_null(strstr(notices, "myid"));
}

TEST(myid_is_read_as_people_save_it)
{
    write_text("myid", "\xef\xbb\xbf 1 \r\n\r\n");
    assert_loads(LOCAL);
    ck_assert_uint_eq(loaded.node.id, 1);
    const char *const wrong[] = {"", "one\n", "1 2\n", "1\n2\n", "myid=1\n", PLACEHOLDER};
    for (size_t i = 0; i < ZAB_COUNT_OF(wrong); i++) {
        write_text("myid", wrong[i]);
        ck_assert(!load(LOCAL));
        assert_has(errors, "must hold only this server's number");
    }
    write_text("myid", "3\n");
    ck_assert(!load(LOCAL));
    ck_assert_str_eq(errors, "./myid: zoo.cfg has no server.3 line\n");
    ck_assert_int_eq(unlink("myid"), 0);
    ck_assert(!load(LOCAL));
    assert_has(errors, "./myid: No such file");
}

TEST(files_that_cannot_be_read_are_named)
{
    write_bytes("zoo.cfg", "\xff\xfex\0=\0y\0", 8);
    ck_assert(!load_file("zoo.cfg"));
    assert_has(errors, "UTF-16");
    ck_assert_int_eq(truncate("zoo.cfg", TEXT_BYTES_MAX + 1), 0);
    ck_assert(!load_file("zoo.cfg"));
    assert_has(errors, "larger than 1 MiB");
    ck_assert(!load_file("."));
    assert_has(errors, "Is a directory");
}

TEST(a_folder_of_zookeeper_is_refused)
{
    ck_assert_int_eq(mkdir("version-2", 0700), 0);
    ck_assert(!load("dataDir=.\n"));
    assert_has(errors, "holds ZooKeeper's data");
}

TEST_FIXTURE(set_up, tear_down)
