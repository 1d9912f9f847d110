#include "net/io/members.h"

#include "zab/base/env.h"

#include <arpa/inet.h>
#include <string.h>
#include <strings.h>

enum { QUOTED_MAX = 80, LOOPBACK_NET = 127 };

typedef struct span {
    const char *at;
    const char *end;
} span;

static size_t size_of(span text)
{
    return (size_t)(text.end - text.at);
}

/* For "%.*s", so that a long text leaves room for the reason. */
static int quoted_size(span text)
{
    return (int)zab_min(size_of(text), QUOTED_MAX);
}

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static span trimmed(const char *at, const char *end)
{
    while (at < end && is_space(*at)) {
        at++;
    }
    while (at < end && is_space(end[-1])) {
        end--;
    }
    return (span){at, end};
}

/* From 1 to `max`, or 0 for anything else. */
static uint32_t parse_number(span text, uint32_t max)
{
    uint64_t value = 0;
    for (const char *c = text.at; c < text.end && value <= max; c++) {
        if (*c < '0' || *c > '9') {
            return 0;
        }
        value = value * 10 + (uint64_t)(*c - '0');
    }
    return value <= max ? (uint32_t)value : 0;
}

static bool copy_text(char out[ZAB_ADDRESS_MAX], span text)
{
    if (size_of(text) >= ZAB_ADDRESS_MAX) {
        return false;
    }
    memcpy(out, text.at, size_of(text));
    out[size_of(text)] = '\0';
    return true;
}

/* With or without a "%zone". */
static bool is_ipv6(const char *host)
{
    char bare[ZAB_ADDRESS_MAX];
    struct in6_addr address;
    return copy_text(bare, (span){host, strchrnul(host, '%')}) &&
           inet_pton(AF_INET6, bare, &address) == 1;
}

int zab_endpoint_parse(const char *address, zab_endpoint *endpoint, zab_reason *why)
{
    const char *colon = strrchr(address, ':');
    if (colon == NULL || strchr(colon, ']') != NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL, "\"%s\" has no port: write host:port", address);
    }
    span host = trimmed(address, colon);
    bool bracketed = size_of(host) >= 2 && host.at[0] == '[' && host.end[-1] == ']';
    if (!copy_text(endpoint->host, bracketed ? (span){host.at + 1, host.end - 1} : host)) {
        return ZAB_FAIL(why, ZAB_EINVAL, "a host is longer than %d bytes", ZAB_ADDRESS_MAX - 1);
    }
    if (bracketed && !is_ipv6(endpoint->host)) {
        return ZAB_FAIL(why, ZAB_EINVAL, "\"%s\" has no IPv6 address in its brackets", address);
    }
    if (!bracketed && strchr(endpoint->host, ':') != NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL,
                        "\"%s\" has more than one colon: write host:port or [IPv6]:port", address);
    }
    if (endpoint->host[0] == '\0' || strpbrk(endpoint->host, " \t\r\n[]=;/") != NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL, "\"%s\" has no valid host before its port", address);
    }
    endpoint->port = (uint16_t)parse_number(trimmed(colon + 1, strchr(colon, '\0')), UINT16_MAX);
    if (endpoint->port == 0) {
        return ZAB_FAIL(why, ZAB_EINVAL, "the port of \"%s\" is not a number from 1 to 65535",
                        address);
    }
    return ZAB_OK;
}

bool zab_host_is_loopback(const char *host)
{
    uint8_t v4[4];
    struct in6_addr v6;
    return strcasecmp(host, "localhost") == 0 ||
           (inet_pton(AF_INET, host, v4) == 1 && v4[0] == LOOPBACK_NET) ||
           (inet_pton(AF_INET6, host, &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6));
}

static int parse_member(span text, zab_member *member, zab_reason *why)
{
    const char *equals = memchr(text.at, '=', size_of(text));
    if (equals == NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL, "members: \"%.*s\" is not of the form id=host:port",
                        quoted_size(text), text.at);
    }
    *member = (zab_member){.id = parse_number(trimmed(text.at, equals), UINT32_MAX)};
    if (member->id == 0) {
        return ZAB_FAIL(why, ZAB_EINVAL, "members: the id in \"%.*s\" is not a number from 1 to %u",
                        quoted_size(text), text.at, UINT32_MAX);
    }
    const char *semicolon = memchr(equals, ';', (size_t)(text.end - equals));
    if (semicolon != NULL && !copy_text(member->note, trimmed(semicolon + 1, text.end))) {
        return ZAB_FAIL(why, ZAB_EINVAL, "members: the note of member %u is over %d bytes",
                        member->id, ZAB_ADDRESS_MAX - 1);
    }
    span address = trimmed(equals + 1, semicolon != NULL ? semicolon : text.end);
    const char *slash = memrchr(address.at, '/', size_of(address));
    if (slash != NULL) {
        span role = trimmed(slash + 1, address.end);
        member->observer =
            size_of(role) == strlen("observer") && memcmp(role.at, "observer", size_of(role)) == 0;
        address = member->observer ? trimmed(address.at, slash) : address;
    }
    if (!copy_text(member->address, address)) {
        return ZAB_FAIL(why, ZAB_EINVAL, "members: the address of member %u is over %d bytes",
                        member->id, ZAB_ADDRESS_MAX - 1);
    }
    return ZAB_OK;
}

int zab_members_parse(const char *text, zab_members *members, zab_reason *why)
{
    members->count = 0;
    size_t voters = 0;
    for (const char *at = text; at != NULL;) {
        const char *end = strchrnul(at, ',');
        if (members->count == ZAB_MEMBERS_MAX) {
            return ZAB_FAIL(why, ZAB_EINVAL, "members: more than %d", ZAB_MEMBERS_MAX);
        }
        zab_member *member = &members->list[members->count];
        int error = parse_member(trimmed(at, end), member, why);
        if (error != ZAB_OK) {
            return error;
        }
        if (zab_members_find(members, member->id) < members->count) {
            return ZAB_FAIL(why, ZAB_EINVAL, "members: id %u is listed twice", member->id);
        }
        voters += !member->observer;
        members->count++;
        at = *end == ',' ? end + 1 : NULL;
    }
    if (voters == 0 || voters > ZAB_VOTERS_MAX) {
        return ZAB_FAIL(why, ZAB_EINVAL, "members: %zu voters, but there must be 1 to %d", voters,
                        ZAB_VOTERS_MAX);
    }
    return ZAB_OK;
}

int zab_members_endpoints(const zab_members *members, zab_endpoint endpoints[ZAB_MEMBERS_MAX],
                          zab_reason *why)
{
    for (size_t i = 0; i < members->count; i++) {
        const zab_member *member = &members->list[i];
        if (strchr(member->address, '/') != NULL) {
            return ZAB_FAIL(why, ZAB_EINVAL,
                            "member %u: only \"/observer\" may follow the port: %s", member->id,
                            member->address);
        }
        zab_reason cause;
        if (zab_endpoint_parse(member->address, &endpoints[i], &cause) != ZAB_OK) {
            return ZAB_FAIL(why, ZAB_EINVAL, "member %u: %s", member->id, cause.text);
        }
        for (size_t j = 0; j < i; j++) {
            if (endpoints[j].port == endpoints[i].port &&
                strcasecmp(endpoints[j].host, endpoints[i].host) == 0) {
                return ZAB_FAIL(why, ZAB_EINVAL, "members %u and %u have the same address, %s",
                                members->list[j].id, member->id, member->address);
            }
        }
    }
    return ZAB_OK;
}

size_t zab_members_find(const zab_members *members, uint32_t id)
{
    size_t i = 0;
    while (i < members->count && members->list[i].id != id) {
        i++;
    }
    return i;
}
