/* A topic is a hash of something that a watch may ask for. A change has the topic of each subtree
 * that it lies in. For ranges, it also has those of its parent's children whose names start with
 * the first 0, 1, 2, 4, 8 or 16 bytes of its own. */
#include "tree/replica/topics.h"

#include "tree/session/path.h"
#include "zab/base/hash.h"

enum { PROBES = 5, STEM_MAX = 16 };

uint64_t zab_topic_of_subtree(zab_bytes path)
{
    return zab_hash_bytes(path);
}

static uint64_t topic_of_stem(uint64_t parent, zab_bytes stem)
{
    return zab_hash_pair(0, parent, zab_hash_bytes(stem));
}

static size_t shared_size(zab_bytes a, zab_bytes b)
{
    size_t size = 0;
    while (size < zab_min(a.size, b.size) &&
           ((const uint8_t *)a.data)[size] == ((const uint8_t *)b.data)[size]) {
        size++;
    }
    return size;
}

static size_t next_stem_size(size_t size)
{
    return zab_max(2 * size, 1);
}

/* Every name in a range starts with what its two ends share. If `until` then ends in the byte that
 * follows that of `from`, as it does for a prefix, they all have that byte of `from` too. */
uint64_t zab_topic_of_children(zab_bytes path, zab_bytes from, zab_bytes until)
{
    size_t shared = shared_size(from, until);
    shared += until.size == shared + 1 && from.size > shared &&
              ((const uint8_t *)until.data)[shared] == ((const uint8_t *)from.data)[shared] + 1;
    size_t size = 0;
    while (next_stem_size(size) <= zab_min(shared, STEM_MAX)) {
        size = next_stem_size(size);
    }
    return topic_of_stem(zab_topic_of_subtree(path), (zab_bytes){from.data, size});
}

/* Each call gives another of the topic's bits. */
static size_t next_bit(zab_topics topics, uint64_t *topic)
{
    *topic *= 0x9e3779b97f4a7c15;
    return (size_t)((*topic >> 32) * (8 * topics.size) >> 32);
}

static void add_topic(zab_topics topics, uint64_t topic)
{
    for (size_t i = 0; i < PROBES; i++) {
        size_t bit = next_bit(topics, &topic);
        topics.bits[bit / 8] |= (uint8_t)(1U << bit % 8);
    }
}

bool zab_topics_may_have(zab_topics topics, uint64_t topic)
{
    for (size_t i = 0; i < PROBES; i++) {
        size_t bit = next_bit(topics, &topic);
        if ((topics.bits[bit / 8] >> bit % 8 & 1) == 0) {
            return false;
        }
    }
    return true;
}

void zab_topics_add(zab_topics topics, zab_bytes path, zab_bytes previous)
{
    add_topic(topics, zab_topic_of_subtree(path));
    zab_bytes parent;
    zab_bytes name;
    if (path.size == 1 || !zab_path_split(path, &parent, &name)) {
        return;
    }
    uint64_t of_parent = zab_topic_of_subtree((zab_bytes){path.data, zab_max(parent.size, 1)});
    for (size_t size = 0; size <= zab_min(name.size, STEM_MAX); size = next_stem_size(size)) {
        add_topic(topics, topic_of_stem(of_parent, (zab_bytes){name.data, size}));
    }
    /* An ancestor whose path and the slash after it begin `previous` too is there already. */
    size_t shared = shared_size(path, previous);
    for (zab_bytes above = path; zab_path_split(above, &above, &name) && above.size >= shared;) {
        add_topic(topics, zab_topic_of_subtree((zab_bytes){path.data, zab_max(above.size, 1)}));
    }
}
