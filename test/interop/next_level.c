/* Linked ahead of the library, this makes a program of a made-up next release. Its level 3 has the
 * formats of level 2 under another number, which is enough to halt a member that lacks it. */
#include "zab/base/level.h"

zab_levels zab_release_levels(const zab_env *env)
{
    (void)env;
    return (zab_levels){.lowest = ZAB_LEVEL_FIRST, .highest = ZAB_LEVEL_FIRST + 1};
}
