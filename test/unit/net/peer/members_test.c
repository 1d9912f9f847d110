/* The text of member lists. */
#include "net/peer/members.h"
#include "test/unit/net/support.h"

#include <stdio.h>

static zab_members members;
static zab_endpoint endpoints[ZAB_MEMBERS_MAX];
static zab_reason why;

static int parse(const char *text)
{
    int error = zab_members_parse(text, &members, &why);
    return error != ZAB_OK ? error : zab_members_endpoints(&members, endpoints, &why);
}

TEST(a_list_may_have_spaces_ipv6_and_observers)
{
    assert_ok(parse(" 1 = a.example:2888 ,\n4294967295=[fe80::1%lo]:1,3=c : 65535 / observer "));
    ck_assert_uint_eq(members.count, 3);
    ck_assert_str_eq(members.list[0].address, "a.example:2888");
    ck_assert_uint_eq(zab_members_find(&members, UINT32_MAX), 1);
    ck_assert_uint_eq(zab_members_find(&members, 2), 3);
    ck_assert_str_eq(endpoints[1].host, "fe80::1%lo");
    ck_assert(!members.list[1].observer && members.list[2].observer);
    ck_assert_str_eq(endpoints[2].host, "c");
    ck_assert_uint_eq(endpoints[2].port, 65535);
}

static const char *const mistakes[][2] = {
    {"", "not of the form"},
    {"1=a:1,", "not of the form"},
    {"a:1", "not of the form"},
    {"=a:1", "the id in"},
    {"0=a:1,0=b:1", "id 0 is listed twice"},
    {"-1=a:1", "the id in"},
    {"4294967297=a:1", "the id in"},
    {"1=a:1,1=b:1", "id 1 is listed twice"},
    {"1=a:1,2=A:1", "members 1 and 2 have the same address"},
    {"1=a", "has no port"},
    {"1=[::1]", "has no port"},
    {"1=a:0", "not a number from 1 to 65535"},
    {"1=a:65537", "not a number from 1 to 65535"},
    {"1=:1", "no valid host"},
    {"1=a b:1", "no valid host"},
    {"1=::1:1", "[IPv6]:port"},
    {"1=a:2888:3888", "more than one colon"},
    {"1=[a]:1", "no IPv6 address"},
    {"1=a:1/voter", "only \"/observer\""},
    {"1=a:1/observer", "0 voters"},
    {"1=a:1,2=a:2,3=a:3,4=a:4,5=a:5,6=a:6,7=a:7,8=a:8,9=a:9,10=a:10", "10 voters"},
};

TEST_EACH(each_mistake_is_named, 0, ZAB_COUNT_OF(mistakes))
{
    assert_error(parse(mistakes[_i][0]), ZAB_EINVAL);
    assert_says(why.text, mistakes[_i][1]);
}

TEST(limits_are_exact)
{
    char text[2048] = "1=a:1";
    for (int id = 2; id <= ZAB_MEMBERS_MAX + 1; id++) {
        assert_ok(parse(text));
        (void)snprintf(strchr(text, '\0'), 40, ",%d=a:%d/observer", id, id);
    }
    assert_error(parse(text), ZAB_EINVAL);
    (void)snprintf(text, sizeof text, "1=%0*d:1", ZAB_ADDRESS_MAX - 3, 0);
    assert_ok(parse(text));
    (void)snprintf(text, sizeof text, "1=%0*d:1", ZAB_ADDRESS_MAX - 2, 0);
    assert_error(parse(text), ZAB_EINVAL);
}
