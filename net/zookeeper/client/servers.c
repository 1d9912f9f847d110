/* Reads ZooKeeper's connect string: the servers, and then at most one chroot for them all. As in
 * its own client, an empty entry is skipped, a port may be left out, and an IPv6 address that has a
 * port needs no brackets. */
#include "net/zookeeper/client/servers.h"

#include "net/io/span.h"
#include "tree/session/path.h"
#include "zab/base/env.h"

#include <stdio.h>

/* Writes `text` as "host:port" or "[IPv6]:port". Returns false if it does not fit. */
static bool complete_address(zab_span text, char address[ZAB_ADDRESS_MAX])
{
    char host[ZAB_ADDRESS_MAX];
    if (!zab_span_copy(host, text)) {
        return false;
    }
    const char *port = "2181";
    char *colon = strrchr(host, ':');
    if (colon != NULL && strchr(colon, ']') == NULL) {
        *colon = '\0';
        port = colon[1] != '\0' ? colon + 1 : port;
    }
    return snprintf(address, ZAB_ADDRESS_MAX, zab_host_is_ipv6(host) ? "[%s]:%s" : "%s:%s", host,
                    port) < ZAB_ADDRESS_MAX;
}

static int add_server(zab_span text, zab_servers *servers, zab_reason *why)
{
    char address[ZAB_ADDRESS_MAX];
    if (zab_span_size(text) == 0) {
        return ZAB_OK;
    }
    if (servers->count == ZAB_SERVERS_MAX) {
        return ZAB_FAIL(why, ZAB_EINVAL, "servers: more than %d", ZAB_SERVERS_MAX);
    }
    if (!complete_address(text, address)) {
        return ZAB_FAIL(why, ZAB_EINVAL, "servers: an address is over %d bytes",
                        ZAB_ADDRESS_MAX - 1);
    }
    zab_reason cause;
    if (zab_endpoint_parse(address, &servers->list[servers->count++], &cause) != ZAB_OK) {
        return ZAB_FAIL(why, ZAB_EINVAL, "servers: %s", cause.text);
    }
    return ZAB_OK;
}

int zab_servers_parse(const char *text, zab_servers *servers, zab_reason *why)
{
    servers->count = 0;
    const char *end;
    do {
        end = text + strcspn(text, ",/");
        int error = add_server(zab_span_trim(text, end), servers, why);
        if (error != ZAB_OK) {
            return error;
        }
        text = end + 1;
    } while (*end == ',');
    if (servers->count == 0) {
        return ZAB_FAIL(why, ZAB_EINVAL, "servers: none is named; write host:port,host:port");
    }

    const char *chroot = strcmp(end, "/") == 0 ? "" : end;
    if (strlen(chroot) >= ZAB_CHROOT_MAX) {
        return ZAB_FAIL(why, ZAB_EINVAL, "servers: the chroot is over %d bytes",
                        ZAB_CHROOT_MAX - 1);
    }
    /* Legal in a name, but far more likely a chroot after each server. */
    if (strchr(chroot, ',') != NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL, "servers: write the chroot once, after the last server");
    }
    if (chroot[0] != '\0' && zab_path_check(zab_text(chroot)) != ZAB_OK) {
        return ZAB_FAIL(why, ZAB_EINVAL, "servers: the chroot \"%s\" is not a valid path", chroot);
    }
    memcpy(servers->chroot, chroot, strlen(chroot) + 1);
    return ZAB_OK;
}
