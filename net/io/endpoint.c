/* Parses the text of an endpoint. An IPv6 address must be in brackets, since otherwise its last
 * group could be taken for the port. */
#include "net/io/endpoint.h"

#include "net/io/span.h"
#include "zab/base/env.h"

#include <arpa/inet.h>
#include <strings.h>

enum { LOOPBACK_NET = 127 };

bool zab_host_is_ipv6(const char *host)
{
    char bare[ZAB_ADDRESS_MAX];
    struct in6_addr address;
    return zab_span_copy(bare, (zab_span){host, strchrnul(host, '%')}) &&
           inet_pton(AF_INET6, bare, &address) == 1;
}

int zab_endpoint_parse(const char *address, zab_endpoint *endpoint, zab_reason *why)
{
    const char *colon = strrchr(address, ':');
    if (colon == NULL || strchr(colon, ']') != NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL, "\"%s\" has no port: write host:port", address);
    }
    zab_span host = zab_span_trim(address, colon);
    bool bracketed = zab_span_size(host) >= 2 && host.at[0] == '[' && host.end[-1] == ']';
    if (!zab_span_copy(endpoint->host, bracketed ? (zab_span){host.at + 1, host.end - 1} : host)) {
        return ZAB_FAIL(why, ZAB_EINVAL, "a host is longer than %d bytes", ZAB_ADDRESS_MAX - 1);
    }
    if (bracketed && !zab_host_is_ipv6(endpoint->host)) {
        return ZAB_FAIL(why, ZAB_EINVAL, "\"%s\" has no IPv6 address in its brackets", address);
    }
    if (!bracketed && strchr(endpoint->host, ':') != NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL,
                        "\"%s\" has more than one colon: write host:port or [IPv6]:port", address);
    }
    if (endpoint->host[0] == '\0' || strpbrk(endpoint->host, " \t\r\n[]=;/") != NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL, "\"%s\" has no valid host before its port", address);
    }
    endpoint->port =
        (uint16_t)zab_span_number(zab_span_trim(colon + 1, strchr(colon, '\0')), UINT16_MAX);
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
