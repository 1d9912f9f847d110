/* What work on a stopped member's folder, in zab/, needs of log/ and tree/. */
#ifndef ZAB_BASE_OFFLINE_H
#define ZAB_BASE_OFFLINE_H

#include "zab/base/codec.h"

#include <zab/broadcast.h>

/* Opens a folder as a storage that changes no file, and has completed each request when `submit`
 * returns. Sets the member's id. Errors: those of zab_file_storage_open, and ZAB_ECORRUPT. */
int zab_storage_peek(const zab_env *env, const char *folder, zab_storage *storage, uint32_t *id,
                     zab_reason *why);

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
