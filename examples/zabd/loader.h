/* What the parts of config_load share: the state, and the reading of keys. */
#ifndef ZABD_LOADER_H
#define ZABD_LOADER_H

#include "config.h"
#include "server.h"

enum { KNOWN_KEYS_MAX = 160 };

typedef struct loader {
    config *out;
    report report;
    const char *path;
    uint32_t given_id; /* on the command line, or 0 */
    /* The keys that were asked for, with which leftovers are compared. */
    const char *known[KNOWN_KEYS_MAX];
    size_t known_count;

    const char *servers_path;        /* zoo.cfg or the dynamic file */
    server servers[ZAB_MEMBERS_MAX]; /* by id */
    size_t server_count;
    const server *own; /* NULL with no server lines, or after a fault */
    bool ensemble;
    uint32_t tick_ms;
} loader;

/* The last line with this key, in any letter case, or NULL. `key` must outlive the loader. */
const property *key_find(loader *load, const char *key);
/* The same, but the line stays a leftover. */
const property *key_peek(loader *load, const char *key);

/* These give `otherwise` without the key or after a fault, and for ZooKeeper's number -1. */
bool key_flag(loader *load, const char *key, bool otherwise);
uint32_t key_number(loader *load, const char *key, uint32_t min, uint32_t max, uint32_t otherwise);

/* A fault that quotes the value, so not for a key that may hold a secret. */
void key_reject(loader *load, const property *entry, const char *cause);

/* For every file with a secret in it: a fault if anyone can write it, a notice if anyone can read
 * it. */
void check_secret_file(loader *load, const char *path);

bool is_off(const char *value);

/* ensemble.c: the members, this one's place among them, and what peers need. */
void load_ensemble(loader *load);
/* secure.c: TLS for clients and peers. It comes after the ensemble. */
void load_tls(loader *load);
/* access.c: how clients authenticate, and the audit trail. It comes after TLS. */
void load_access(loader *load);
/* publish.c: the texts of /zookeeper/config and of the word "conf". */
void publish_settings(loader *load);
/* leftovers.c: the lines that nothing has read. */
void judge_leftovers(loader *load);

#endif
