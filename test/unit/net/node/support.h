/* Three nodes in one process, on loopback, with folders of their own. */
#ifndef TEST_UNIT_NET_NODE_SUPPORT_H
#define TEST_UNIT_NET_NODE_SUPPORT_H

#include "test/unit/net/support.h"

#include <zab/node.h>

enum { TEST_NODES = 3 };

typedef struct test_node_set {
    test_heap heap;
    zab_options options[TEST_NODES]; /* a test may change them before it opens a node */
    zab_node *nodes[TEST_NODES];
} test_node_set;

extern test_node_set test_nodes;

void test_nodes_prepare(void);
/* Closes the nodes, removes their folders and checks for leaks. */
void test_nodes_clean_up(void);
void test_node_open(size_t i);
void test_node_close(size_t i);

#endif
