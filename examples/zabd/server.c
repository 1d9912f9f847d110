/* Splits the value of a server.N line of zoo.cfg into its addresses, ports and role. */
#include "server.h"

#include "properties.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

uint32_t parse_number(const char *text, uint32_t max)
{
    unsigned long long value = strtoull(text, NULL, 10);
    return text[strspn(text, "0123456789")] == '\0' && value <= max ? (uint32_t)value : 0;
}

const char *parse_host(char *text)
{
    size_t size = strlen(text);
    if (size > 2 && text[0] == '[' && text[size - 1] == ']') {
        text[size - 1] = '\0';
        text++;
    }
    size = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_:%");
    return size > 0 && size <= HOST_BYTES_MAX && text[size] == '\0' ? text : NULL;
}

/* Cuts off what comes before the next colon outside brackets. NULL when nothing is left. */
static char *next_field(char **rest)
{
    char *field = *rest;
    if (field == NULL) {
        return NULL;
    }
    char *bracket = strchr(field, ']');
    *rest = bracket != NULL ? bracket : field;
    strsep(rest, ":");
    return text_trim(field);
}

static const char *parse_client(char *text, server *member)
{
    char *host = next_field(&text);
    if (text != NULL) {
        member->client_host = parse_host(host);
        if (member->client_host == NULL) {
            return "the client host is not a name or an address";
        }
    }
    member->client_port = (uint16_t)parse_number(text != NULL ? text_trim(text) : host, UINT16_MAX);
    return member->client_port == 0 ? "the client port is not a number from 1 to 65535" : NULL;
}

const char *parse_server(char *text, server *member)
{
    if (strchr(text, '|') != NULL) {
        return "a member can have only one address";
    }
    char *peer = strsep(&text, ";");
    member->host = parse_host(next_field(&peer));
    if (member->host == NULL) {
        return "the host is not a name, an IPv4 address or an IPv6 address in brackets";
    }
    const char *field = next_field(&peer);
    member->port = field != NULL ? (uint16_t)parse_number(field, UINT16_MAX) : 0;
    if (member->port == 0) {
        return "the quorum port is not a number from 1 to 65535";
    }
    field = next_field(&peer);
    member->election_port = field != NULL ? (uint16_t)parse_number(field, UINT16_MAX) : 0;
    if (member->election_port != 0) {
        field = next_field(&peer);
    }
    member->observer = field != NULL && strcasecmp(field, "observer") == 0;
    if (peer != NULL ||
        (field != NULL && !member->observer && strcasecmp(field, "participant") != 0)) {
        return "only an election port, then participant or observer, may follow the quorum port";
    }
    return text != NULL ? parse_client(text, member) : NULL;
}

bool is_loopback(const char *host)
{
    struct in_addr v4;
    struct in6_addr v6;
    return strcasecmp(host, "localhost") == 0 ||
           (inet_pton(AF_INET, host, &v4) == 1 && ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET) ||
           (inet_pton(AF_INET6, host, &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6));
}
