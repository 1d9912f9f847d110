/* Connect strings, as ZooKeeper's own client takes them. */
#include "net/zookeeper/client/servers.h"
#include "test/unit/net/support.h"

static const char *const strings[][2] = {
    {"a", "a 2181,"},
    {"a,b:7/app", "a 2181,b 7,/app"},
    {"a/app", "a 2181,/app"},
    {" a: , ,b:7,", "a 2181,b 7,"},
    {"[::1],[::2]:,[::3]:7/", "::1 2181,::2 2181,::3 7,"},
    {"::1:7,0:0:0:0:0:0:0:1:8", "::1 7,0:0:0:0:0:0:0:1 8,"},
};

TEST_EACH(what_zookeeper_takes_is_taken, 0, ZAB_COUNT_OF(strings))
{
    static zab_servers servers;
    zab_reason got = {""};
    assert_ok(zab_servers_parse(strings[_i][0], &servers, NULL));
    for (size_t i = 0; i < servers.count; i++) {
        zab_explain(&got, "%s%s %u,", got.text, servers.list[i].host, servers.list[i].port);
    }
    zab_explain(&got, "%s%s", got.text, servers.chroot);
    ck_assert_str_eq(got.text, strings[_i][1]);
}

static const char *const mistakes[][2] = {{" , /app", "none is named"},
                                          {":2181", "no valid host"},
                                          {"a:b", "not a number"},
                                          {"::1", "more than one colon"},
                                          {"a:1;b:2", "more than one colon"}};

TEST_EACH(each_mistake_is_named, 0, ZAB_COUNT_OF(mistakes))
{
    static zab_servers servers;
    zab_reason why;
    assert_error(zab_servers_parse(mistakes[_i][0], &servers, &why), ZAB_EINVAL);
    assert_says(why.text, mistakes[_i][1]);
}
