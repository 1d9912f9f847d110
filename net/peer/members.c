/* Parses and checks a list of members. Its addresses are read as endpoints in a step of their own,
 * because a host's own transport may give them another form. */
#include "net/peer/members.h"

#include "net/io/span.h"
#include "zab/base/env.h"

#include <string.h>
#include <strings.h>

enum { QUOTED_MAX = 80 };

/* For "%.*s", so that a long text leaves room for the reason. */
static int quoted_size(zab_span text)
{
    return (int)zab_min(zab_span_size(text), QUOTED_MAX);
}

static int parse_member(zab_span text, zab_member *member, zab_reason *why)
{
    const char *equals = memchr(text.at, '=', zab_span_size(text));
    if (equals == NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL, "members: \"%.*s\" is not of the form id=host:port",
                        quoted_size(text), text.at);
    }
    *member = (zab_member){.id = zab_span_member(zab_span_trim(text.at, equals))};
    if (member->id == 0) {
        return ZAB_FAIL(why, ZAB_EINVAL, "members: the id in \"%.*s\" is not a number from 0 to %u",
                        quoted_size(text), text.at, UINT32_MAX);
    }
    const char *semicolon = memchr(equals, ';', (size_t)(text.end - equals));
    if (semicolon != NULL && !zab_span_copy(member->note, zab_span_trim(semicolon + 1, text.end))) {
        return ZAB_FAIL(why, ZAB_EINVAL, "members: the note of member %u is over %d bytes",
                        zab_member_number(member->id), ZAB_ADDRESS_MAX - 1);
    }
    zab_span address = zab_span_trim(equals + 1, semicolon != NULL ? semicolon : text.end);
    const char *slash = memrchr(address.at, '/', zab_span_size(address));
    if (slash != NULL) {
        zab_span role = zab_span_trim(slash + 1, address.end);
        member->observer = zab_span_size(role) == strlen("observer") &&
                           memcmp(role.at, "observer", zab_span_size(role)) == 0;
        address = member->observer ? zab_span_trim(address.at, slash) : address;
    }
    if (!zab_span_copy(member->address, address)) {
        return ZAB_FAIL(why, ZAB_EINVAL, "members: the address of member %u is over %d bytes",
                        zab_member_number(member->id), ZAB_ADDRESS_MAX - 1);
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
        int error = parse_member(zab_span_trim(at, end), member, why);
        if (error != ZAB_OK) {
            return error;
        }
        if (zab_members_find(members, member->id) < members->count) {
            return ZAB_FAIL(why, ZAB_EINVAL, "members: id %u is listed twice",
                            zab_member_number(member->id));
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
                            "member %u: only \"/observer\" may follow the port: %s",
                            zab_member_number(member->id), member->address);
        }
        zab_reason cause;
        if (zab_endpoint_parse(member->address, &endpoints[i], &cause) != ZAB_OK) {
            return ZAB_FAIL(why, ZAB_EINVAL, "member %u: %s", zab_member_number(member->id),
                            cause.text);
        }
        for (size_t j = 0; j < i; j++) {
            if (endpoints[j].port == endpoints[i].port &&
                strcasecmp(endpoints[j].host, endpoints[i].host) == 0) {
                return ZAB_FAIL(why, ZAB_EINVAL, "members %u and %u have the same address, %s",
                                zab_member_number(members->list[j].id),
                                zab_member_number(member->id), member->address);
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
