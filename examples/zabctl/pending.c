/* Lets zabctl link until the library has these calls. Delete it then: it hides them. */
#include <zab/backup.h>

#include <stdio.h>

__attribute__((weak)) int zab_inspect(const char *path, const zab_offline_options *options,
                                      zab_holdings *holdings, zab_reason *why)
{
    (void)options;
    (void)holdings;
    snprintf(why->text, sizeof why->text, "%s: not built; see examples/zabctl/pending.c", path);
    return ZAB_EUNSUPPORTED;
}

__attribute__((weak)) int zab_restore(const char *backup, const char *new_folder,
                                      const zab_offline_options *options, zab_holdings *holdings,
                                      zab_reason *why)
{
    (void)new_folder;
    return zab_inspect(backup, options, holdings, why);
}

__attribute__((weak)) int zab_salvage(const char *folder, const char *new_folder,
                                      const zab_offline_options *options, zab_holdings *holdings,
                                      zab_reason *why)
{
    return zab_restore(folder, new_folder, options, holdings, why);
}
