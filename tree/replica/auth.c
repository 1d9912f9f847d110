/* Turns a credential into the identities of a session. */
#include "tree/replica/replica.h"

static int add_digest(zab_handle *handle, zab_bytes credential, zab_buf *id)
{
    const char *super_digest = handle->tree->settings.super_digest;
    int error = zab_put_digest_id(id, credential);
    if (error != ZAB_OK || id->failed) {
        return error != ZAB_OK ? error : ZAB_ENOMEM;
    }
    error = zab_identities_add(&handle->identities,
                               (zab_identity){ZAB_SCHEME_DIGEST, zab_buf_bytes(id)});
    if (error == ZAB_OK && zab_compare_bytes(zab_buf_bytes(id), zab_text(super_digest)) == 0) {
        error = zab_identities_add(&handle->identities, (zab_identity){.scheme = ZAB_SCHEME_SUPER});
    }
    return error;
}

int zab_handle_add_host_id(zab_handle *handle, zab_bytes id)
{
    if (!zab_is_host_id(id)) {
        return ZAB_EINVAL;
    }
    int error = zab_identities_add(&handle->identities, (zab_identity){ZAB_SCHEME_HOST, id});
    bool is_super = zab_compare_bytes(id, zab_text(handle->tree->settings.super_identity)) == 0;
    if (error == ZAB_OK && is_super) {
        error = zab_identities_add(&handle->identities, (zab_identity){.scheme = ZAB_SCHEME_SUPER});
    }
    return error;
}

static int ask_host(zab_handle *handle, const zab_scheme *scheme, zab_bytes credential, zab_buf *id)
{
    char proved[ZAB_ID_MAX] = "";
    /* The credential lies in the queue, which may move once the lock is released. So copy it. */
    zab_put_raw(id, credential.data, credential.size);
    if (id->failed) {
        return ZAB_ENOMEM;
    }
    zab_callback_begin(&handle->life);
    bool good = scheme->authenticate(
        scheme->arg, (zab_bytes){id->size > 0 ? (void *)id->data : proved, id->size}, proved);
    zab_callback_end(&handle->life);
    size_t size = strnlen(proved, sizeof proved);
    if (!good || size == 0 || size == sizeof proved) {
        return ZAB_EAUTHFAILED;
    }
    zab_buf_rewind(id, 0);
    zab_put_format(id, "%s:%s", scheme->name, proved);
    return id->failed ? ZAB_ENOMEM : zab_handle_add_host_id(handle, zab_buf_bytes(id));
}

int zab_handle_authenticate(zab_handle *handle, zab_bytes request)
{
    const char *name = request.data;
    zab_bytes credential = {name + strlen(name) + 1, request.size - strlen(name) - 1};
    const zab_scheme *scheme = NULL;
    zab_buf *id = &handle->tree->output;
    zab_buf_rewind(id, 0);
    switch (zab_scheme_find(&handle->tree->settings.schemes, name, &scheme)) {
    case ZAB_SCHEME_DIGEST:
        return add_digest(handle, credential, id);
    case ZAB_SCHEME_HOST:
        return ask_host(handle, scheme, credential, id);
    case ZAB_SCHEME_IP: /* a session has its address from the start */
        return ZAB_OK;
    default:
        return ZAB_EAUTHFAILED;
    }
}
