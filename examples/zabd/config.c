#include "config.h"

#include "server.h"

#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    CLIENT_PORT = 2181,
    TICK_MS = 3000,
    ADDRESS_CONNECTIONS = 60,
    SESSION_TIMEOUT_MIN_MS = 100,
    SESSION_TIMEOUT_MAX_MS = 86400000,
    SECRET_BYTES_MIN = 16
};

typedef struct loader {
    config *out;
    const char *path;
    zab_reason *why;
    bool used[PROPERTIES_MAX];
    server servers[ZAB_MEMBERS_MAX];
    size_t server_count;
    const server *own; /* NULL with no server lines */
} loader;

static void notify(const loader *load, const zab_reason *notice)
{
    const zab_env *env = load->out->node.env;
    env->log(env->arg, ZAB_LOG_WARNING, notice->text);
}

static void notify_repeat(const loader *load, const property *later, unsigned earlier_line)
{
    zab_reason notice;
    explain_at(&notice, load->path, later->line, "%s replaces line %u", later->key, earlier_line);
    notify(load, &notice);
}

/* The last line with this key, in any letter case, or NULL. */
static const property *find(loader *load, const char *key)
{
    const properties *file = &load->out->file;
    const property *found = NULL;
    for (size_t i = 0; i < file->count; i++) {
        if (strcasecmp(file->list[i].key, key) == 0) {
            if (found != NULL) {
                notify_repeat(load, &file->list[i], found->line);
            }
            found = &file->list[i];
            load->used[i] = true;
        }
    }
    return found;
}

static bool reject(const loader *load, const property *entry, const char *cause)
{
    return FAIL_AT(load->why, load->path, entry->line, "%s=%.100s: %s", entry->key, entry->value,
                   cause);
}

static bool is_off(const char *value)
{
    return strcasecmp(value, "false") == 0 || strcasecmp(value, "no") == 0;
}

static bool get_flag(loader *load, const char *key, bool *flag)
{
    const property *entry = find(load, key);
    *flag = entry != NULL ? !is_off(entry->value) : *flag;
    return entry == NULL || !*flag || strcasecmp(entry->value, "true") == 0 ||
           strcasecmp(entry->value, "yes") == 0 || reject(load, entry, "write true or false");
}

/* Leaves `number` as it is without the key, or with ZooKeeper's -1 for "the default". */
static bool get_number(loader *load, const char *key, uint32_t min, uint32_t max, uint32_t *number)
{
    const property *entry = find(load, key);
    if (entry == NULL || strcmp(entry->value, "-1") == 0) {
        return true;
    }
    *number = parse_number(entry->value, max);
    if (*number >= min && (*number != 0 || strcmp(entry->value, "0") == 0)) {
        return true;
    }
    char cause[64];
    snprintf(cause, sizeof cause, "not a whole number from %u to %u", min, max);
    return reject(load, entry, cause);
}

/* What a shell would have removed or expanded must not end up in the name of a new folder. */
static bool check_path(const loader *load, const property *entry)
{
    const char *path = entry->value;
    if (strstr(path, " #") != NULL || strstr(path, "\t#") != NULL) {
        return reject(load, entry, "a comment needs a line of its own");
    }
    return (path[0] != '\0' && strchr("\"'~$", path[0]) == NULL) ||
           reject(load, entry, "write a plain path, with no quotes, ~ or variable");
}

/* Whether a key fits one of the shell patterns, which `|` separates. */
static bool matches(const char *patterns, const char *key)
{
    while (*patterns != '\0') {
        char one[64];
        size_t length = strcspn(patterns, "|");
        snprintf(one, sizeof one, "%.*s", (int)length, patterns);
        if (fnmatch(one, key, FNM_CASEFOLD) == 0) {
            return true;
        }
        patterns += length + (patterns[length] == '|');
    }
    return false;
}

static bool check_unsupported(loader *load)
{
    static const struct {
        const char *keys;
        const char *cause;
    } refused[] = {
        {"secureClientPort*|sslQuorum|portUnification|client.portUnification", "zabd has no TLS"},
        {"requireClientAuthScheme|sessionRequireClientSASLAuth|enforce.auth.enabled",
         "zabd cannot require clients to authenticate"},
        {"quorum.auth.enableSasl|quorum.auth.*RequireSasl",
         "zabd has no SASL; peers use peerSecretFile"},
        {"audit.enable", "zabd keeps no audit log"},
        {"skipACL", "zabd always enforces ACLs"},
        {"group.*|weight.*|oraclePath", "zabd's quorum is always a plain majority"},
    };
    const properties *file = &load->out->file;
    for (size_t i = 0; i < file->count; i++) {
        for (size_t j = 0; j < sizeof refused / sizeof refused[0]; j++) {
            if (matches(refused[j].keys, file->list[i].key) && !is_off(file->list[i].value)) {
                return FAIL_AT(load->why, load->path, file->list[i].line,
                               "%s is not supported: %s. Remove the line to run without it",
                               file->list[i].key, refused[j].cause);
            }
        }
    }
    return true;
}

static bool load_folder(loader *load)
{
    const property *folder = find(load, "dataDir");
    if (folder == NULL) {
        return FAIL_AT(load->why, load->path, 0, "add a line such as dataDir=/var/lib/zabd");
    }
    load->out->node.folder = folder->value;
    const property *log_folder = find(load, "dataLogDir");
    if (log_folder != NULL && strcmp(log_folder->value, folder->value) != 0) {
        zab_reason notice;
        explain_at(&notice, load->path, log_folder->line,
                   "dataLogDir is not used: all data is in %s", folder->value);
        notify(load, &notice);
    }
    char theirs[PATH_MAX];
    snprintf(theirs, sizeof theirs, "%s/version-2", folder->value);
    if (access(theirs, F_OK) == 0) {
        return reject(load, folder,
                      "it holds ZooKeeper's data (version-2), which zabd does not read; choose "
                      "another folder to start with an empty tree");
    }
    return check_path(load, folder);
}

static server *find_server(loader *load, uint32_t id)
{
    for (size_t i = 0; i < load->server_count; i++) {
        if (load->servers[i].id == id) {
            return &load->servers[i];
        }
    }
    return NULL;
}

static bool add_server(loader *load, const property *entry, const char *id)
{
    server member = {.id = parse_number(id, UINT32_MAX), .line = entry->line};
    const char *cause = member.id == 0 ? "the id is not a number from 1 to 4294967295"
                                       : parse_server(entry->value, &member);
    if (cause != NULL) {
        return FAIL_AT(load->why, load->path, entry->line,
                       "%s: %s; write server.N=host:2888:3888[:observer][;[host:]2181]", entry->key,
                       cause);
    }
    server *place = find_server(load, member.id);
    if (place != NULL) {
        notify_repeat(load, entry, place->line);
    } else if (load->server_count < ZAB_MEMBERS_MAX) {
        place = &load->servers[load->server_count++];
    } else {
        return FAIL_AT(load->why, load->path, entry->line, "more than %d servers", ZAB_MEMBERS_MAX);
    }
    *place = member;
    return true;
}

static bool list_members(loader *load)
{
    config *out = load->out;
    size_t used = 0;
    size_t voters = 0;
    for (const server *at = load->servers; at < load->servers + load->server_count; at++) {
        for (const server *other = load->servers; other < at; other++) {
            if (other->port == at->port && strcasecmp(other->host, at->host) == 0) {
                return FAIL_AT(load->why, load->path, at->line,
                               "server.%u has the address of server.%u", at->id, other->id);
            }
        }
        bool v6 = strchr(at->host, ':') != NULL;
        used +=
            (size_t)snprintf(out->members + used, sizeof out->members - used, "%s%u=%s%s%s:%u%s",
                             used > 0 ? "," : "", at->id, v6 ? "[" : "", at->host, v6 ? "]" : "",
                             at->port, at->observer ? "/observer" : "");
        voters += !at->observer;
        out->node.members = out->members;
    }
    return used == 0 || (voters > 0 && voters <= ZAB_VOTERS_MAX) ||
           FAIL_AT(load->why, load->path, 0, "%zu servers vote, but from 1 to %d must", voters,
                   ZAB_VOTERS_MAX);
}

static bool load_servers(loader *load)
{
    const property *dynamic = find(load, "dynamicConfigFile");
    if (dynamic != NULL && !properties_read(dynamic->value, &load->out->dynamic, load->why)) {
        return false;
    }
    const properties *file = dynamic != NULL ? &load->out->dynamic : &load->out->file;
    for (size_t i = 0; i < file->count; i++) {
        const property *entry = &file->list[i];
        /* Also server1 and server_1: ignoring them would start a lone server. */
        if (matches("server|server.*|server[0-9]*|server[-_][0-9]*", entry->key)) {
            load->used[i] |= dynamic == NULL;
            const char *dot = strchr(entry->key, '.');
            if (!add_server(load, entry, dot != NULL ? dot + 1 : "")) {
                return false;
            }
        }
    }
    return list_members(load);
}

static bool find_own(loader *load, const char *path, const properties *myid)
{
    const property *first = &myid->list[0];
    bool alone = myid->count == 1 && first->value[0] == '\0';
    uint32_t id = alone ? parse_number(first->key, UINT32_MAX) : 0;
    unsigned line = myid->count > 0 ? first->line : 0;
    if (id == 0) {
        return FAIL_AT(load->why, path, line,
                       "the file must hold only this server's number, the N of its server.N line");
    }
    load->own = find_server(load, id);
    return load->own != NULL ||
           FAIL_AT(load->why, path, line, "%s has no server.%u line", load->path, id);
}

static bool load_id(loader *load)
{
    if (load->server_count <= 1) {
        load->own = load->server_count == 1 ? load->servers : NULL;
        return true;
    }
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/myid", load->out->node.folder);
    if (access(path, F_OK) != 0) {
        return FAIL_AT(load->why, path, 0,
                       "%s; it must hold this server's number, the N of its server.N line",
                       strerror(errno));
    }
    properties myid;
    bool ok = properties_read(path, &myid, load->why) && find_own(load, path, &myid);
    free(myid.text);
    return ok;
}

static const server *find_remote(const loader *load)
{
    for (size_t i = 0; i < load->server_count; i++) {
        if (!is_loopback(load->servers[i].host)) {
            return &load->servers[i];
        }
    }
    return NULL;
}

static bool load_client_address(loader *load)
{
    const server own = load->own != NULL ? *load->own : (server){0};
    uint32_t port = own.client_port != 0 ? own.client_port : CLIENT_PORT;
    if (!get_number(load, "clientPort", 1, UINT16_MAX, &port)) {
        return false;
    }
    if (own.client_port != 0 && own.client_port != port) {
        return FAIL_AT(load->why, load->path, own.line,
                       "server.%u has the client port %u, but clientPort is %u", own.id,
                       own.client_port, port);
    }
    const property *entry = find(load, "clientPortAddress");
    const char *host = entry != NULL ? parse_host(entry->value) : own.client_host;
    if (entry != NULL && host == NULL) {
        return reject(load, entry, "not a name or an address");
    }
    if (own.client_host != NULL && strcasecmp(own.client_host, host) != 0) {
        return FAIL_AT(load->why, load->path, own.line,
                       "server.%u has the client address %s, but clientPortAddress is %s", own.id,
                       own.client_host, host);
    }
    const server *remote = find_remote(load);
    if (host == NULL && remote != NULL) {
        return FAIL_AT(load->why, load->path, remote->line,
                       "%s is not on loopback, so say where clients may connect: add the line "
                       "clientPortAddress=0.0.0.0, or one address of this machine",
                       remote->host);
    }
    load->out->listener.host = host != NULL ? host : load->out->listener.host;
    load->out->listener.port = (uint16_t)port;
    return true;
}

static bool load_secret(loader *load, const char *key, char **text, const char **secret)
{
    const property *entry = find(load, key);
    if (entry == NULL) {
        return true;
    }
    zab_reason cause;
    *text = text_read(entry->value, &cause);
    if (*text == NULL) {
        return FAIL_AT(load->why, load->path, entry->line, "%s: %s", entry->key, cause.text);
    }
    *secret = text_trim(*text);
    return strlen(*secret) >= SECRET_BYTES_MIN ||
           reject(load, entry, "the secret in the file is shorter than 16 bytes");
}

static bool load_peers(loader *load)
{
    zab_options *node = &load->out->node;
    bool everywhere = false;
    if (!get_flag(load, "quorumListenOnAllIPs", &everywhere) ||
        !get_flag(load, "foundWithMajority", &node->found_with_majority) ||
        !get_number(load, "peerTimeout", 50, 600000, &node->timeout_ms) ||
        !load_secret(load, "peerSecretFile", &load->out->secrets[0], &node->secret) ||
        !load_secret(load, "otherPeerSecretFile", &load->out->secrets[1], &node->other_secret)) {
        return false;
    }
    if (load->own != NULL) {
        node->id = load->own->id;
        const char *all = strchr(load->own->host, ':') != NULL ? "::" : "0.0.0.0";
        node->bind_host = everywhere ? all : NULL;
    }
    bool exposed = load->server_count > 1 && (everywhere || find_remote(load) != NULL);
    if (node->secret == NULL && (exposed || node->other_secret != NULL)) {
        return FAIL_AT(load->why, load->path, 0,
                       "%s, so add the line peerSecretFile=/etc/zabd/secret, and put the same 16 "
                       "or more random characters in that file on every member",
                       exposed ? "the quorum ports are not all on loopback"
                               : "otherPeerSecretFile is set");
    }
    return true;
}

static bool load_limits(loader *load)
{
    zab_listener_options *listener = &load->out->listener;
    uint32_t tick_ms = TICK_MS;
    uint32_t snapshot_kb = 0;
    if (!get_number(load, "tickTime", SESSION_TIMEOUT_MIN_MS / 2, SESSION_TIMEOUT_MAX_MS / 20,
                    &tick_ms) ||
        !get_number(load, "snapSizeLimitInKb", 0, UINT32_MAX, &snapshot_kb) ||
        !get_number(load, "maxCnxns", 0, INT32_MAX, &listener->connections_max) ||
        !get_number(load, "maxClientCnxns", 0, INT32_MAX, &listener->address_connections_max)) {
        return false;
    }
    load->out->node.snapshot_bytes = (uint64_t)snapshot_kb * 1024;
    uint32_t *min_ms = &listener->session_timeout_min_ms;
    uint32_t *max_ms = &listener->session_timeout_max_ms;
    *min_ms = 2 * tick_ms;
    *max_ms = 20 * tick_ms;
    return get_number(load, "minSessionTimeout", SESSION_TIMEOUT_MIN_MS, SESSION_TIMEOUT_MAX_MS,
                      min_ms) &&
           get_number(load, "maxSessionTimeout", SESSION_TIMEOUT_MIN_MS, SESSION_TIMEOUT_MAX_MS,
                      max_ms) &&
           (*min_ms <= *max_ms ||
            FAIL_AT(load->why, load->path, 0,
                    "minSessionTimeout (%u) is above maxSessionTimeout (%u); they default to 2 "
                    "and 20 times tickTime",
                    *min_ms, *max_ms));
}

static bool load_features(loader *load)
{
    config *out = load->out;
    const property *entry = find(load, "4lw.commands.whitelist");
    out->listener.words = entry != NULL ? entry->value : NULL;
    entry = find(load, "DigestAuthenticationProvider.superDigest");
    out->tree.super_digest = entry != NULL ? entry->value : NULL;
    entry = find(load, "jute.maxbuffer");
    if (entry != NULL) {
        char *end;
        long long bytes = strtoll(entry->value, &end, 0);
        if (*end != '\0' || bytes <= 0) {
            return reject(load, entry, "not a number of bytes");
        }
        if (bytes > ZAB_DATA_MAX) {
            bytes = ZAB_DATA_MAX;
            zab_reason notice;
            explain_at(&notice, load->path, entry->line, "jute.maxbuffer is lowered to %lld",
                       bytes);
            notify(load, &notice);
        }
        out->listener.request_bytes_max = (uint32_t)bytes;
    }
    bool ttl = true;
    bool ok = get_flag(load, "readonlymode.enabled", &out->listener.read_only_mode) &&
              get_flag(load, "enforceQuota", &out->tree.enforce_quotas) &&
              get_flag(load, "extendedTypesEnabled", &ttl) &&
              get_number(load, "znode.container.checkIntervalMs", 1, INT32_MAX,
                         &out->tree.container_interval_ms);
    out->listener.refuse_ttl = !ttl;
    return ok;
}

static void notify_unused(const loader *load)
{
    const properties *file = &load->out->file;
    zab_reason notice;
    explain_at(&notice, load->path, 0, "ignoring keys that have no meaning for zabd");
    const char *separator = ": ";
    for (size_t i = 0; i < file->count; i++) {
        if (!load->used[i]) {
            size_t used = strlen(notice.text);
            snprintf(notice.text + used, sizeof notice.text - used, "%s%s", separator,
                     file->list[i].key);
            separator = ", ";
        }
    }
    if (separator[0] == ',') {
        notify(load, &notice);
    }
}

bool config_load(config *out, const char *path, const zab_env *env, zab_reason *why)
{
    *out = (config){.node = {.size = sizeof out->node, .id = 1, .folder = "zabd-data", .env = env},
                    .listener = {.size = sizeof out->listener,
                                 .host = "127.0.0.1",
                                 .port = CLIENT_PORT,
                                 .address_connections_max = ADDRESS_CONNECTIONS}};
    out->tree.size = sizeof out->tree;
    out->node.tree = &out->tree;
    if (path == NULL) {
        out->listener.words = "ruok, envi, isro, mntr, stat, conf, wchs";
        return true;
    }
    loader load = {.out = out, .path = path, .why = why};
    bool ok = properties_read(path, &out->file, why) && check_unsupported(&load) &&
              load_folder(&load) && load_limits(&load) && load_servers(&load) && load_id(&load) &&
              load_client_address(&load) && load_peers(&load) && load_features(&load);
    if (ok) {
        notify_unused(&load);
    }
    return ok;
}

void config_free(config *loaded)
{
    free(loaded->file.text);
    free(loaded->dynamic.text);
    free(loaded->secrets[0]);
    free(loaded->secrets[1]);
}
