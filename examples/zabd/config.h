/* Turns zoo.cfg and myid into the library's options. */
#ifndef ZABD_CONFIG_H
#define ZABD_CONFIG_H

#include "properties.h"

#include <zab/node.h>

typedef struct config {
    zab_options node;
    zab_tree_options tree;
    zab_listener_options listener;

    /* What the options point into. */
    properties file;
    properties dynamic;
    char *secrets[2];
    char members[ZAB_MEMBERS_MAX * (ZAB_ADDRESS_MAX + sizeof ",4294967295=/observer")];
} config;

/* With no `path`, gives a standalone server. Notices go to the log of `env`, which the options
 * borrow. Call config_free after a failure too. */
bool config_load(config *out, const char *path, const zab_env *env, zab_reason *why);
void config_free(config *loaded);

#endif
