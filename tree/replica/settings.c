/* Checks and copies zab_tree_options. */
#include "tree/replica/replica.h"

#include "zab/base/memory.h"

enum {
    CONTAINER_INTERVAL_DEFAULT_MS = 60000,
    CACHE_LEASE_MAX_DEFAULT_MS = 10000,
    HISTORY_SHARES = 32, /* of memory */
    HISTORY_DEFAULT_MIN_BYTES = 256 << 10,
    HISTORY_DEFAULT_MAX_BYTES = 16 << 20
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

/* Call after the host's schemes have been added. */
static int copy_built_in_schemes(zab_settings *settings, const zab_tree_options *options,
                                 const zab_env *env, zab_reason *why)
{
    int error = zab_digest_hash_find(options->digest_algorithm, &settings->digest_hash, why);
    if (error != ZAB_OK) {
        return error;
    }
    if (options->super_digest != NULL &&
        zab_digest_hash_of(zab_text(options->super_digest)) != settings->digest_hash) {
        return ZAB_FAIL(why, ZAB_EINVAL,
                        "the super user's digest is not user:base64 of %s of user:password",
                        zab_digest_hash_name(settings->digest_hash));
    }
    if (options->sasl_password == NULL && options->sasl_super_users != NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL, "`sasl_super_users` is set without `sasl_password`");
    }
    if (options->sasl_password != NULL &&
        zab_scheme_find(&settings->schemes, ZAB_SASL_SCHEME, NULL) != ZAB_SCHEME_UNKNOWN) {
        return ZAB_FAIL(why, ZAB_EINVAL, "`sasl_password` is set, and a scheme is named sasl too");
    }
    if (options->sasl_super_users != NULL &&
        (settings->sasl_super_users = zab_strdup(env, options->sasl_super_users)) == NULL) {
        return ZAB_FAIL(why, ZAB_ENOMEM, "out of memory");
    }
    settings->schemes.lacks_digest = options->refuse_digest;
    settings->schemes.has_sasl = options->sasl_password != NULL;
    settings->sasl_password = options->sasl_password;
    return ZAB_OK;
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
    if (options.cache_lease_max_ms > ZAB_CACHE_LEASE_MAX_MS) {
        return ZAB_FAIL(why, ZAB_EINVAL, "`cache_lease_max_ms` is over %d", ZAB_CACHE_LEASE_MAX_MS);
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
    settings->cache_lease_max_ms =
        options.cache_lease_max_ms != 0 ? options.cache_lease_max_ms : CACHE_LEASE_MAX_DEFAULT_MS;
    settings->enforce_quotas = options.enforce_quotas;
    settings->logs_writes = options.audit;
    settings->audits_writes = options.audit || options.on_audit != NULL;
    settings->on_audit = options.on_audit;
    settings->arg = options.arg;
    settings->closed_root = options.closed_root;
    for (size_t i = 0; i < options.scheme_count && error == ZAB_OK; i++) {
        error = add_scheme(&settings->schemes, &options.schemes[i], why);
    }
    return error == ZAB_OK ? copy_built_in_schemes(settings, &options, env, why) : error;
}

bool zab_tree_has_scheme(zab_tree *tree, const char *name)
{
    zab_scheme_number scheme = zab_scheme_find(&tree->settings.schemes, name, NULL);
    return scheme == ZAB_SCHEME_DIGEST || scheme == ZAB_SCHEME_IP || scheme >= ZAB_SCHEME_HOST;
}
