/* For tests that compare replicas. */
#ifndef TREE_REPLICA_DIGEST_H
#define TREE_REPLICA_DIGEST_H

#include <zab/tree.h>

/* A hash of every znode, Stat, ACL and session: equal on replicas that applied the same. It walks
 * the whole tree, and means nothing in the middle of a restore. */
uint64_t zab_tree_digest(zab_tree *tree);

#endif
