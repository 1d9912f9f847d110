/* Reads ZooKeeper's connect string: the servers, and then at most one chroot for them all. As in
 * its own client, an empty entry is skipped, a port may be left out, and an IPv6 address that has a
 * port needs no brackets. */
#include "net/zookeeper/client/servers.h"

#include "net/io/span.h"
#include "tree/session/path.h"
#include "zab/base/env.h"

#include <stdio.h>

static const char default_port[] = "2181";

/* Writes `text` as "host:port" or "[IPv6]:port". Returns false if it does not fit. */
static bool complete_address(zab_span text, char address[ZAB_ADDRESS_MAX])
{
    const char *colon = memrchr(text.at, ':', zab_span_size(text));
    bool has_colon = colon != NULL && text.end[-1] != ']';
    zab_span host = {text.at, has_colon ? colon : text.end};
    zab_span port = has_colon && colon + 1 < text.end
                        ? (zab_span){colon + 1, text.end}
                        : (zab_span){default_port, default_port + strlen(default_port)};
    bool lacks_brackets = text.at[0] != '[' && memchr(host.at, ':', zab_span_size(host)) != NULL;
    return zab_span_size(text) < ZAB_ADDRESS_MAX &&
           snprintf(address, ZAB_ADDRESS_MAX, lacks_brackets ? "[%.*s]:%.*s" : "%.*s:%.*s",
                    (int)zab_span_size(host), host.at, (int)zab_span_size(port),
                    port.at) < ZAB_ADDRESS_MAX;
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
