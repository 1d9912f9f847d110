/* A wrap runs the host's wrapper over one socket, and makes it behave as a socket does.
 *
 * Raw input is fetched in one place, and the wrapper is then read until it has no more. So no data
 * lies inside it, where the loop could not see it. Raw output collects in a backlog, so a read
 * never waits for room to write. Written bytes count as sent only once their backlog has left. */
#ifndef NET_IO_WRAP_H
#define NET_IO_WRAP_H

#include "zab/base/codec.h"
#include "zab/base/env.h"

#include <zab/wrapper.h>

typedef struct zab_wrap zab_wrap;

/* Copies and checks a host's vtable. With no `given`, the copy's `open` is NULL.
 * Errors: ZAB_EINVAL. */
int zab_wrapper_copy(zab_wrapper *copy, const zab_wrapper *given, zab_reason *why);

/* Starts the handshake on `fd`, which stays the caller's and may still be connecting. `wrapper`
 * outlives the wrap, and `host` is as for its `open`. A failure of the wrapper is reported by the
 * next call. Returns NULL if there is no memory. */
zab_wrap *zab_wrap_open(const zab_env *env, const zab_wrapper *wrapper, int fd, const char *host);
/* Closes the wrapper and tries once to send its goodbye. Later input is discarded. */
void zab_wrap_finish(zab_wrap *wrap);
/* Finishes and frees it, before its socket is closed, and leaves NULL. NULL is ignored. */
void zab_wrap_close(zab_wrap **wrap);

/* The output is frames that begin with a 32-bit length, and no write is to span two of them. */
void zab_wrap_keep_frames_apart(zab_wrap *wrap);

/* The next four have these errors, which stick: ZAB_EAUTHFAILED with a zab_wrap_failure,
 * ZAB_ECLOSED, ZAB_EIO with errno set, ZAB_ENOMEM. */

/* Reads the socket once, and appends all that this yields. */
int zab_wrap_read(zab_wrap *wrap, zab_buf *in);
/* Sets how many of the bytes have left. The rest must be offered again. */
int zab_wrap_write(zab_wrap *wrap, zab_bytes bytes, size_t *sent);
/* For a short exchange before there is a stream. The first queues all the bytes. The second gives
 * up to `room`, perhaps none, and keeps the rest for later reads. */
int zab_wrap_put(zab_wrap *wrap, zab_bytes bytes);
int zab_wrap_get(zab_wrap *wrap, void *out, size_t room, size_t *got);

/* The events to watch the socket for, given those that the owner would watch a plain one for. */
uint32_t zab_wrap_interest(const zab_wrap *wrap, uint32_t wanted);
/* Sends the backlog if there is room, and returns the events that the owner is to see. */
uint32_t zab_wrap_translate(zab_wrap *wrap, uint32_t events, uint32_t wanted);

/* These take NULL as a plain connection. */
bool zab_wrap_is_in_handshake(const zab_wrap *wrap);
/* Why the wrapper failed, or NULL. */
const char *zab_wrap_failure(const zab_wrap *wrap);
bool zab_wrap_identity(const zab_wrap *wrap, char id[ZAB_ID_MAX]);

#endif
