/* Which batches count: each once, and in its origin's order. */
#include "zab/driver/format.h"

zab_origin *zab_origins_find(zab_origins *origins, uint32_t id)
{
    for (size_t i = 0; i < origins->count; i++) {
        if (origins->of[i].id == id) {
            return &origins->of[i];
        }
    }
    return NULL;
}

static void forget_oldest_former_member(zab_origins *origins, zab_bytes encoded)
{
    zab_config config;
    zab_reader reader = zab_reader_of(encoded);
    zab_get_config(&reader, &config);
    size_t at = 0;
    while (!reader.failed && at + 1 < origins->count &&
           zab_config_find(&config, origins->of[at].id) != NULL) {
        at++;
    }
    memmove(&origins->of[at], &origins->of[at + 1],
            (--origins->count - at) * sizeof origins->of[0]);
}

bool zab_origins_accept(zab_origins *origins, const zab_origin *origin, zab_bytes config)
{
    zab_origin *known = zab_origins_find(origins, origin->id);
    bool same_run = known != NULL && known->incarnation == origin->incarnation;
    if (origin->sequence != (same_run ? known->sequence + 1 : 1)) {
        return false;
    }
    if (known == NULL) {
        if (origins->count == ZAB_ORIGINS_MAX) {
            forget_oldest_former_member(origins, config);
        }
        known = &origins->of[origins->count++];
    }
    *known = *origin;
    return true;
}
