/* Checks the fields of a server.N line, and says in plain words what is wrong with it. */
#include "server.h"

#include "examples/server_line.h"
#include "properties.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

uint32_t parse_number(const char *text, uint32_t max)
{
    unsigned long long value = strtoull(text, NULL, 10);
    return text[strspn(text, "0123456789")] == '\0' && value <= max ? (uint32_t)value : 0;
}

uint32_t parse_id(const char *text)
{
    bool is_zero = text[0] != '\0' && text[strspn(text, "0")] == '\0';
    return is_zero ? ZAB_MEMBER_ZERO : parse_number(text, UINT32_MAX);
}

const char *parse_host(char *text)
{
    size_t size = strlen(text);
    if (size > 2 && text[0] == '[' && text[size - 1] == ']') {
        text[size - 1] = '\0';
        text++;
        if (strchr(text, ':') == NULL) {
            return NULL;
        }
    }
    size = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_:%");
    return size > 0 && size <= HOST_BYTES_MAX && text[size] == '\0' ? text : NULL;
}

static char *next_field(char **rest)
{
    return *rest != NULL ? text_trim(server_line_next_field(rest)) : NULL;
}

static const char *parse_client(const server_line *line, server *member)
{
    if (line->client_host != NULL) {
        member->client_host = parse_host(text_trim(line->client_host));
        if (member->client_host == NULL) {
            return "the client host is not a name or an address";
        }
    }
    member->client_port = (uint16_t)parse_number(text_trim(line->client_port), UINT16_MAX);
    return member->client_port == 0 ? "the client port is not a number from 1 to 65535" : NULL;
}

const char *parse_server(char *text, server *member)
{
    if (strchr(text, '|') != NULL) {
        return "a member can have only one address";
    }
    server_line line = server_line_split(text);
    member->host = parse_host(text_trim(line.host));
    if (member->host == NULL) {
        return "the host is not a name, an IPv4 address or an IPv6 address in brackets";
    }
    member->port = line.port != NULL ? (uint16_t)parse_number(text_trim(line.port), UINT16_MAX) : 0;
    if (member->port == 0) {
        return "the quorum port is not a number from 1 to 65535";
    }
    const char *field = next_field(&line.rest);
    member->election_port = field != NULL ? (uint16_t)parse_number(field, UINT16_MAX) : 0;
    /* `zabctl members` shows a missing one as 0. */
    if (member->election_port != 0 || (field != NULL && strcmp(field, "0") == 0)) {
        field = next_field(&line.rest);
    }
    member->observer = field != NULL && strcasecmp(field, "observer") == 0;
    if (line.rest != NULL ||
        (field != NULL && !member->observer && strcasecmp(field, "participant") != 0)) {
        return "only an election port, then participant or observer, may follow the quorum port";
    }
    return line.client_port != NULL ? parse_client(&line, member) : NULL;
}

bool is_wildcard(const char *host)
{
    struct in6_addr v6;
    return strcmp(host, "0.0.0.0") == 0 ||
           (inet_pton(AF_INET6, host, &v6) == 1 && IN6_IS_ADDR_UNSPECIFIED(&v6));
}

bool is_loopback(const char *host)
{
    struct in_addr v4;
    struct in6_addr v6;
    return strcasecmp(host, "localhost") == 0 ||
           (inet_pton(AF_INET, host, &v4) == 1 && ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET) ||
           (inet_pton(AF_INET6, host, &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6));
}
