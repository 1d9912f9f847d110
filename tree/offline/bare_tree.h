/* A store by itself, as the machine for work on a stopped member, and what it holds in words. */
#ifndef TREE_OFFLINE_BARE_TREE_H
#define TREE_OFFLINE_BARE_TREE_H

#include "zab/base/codec.h"

#include <zab/broadcast.h>

/* A machine that is an empty tree with no sessions to serve. Errors: ZAB_ENOMEM. */
int zab_bare_tree_open(const zab_env *env, zab_machine *machine);
void zab_bare_tree_close(const zab_machine *machine);
/* Applies an entry if `applies`, and appends what it says and what came of it. */
int zab_bare_tree_describe(const zab_machine *machine, const zab_entry *entry, bool applies,
                           zab_buf *line);
/* Gives a line for each session and znode. Errors: ZAB_ENOMEM. */
int zab_bare_tree_list(const zab_machine *machine, void (*take)(void *arg, const char *line),
                       void *arg);

/* Appends printable ASCII, in quotes and with escapes. */
void zab_put_quoted(zab_buf *line, zab_bytes bytes);

#endif
