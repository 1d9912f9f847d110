/* The marks by which the tree's data is told from that of a host's machine that runs alone. Such a
 * machine might take any bytes for its own, and its next snapshot would then replace the tree. */
#ifndef ZAB_BASE_MACHINE_KIND_H
#define ZAB_BASE_MACHINE_KIND_H

#include <stdint.h>

/* Among the `flags` of the tree's machine, and so of each of its batches. */
enum { ZAB_FLAG_OF_TREE = 0x80 };

/* From version 2 on, this follows the version in the first piece of the tree's snapshot. */
#define ZAB_MARK_OF_TREE UINT64_C(0x5a41422d54524545) /* "ZAB-TREE" */

#endif
