/* The limits and forms of operations. A session checks them before it submits, and the store again
 * when it reads a request from the log. */
#ifndef TREE_SESSION_OP_H
#define TREE_SESSION_OP_H

#include <zab/session.h>

/* What an operation and an ACL entry count towards ZAB_REQUEST_MAX, beside their text and data.
 * Neither takes more in the log. */
enum { ZAB_OP_OVERHEAD = 40, ZAB_ACL_OVERHEAD = 12 };

enum {
    ZAB_SESSION_TIMEOUT_MIN_MS = 100,
    ZAB_SESSION_TIMEOUT_DEFAULT_MS = 10000,
    ZAB_SESSION_TIMEOUT_MAX_MS = 86400000
};

enum { ZAB_EVERY_WATCH = ZAB_RECURSIVE | ZAB_PERSISTENT | ZAB_ON_DATA | ZAB_ON_CHILDREN };
enum {
    ZAB_CONDITIONS = ZAB_IF_VERSION | ZAB_IF_CZXID,
    ZAB_COMPARISONS = ZAB_CONDITIONS | ZAB_IF_MZXID | ZAB_IF_OWNER | ZAB_IF_VALUE | ZAB_UNLESS
};

/* Whether a create asks for no more than one way to be deleted. */
static inline bool zab_lifetime_is_valid(uint32_t flags, uint64_t ttl_ms)
{
    bool ephemeral = (flags & ZAB_EPHEMERAL) != 0;
    uint64_t ttl_max_ms = ephemeral ? ZAB_DELAY_MAX_MS : ZAB_TTL_MAX_MS;
    return (flags & ZAB_CONTAINER) != 0 ? !ephemeral && ttl_ms == 0 : ttl_ms <= ttl_max_ms;
}

/* Follows the form of a multi, from `*part` 0. False if `type` cannot come next. A machine
 * cannot undo a command when a later one is refused, so at most one may run. */
static inline bool zab_multi_takes(int *part, zab_op_type type)
{
    enum { ONLY_CHECKS, PLAIN, AFTER_THEN, AFTER_ELSE, HAS_COMMAND = 4 };
    if (type == ZAB_THEN || type == ZAB_ELSE) {
        bool fits = (*part & ~HAS_COMMAND) == (type == ZAB_THEN ? ONLY_CHECKS : AFTER_THEN);
        *part = type == ZAB_THEN ? AFTER_THEN : AFTER_ELSE;
        return fits;
    }
    *part = *part == ONLY_CHECKS && type != ZAB_CHECK ? PLAIN : *part;
    if (type == ZAB_COMMAND) {
        bool is_first = (*part & HAS_COMMAND) == 0;
        *part |= HAS_COMMAND;
        return is_first;
    }
    bool is_listed = (type >= ZAB_CREATE && type <= ZAB_GET_CHILDREN) || type == ZAB_ADD;
    return is_listed && type != ZAB_SET_ACL && type != ZAB_MULTI;
}

static inline size_t zab_op_part_count(const zab_op *op)
{
    return op->type == ZAB_MULTI || op->type == ZAB_MULTI_READ ? op->op_count : 0;
}

static inline bool zab_op_is_write(zab_op_type type)
{
    return (type >= ZAB_CREATE && type <= ZAB_MULTI) || type == ZAB_ADD || type == ZAB_COMMAND;
}

static inline bool zab_op_is_read(zab_op_type type)
{
    return type >= ZAB_EXISTS && type <= ZAB_MULTI_READ;
}

/* The others change the session itself, and cannot be withdrawn. */
static inline bool zab_op_takes_deadline(zab_op_type type)
{
    return zab_op_is_write(type) || zab_op_is_read(type) || type == ZAB_SYNC || type == ZAB_PING ||
           type == ZAB_ADMIN;
}

/* Makes a create or delete fail with ZAB_EINVAL when its turn comes, alone or in a multi. The log
 * has no mark for that. But the store, like ZooKeeper, first of all refuses a path with no slash.
 */
static inline void zab_op_make_invalid(zab_op *op)
{
    op->path = "";
}

/* Whether it is a continuous watch of a subtree's top `range->limit` levels. */
static inline bool zab_op_limits_depth(const zab_op *op)
{
    const zab_range *range = op->range;
    return op->type == ZAB_ADD_WATCH && op->flags == (ZAB_CONTINUOUS | ZAB_RECURSIVE) &&
           range != NULL && range->limit > 0 && range->from == NULL && range->until == NULL &&
           range->prefix == NULL;
}

/* Whether it reads the line of a lock. */
static inline bool zab_op_reads_line(const zab_op *op)
{
    return op->type == ZAB_GET_RANGE && (op->flags & ZAB_SEQUENTIAL) != 0;
}

static inline bool zab_op_is_end(zab_op_type type)
{
    return type == ZAB_END || type == ZAB_DETACH;
}

/* A read-only session refuses such an operation. */
static inline bool zab_op_needs_quorum(const zab_op *op)
{
    return zab_op_is_write(op->type) || op->type == ZAB_SYNC || (op->flags & ZAB_LINEARIZABLE) != 0;
}

/* Whether it works while the session is in doubt. */
static inline bool zab_op_is_local(const zab_op *op)
{
    return op->type == ZAB_AUTH ||
           (op->path == NULL && (op->type == ZAB_ADD_WATCH || op->type == ZAB_REMOVE_WATCH));
}

#endif
