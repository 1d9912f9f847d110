/* The state, stored twice, and with it the range of segments that make up the log. Writing it is
 * the one step at which a new segment, a truncation, an INSTALL or a CLEAR takes effect. */
#ifndef LOG_MANIFEST_H
#define LOG_MANIFEST_H

#include "log/segment.h"

#include <zab/storage.h>

typedef struct zab_manifest {
    uint64_t sequence; /* rises with each write; 0 if no copy could be read */
    /* The segment made by the last INSTALL or CLEAR, which may since have been purged. Snapshots
     * carry it in their names. Version 1 has 0 if the range was lost. */
    uint64_t first_segment;
    uint64_t last_segment; /* 0 before there is one */
    zab_segment newest;    /* the description of that one */
    bool end_lost;         /* as in zab_stored */
    uint8_t state[ZAB_STATE_MAX];
    size_t state_size;
} zab_manifest;

/* Whose the folder is. ZAB_ECORRUPT if neither copy says. */
int zab_manifest_owner(const zab_folder *folder, uint32_t *id, zab_reason *why);
/* Takes the newer of the copies that are intact, or leaves zeros. */
int zab_manifest_read(zab_manifest *manifest, const zab_folder *folder, zab_reason *why);
/* Replaces both copies, durably. */
int zab_manifest_write(zab_manifest *manifest, const zab_folder *folder, zab_reason *why);
/* Reads both copies from the medium, and writes them again if either is not as it should be. */
int zab_manifest_scrub(zab_manifest *manifest, const zab_folder *folder, zab_reason *why);

#endif
