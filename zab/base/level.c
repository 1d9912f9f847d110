/* The one place that says which levels this release speaks. It must hold nothing else, so that a
 * test can replace it. */
#include "zab/base/level.h"

zab_levels zab_release_levels(const zab_env *env)
{
    (void)env;
    return (zab_levels){.lowest = ZAB_LEVEL_FIRST, .highest = ZAB_LEVEL_FIRST};
}
