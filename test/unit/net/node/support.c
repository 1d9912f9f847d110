/* Opens and closes the three nodes of a test, and checks for leaks. */
#include "test/unit/net/node/support.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

test_node_set test_nodes;

static char root[32];

void test_nodes_prepare(void)
{
    static zab_env env;
    static char members[128];
    static char folders[TEST_NODES][64];
    memset(&test_nodes, 0, sizeof test_nodes);
    env = test_env(&test_nodes.heap);
    (void)snprintf(root, sizeof root, "/tmp/zab-node-XXXXXX");
    ck_assert_ptr_nonnull(mkdtemp(root));
    (void)snprintf(members, sizeof members, "1=127.0.0.1:%u, 2=localhost:%u, 3=127.0.0.1:%u",
                   test_free_port(), test_free_port(), test_free_port());
    for (uint32_t i = 0; i < TEST_NODES; i++) {
        (void)snprintf(folders[i], sizeof folders[i], "%s/%u", root, i + 1);
        test_nodes.options[i] = (zab_options){.size = sizeof(zab_options),
                                              .id = i + 1,
                                              .members = members,
                                              .folder = folders[i],
                                              .env = &env};
    }
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

void test_nodes_clean_up(void)
{
    for (size_t i = 0; i < TEST_NODES; i++) {
        test_node_close(i);
    }
    ck_assert_int_eq(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    ck_assert_int_eq(test_nodes.heap.live, 0);
}

void test_node_open(size_t i)
{
    zab_reason why = {""};
    int error = zab_open(&test_nodes.options[i], &test_nodes.nodes[i], &why);
    ck_assert_msg(error == ZAB_OK, "%s: %s", zab_error_name(error), why.text);
}

void test_node_close(size_t i)
{
    assert_ok(zab_close(test_nodes.nodes[i], 0));
    test_nodes.nodes[i] = NULL;
}
