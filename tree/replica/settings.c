/* Checks and copies zab_tree_options. */
#include "tree/replica/replica.h"

#include "zab/base/memory.h"

enum {
    CONTAINER_INTERVAL_DEFAULT_MS = 60000,
    HISTORY_SHARES = 32, /* of memory */
    HISTORY_DEFAULT_MIN_BYTES = 256 << 10,
    HISTORY_DEFAULT_MAX_BYTES = 16 << 20,
    HASH_TEXT_SIZE = 28
};

static int add_scheme(zab_schemes *schemes, const zab_scheme *scheme, zab_reason *why)
{
    const char *name = scheme->name != NULL ? scheme->name : "";
    if (scheme->authenticate == NULL || name[0] == '\0' || strlen(name) >= ZAB_SCHEME_NAME_MAX ||
        strchr(name, ':') != NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL,
                        "a scheme needs `authenticate`, and a name of 1 to %d bytes with no colon",
                        ZAB_SCHEME_NAME_MAX - 1);
    }
    if (zab_scheme_find(schemes, name, NULL) != ZAB_SCHEME_UNKNOWN) {
        return ZAB_FAIL(why, ZAB_EINVAL, "there is a scheme named %s already", name);
    }
    schemes->of[schemes->count] = *scheme;
    schemes->of[schemes->count].name =
        memcpy(schemes->names[schemes->count], name, strlen(name) + 1);
    schemes->count++;
    return ZAB_OK;
}

static bool is_digest_id(const char *id)
{
    const char *colon = strchr(id, ':');
    return colon != NULL && strlen(colon + 1) == HASH_TEXT_SIZE && colon[HASH_TEXT_SIZE] == '=';
}

int zab_settings_copy(zab_settings *settings, const zab_tree_options *given, const zab_env *env,
                      zab_reason *why)
{
    zab_tree_options options;
    int error = zab_options_copy(&options, sizeof options, given, "zab_tree_options", why);
    if (error != ZAB_OK) {
        return error;
    }
    if (options.scheme_count > (options.schemes != NULL ? ZAB_SCHEMES_MAX : 0)) {
        return ZAB_FAIL(why, ZAB_EINVAL, "`schemes` is NULL, or has more than %d", ZAB_SCHEMES_MAX);
    }
    if (options.super_digest != NULL && !is_digest_id(options.super_digest)) {
        return ZAB_FAIL(why, ZAB_EINVAL,
                        "the super user's digest is not user:base64 of SHA-1 of user:password");
    }
    if (options.super_identity != NULL) {
        if (!zab_is_host_id(zab_text(options.super_identity))) {
            return ZAB_FAIL(why, ZAB_EINVAL, "`super_identity` is not of the form scheme:id");
        }
        memcpy(settings->super_identity, options.super_identity,
               strlen(options.super_identity) + 1);
    }
    if (options.super_digest != NULL &&
        (settings->super_digest = zab_strdup(env, options.super_digest)) == NULL) {
        return ZAB_FAIL(why, ZAB_ENOMEM, "out of memory");
    }
    uint32_t interval_ms = options.container_interval_ms;
    settings->container_interval_us =
        UINT64_C(1000) * (interval_ms != 0 ? interval_ms : CONTAINER_INTERVAL_DEFAULT_MS);
    settings->history_bytes =
        options.history_bytes != 0
            ? options.history_bytes
            : (size_t)zab_memory_share(env, HISTORY_SHARES, HISTORY_DEFAULT_MIN_BYTES,
                                       HISTORY_DEFAULT_MAX_BYTES);
    settings->enforce_quotas = options.enforce_quotas;
    for (size_t i = 0; i < options.scheme_count && error == ZAB_OK; i++) {
        error = add_scheme(&settings->schemes, &options.schemes[i], why);
    }
    return error;
}
