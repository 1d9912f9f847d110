/* Times blocking reads of an embedded tree from a host's own thread: FOLDER. A read is too quick to
 * time alone, so each sample is the mean of a hundred. */
#include "test/bench/measure.h"

#include <err.h>
#include <string.h>
#include <zab/zab.h>

enum { KEYS = 1000, SAMPLES = 20000, READS_PER_SAMPLE = 100, PATH_BYTES = 32 };

static void create(zab_session *session, const char *path, const char *value)
{
    zab_op op = {ZAB_CREATE, .path = path, .data = value, .size = VALUE_BYTES};
    int error = zab_call(session, &op, NULL);
    if (error != ZAB_OK && error != ZAB_EEXISTS) {
        errx(1, "cannot create %s: %s", path, zab_error_text(error));
    }
}

int main(int argc, char **argv)
{
    static histogram latency;
    static char paths[KEYS][PATH_BYTES];
    char value[VALUE_BYTES];
    memset(value, 'v', sizeof value);
    zab_options options = {.size = sizeof options, .folder = argc == 2 ? argv[1] : NULL};
    zab_node *node;
    zab_session *session;
    if (zab_open(&options, &node, NULL) != ZAB_OK ||
        zab_session_open(node, NULL, &session) != ZAB_OK) {
        errx(1, "usage: local_read FOLDER");
    }
    create(session, "/keys", value);
    for (unsigned key = 0; key < KEYS; key++) { /* the same tree as the load generator's */
        (void)snprintf(paths[key], PATH_BYTES, "/keys/%04x", key % 10);
        create(session, paths[key], value);
        (void)snprintf(paths[key], PATH_BYTES, "/keys/%04x/%08x", key % 10, key);
        create(session, paths[key], value);
    }
    uint64_t start_ns = now_ns();
    uint64_t random = 1;
    for (size_t sample = 0; sample < SAMPLES; sample++) {
        uint64_t sample_ns = now_ns();
        for (size_t i = 0; i < READS_PER_SAMPLE; i++) {
            random = random * 6364136223846793005U + 1442695040888963407U;
            zab_op get = {ZAB_GET_DATA, .path = paths[(random >> 32) * KEYS >> 32]};
            zab_result *result;
            if (zab_call(session, &get, &result) != ZAB_OK || result == NULL ||
                result->size != sizeof value || memcmp(result->data, value, sizeof value) != 0) {
                errx(1, "a bad read");
            }
            zab_result_free(result);
        }
        histogram_add(&latency, (now_ns() - sample_ns) / READS_PER_SAMPLE);
    }
    histogram_print(&latency, (now_ns() - start_ns) / READS_PER_SAMPLE);
    return zab_close(node, 0) == ZAB_OK ? 0 : 1;
}
