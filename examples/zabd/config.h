/* Turns zoo.cfg, its dynamic file and myid into the library's options. */
#ifndef ZABD_CONFIG_H
#define ZABD_CONFIG_H

#include "jaas.h"
#include "properties.h"

#include <zab/metrics.h>
#include <zab/node.h>

/* Room for two addresses and some words on each member, and for the other settings. */
enum { LISTING_BYTES = (ZAB_MEMBERS_MAX + 1) * (2 * ZAB_ADDRESS_MAX + 64) };

typedef struct config {
    zab_options node;
    zab_tree_options tree;
    zab_listener_options listener;
    zab_metrics_options metrics; /* none are served if its port is 0 */

    const char *peer_host; /* on which it listens for peers, or NULL with no server line */

    /* What the options point into. */
    properties file;
    properties dynamic;
    char *secrets[4];
    zab_wrapper client_tls;
    zab_wrapper peer_tls;
    char super_subject[ZAB_SCHEME_NAME_MAX + ZAB_ID_MAX];
    char words[128];
    jaas accounts;
    char super_users[4 * ZAB_ID_MAX];
    char required_schemes[64];
    char members[LISTING_BYTES]; /* `node` lacks it if the one server line runs standalone */
    char settings[LISTING_BYTES];
} config;

/* With no `path`, gives a standalone server. Only reads. Every fault and notice goes to the log of
 * `env`, which the options borrow. Call config_free after a failure too. `id` is the member's, or 0
 * to take it from myid. */
bool config_load(config *out, const char *path, uint32_t id, const zab_env *env);
void config_free(config *loaded);

#endif
