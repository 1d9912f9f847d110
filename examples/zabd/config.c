/* The order of loading, and the keys that concern one server alone. */
#include "loader.h"

#include "examples/tls/tls.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zab/view.h>

#define KEY_PREFIX "zookeeper."

enum {
    CLIENT_PORT = 2181,
    TICK_MS = 3000,
    SNAPSHOT_KIB = 65536,
    SNAPSHOT_COUNT = 100000,
    ADDRESS_CONNECTIONS = 60,
    SESSION_TIMEOUT_MIN_MS = 100,
    SESSION_TIMEOUT_MAX_MS = 86400000,
    READ_LEASE_MIN_MS = 20,
    READ_LEASE_MAX_MS = 60000
};

/* Why the folder could be neither used nor made, or NULL. */
static const char *probe_folder(const char *folder)
{
    char name[PATH_MAX];
    char inside[PATH_MAX + sizeof "/version-2"];
    if (snprintf(name, sizeof name, "%s", folder) >= PATH_MAX) {
        return strerror(ENAMETOOLONG);
    }
    snprintf(inside, sizeof inside, "%s/version-2", name);
    if (access(inside, F_OK) == 0) {
        return "it holds ZooKeeper's data (version-2), which zabd does not read; bring it over "
               "with zabctl import, or choose another folder to start with an empty tree";
    }
    for (char *at = name;; at = dirname(at)) {
        snprintf(inside, sizeof inside, "%s/.", at);
        if (access(inside, W_OK | X_OK) == 0) {
            return NULL;
        }
        if (errno != ENOENT || strcmp(at, ".") == 0 || strcmp(at, "/") == 0) {
            return strerror(errno);
        }
    }
}

static void load_folder(loader *load)
{
    const property *folder = key_find(load, "dataDir");
    const property *log_folder = key_find(load, "dataLogDir");
    load->out->node.folder = NULL;
    if (folder == NULL) {
        fault(&load->report, load->path, 0, "add a line such as dataDir=/var/lib/zabd");
        return;
    }
    /* What a shell would have removed or expanded must not end up in the name of a new folder. */
    if (folder->value[0] == '\0' || strchr("\"'~$", folder->value[0]) != NULL) {
        key_reject(load, folder, "write a plain path, with no quotes, ~ or variable");
        return;
    }
    load->out->node.folder = folder->value;
    const char *cause = probe_folder(folder->value);
    if (cause != NULL) {
        key_reject(load, folder, cause);
    }
    if (log_folder != NULL && strcmp(log_folder->value, folder->value) != 0) {
        notice(&load->report, load->path, log_folder->line,
               "dataLogDir is not used: all data is in %s", folder->value);
    }
}

static void load_timeouts(loader *load)
{
    load->tick_ms = key_number(load, "tickTime", SESSION_TIMEOUT_MIN_MS / 2,
                               SESSION_TIMEOUT_MAX_MS / 20, TICK_MS);
    uint32_t min_ms = key_number(load, "minSessionTimeout", SESSION_TIMEOUT_MIN_MS,
                                 SESSION_TIMEOUT_MAX_MS, 2 * load->tick_ms);
    uint32_t max_ms = key_number(load, "maxSessionTimeout", SESSION_TIMEOUT_MIN_MS,
                                 SESSION_TIMEOUT_MAX_MS, 20 * load->tick_ms);
    if (min_ms > max_ms) {
        fault(&load->report, load->path, 0,
              "minSessionTimeout (%u) is above maxSessionTimeout (%u); they default to 2 and 20 "
              "times tickTime",
              min_ms, max_ms);
    }
    load->out->listener.session_timeout_min_ms = min_ms;
    load->out->listener.session_timeout_max_ms = max_ms;
}

static void load_request_limit(loader *load)
{
    const property *entry = key_find(load, "jute.maxbuffer");
    if (entry == NULL) {
        return;
    }
    char *end;
    long long bytes = strtoll(entry->value, &end, 0);
    if (*end != '\0' || bytes <= 0) {
        key_reject(load, entry, "write a number of bytes, such as 4194304 or 0x400000");
        return;
    }
    if (bytes > ZAB_DATA_MAX) {
        bytes = ZAB_DATA_MAX;
        notice(&load->report, load->path, entry->line, "%s is lowered to zabd's limit, %lld",
               entry->key, bytes);
    }
    load->out->listener.request_bytes_max = (uint32_t)bytes;
}

/* Passes on only the words that the listener knows, each once. */
static void load_words(loader *load)
{
    static const char *const words[] = {"*",    "conf", "cons", "crst", "dirs", "dump", "envi",
                                        "gtmk", "hash", "isro", "mntr", "ruok", "srst", "srvr",
                                        "stat", "stmk", "wchc", "wchp", "wchs", "zabs", NULL};
    char *list = load->out->words;
    load->out->listener.words = list;
    const property *entry = key_find(load, "4lw.commands.whitelist");
    char *rest = entry != NULL ? entry->value : NULL;
    for (const char *word; (word = strsep(&rest, ", \t")) != NULL;) {
        const char *const *known = words;
        while (*known != NULL && strcasecmp(*known, word) != 0) {
            known++;
        }
        if (*known != NULL && strstr(list, *known) == NULL) {
            size_t used = strlen(list);
            snprintf(list + used, sizeof load->out->words - used, "%s,", *known);
        } else if (*known == NULL && word[0] != '\0') {
            notice(&load->report, load->path, entry->line,
                   "ignoring %.*s, which is not one of the four-letter words",
                   (int)strcspn(word, "=:"), word);
        }
    }
}

static void load_trust(loader *load)
{
    static const char *const names[] = {
        [ZAB_TRUST_FULL] = "full", [ZAB_TRUST_CLIENTS] = "clients", [ZAB_TRUST_NONE] = "none"};
    zab_options *node = &load->out->node;
    const property *entry = key_find(load, "observerTrust");
    for (zab_trust trust = ZAB_TRUST_FULL; entry != NULL && trust <= ZAB_TRUST_NONE; trust++) {
        if (strcasecmp(entry->value, names[trust]) == 0) {
            node->observer_trust = trust;
        }
    }
    if (entry != NULL && node->observer_trust == 0) {
        key_reject(load, entry, "write none, clients or full");
    }
    node->observer_lease_max_ms = key_number(load, "observerMaxLease", 0, READ_LEASE_MAX_MS, 0);
    load->out->tree.closed_root = key_flag(load, "closedRoot", false);
}

/* ZooKeeper takes a snapshot at either limit, and it is the count that keeps its log small. Here
 * the default count stands for the default size, and a lower one for no less. */
static void load_snapshot_limit(loader *load)
{
    uint64_t limit_kib = key_number(load, "snapSizeLimitInKb", 0, UINT32_MAX, 0);
    uint64_t count = key_number(load, "snapCount", 0, INT32_MAX, SNAPSHOT_COUNT);
    uint64_t by_count_kib =
        count > SNAPSHOT_COUNT ? count * SNAPSHOT_KIB / SNAPSHOT_COUNT : SNAPSHOT_KIB;
    load->out->node.snapshot_bytes = 1024 * (by_count_kib < limit_kib ? by_count_kib : limit_kib);
}

static void load_priority(loader *load)
{
    const property *entry = key_peek(load, "leaderPriority");
    load->out->node.priority = key_number(load, "leaderPriority", 0, INT32_MAX, 0);
    if (entry != NULL && strcmp(entry->value, "0") == 0) {
        notice(&load->report, load->path, entry->line,
               "%s=0 is the default: this server gives way only to those that set a higher one",
               entry->key);
    }
}

static void load_options(loader *load)
{
    config *out = load->out;
    out->node.reserve_bytes = 8 << 20; /* clients may send a burst at any time */
    out->node.capacity_bytes =
        UINT64_C(1024) * key_number(load, "treeSizeLimitInKb", 0, UINT32_MAX, 0);
    out->listener.connections_max = key_number(load, "maxCnxns", 0, INT32_MAX, 0);
    out->listener.address_connections_max =
        key_number(load, "maxClientCnxns", 0, INT32_MAX, ADDRESS_CONNECTIONS);
    out->listener.read_only_mode = key_flag(load, "readonlymode.enabled", false);
    out->listener.allow_reconfig = key_flag(load, "reconfigEnabled", false);
    out->node.read_lease_ms = key_number(load, "readLease", 0, READ_LEASE_MAX_MS, 0);
    if (out->node.read_lease_ms != 0 && out->node.read_lease_ms < READ_LEASE_MIN_MS) {
        key_reject(load, key_peek(load, "readLease"), "write 0 for none, or from 20 to 60000 ms");
    }
    out->tree.cache_lease_max_ms = key_number(load, "cacheMaxLease", 1, ZAB_CACHE_LEASE_MAX_MS, 0);
    out->tree.history_bytes = (size_t)1024 * key_number(load, "watchHistoryInKb", 1, INT32_MAX, 0);
    out->listener.refuse_ttl = !key_flag(load, "extendedTypesEnabled", true);
    out->tree.enforce_quotas = key_flag(load, "enforceQuota", false);
    out->tree.container_interval_ms =
        key_number(load, "znode.container.checkIntervalMs", 1, INT32_MAX, 0);
}

/* ZooKeeper serves metrics if className names its Prometheus provider, by default to the whole
 * network. Here only a port opens one. */
static void load_metrics(loader *load)
{
    zab_metrics_options *metrics = &load->out->metrics;
    size_t faults = load->report.faults;
    metrics->port = (uint16_t)key_number(load, "metricsProvider.httpPort", 1, UINT16_MAX, 0);
    load->out->node.check_disk = metrics->port != 0; /* for /readyz and /stopz */
    const property *host = key_find(load, "metricsProvider.httpHost");
    const property *provider = key_find(load, "metricsProvider.className");
    bool prometheus = provider != NULL && strstr(provider->value, "Prometheus") != NULL;
    if (host != NULL && (metrics->host = parse_host(host->value)) == NULL) {
        key_reject(load, host, "not a name or an address");
    }
    if (metrics->port == 0) {
        if ((prometheus || host != NULL) && load->report.faults == faults) {
            notice(&load->report, load->path, 0,
                   "no metrics are served without a line such as metricsProvider.httpPort=7000");
        }
    } else if (metrics->port == load->out->listener.port ||
               metrics->port == load->out->listener.secure_port ||
               (load->server_count > 1 && load->own != NULL && metrics->port == load->own->port)) {
        key_reject(load, key_peek(load, "metricsProvider.httpPort"),
                   "that is this member's client port or quorum port");
    } else if (provider != NULL) {
        notice(&load->report, load->path, provider->line,
               "%s has no effect: the metrics are zabd's own, named zab_*%s", provider->key,
               host != NULL ? ""
                            : ", and on loopback unless you add metricsProvider.httpHost=0.0.0.0");
    }
}

/* Switches that zabd can do without, but whose users should know it. */
static void explain_switches(loader *load)
{
    static const char *const switches[][2] = {
        {"localSessionsEnabled", "every session is global, so it can move and own ephemerals"},
        {"localSessionsUpgradingEnabled", "every session is global from its start"},
    };
    for (size_t i = 0; i < sizeof switches / sizeof switches[0]; i++) {
        if (key_flag(load, switches[i][0], false)) {
            notice(&load->report, load->path, 0, "%s has no effect: %s", switches[i][0],
                   switches[i][1]);
        }
    }
}

static void drop_prefixes(properties *file)
{
    for (property *entry = file->list; entry < file->list + file->count; entry++) {
        if (strncasecmp(entry->key, KEY_PREFIX, strlen(KEY_PREFIX)) == 0) {
            entry->key += strlen(KEY_PREFIX);
        }
    }
}

bool config_load(config *out, const char *path, uint32_t id, const zab_env *env)
{
    *out = (config){.node = {.size = sizeof out->node,
                             .id = id != 0 ? id : 1,
                             .folder = "zabd-data",
                             .env = env,
                             .tree = &out->tree},
                    .tree = {.size = sizeof out->tree},
                    .metrics = {.size = sizeof out->metrics, .host = "127.0.0.1"},
                    .listener = {.size = sizeof out->listener,
                                 .host = "127.0.0.1",
                                 .port = CLIENT_PORT,
                                 .address_connections_max = ADDRESS_CONNECTIONS,
                                 .words = "ruok, envi, isro, mntr, stat, conf, wchs"}};
    if (path == NULL) {
        return true;
    }
    loader load = {.out = out, .report = {.env = env}, .path = path, .given_id = id};
    if (!properties_read(path, &out->file, &load.report)) {
        return false;
    }
    drop_prefixes(&out->file);
    load_folder(&load);
    load_timeouts(&load);
    load_request_limit(&load);
    load_words(&load);
    load_trust(&load);
    load_snapshot_limit(&load);
    load_priority(&load);
    load_options(&load);
    explain_switches(&load);
    load_ensemble(&load);
    load_tls(&load);
    load_access(&load);
    load_metrics(&load);
    publish_settings(&load);
    judge_leftovers(&load);
    return load.report.faults == 0;
}

void config_free(config *loaded)
{
    tls_close(&loaded->client_tls);
    tls_close(&loaded->peer_tls);
    jaas_free(&loaded->accounts);
    free(loaded->file.text);
    free(loaded->dynamic.text);
    for (size_t i = 0; i < sizeof loaded->secrets / sizeof loaded->secrets[0]; i++) {
        free(loaded->secrets[i]);
    }
}
