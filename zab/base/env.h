/* Memory, logging and options, all through an instance's environment. */
#ifndef ZAB_BASE_ENV_H
#define ZAB_BASE_ENV_H

#include <stdarg.h>
#include <zab/common.h>

#define ZAB_PRINTF(format_index, first) __attribute__((format(printf, format_index, first)))
#define ZAB_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline uint64_t zab_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t zab_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* Where a size has 32 bits, these let the compiler see that the lesser or greater of two sizes fits
 * in a size. The result still has 64 bits, so sums and products of it are the same everywhere. */
#if SIZE_MAX < UINT64_MAX
static inline size_t zab_min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t zab_max_size(size_t a, size_t b)
{
    return a > b ? a : b;
}

#define ZAB_WIDENED(function, a, b)                                                                \
    (true ? _Generic((a) + (b), size_t : function##_size, default : (function))(a, b) : UINT64_C(0))
#define zab_min(a, b) ZAB_WIDENED(zab_min, a, b)
#define zab_max(a, b) ZAB_WIDENED(zab_max, a, b)
#endif

/* Copies a struct that begins with its size. Fields that the caller's version lacks become zero, as
 * do all if `given` is NULL. ZAB_EINVAL if the size is unset, or a field unknown here is set. */
int zab_options_copy(void *copy, size_t size, const void *given, const char *name, zab_reason *why);

/* Fills in the caller's version of a struct, of `size` bytes, from the library's. Fields that only
 * the caller has become zero. `output` may be NULL. */
void zab_output_copy(void *output, size_t size, const void *own, size_t own_size);

/* Copies `given`, which may be NULL, and fills in every default but `log`. */
int zab_env_init(zab_env *env, const zab_env *given, zab_reason *why);

/* Whether the host both drives the instance and makes up its time, as the test kit does. */
bool zab_env_is_simulated(const zab_env *env);

/* Sizes are above zero. zab_alloc leaves the memory as it is; zab_zalloc clears it. */
void *zab_alloc(const zab_env *env, size_t size);
void *zab_zalloc(const zab_env *env, size_t size);
void *zab_realloc(const zab_env *env, void *memory, size_t size);
char *zab_strdup(const zab_env *env, const char *text);
void zab_free(const zab_env *env, void *memory);
/* Returns freed memory to the system, unless the allocator is the host's. It may take milliseconds.
 */
void zab_give_back(const zab_env *env);

static inline uint64_t zab_now_us(const zab_env *env)
{
    return env->now_us(env->arg);
}

/* These four replace control characters, so a line may quote anything. */
ZAB_PRINTF(3, 4) void zab_log(const zab_env *env, zab_log_level level, const char *format, ...);
ZAB_PRINTF(2, 3) void zab_explain(zab_reason *why, const char *format, ...);
ZAB_PRINTF(2, 0) void zab_vexplain(zab_reason *why, const char *format, va_list arguments);
/* Adds ": " and the text of the errno value `number`. */
ZAB_PRINTF(3, 4) void zab_explain_errno(zab_reason *why, int number, const char *format, ...);

/* Explains and yields `error`. A macro, so that analysers see which value a failure returns. */
#define ZAB_FAIL(why, error, ...) (zab_explain(why, __VA_ARGS__), (error))

/* Logs the reason and returns ZAB_EINVAL, for a public function that has no `why`. */
static inline int zab_refuse(const zab_env *env, const char *reason)
{
    zab_log(env, ZAB_LOG_WARNING, "bad argument: %s", reason);
    return ZAB_EINVAL;
}

#endif
