/* Reads ZooKeeper's connect string: the servers, and then at most one chroot for them all. */
#include "net/zookeeper/client/servers.h"

#include "tree/session/path.h"
#include "zab/base/env.h"

static int add_server(const char *text, size_t size, zab_servers *servers, zab_reason *why)
{
    char address[ZAB_ADDRESS_MAX];
    if (servers->count == ZAB_SERVERS_MAX) {
        return ZAB_FAIL(why, ZAB_EINVAL, "servers: more than %d", ZAB_SERVERS_MAX);
    }
    if (size >= sizeof address) {
        return ZAB_FAIL(why, ZAB_EINVAL, "servers: an address is over %d bytes",
                        ZAB_ADDRESS_MAX - 1);
    }
    memcpy(address, text, size);
    address[size] = '\0';
    zab_reason cause;
    if (zab_endpoint_parse(address, &servers->list[servers->count++], &cause) != ZAB_OK) {
        return ZAB_FAIL(why, ZAB_EINVAL, "servers: %s", cause.text);
    }
    return ZAB_OK;
}

int zab_servers_parse(const char *text, zab_servers *servers, zab_reason *why)
{
    servers->count = 0;
    for (;; text++) {
        size_t size = strcspn(text, ",/");
        int error = add_server(text, size, servers, why);
        if (error != ZAB_OK) {
            return error;
        }
        text += size;
        if (*text != ',') {
            break;
        }
    }

    const char *chroot = strcmp(text, "/") == 0 ? "" : text;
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
