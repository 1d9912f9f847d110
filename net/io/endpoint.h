/* An endpoint is a host and a port, as written in text. Nothing here looks up a name. */
#ifndef NET_IO_ENDPOINT_H
#define NET_IO_ENDPOINT_H

#include <zab/common.h>

typedef struct zab_endpoint {
    char host[ZAB_ADDRESS_MAX]; /* without brackets */
    uint16_t port;
} zab_endpoint;

/* Reads "host:port" or "[IPv6]:port". Errors: ZAB_EINVAL. */
int zab_endpoint_parse(const char *address, zab_endpoint *endpoint, zab_reason *why);

/* Whether `host` is an IPv6 address, with or without a "%zone". */
bool zab_host_is_ipv6(const char *host);

/* Whether `host` is "localhost", in 127.0.0.0/8 or ::1. */
bool zab_host_is_loopback(const char *host);

#endif
