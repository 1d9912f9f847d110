/* A file that only holds room, so that there is some left when others have filled the volume. */
#ifndef LOG_RESERVE_H
#define LOG_RESERVE_H

#include "log/folder.h"

#include <pthread.h>

typedef struct zab_reserve {
    zab_folder folder; /* with no `make_room`, since the reserve cannot draw on itself */
    pthread_mutex_t lock;
} zab_reserve;

void zab_reserve_init(zab_reserve *reserve, const zab_folder *folder);
void zab_reserve_free(zab_reserve *reserve);

/* Brings the file to about `bytes`, or as near as it can. Any thread. */
void zab_reserve_keep(zab_reserve *reserve, uint64_t bytes);
/* Gives up `bytes`, or all that is left. Returns false if that is nothing. Any thread. */
bool zab_reserve_release(zab_reserve *reserve, uint64_t bytes);

#endif
