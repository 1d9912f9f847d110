/* The public call: builds ZooKeeper's tree, and writes it as the seed of a new ensemble. */
#include "tree/offline/import/parts.h"

#include "tree/offline/seed.h"

#undef zab_import

static int save_store(void *store, zab_piece *piece)
{
    return zab_store_save(store, piece);
}

static int run(zab_importer *importer, const zab_import_options *given)
{
    zab_import_options *options = &importer->options;
    zab_reason *why = &importer->why;
    int error = zab_options_copy(options, sizeof *options, given, "zab_import_options", why);
    if (error != ZAB_OK || (error = zab_env_init(&importer->env, options->env, why)) != ZAB_OK) {
        return error;
    }
    if (options->zookeeper_data_dir == NULL || options->data_dir == NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL, "an import needs `zookeeper_data_dir` and `data_dir`");
    }
    zab_seed seed = {.level = zab_release_levels(&importer->env).lowest};
    error = zab_go_on_after(&seed.after_epoch, options->after, why);
    if (error != ZAB_OK) {
        return error;
    }
    error = zab_importer_build(importer);
    if (error == ZAB_OK) {
        seed.zxid = importer->store.zxid;
        importer->store.level = seed.level;
        error = zab_seed_write(&importer->env, options->data_dir, &seed, save_store,
                               &importer->store, why);
    }
    zab_store_free(&importer->store);
    return error;
}

int zab_import(const zab_import_options *options, zab_import_report *report, zab_reason *why)
{
    zab_importer importer = {0};
    int error = run(&importer, options);
    if (error != ZAB_OK) {
        return ZAB_FAIL(why, error, "%s",
                        error == ZAB_ENOMEM ? "out of memory" : importer.why.text);
    }
    if (report != NULL) {
        *report = importer.report;
    }
    return ZAB_OK;
}

int zab_import_sized(size_t size, const zab_import_options *options, zab_import_report *report,
                     zab_reason *why)
{
    zab_import_report own;
    int error = zab_import(options, &own, why);
    if (error == ZAB_OK) {
        zab_output_copy(report, size, &own, sizeof own);
    }
    return error;
}
