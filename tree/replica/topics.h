/* Topics tell quickly that a stretch of changes has nothing for a watch. */
#ifndef TREE_REPLICA_TOPICS_H
#define TREE_REPLICA_TOPICS_H

#include "zab/base/codec.h"

/* A Bloom filter of the topics of some changes. All zeros, it has none. */
typedef struct zab_topics {
    uint8_t *bits;
    size_t size; /* in bytes */
} zab_topics;

/* The topic of every change at or below `path`. */
uint64_t zab_topic_of_subtree(zab_bytes path);
/* A topic of every change of a child of `path` in this range of names. `until` may be NULL. */
uint64_t zab_topic_of_children(zab_bytes path, zab_bytes from, zab_bytes until);

/* Adds the topics of a change at `path`. Those of one at `previous`, unless empty, are there. */
void zab_topics_add(zab_topics topics, zab_bytes path, zab_bytes previous);
/* It may err, but only by saying yes. */
bool zab_topics_may_have(zab_topics topics, uint64_t topic);

#endif
