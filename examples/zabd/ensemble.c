/* The server lines, myid, and the addresses and secrets that follow from them. */
#include "loader.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SECRET_BYTES_MIN = 16 };

static server *find_server(loader *load, uint32_t id)
{
    for (size_t i = 0; i < load->server_count; i++) {
        if (load->servers[i].id == id) {
            return &load->servers[i];
        }
    }
    return NULL;
}

static bool have_one_address(const server *one, const server *other)
{
    return one->port == other->port && strcasecmp(one->host, other->host) == 0;
}

static void add_server(loader *load, const property *entry)
{
    const char *path = load->servers_path;
    uint32_t id = parse_id(strchr(entry->key, '.') + 1);
    server member = {.id = id, .number = zab_member_number(id), .line = entry->line};
    const char *cause = member.id == 0 ? "the id is not a number from 0 to 4294967295"
                                       : parse_server(entry->value, &member);
    server *place = find_server(load, member.id);
    if (cause != NULL) {
        fault(&load->report, path, entry->line,
              "%s: %s; write server.N=host:2888:3888[:observer][;[host:]2181]", entry->key, cause);
    } else if (place != NULL && !have_one_address(place, &member)) {
        fault(&load->report, path, entry->line,
              "%s has another address on line %u; give each member a number of its own", entry->key,
              place->line);
    } else if (place != NULL) {
        notice(&load->report, path, entry->line, "%s replaces line %u", entry->key, place->line);
        *place = member;
    } else if (load->server_count == ZAB_MEMBERS_MAX) {
        fault(&load->report, path, entry->line, "more than %d servers", ZAB_MEMBERS_MAX);
    } else {
        place = &load->servers[load->server_count++];
        for (; place > load->servers && place[-1].number > member.number; place--) {
            *place = place[-1];
        }
        *place = member;
    }
}

static bool is_server_line(const property *entry)
{
    return fnmatch("server.*", entry->key, FNM_CASEFOLD) == 0;
}

/* Returns how many server lines it has. */
static size_t read_dynamic_file(loader *load)
{
    properties *file = &load->out->dynamic;
    bool is_read = properties_read(load->servers_path, file, &load->report);
    size_t lines = 0;
    for (const property *entry = file->list; entry < file->list + file->count; entry++) {
        if (is_server_line(entry)) {
            lines++;
            add_server(load, entry);
        } else if (strcasecmp(entry->key, "version") != 0) { /* as `zabctl members` ends */
            fault(&load->report, load->servers_path, entry->line,
                  "only server.N lines belong in the dynamic file");
        }
    }
    if (is_read && lines == 0) {
        fault(&load->report, load->servers_path, 0,
              "add a line for each member, such as server.1=host:2888:3888");
    }
    return lines;
}

/* Returns how many server lines there are, the faulty ones included. */
static size_t read_servers(loader *load)
{
    const property *dynamic = key_find(load, "dynamicConfigFile");
    load->servers_path = dynamic != NULL ? dynamic->value : load->path;
    properties *file = &load->out->file;
    size_t lines = 0;
    for (property *entry = file->list; entry < file->list + file->count; entry++) {
        if (!is_server_line(entry)) {
            continue;
        }
        entry->used = true;
        lines++;
        if (dynamic == NULL) {
            add_server(load, entry);
        } else {
            fault(&load->report, load->path, entry->line,
                  "with dynamicConfigFile, %s belongs in that file", entry->key);
        }
    }
    return lines + (dynamic != NULL ? read_dynamic_file(load) : 0);
}

static void check_servers(loader *load, bool complete)
{
    size_t voters = 0;
    for (const server *at = load->servers; at < load->servers + load->server_count; at++) {
        for (const server *other = load->servers; other < at; other++) {
            if (have_one_address(at, other)) {
                fault(&load->report, load->servers_path, at->line,
                      "server.%u has the address of server.%u", at->number, other->number);
                break;
            }
        }
        voters += !at->observer;
    }
    if (voters > ZAB_VOTERS_MAX || (voters == 0 && load->server_count > 0 && complete)) {
        fault(&load->report, load->servers_path, 0, "%zu servers vote, but from 1 to %d must",
              voters, ZAB_VOTERS_MAX);
    }
}

typedef struct myid {
    char path[PATH_MAX];
    bool is_read;
    const char *cause; /* why it is not */
    uint32_t id;       /* 0 unless it holds one */
} myid;

static myid read_myid(const loader *load)
{
    myid file = {0};
    snprintf(file.path, sizeof file.path, "%s/myid", load->out->node.folder);
    char *text = text_read(file.path, &file.cause);
    file.is_read = text != NULL;
    file.id = file.is_read ? parse_id(text_trim(text)) : 0;
    free(text);
    return file;
}

/* With an id from the command line, the file may be missing. One that differs shows that the folder
 * is another member's. */
static void find_own_line(loader *load, bool complete)
{
    static const char advice[] = "must hold only this server's number, the N of its server.N line";
    myid file = read_myid(load);
    uint32_t id = load->given_id != 0 ? load->given_id : file.id;
    load->own = find_server(load, id);
    if (id == 0 && !file.is_read) {
        fault(&load->report, file.path, 0, "%s; it %s", file.cause, advice);
    } else if (id == 0) {
        fault(&load->report, file.path, 0, "the file %s", advice);
    } else if (file.is_read && file.id != id) {
        fault(&load->report, file.path, 0,
              "it does not hold %u, which is the number that --id gives", zab_member_number(id));
    } else if (load->own == NULL && complete && load->server_count > 0) {
        fault(&load->report, file.is_read ? file.path : "--id", 0, "%s has no server.%u line",
              load->servers_path, zab_member_number(id));
    }
}

/* The data would not open under that number if the server later grew into an ensemble. */
static void warn_of_unused_id(loader *load)
{
    myid file = read_myid(load);
    uint32_t id = load->own != NULL ? load->own->id : load->out->node.id;
    if (file.id != 0 && file.id != id) {
        notice(&load->report, file.path, 0, "not used: this server is member %u, as %s",
               zab_member_number(id),
               load->own != NULL ? "its one server line says" : "it has no server line");
    }
}

static void check_peer_type(loader *load)
{
    const property *entry = key_find(load, "peerType");
    if (entry == NULL) {
        return;
    }
    bool observer = strcasecmp(entry->value, "observer") == 0;
    if (!observer && strcasecmp(entry->value, "participant") != 0) {
        key_reject(load, entry, "write participant or observer");
    } else if (load->own != NULL ? observer != load->own->observer : observer && !load->ensemble) {
        notice(&load->report, load->path, entry->line,
               "ignoring peerType: a member observes if its server line has :observer");
    }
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

static void load_client_port(loader *load, const server *own)
{
    uint16_t *port = &load->out->listener.port;
    *port = (uint16_t)key_number(load, "clientPort", 1, UINT16_MAX,
                                 own->client_port != 0 ? own->client_port : *port);
    if (own->client_port != 0 && own->client_port != *port) {
        fault(&load->report, load->servers_path, own->line,
              "server.%u has the client port %u, but clientPort is %u", own->number,
              own->client_port, *port);
    } else if (load->ensemble && own->port == *port) {
        fault(&load->report, load->servers_path, own->line,
              "server.%u has %u as its quorum port, but that is the client port", own->number,
              *port);
    }
}

/* A wildcard says where to listen and the other host what to publish, or the other way round. */
static bool contradict(const char *one, const char *other)
{
    return strcasecmp(one, other) != 0 && !is_wildcard(one) && !is_wildcard(other);
}

static void load_client_host(loader *load, const server *own)
{
    const property *entry = key_find(load, "clientPortAddress");
    const char *host = entry != NULL ? parse_host(entry->value) : own->client_host;
    const server *remote = find_remote(load);
    /* With no own line, it is enough that some line could supply the host. */
    bool undecided = load->own == NULL && remote != NULL && remote->client_host != NULL;
    bool is_said = undecided || key_peek(load, "secureClientPortAddress") != NULL;
    if (host != NULL) {
        load->out->listener.host = host;
        if (own->client_host != NULL && contradict(own->client_host, host)) {
            fault(&load->report, load->servers_path, own->line,
                  "server.%u has the client address %s, but clientPortAddress is %s", own->number,
                  own->client_host, host);
        }
    } else if (entry != NULL) {
        key_reject(load, entry, "not a name or an address");
    } else if (remote != NULL && !is_said) {
        fault(&load->report, load->path, 0,
              "%s is not on loopback, so say where clients may connect: add the line "
              "clientPortAddress=0.0.0.0 (or one address of this machine)",
              remote->host);
    } else if (load->server_count <= 1 && !is_said) {
        notice(&load->report, load->path, 0,
               "only clients on this machine can connect; for others, add the line "
               "clientPortAddress=0.0.0.0");
    }
}

/* Returns whether the key is there. Its value is never shown: it may be the secret itself. */
static bool load_secret(loader *load, const char *key, char **text, const char **secret)
{
    const property *entry = key_find(load, key);
    if (entry == NULL) {
        return false;
    }
    check_secret_file(load, entry->value);
    const char *cause;
    *text = text_read(entry->value, &cause);
    *secret = *text != NULL ? text_trim(*text) : NULL;
    if (*secret == NULL || strlen(*secret) < SECRET_BYTES_MIN) {
        fault(&load->report, load->path, entry->line, "%s: %s", entry->key,
              *secret == NULL ? cause : "the secret in the file is shorter than 16 bytes");
    }
    return true;
}

static bool is_voters_secret(const zab_options *node, const char *secret)
{
    return secret != NULL &&
           ((node->secret != NULL && strcmp(secret, node->secret) == 0) ||
            (node->other_secret != NULL && strcmp(secret, node->other_secret) == 0));
}

/* Returns whether there is one. */
static bool load_observer_secret(loader *load)
{
    config *out = load->out;
    zab_options *node = &out->node;
    bool secret = load_secret(load, "observerSecretFile", &out->secrets[2], &node->observer_secret);
    bool other = load_secret(load, "otherObserverSecretFile", &out->secrets[3],
                             &node->other_observer_secret);
    if (other && !secret) {
        fault(&load->report, load->path, 0,
              "otherObserverSecretFile is set without observerSecretFile");
    }
    if (is_voters_secret(node, node->observer_secret) ||
        is_voters_secret(node, node->other_observer_secret)) {
        fault(&load->report, load->path, 0, "the observers' secret must differ from the voters'");
    }
    return secret;
}

static void load_peers(loader *load)
{
    config *out = load->out;
    zab_options *node = &out->node;
    bool everywhere = key_flag(load, "quorumListenOnAllIPs", false);
    node->found_with_majority = key_flag(load, "foundWithMajority", false);
    node->timeout_ms = key_number(load, "peerTimeout", 50, 600000, 0);
    bool secret = load_secret(load, "peerSecretFile", &out->secrets[0], &node->secret);
    bool other = load_secret(load, "otherPeerSecretFile", &out->secrets[1], &node->other_secret);
    if (load->own != NULL) {
        node->id = load->own->id;
        out->peer_host = everywhere ? "0.0.0.0" : load->own->host;
        node->bind_host = everywhere ? out->peer_host : NULL;
    }
    bool exposed = load->ensemble && (everywhere || find_remote(load) != NULL);
    const char *need = exposed ? "the quorum ports are not all on loopback" : NULL;
    if (load_observer_secret(load)) {
        bool votes = load->own != NULL && !load->own->observer;
        need = votes ? "observerSecretFile is not enough for a voter" : NULL;
    }
    if (!secret && (need != NULL || other)) {
        fault(&load->report, load->path, 0,
              "%s, so add the line peerSecretFile=/etc/zabd/secret and put the same 16 or more "
              "random characters in that file on every member",
              need != NULL ? need : "otherPeerSecretFile is set");
    }
}

void load_ensemble(loader *load)
{
    size_t faults = load->report.faults;
    size_t lines = read_servers(load);
    /* What a faulty line would have said must not be reported as missing too. */
    bool complete = load->report.faults == faults;
    check_servers(load, complete);
    bool several = (complete ? load->server_count : lines) > 1;
    load->ensemble = !key_flag(load, "standaloneEnabled", true) || several;
    if (load->ensemble && lines == 0 && complete) {
        fault(&load->report, load->path, 0,
              "standaloneEnabled is false, so add a line for each member, such as "
              "server.1=localhost:2888:3888");
    }
    load->out->node.members_rule = !load->out->listener.allow_reconfig;
    load->out->node.join = key_flag(load, "joinEnsemble", false);
    if (load->out->node.join && !load->ensemble) {
        fault(&load->report, load->path, 0,
              "joinEnsemble is true, so add server lines for this member and the present ones");
    }
    if (!several && load->given_id == 0) {
        load->own = load->server_count == 1 ? load->servers : NULL;
        if (load->out->node.folder != NULL && complete) {
            warn_of_unused_id(load);
        }
    } else if (load->out->node.folder != NULL) {
        find_own_line(load, complete);
    }
    check_peer_type(load);
    const server own = load->own != NULL ? *load->own : (server){0};
    load_client_port(load, &own);
    load_client_host(load, &own);
    load_peers(load);
}
