/* A host's view of SASL, digests and the audit trail, and the waits that slow guessing. */
#include "test/unit/tree/replica/solo.h"

#include <stdio.h>
#include <string.h>

#define VALUE(text) .data = (text), .size = strlen(text)

static tree_solo solo;
static solo_user a;
static zab_tree_options options;
static char records[8192];
static char lines[16384];

static void keep_record(void *arg, const zab_audit_record *record)
{
    zab_tree_counts counts;
    zab_tree_count(((tree_solo *)arg)->tree, &counts); /* no lock is held */
    size_t used = strlen(records);
    snprintf(records + used, sizeof records - used, "%s(%.*s%.*s) %s [%s@%s]; ", record->operation,
             (int)record->path.size, record->path.size > 0 ? (const char *)record->path.data : "",
             (int)record->argument.size,
             record->argument.size > 0 ? (const char *)record->argument.data : "",
             zab_error_name(record->error), record->user, record->address);
}

static void keep_line(void *arg, zab_log_level level, const char *line)
{
    (void)arg, (void)level;
    snprintf(lines + strlen(lines), sizeof lines - strlen(lines), "%s\n", line);
}

static bool find_password(void *arg, const char *user, char password[ZAB_ID_MAX])
{
    (void)arg;
    snprintf(password, ZAB_ID_MAX, "of %s", user);
    return strcmp(user, "nobody") != 0;
}

static int64_t wall_ms(void *arg)
{
    return (int64_t)(((tree_solo *)arg)->now_us / 1000);
}

static void start(zab_tree_options wanted)
{
    options = wanted;
    options.size = sizeof options;
    options.arg = &solo;
    options.sasl_password = find_password;
    solo = (tree_solo){.tree_options = &options, .wall_ms = wall_ms, .log = keep_line};
    records[0] = lines[0] = '\0';
    assert_ok(solo_try_open(&solo));
    solo_connect(&solo, &a, "a");
}

static void connect_from(solo_user *user, const char *address)
{
    assert_ok(solo_start(&solo, user, "c", &(zab_client){.address = address}));
    solo_run(&solo, 0);
    solo.trace[0] = '\0';
}

static void expect_records(const char *expected)
{
    solo_run(&solo, 0);
    ck_assert_str_eq(records, expected);
    records[0] = solo.trace[0] = '\0';
}

static size_t count_of(const char *part)
{
    size_t count = 0;
    for (const char *at = lines; (at = strstr(at, part)) != NULL; at++) {
        count++;
    }
    return count;
}

TEST(a_digest_id_is_made_by_the_chosen_algorithm)
{
    char id[ZAB_DIGEST_ID_MAX];
    zab_reason why;
    assert_ok(zab_digest_id("super:test", NULL, id, NULL));
    ck_assert_str_eq(id, "super:D/InIHSb7yEEbrWz8b9l71RjZJU=");
    assert_error(zab_digest_id("a:b", "SHA3-256", id, &why), ZAB_EUNSUPPORTED);
    ck_assert_ptr_nonnull(strstr(why.text, "SHA3-256"));
    char longest[1030] = "";
    memset(longest, 'u', 1024);
    assert_ok(zab_digest_id(longest, "sha256", id, NULL));
    longest[1024] = 'u';
    assert_error(zab_digest_id(longest, NULL, id, NULL), ZAB_ETOOBIG);

    assert_ok(zab_digest_id("super:test", "SHA-256", id, NULL));
    start((zab_tree_options){.digest_algorithm = "SHA-256", .super_digest = id});
    solo_submit(&a, ZAB_CREATE, .path = "/x", .acl = &(zab_acl){1, "sasl", "b"}, .acl_count = 1);
    solo_submit(&a, ZAB_SET_DATA, .path = "/x");
    solo_submit(&a, ZAB_AUTH, .path = "digest", VALUE("super:test"));
    solo_submit(&a, ZAB_SET_DATA, .path = "/x");
    solo_expect(&solo, "a=ok(/x) a=ZAB_ENOAUTH a=ok a=ok");
    solo_close(&solo);
}

TEST(a_hosts_session_proves_a_sasl_user_by_its_password)
{
    start((zab_tree_options){.sasl_super_users = "root, ops", .refuse_digest = true});
    solo_submit(&a, ZAB_CREATE, .path = "/s", .acl = &(zab_acl){31, "sasl", "b"}, .acl_count = 1);
    solo_submit(&a, ZAB_CREATE, .path = "/i", .acl = &(zab_acl){31, "ip", "::1"}, .acl_count = 1);
    solo_submit(&a, ZAB_CREATE, .path = "/d", .acl = &(zab_acl){1, "digest", "a:b"},
                .acl_count = 1);
    solo_submit(&a, ZAB_CREATE, .path = "/e", .acl = &(zab_acl){1, "sasl", "b@"}, .acl_count = 1);
    solo_submit(&a, ZAB_AUTH, .path = "digest", VALUE("a:b"));
    solo_expect(&solo, "a=ok(/s) a=ok(/i) a=ZAB_EBADACL a=ZAB_EBADACL a=ZAB_EAUTHFAILED");
    solo_submit(&a, ZAB_AUTH, .path = "sasl", VALUE("b:wrong"));
    solo_submit(&a, ZAB_AUTH, .path = "sasl", VALUE("nobody:of nobody"));
    solo_submit(&a, ZAB_AUTH, .path = "sasl", VALUE("roo:of roo"));
    solo_submit(&a, ZAB_SET_DATA, .path = "/s");
    solo_expect(&solo, "a=ZAB_EAUTHFAILED a=ZAB_EAUTHFAILED a=ok a=ZAB_ENOAUTH");
    solo_submit(&a, ZAB_AUTH, .path = "sasl", VALUE("super:of super"));
    solo_submit(&a, ZAB_SET_DATA, .path = "/s");
    solo_submit(&a, ZAB_SET_DATA, .path = "/i");
    solo_submit(&a, ZAB_AUTH, .path = "sasl", VALUE("ops:of ops"));
    solo_submit(&a, ZAB_SET_DATA, .path = "/i");
    solo_expect(&solo, "a=ok a=ok a=ZAB_ENOAUTH a=ok a=ok");
    solo_close(&solo);
}

TEST(the_host_gets_each_write_with_who_and_the_verdict)
{
    start((zab_tree_options){.on_audit = keep_record});
    solo_user c;
    connect_from(&c, "192.0.2.1");
    solo_submit(&c, ZAB_AUTH, .path = "digest", VALUE("ann:secret"));
    solo_submit(&c, ZAB_CREATE, ZAB_EPHEMERAL | ZAB_SEQUENTIAL, "/e", VALUE("value"));
    solo_submit(&c, ZAB_GET_DATA, .path = "/");
    expect_records("auth(digest:ann) ZAB_OK [digest:ann@192.0.2.1]; "
                   "create(/e0000000000) ZAB_OK [digest:ann@192.0.2.1]; ");
    const zab_op branches[] = {{ZAB_CHECK, .path = "/none"},
                               {.type = ZAB_THEN},
                               {ZAB_DELETE, .path = "/none"},
                               {.type = ZAB_ELSE},
                               {ZAB_CREATE, .path = "/t", .ttl_ms = 100}};
    const zab_op failing[] = {{ZAB_SET_DATA, .path = "/t"}, {ZAB_DELETE, .path = "/none"}};
    solo_submit(&a, ZAB_MULTI, .ops = branches, .op_count = 5);
    solo_submit(&a, ZAB_MULTI, .ops = failing, .op_count = 2);
    solo_submit(&a, ZAB_SET_ACL, .path = "/t", .acl = &(zab_acl){3, "digest", "b:hash"},
                .acl_count = 1);
    expect_records("multi() ZAB_OK [@]; create(/t) ZAB_OK [@]; multi() ZAB_ENONODE [@]; "
                   "setData(/t) ZAB_ENONODE [@]; delete(/none) ZAB_ENONODE [@]; "
                   "setAcl(/tdigest:b:rw) ZAB_OK [@]; ");
    solo_run(&solo, 2 * (uint64_t)SOLO_TIMEOUT_MS);
    expect_records("delete(/t) ZAB_OK [@]; expireSession() ZAB_OK [@]; "
                   "delete(/e0000000000) ZAB_OK [@]; ");
    ck_assert_uint_eq(count_of("audit"), 0);
    solo_close(&solo);
}

TEST(a_write_with_no_verdict_is_recorded_as_unknown)
{
    start((zab_tree_options){.audit = true});
    solo.stalled = true;
    solo_submit(&a, ZAB_CREATE, .path = "/x");
    solo_run(&solo, 0);
    solo_close(&solo);
    ck_assert_uint_eq(count_of("result=unknown error=ZAB_EUNKNOWN"), 1);
}

TEST(long_names_push_nothing_out_of_a_line)
{
    start((zab_tree_options){.audit = true});
    char text[4000] = "";
    for (int i = 0; i < ZAB_IDENTITIES_MAX - 1; i++) {
        memset(text, ' ', 1000);
        snprintf(text + 1000, 16, ":%d", i);
        solo_submit(&a, ZAB_AUTH, .path = "digest", VALUE(text));
    }
    solo_submit(&a, ZAB_AUTH, .path = "sasl", VALUE("bob:of bob"));
    solo_run(&solo, 0);
    lines[0] = '\0';
    memset(text, '=', sizeof text - 1);
    text[0] = '/';
    solo_submit(&a, ZAB_MULTI, .ops = &(zab_op){ZAB_CREATE, .path = text}, .op_count = 1);
    solo_run(&solo, 0);
    ck_assert_uint_eq(count_of(",sasl:bob ip=- session=0x"), 2);
    ck_assert_uint_eq(count_of("\\x3d\\... reason=\"part of a multi\"\n"), 1);
    solo_close(&solo);
}

TEST(a_flood_of_failures_is_counted_and_not_logged)
{
    start((zab_tree_options){0});
    for (int i = 0; i < 50; i++) {
        solo_submit(&a, ZAB_AUTH, .path = "user:hidden");
    }
    solo_run(&solo, 9000);
    ck_assert_uint_eq(count_of("operation=auth result=failure"), 20);
    ck_assert_uint_eq(count_of("left out") + count_of("hidden"), 0);
    solo_run(&solo, 1100);
    ck_assert_uint_eq(count_of("left out 30 more lines on failed authentications"), 1);
    solo_close(&solo);
}

/* Returns how long the credential had to wait. */
static uint64_t wait_ms(const char *address, const char *credential)
{
    solo_user c;
    connect_from(&c, address);
    solo_submit(&c, ZAB_AUTH, .path = "digest", VALUE(credential));
    solo_run(&solo, 0);
    uint64_t ms = 0;
    for (; strstr(solo.trace, "c=ok") == NULL; ms += 25) {
        ck_assert_uint_lt(ms, SOLO_TIMEOUT_MS);
        solo_run(&solo, 25);
    }
    solo_submit(&c, .type = ZAB_END);
    solo_run(&solo, 0);
    return ms;
}

TEST(guessing_slows_only_its_own_address_and_only_for_a_while)
{
    start((zab_tree_options){.super_digest = "super:D/InIHSb7yEEbrWz8b9l71RjZJU="});
    static const uint64_t waits[] = {0, 0, 0, 125, 250, SOLO_TIMEOUT_MS / 8, SOLO_TIMEOUT_MS / 8};
    for (size_t i = 0; i < sizeof waits / sizeof waits[0]; i++) {
        ck_assert_uint_eq(wait_ms("2001:db8::1", "super:wrong"), waits[i]);
    }
    ck_assert_uint_eq(wait_ms("2001:db8::2", "super:test"), SOLO_TIMEOUT_MS / 8);
    /* Two addresses share a place in the table once in 2,048 times, but hardly ever three. */
    ck_assert(wait_ms("192.0.2.1", "super:test") == 0 || wait_ms("192.0.2.2", "super:test") == 0);
    solo_run(&solo, 60000);
    ck_assert_uint_eq(wait_ms("2001:db8::1", "super:test"), 0);
    solo_close(&solo);
}

TEST(new_passwords_for_one_user_are_guesses_but_many_users_are_not)
{
    start((zab_tree_options){0});
    char credential[32];
    for (int i = 0; i < 100; i++) {
        snprintf(credential, sizeof credential, "user%d:same", i % 5);
        ck_assert_uint_eq(wait_ms("192.0.2.1", credential), 0);
    }
    uint64_t waited_ms = 0;
    for (int i = 0; i < 8; i++) {
        snprintf(credential, sizeof credential, "ann:%d", i);
        waited_ms = wait_ms("192.0.2.1", credential);
    }
    ck_assert_uint_eq(waited_ms, SOLO_TIMEOUT_MS / 8);

    solo_user c;
    connect_from(&c, "192.0.2.1");
    solo_submit(&c, ZAB_AUTH, .path = "digest", VALUE("ann:early"));
    solo_submit(&c, .type = ZAB_DETACH);
    solo_run(&solo, 0);
    ck_assert_ptr_nonnull(strstr(solo.trace, "c=ZAB_EUNAVAILABLE"));
    solo_close(&solo);
}
