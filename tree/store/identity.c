/* Builds and reads the identities of a caller. They go into the log with each write, so every
 * replica checks an ACL against the same ids. */
#include "tree/store/identity.h"

#include "zab/base/secret.h"

#include <arpa/inet.h>

static const char *const scheme_names[] = {
    "", "world", "digest", "ip", "auth", "super", [ZAB_SCHEME_SASL] = "sasl"};

zab_scheme_number zab_scheme_find(const zab_schemes *schemes, const char *name,
                                  const zab_scheme **host)
{
    if (name != NULL && schemes != NULL) {
        if (schemes->lacks_digest && strcmp(name, scheme_names[ZAB_SCHEME_DIGEST]) == 0) {
            return ZAB_SCHEME_UNKNOWN;
        }
        if (schemes->has_sasl && strcmp(name, scheme_names[ZAB_SCHEME_SASL]) == 0) {
            return ZAB_SCHEME_SASL;
        }
    }
    for (zab_scheme_number number = 0; name != NULL && number < ZAB_SCHEME_HOST; number++) {
        if (strcmp(name, scheme_names[number]) == 0) {
            return number;
        }
    }
    for (size_t i = 0; name != NULL && schemes != NULL && i < schemes->count; i++) {
        if (strcmp(name, schemes->of[i].name) == 0) {
            if (host != NULL) {
                *host = &schemes->of[i];
            }
            return ZAB_SCHEME_HOST;
        }
    }
    return ZAB_SCHEME_UNKNOWN;
}

void zab_put_identity(zab_buf *out, zab_identity identity)
{
    zab_put_u8(out, identity.scheme);
    zab_put_bytes(out, identity.id.data, identity.id.size);
}

zab_identity zab_get_identity(zab_reader *reader)
{
    zab_identity identity = {.scheme = zab_get_u8(reader)};
    identity.id = zab_get_bytes(reader);
    return identity;
}

static bool is_built_in(zab_identity identity)
{
    return identity.scheme < ZAB_COUNT_OF(scheme_names) && identity.scheme != ZAB_SCHEME_HOST;
}

zab_bytes zab_identity_split(zab_identity identity, zab_bytes *id)
{
    if (!is_built_in(identity)) {
        return zab_split_at_colon(identity.id, id);
    }
    *id = identity.id;
    return (zab_bytes){scheme_names[identity.scheme], strlen(scheme_names[identity.scheme])};
}

zab_acl zab_identity_show(zab_identity identity, char *text)
{
    if (identity.id.size > 0) {
        memcpy(text, identity.id.data, identity.id.size);
    }
    text[identity.id.size] = text[identity.id.size + 1] = '\0';
    if (is_built_in(identity)) {
        return (zab_acl){0, scheme_names[identity.scheme], text};
    }
    size_t name_size = strcspn(text, ":");
    text[name_size] = '\0';
    return (zab_acl){0, text, text + name_size + 1};
}

bool zab_is_host_id(zab_bytes text)
{
    const char *colon = memchr(text.data, ':', text.size);
    if (colon == NULL) {
        return false;
    }
    size_t name_size = (size_t)(colon - (const char *)text.data);
    size_t id_size = text.size - name_size - 1;
    return name_size > 0 && name_size < ZAB_SCHEME_NAME_MAX && id_size > 0 && id_size < ZAB_ID_MAX;
}

size_t zab_ip_parse(zab_bytes text, uint8_t ip[ZAB_IP_MAX])
{
    char copy[INET6_ADDRSTRLEN];
    if (text.size == 0 || text.size >= sizeof copy) {
        return 0;
    }
    memcpy(copy, text.data, text.size);
    copy[text.size] = '\0';
    if (inet_pton(AF_INET, copy, ip) == 1) {
        return sizeof(struct in_addr);
    }
    return inet_pton(AF_INET6, copy, ip) == 1 ? sizeof(struct in6_addr) : 0;
}

void zab_ip_show(zab_bytes ip, char text[INET6_ADDRSTRLEN])
{
    text[0] = '\0';
    if (ip.size > 0) {
        inet_ntop(ip.size == ZAB_IP_MAX ? AF_INET6 : AF_INET, ip.data, text, INET6_ADDRSTRLEN);
    }
}

int zab_identities_start(zab_buf *identities, const char *address)
{
    static const uint8_t mapped_ipv4[12] = {[10] = 0xff, [11] = 0xff};
    uint8_t ip[ZAB_IP_MAX] = {0};
    size_t size = 0;
    if (address != NULL) {
        size = zab_ip_parse((zab_bytes){address, strcspn(address, "%")}, ip);
        if (size == 0) {
            return ZAB_EINVAL;
        }
    }
    /* An IPv4 client of an IPv6 socket is an IPv4 client. */
    bool mapped = size == ZAB_IP_MAX && memcmp(ip, mapped_ipv4, sizeof mapped_ipv4) == 0;
    size_t skip = mapped ? sizeof mapped_ipv4 : 0;
    zab_put_bytes(identities, ip + skip, size - skip);
    return identities->failed ? ZAB_ENOMEM : ZAB_OK;
}

size_t zab_identities_count(zab_bytes identities)
{
    zab_reader reader = zab_reader_of(identities);
    size_t count = 0;
    for (zab_get_bytes(&reader); reader.left > 0; count++) {
        zab_get_identity(&reader);
    }
    return reader.failed ? SIZE_MAX : count;
}

bool zab_identities_have(zab_bytes identities, zab_identity identity)
{
    zab_reader reader = zab_reader_of(identities);
    for (zab_get_bytes(&reader); reader.left > 0;) {
        zab_identity own = zab_get_identity(&reader);
        if (own.scheme == identity.scheme && zab_same_secret(own.id, identity.id)) {
            return true;
        }
    }
    return false;
}

int zab_identities_add(zab_buf *identities, zab_identity identity)
{
    zab_bytes before = zab_buf_bytes(identities);
    if (zab_identities_have(before, identity)) {
        return ZAB_OK;
    }
    if (zab_identities_count(before) >= ZAB_IDENTITIES_MAX) {
        return ZAB_ETOOBIG;
    }
    zab_put_identity(identities, identity);
    if (identities->failed) {
        zab_buf_rewind(identities, before.size);
        return ZAB_ENOMEM;
    }
    return ZAB_OK;
}

int zab_identities_show(zab_bytes identities, zab_buf *scratch, zab_result *result)
{
    size_t shown_bytes = (1 + zab_identities_count(identities)) * sizeof(zab_acl);
    zab_acl *shown =
        (void *)zab_buf_extend(scratch, shown_bytes + INET6_ADDRSTRLEN + identities.size);
    if (shown == NULL) {
        return ZAB_ENOMEM;
    }
    result->acl = shown;
    char *text = (char *)shown + shown_bytes;
    zab_reader reader = zab_reader_of(identities);
    zab_bytes ip = zab_get_bytes(&reader);
    if (ip.size > 0) {
        inet_ntop(ip.size == ZAB_IP_MAX ? AF_INET6 : AF_INET, ip.data, text, INET6_ADDRSTRLEN);
        shown[result->acl_count++] = (zab_acl){0, "ip", text};
    }
    for (text += INET6_ADDRSTRLEN; reader.left > 0;) {
        zab_identity own = zab_get_identity(&reader);
        shown[result->acl_count++] = zab_identity_show(own, text);
        if (own.scheme == ZAB_SCHEME_DIGEST) {
            text[strcspn(text, ":")] = '\0';
        }
        text += own.id.size + 2;
    }
    return ZAB_OK;
}
