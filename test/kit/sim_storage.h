/* The seam between the test kit, in net/, and the file storage on a simulated disk, in log/. The
 * disk outlives the storages opened on it, one at a time. */
#ifndef TEST_KIT_SIM_STORAGE_H
#define TEST_KIT_SIM_STORAGE_H

#include <zab/storage.h>

typedef struct zab_sim_storage zab_sim_storage;

/* `env` has its defaults filled in. NULL if memory runs out. */
zab_sim_storage *zab_sim_storage_new(const zab_env *env, uint64_t seed);
/* After its storage has been closed. NULL is ignored. */
void zab_sim_storage_free(zab_sim_storage *files);

/* As zab_file_storage_open, but requests run only in zab_sim_storage_step. */
int zab_sim_storage_open(zab_sim_storage *files, const zab_file_storage_options *options,
                         zab_storage *storage, zab_reason *why);

/* While it is open: whether a request may run, and runs one that the seed picks, if any. */
bool zab_sim_storage_has_work(const zab_sim_storage *files);
void zab_sim_storage_step(zab_sim_storage *files);

/* While it is open: the process dies, perhaps in the middle of a request. Close the storage next,
 * without taking any more completions. */
void zab_sim_storage_die(zab_sim_storage *files);
/* Once it is closed: makes the disk ready for the next process. */
void zab_sim_storage_reboot(zab_sim_storage *files, bool lost_power);

#endif
