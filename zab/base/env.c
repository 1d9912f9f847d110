/* The defaults of the env, and the calls that go through it. The library takes its memory, time and
 * randomness from the env alone, which lets the simulator replace them. */
#include "zab/base/env.h"

#include "zab/base/memory.h"

#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>

enum { OPTIONS_BYTES_MAX = 4096 };

int zab_options_copy(void *copy, size_t size, const void *given, const char *name, zab_reason *why)
{
    memset(copy, 0, size);
    if (given != NULL) {
        size_t given_size;
        memcpy(&given_size, given, sizeof given_size);
        if (given_size < sizeof given_size || given_size > OPTIONS_BYTES_MAX) {
            return ZAB_FAIL(why, ZAB_EINVAL, "set the field `size` to sizeof(%s)", name);
        }
        for (size_t i = size; i < given_size; i++) {
            if (((const uint8_t *)given)[i] != 0) {
                return ZAB_FAIL(why, ZAB_EINVAL, "%s sets a field that libzab %s does not have",
                                name, ZAB_VERSION);
            }
        }
        memcpy(copy, given, zab_min(size, given_size));
    }
    memcpy(copy, &size, sizeof size);
    return ZAB_OK;
}

void zab_output_copy(void *output, size_t size, const void *own, size_t own_size)
{
    if (output != NULL) {
        size_t common_size = (size_t)zab_min(size, own_size);
        memcpy(output, own, common_size);
        memset((char *)output + common_size, 0, size - common_size);
    }
}

static void *system_reallocate(void *arg, void *memory, size_t size)
{
    (void)arg;
    if (size == 0) {
        free(memory);
        return NULL;
    }
    return realloc(memory, size);
}

static uint64_t system_now_us(void *arg)
{
    (void)arg;
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

static int64_t system_wall_ms(void *arg)
{
    (void)arg;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int system_random(void *arg, void *out, size_t size)
{
    (void)arg;
    ssize_t got;
    do {
        got = getrandom(out, size, 0);
    } while (got < 0 && errno == EINTR);
    return got == (ssize_t)size ? ZAB_OK : ZAB_EIO;
}

int zab_env_init(zab_env *env, const zab_env *given, zab_reason *why)
{
    int error = zab_options_copy(env, sizeof *env, given, "zab_env", why);
    env->reallocate = env->reallocate != NULL ? env->reallocate : system_reallocate;
    env->now_us = env->now_us != NULL ? env->now_us : system_now_us;
    env->wall_ms = env->wall_ms != NULL ? env->wall_ms : system_wall_ms;
    env->random = env->random != NULL ? env->random : system_random;
    env->memory_bytes = env->memory_bytes != NULL ? env->memory_bytes : zab_memory_of_process;
    return error;
}

bool zab_env_is_simulated(const zab_env *env)
{
    return env->drive != NULL && env->now_us != system_now_us;
}

void *zab_alloc(const zab_env *env, size_t size)
{
    return env->reallocate(env->arg, NULL, size);
}

void *zab_zalloc(const zab_env *env, size_t size)
{
    void *memory = zab_alloc(env, size);
    return memory != NULL ? memset(memory, 0, size) : NULL;
}

void *zab_realloc(const zab_env *env, void *memory, size_t size)
{
    return env->reallocate(env->arg, memory, size);
}

char *zab_strdup(const zab_env *env, const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = zab_alloc(env, size);
    return copy != NULL ? memcpy(copy, text, size) : NULL;
}

void zab_free(const zab_env *env, void *memory)
{
    if (memory != NULL) {
        env->reallocate(env->arg, memory, 0);
    }
}

/* Other C libraries give memory back as it is freed. */
void zab_give_back(const zab_env *env)
{
    if (env->reallocate == system_reallocate) {
#ifdef __GLIBC__
        (void)malloc_trim(0);
#endif
    }
}

/* Formats into a copy, so that an argument may be the text being replaced. */
void zab_vexplain(zab_reason *why, const char *format, va_list arguments)
{
    if (why == NULL) {
        return;
    }
    zab_reason fresh;
    (void)vsnprintf(fresh.text, sizeof fresh.text, format, arguments);
    for (unsigned char *c = (unsigned char *)fresh.text; *c != '\0'; c++) {
        if (c[0] == 0xc2 && c[1] >= 0x80 && c[1] <= 0x9f) { /* a C1 control in UTF-8 */
            c[0] = c[1] = '?';
        } else if (*c < 0x20 || *c == 0x7f) {
            *c = '?';
        }
    }
    memcpy(why->text, fresh.text, strlen(fresh.text) + 1);
}

void zab_log(const zab_env *env, zab_log_level level, const char *format, ...)
{
    if (env->log == NULL) {
        return;
    }
    zab_reason line;
    va_list arguments;
    va_start(arguments, format);
    zab_vexplain(&line, format, arguments);
    va_end(arguments);
    env->log(env->arg, level, line.text);
}

void zab_explain(zab_reason *why, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    zab_vexplain(why, format, arguments);
    va_end(arguments);
}

void zab_explain_errno(zab_reason *why, int number, const char *format, ...)
{
    zab_reason what;
    va_list arguments;
    va_start(arguments, format);
    zab_vexplain(&what, format, arguments);
    va_end(arguments);
    zab_explain(why, "%s: %s", what.text, strerror(number));
}
