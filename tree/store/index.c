/* A B+ tree of znodes, laid out so that a search reads few cache lines.
 *
 * A page has slots in order: znodes in a leaf, and pages in the others. A slot's name is that of
 * the lowest znode in it. The page holds the prefix that the names of all its slots share, and for
 * each slot the *head*, which is the four bytes that follow. A search compares heads, and reads a
 * name only where they tie. So it usually reads one znode, the one that it finds.
 *
 * The shape depends on a replica's past, but the order, which is all that shows, does not. */
#include "tree/store/index.h"

#include "tree/store/store.h"

enum {
    SLOTS_MIN = 4, /* only a root has room for fewer than SLOTS_MAX */
    SLOTS_MAX = 32,
    /* A full page gives slots to a left neighbour that has at most ROOMY, until that has FILLED.
     * Names that rise, as most do, thus leave pages nearly full, and not half empty. */
    SLOTS_ROOMY = 22,
    SLOTS_FILLED = 30,
    SLOTS_MERGED = 20, /* neighbours with no more than this between them become one page */
    PREFIX_MAX = 24,
    LINE_BYTES = 64,
    FETCH_AHEAD = 4 /* slots, in a walk */
};

struct zab_index_page {
    uint8_t count;
    uint8_t capacity;
    bool is_leaf;
    uint8_t prefix_size;
    uint8_t prefix[PREFIX_MAX];
    /* There are `capacity` heads, and then as many slots. The unused heads are UINT32_MAX. */
    _Alignas(void *) uint32_t heads[];
};

typedef uint32_t lanes __attribute__((vector_size(SLOTS_MIN * sizeof(uint32_t))));

typedef zab_index_page page;

/* For the steps of a search, which are so short that calling them would add half to its cost. */
#define IN_LINE static inline __attribute__((always_inline))

static size_t page_bytes(size_t capacity)
{
    return sizeof(page) + capacity * (sizeof(uint32_t) + sizeof(void *));
}

static void **slots_of(const page *at)
{
    return (void **)(uintptr_t)(at->heads + at->capacity); /* NOLINT(performance-no-int-to-ptr) */
}

static page *new_page(const zab_env *env, size_t capacity, bool is_leaf)
{
    page *made = zab_alloc(env, page_bytes(capacity));
    if (made != NULL) {
        *made = (page){.capacity = (uint8_t)capacity, .is_leaf = is_leaf};
        memset(made->heads, UINT8_MAX, capacity * sizeof(uint32_t));
    }
    return made;
}

void zab_index_prefetch(const page *at)
{
#pragma GCC unroll 8
    for (size_t offset = 0; offset < page_bytes(SLOTS_MAX); offset += LINE_BYTES) {
        __builtin_prefetch((const char *)at + offset);
    }
}

static zab_znode *lowest_in(const page *at, size_t slot)
{
    for (; !at->is_leaf; slot = 0) {
        at = slots_of(at)[slot];
    }
    return slots_of(at)[slot];
}

/* The eight bytes from `offset`, which is at most the name's size. A name that ends early is padded
 * with zeros, which keeps these words in the order of their names. */
IN_LINE uint64_t word_at(zab_bytes name, size_t offset)
{
    const uint8_t *bytes = name.data;
    size_t left = name.size - offset;
    if (left >= sizeof(uint64_t)) {
        return zab_load_u64(bytes + offset);
    }
    return left > 0 ? zab_load_last(name) << 8 * (sizeof(uint64_t) - left) : 0;
}

IN_LINE uint32_t head_of(zab_bytes name, size_t prefix_size)
{
    return (uint32_t)(word_at(name, prefix_size) >> 32);
}

/* How many bytes of the page's prefix the name starts with. */
IN_LINE size_t shared_size(const page *at, zab_bytes name)
{
    size_t limit = zab_min(at->prefix_size, name.size);
    for (size_t size = 0; size < limit; size += sizeof(uint64_t)) {
        uint64_t difference = word_at(name, size) ^ zab_load_u64(at->prefix + size);
        if (difference != 0) {
            return zab_min(size + (size_t)__builtin_clzll(difference) / 8, limit);
        }
    }
    return limit;
}

/* The number of heads that are below `head`. */
IN_LINE size_t count_below(const page *at, uint32_t head)
{
    /* Paths mostly take the same way through a small folder. With branches, the processor guesses
     * that way, and goes on to the next folder meanwhile. */
    if (at->count <= SLOTS_MIN) {
        size_t count = 0;
        while (count < at->count && at->heads[count] < head) {
            count++;
        }
        return count;
    }
    /* Counting four at a time has no branch to mispredict. A lane that holds gives -1. */
    lanes below = {0};
    for (size_t i = 0; i < at->capacity; i += SLOTS_MIN) {
        lanes heads;
        memcpy(&heads, &at->heads[i], sizeof heads);
        below -= (lanes)(heads < head);
    }
    return below[0] + below[1] + below[2] + below[3];
}

/* The slots before `low` are below a name, and those from `high` on above it. */
typedef struct ties {
    size_t low;
    size_t high;
} ties;

IN_LINE ties compare_heads(const page *at, zab_bytes name)
{
    size_t shared = shared_size(at, name);
    if (shared < at->prefix_size) {
        bool is_below =
            shared == name.size || ((const uint8_t *)name.data)[shared] < at->prefix[shared];
        return is_below ? (ties){0, 0} : (ties){at->count, at->count};
    }
    uint32_t head = head_of(name, at->prefix_size);
    if (at->count == 0 || head > at->heads[at->count - 1]) { /* as it is when names rise */
        return (ties){at->count, at->count};
    }
    size_t low = count_below(at, head);
    size_t high = low;
    while (high < at->count && at->heads[high] == head) {
        high++;
    }
    return (ties){low, high};
}

/* Returns the number of slots whose names are not above `name`. If the last of them has that very
 * name, it sets `*match` to its znode. */
static inline size_t rank(const page *at, zab_bytes name, zab_znode **match)
{
    ties range = compare_heads(at, name);
    while (range.low < range.high) {
        size_t middle = (range.low + range.high) / 2;
        zab_znode *node = lowest_in(at, middle);
        zab_znode_prefetch(node);
        int order = zab_compare_bytes(name, zab_znode_name(node));
        if (order == 0) {
            *match = node;
            return middle + 1;
        }
        range = order > 0 ? (ties){middle + 1, range.high} : (ties){range.low, middle};
    }
    return range.low;
}

/* The slot in which a name lies or belongs. */
IN_LINE size_t slot_for(const page *at, zab_bytes name)
{
    ties range = compare_heads(at, name);
    size_t below = range.low == range.high ? range.low : rank(at, name, &(zab_znode *){NULL});
    return (size_t)zab_max(below, 1) - 1;
}

/* The whole name is compared in the end, so there is no need to compare the prefix first. */
IN_LINE zab_znode *find_in_leaf(const page *leaf, zab_bytes name)
{
    if (name.size < leaf->prefix_size) {
        return NULL;
    }
    uint32_t head = head_of(name, leaf->prefix_size);
    size_t slot = count_below(leaf, head);
    if (slot == leaf->count || leaf->heads[slot] != head) {
        return NULL;
    }
    zab_znode *match = NULL;
    if (slot + 1 < leaf->count && leaf->heads[slot + 1] == head) {
        (void)rank(leaf, name, &match);
        return match;
    }
    match = slots_of(leaf)[slot];
    zab_znode_prefetch(match);
    return zab_znode_has_name(match, name) ? match : NULL;
}

zab_znode *zab_index_find(const zab_index *index, zab_bytes name)
{
    const page *at = index->root;
    if (at == NULL) {
        return NULL;
    }
    while (!at->is_leaf) {
        at = slots_of(at)[slot_for(at, name)];
        zab_index_prefetch(at);
    }
    return find_in_leaf(at, name);
}

const page *zab_index_step(const page *at, zab_bytes name, const zab_znode **likely)
{
    if (at->is_leaf) {
        ties range = compare_heads(at, name);
        *likely = range.low < range.high ? slots_of(at)[(range.low + range.high) / 2] : NULL;
        return NULL;
    }
    const page *next = slots_of(at)[slot_for(at, name)];
    zab_index_prefetch(next);
    return next;
}

zab_znode *zab_index_first(const zab_index *index)
{
    return index->root != NULL ? lowest_in(index->root, 0) : NULL;
}

/* A walk is about to read the znodes that follow `slot`. */
static void fetch_ahead(const page *leaf, size_t slot)
{
    if (slot + FETCH_AHEAD < leaf->count) {
        zab_znode_prefetch(slots_of(leaf)[slot + FETCH_AHEAD]);
    }
}

static zab_znode *first_above(const page *at, zab_bytes name)
{
    size_t next = rank(at, name, &(zab_znode *){NULL});
    if (at->is_leaf) {
        fetch_ahead(at, next);
    } else if (next > 0) {
        zab_znode *node = first_above(slots_of(at)[next - 1], name);
        if (node != NULL) {
            return node;
        }
    }
    return next < at->count ? lowest_in(at, next) : NULL;
}

zab_znode *zab_index_after(const zab_index *index, zab_bytes name)
{
    return index->root != NULL ? first_above(index->root, name) : NULL;
}

static bool visit_page(const page *at, zab_bytes from,
                       bool (*visit)(void *arg, const zab_znode *node), void *arg)
{
    zab_znode *match = NULL;
    size_t slot = from.size > 0 ? rank(at, from, &match) : 0;
    if (slot > 0 && (match != NULL || !at->is_leaf)) {
        slot--;
    }
    for (; slot < at->count; slot++, from.size = 0) {
        if (at->is_leaf) {
            fetch_ahead(at, slot);
        }
        void *item = slots_of(at)[slot];
        bool goes_on = at->is_leaf ? visit(arg, item) : visit_page(item, from, visit, arg);
        if (!goes_on) {
            return false;
        }
    }
    return true;
}

bool zab_index_each(const zab_index *index, zab_bytes from,
                    bool (*visit)(void *arg, const zab_znode *node), void *arg)
{
    return index->root == NULL || visit_page(index->root, from, visit, arg);
}

/* Brings a slot's head up to date. If its name lacks part of the prefix, that part moves into the
 * heads. */
static void set_head(page *at, size_t slot)
{
    zab_bytes name = zab_znode_name(lowest_in(at, slot));
    if (at->count == 1) {
        at->prefix_size = (uint8_t)zab_min(name.size, PREFIX_MAX);
        memcpy(at->prefix, name.data, at->prefix_size);
    }
    for (size_t shared = shared_size(at, name); at->prefix_size > shared;) {
        uint32_t byte = at->prefix[--at->prefix_size];
        for (size_t i = 0; i < at->count; i++) {
            at->heads[i] = byte << 24 | at->heads[i] >> 8;
        }
    }
    at->heads[slot] = head_of(name, at->prefix_size);
}

static void add_slot(page *at, size_t slot, void *item)
{
    size_t later = at->count++ - slot;
    if (later > 0) {
        memmove(&at->heads[slot + 1], &at->heads[slot], later * sizeof(uint32_t));
        memmove(&slots_of(at)[slot + 1], &slots_of(at)[slot], later * sizeof item);
    }
    at->heads[slot] = 0;
    slots_of(at)[slot] = item;
    set_head(at, slot);
}

static void drop_slot(page *at, size_t slot)
{
    size_t later = --at->count - slot;
    memmove(&at->heads[slot], &at->heads[slot + 1], later * sizeof(uint32_t));
    memmove(&slots_of(at)[slot], &slots_of(at)[slot + 1], later * sizeof(void *));
    at->heads[at->count] = UINT32_MAX;
}

/* Replaces a page's slots. What the first and last names share, all do. */
static void fill(page *at, void *const *items, size_t count)
{
    at->count = 0;
    memset(at->heads, UINT8_MAX, at->capacity * sizeof(uint32_t));
    if (count == 0) {
        return;
    }
    add_slot(at, 0, items[0]);
    memcpy(slots_of(at), items, count * sizeof *items);
    at->count = (uint8_t)count;
    at->prefix_size = (uint8_t)shared_size(at, zab_znode_name(lowest_in(at, count - 1)));
    for (size_t i = 0; i < count; i++) {
        at->heads[i] = head_of(zab_znode_name(lowest_in(at, i)), at->prefix_size);
    }
}

/* Deals the slots of two neighbours anew, so that the left one has `left_count`. */
static void deal(page *left, page *right, size_t left_count)
{
    void *items[2 * SLOTS_MAX];
    size_t count = (size_t)left->count + right->count;
    memcpy(items, slots_of(left), left->count * sizeof *items);
    memcpy(items + left->count, slots_of(right), right->count * sizeof *items);
    fill(left, items, left_count);
    fill(right, items + left_count, count - left_count);
}

/* Makes room in the full page at `slot` of `above`, which is not full itself. */
static bool relieve(const zab_env *env, page *above, size_t slot)
{
    page *full = slots_of(above)[slot];
    page *left = slot > 0 ? slots_of(above)[slot - 1] : NULL;
    if (left != NULL && left->count <= SLOTS_ROOMY) {
        deal(left, full, SLOTS_FILLED);
        set_head(above, slot);
        return true;
    }
    page *right = new_page(env, SLOTS_MAX, full->is_leaf);
    if (right == NULL) {
        return false;
    }
    deal(full, right, SLOTS_MAX / 2);
    add_slot(above, slot + 1, right);
    return true;
}

static bool resize_root(zab_index *index, const zab_env *env, size_t capacity)
{
    page *old = index->root;
    page *root = new_page(env, capacity, old == NULL || old->is_leaf);
    if (root == NULL) {
        return false;
    }
    if (old != NULL) {
        fill(root, slots_of(old), old->count);
        zab_free(env, old);
    }
    index->root = root;
    return true;
}

static bool make_room_in_root(zab_index *index, const zab_env *env)
{
    page *old = index->root;
    if (old == NULL) {
        return resize_root(index, env, SLOTS_MIN);
    }
    if (old->count < old->capacity) {
        return true;
    }
    if (old->capacity < SLOTS_MAX) {
        return resize_root(index, env, 2 * (size_t)old->capacity);
    }
    page *root = new_page(env, SLOTS_MIN, false);
    if (root == NULL) {
        return false;
    }
    add_slot(root, 0, old);
    index->root = root;
    return true;
}

/* Room is made on the way down, so `at` is not full, and a failure leaves a sound tree. */
static bool insert_below(const zab_env *env, page *at, zab_znode *node)
{
    zab_bytes name = zab_znode_name(node);
    size_t below = rank(at, name, &(zab_znode *){NULL});
    if (at->is_leaf) {
        add_slot(at, below, node);
        return true;
    }
    size_t slot = (size_t)zab_max(below, 1) - 1;
    if (((const page *)slots_of(at)[slot])->count == SLOTS_MAX) {
        if (!relieve(env, at, slot)) {
            return false;
        }
        slot = slot_for(at, name);
    }
    bool inserted = insert_below(env, slots_of(at)[slot], node);
    if (below == 0) {
        set_head(at, 0);
    }
    return inserted;
}

bool zab_index_insert(zab_index *index, const zab_env *env, zab_znode *node)
{
    return make_room_in_root(index, env) && insert_below(env, index->root, node);
}

/* Makes one page of those at `slot` and after it, if both are there and are sparse. */
static void merge_if_sparse(const zab_env *env, page *above, size_t slot)
{
    if (slot + 1 >= above->count) {
        return;
    }
    page *left = slots_of(above)[slot];
    page *right = slots_of(above)[slot + 1];
    if (left->count + right->count <= SLOTS_MERGED) {
        deal(left, right, (size_t)left->count + right->count);
        drop_slot(above, slot + 1);
        zab_free(env, right);
    }
}

static void remove_below(const zab_env *env, page *at, zab_bytes name)
{
    zab_znode *lowest = NULL; /* set if the znode gives the slot its name */
    size_t slot = rank(at, name, &lowest) - 1;
    if (at->is_leaf) {
        drop_slot(at, slot);
        return;
    }
    page *below = slots_of(at)[slot];
    zab_index_prefetch(below);
    remove_below(env, below, name);
    if (below->count == 0) {
        drop_slot(at, slot);
        zab_free(env, below);
        return;
    }
    if (lowest != NULL) {
        set_head(at, slot);
    }
    if (below->count < SLOTS_MERGED) {
        merge_if_sparse(env, at, slot);
        merge_if_sparse(env, at, (size_t)zab_max(slot, 1) - 1);
    }
}

void zab_index_remove(zab_index *index, const zab_env *env, const zab_znode *node)
{
    page *root = index->root;
    remove_below(env, root, zab_znode_name(node));
    while (!root->is_leaf && root->count == 1) {
        index->root = slots_of(root)[0];
        zab_free(env, root);
        root = index->root;
    }
    if (root->count == 0) {
        zab_free(env, root);
        index->root = NULL;
    } else if (root->capacity >= 4 * SLOTS_MIN && root->count <= root->capacity / 8) {
        (void)resize_root(index, env, root->capacity / 4); /* or else it stays as large */
    }
}

static zab_znode *take_last_below(const zab_env *env, page *at)
{
    void *last = slots_of(at)[at->count - 1];
    if (at->is_leaf) {
        at->count--;
        return last;
    }
    zab_znode *node = take_last_below(env, last);
    if (((const page *)last)->count == 0) {
        at->count--;
        zab_free(env, last);
    }
    return node;
}

zab_znode *zab_index_take_last(zab_index *index, const zab_env *env)
{
    if (index->root == NULL) {
        return NULL;
    }
    zab_znode *node = take_last_below(env, index->root);
    if (index->root->count == 0) {
        zab_free(env, index->root);
        index->root = NULL;
    }
    return node;
}
