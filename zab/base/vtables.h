/* Whoever is given the host's transport and storage must close them, even if it fails to open. */
#ifndef ZAB_BASE_VTABLES_H
#define ZAB_BASE_VTABLES_H

#include "zab/base/env.h"

#include <zab/storage.h>
#include <zab/transport.h>

/* Either may be NULL. One whose size is wrong cannot be read, and so is left alone. */
static inline void zab_close_vtables(const zab_transport *transport, const zab_storage *storage)
{
    zab_transport links;
    zab_storage disk;
    (void)zab_options_copy(&links, sizeof links, transport, "zab_transport", NULL);
    (void)zab_options_copy(&disk, sizeof disk, storage, "zab_storage", NULL);
    if (links.close != NULL) {
        links.close(links.self);
    }
    if (disk.close != NULL) {
        disk.close(disk.self);
    }
}

/* As zab_output_copy, for a storage that the library has opened. */
static inline void zab_storage_copy_out(zab_storage *output, size_t size, zab_storage own)
{
    own.size = size;
    zab_output_copy(output, size, &own, sizeof own);
}

#endif
