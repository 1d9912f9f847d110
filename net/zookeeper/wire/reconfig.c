/* Applies a change of members, a line at a time, to a copy of the membership. Only the form of the
 * lines is judged here; whether the result is a safe configuration is for the leader to decide. */
#include "net/zookeeper/wire/reconfig.h"

#include "net/io/endpoint.h"
#include "net/io/span.h"
#include "tree/session/path.h"
#include "zab/base/codec.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

enum { LINE_BYTES = 3 * ZAB_ADDRESS_MAX, HEXADECIMAL = 16 };

uint32_t zab_reconfig_id(zab_bytes digits)
{
    const char *at = digits.data;
    return at != NULL ? zab_span_member((zab_span){at, at + digits.size}) : 0;
}

static bool remove_member(zab_membership *membership, uint32_t id)
{
    for (size_t i = 0; i < membership->count; i++) {
        if (membership->members[i].id == id) {
            memmove(&membership->members[i], &membership->members[i + 1],
                    (--membership->count - i) * sizeof *membership->members);
            return true;
        }
    }
    return false;
}

/* Ends `text` at its first `separator`, and returns what followed, or NULL. */
static char *cut(char *text, char separator)
{
    char *at = text != NULL ? strchr(text, separator) : NULL;
    if (at != NULL) {
        *at++ = '\0';
    }
    return at;
}

/* Writes an endpoint as zabd does, so that one line gives the same text from a change and from a
 * file. Returns false if it is no endpoint, or has a host that zabd would refuse. */
static bool put_endpoint(zab_buf *out, const char *text)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_:%";
    zab_endpoint endpoint;
    if (zab_endpoint_parse(text, &endpoint, NULL) != ZAB_OK ||
        endpoint.host[strspn(endpoint.host, allowed)] != '\0') {
        return false;
    }
    zab_put_format(out, zab_host_is_ipv6(endpoint.host) ? "[%s]:%u" : "%s:%u", endpoint.host,
                   endpoint.port);
    return true;
}

static bool put_client(zab_buf *note, const char *client)
{
    char text[LINE_BYTES + sizeof "0.0.0.0:"];
    (void)snprintf(text, sizeof text, "%s%s", strchr(client, ':') == NULL ? "0.0.0.0:" : "",
                   client);
    zab_put_u8(note, ';');
    return put_endpoint(note, text);
}

/* "host:port[:port][:role][;[host:]port]", with the note that config_text.h describes. */
static bool parse_server(char *text, zab_member *member)
{
    const char *client = cut(text, ';');
    char *port = strchr(text[0] == '[' ? strchrnul(text, ']') : text, ':');
    char *second = cut(port != NULL ? port + 1 : NULL, ':');
    bool has_second = second != NULL && isdigit((unsigned char)second[0]);
    const char *role = has_second ? cut(second, ':') : second;
    uint32_t election_port =
        has_second ? zab_span_number((zab_span){second, strchr(second, '\0')}, UINT16_MAX) : 0;
    member->observer = role != NULL && strcasecmp(role, "observer") == 0;
    zab_buf address = zab_buf_over(member->address, sizeof member->address - 1);
    zab_buf note = zab_buf_over(member->note, sizeof member->note - 1);
    zab_put_format(&note, "%" PRIu32, election_port);
    bool second_is_valid = !has_second || election_port != 0 || strcmp(second, "0") == 0;
    bool role_is_valid = role == NULL || member->observer || strcasecmp(role, "participant") == 0;
    return second_is_valid && role_is_valid && put_endpoint(&address, text) &&
           (client == NULL || put_client(&note, client)) && !address.failed && !note.failed;
}

static int add_member(zab_membership *membership, const char *line, zab_reason *why)
{
    char key[LINE_BYTES];
    zab_member member = {0};
    memcpy(key, line, strlen(line) + 1);
    char *value = cut(key, '=');
    const char *id = cut(key, '.');
    member.id = zab_reconfig_id(zab_text(id));
    if (value == NULL || strcasecmp(key, "server") != 0 || member.id == 0 ||
        !parse_server(value, &member)) {
        return ZAB_FAIL(
            why, ZAB_EINVAL,
            "\"%s\" is not of the form server.N=host:port:port[:observer][;[host:]port]", line);
    }
    (void)remove_member(membership, member.id);
    if (membership->count == ZAB_MEMBERS_MAX) {
        return ZAB_FAIL(why, ZAB_EINVAL, "an ensemble has at most %d members", ZAB_MEMBERS_MAX);
    }
    size_t at = membership->count++;
    for (;
         at > 0 && zab_member_number(membership->members[at - 1].id) > zab_member_number(member.id);
         at--) {
        membership->members[at] = membership->members[at - 1];
    }
    membership->members[at] = member;
    return ZAB_OK;
}

static int apply_line(const char *line, zab_membership *membership, zab_reason *why)
{
    static const char version_key[] = "version=";
    if (line[0] == '+') {
        return add_member(membership, line + 1, why);
    }
    if (strcmp(line, "-*") == 0) {
        membership->count = 0;
    } else if (line[0] == '-' || line[0] == ZAB_RECONFIG_IF_PRESENT) {
        uint32_t id = zab_reconfig_id(zab_text(line + 1));
        bool may_be_absent = id != 0 && line[0] == ZAB_RECONFIG_IF_PRESENT;
        if (!remove_member(membership, id) && !may_be_absent) {
            return ZAB_FAIL(why, ZAB_EINVAL, "\"%s\" is no member's id", line + 1);
        }
    } else if (strncmp(line, version_key, strlen(version_key)) == 0) {
        char *end;
        uint64_t version = strtoull(line + strlen(version_key), &end, HEXADECIMAL);
        if (version != membership->version || *end != '\0') {
            return ZAB_FAIL(why, ZAB_EBADVERSION, "the membership now has version %" PRIx64,
                            membership->version);
        }
    } else if (line[0] != '\0') {
        return ZAB_FAIL(why, ZAB_EINVAL, "\"%s\" starts with neither + nor -", line);
    }
    return ZAB_OK;
}

int zab_reconfig_apply(zab_bytes lines, zab_membership *membership, zab_reason *why)
{
    const uint8_t *text = lines.data;
    char line[LINE_BYTES];
    size_t size = 0;
    bool asks = false;
    int error = ZAB_OK;
    for (size_t i = 0; i <= lines.size && error == ZAB_OK; i++) {
        if (i == lines.size || text[i] == '\n') {
            line[size] = '\0';
            size = 0;
            asks |= line[0] == '+' || line[0] == '-' || line[0] == ZAB_RECONFIG_IF_PRESENT;
            error = apply_line(line, membership, why);
        } else if (size + 1 == sizeof line || text[i] == '\0') {
            error = ZAB_FAIL(why, ZAB_EINVAL, "a line is over %d bytes, or is not text",
                             LINE_BYTES - 1);
        } else if (strchr(" \t\r", text[i]) == NULL) {
            line[size++] = (char)text[i];
        }
    }
    return error != ZAB_OK || asks ? error
                                   : ZAB_FAIL(why, ZAB_EINVAL, "nobody is to join or leave");
}
