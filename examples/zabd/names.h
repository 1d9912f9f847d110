/* Waits for the names on which this server is to listen. */
#ifndef ZABD_NAMES_H
#define ZABD_NAMES_H

#include <signal.h>
#include <zab/common.h>

/* Returns true once `host` has an address of this machine, and logs why it waits. Returns false if
 * one of the signals in `stop` comes first; they must be blocked. NULL or a numeric address is not
 * waited for. */
bool await_name(const char *host, const sigset_t *stop, const zab_env *env);

#endif
