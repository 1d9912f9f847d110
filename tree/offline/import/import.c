/* The public call: builds ZooKeeper's tree, and writes it as the seed of a new ensemble. */
#include "tree/offline/import/parts.h"

#include "tree/offline/seed.h"

static int write_seed(zab_importer *importer)
{
    zab_seed_writer writer;
    int error = zab_seed_begin(&writer, &importer->env, importer->options.data_dir,
                               importer->store.zxid, &importer->why);
    for (zab_piece piece = {.first = true}; !piece.last && error == ZAB_OK; piece.first = false) {
        error = zab_store_save(&importer->store, &piece);
        if (error == ZAB_OK) {
            error = zab_seed_write(&writer, &piece, &importer->why);
        }
    }
    zab_seed_close(&writer);
    return error;
}

static int run(zab_importer *importer, const zab_import_options *given)
{
    zab_import_options *options = &importer->options;
    int error =
        zab_options_copy(options, sizeof *options, given, "zab_import_options", &importer->why);
    if (error != ZAB_OK) {
        return error;
    }
    error = zab_env_init(&importer->env, options->env, &importer->why);
    if (error != ZAB_OK) {
        return error;
    }
    if (options->zookeeper_data_dir == NULL || options->data_dir == NULL) {
        return ZAB_FAIL(&importer->why, ZAB_EINVAL,
                        "an import needs `zookeeper_data_dir` and `data_dir`");
    }
    error = zab_importer_build(importer);
    if (error == ZAB_OK) {
        error = write_seed(importer);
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
