/* A host with TLS, for test_tls.py.
 *
 *   host KEY_STORE CLIENT_KEY_STORE TRUST_STORE 1.2|1.3 ID   runs the kit's check on examples/tls
 *   host KEY_STORE TRUST_STORE PORT                          serves metrics until its input ends */
#include "examples/tls/tls.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zab/sim.h>
#include <zab/zab.h>

static zab_wrapper open_tls(const char *key_store, const char *trust_store, const char *version)
{
    tls_settings settings = {.key_store = key_store,
                             .trust_store = trust_store,
                             .no_tls12 = strcmp(version, "1.3") == 0,
                             .no_tls13 = strcmp(version, "1.2") == 0};
    zab_wrapper wrapper;
    zab_reason why;
    if (!tls_open(&settings, &wrapper, &why)) {
        errx(1, "%s", why.text);
    }
    return wrapper;
}

static void check(char **arguments)
{
    zab_wrapper server = open_tls(arguments[0], arguments[2], arguments[3]);
    zab_wrapper client = open_tls(arguments[1], arguments[2], arguments[3]);
    zab_wrapper_check wanted = {.size = sizeof wanted,
                                .dialling = &client,
                                .answering = &server,
                                .host = "localhost",
                                .wrong_host = "other.example",
                                .dialling_id = arguments[4]};
    zab_verdict verdict;
    if (zab_check_wrapper(&wanted, &verdict) != ZAB_OK) {
        errx(1, "%s", verdict.seen.text);
    }
    tls_close(&client);
    tls_close(&server);
}

static void serve_metrics(char **arguments)
{
    zab_wrapper wrapper = open_tls(arguments[0], arguments[1], "any");
    zab_options options = {.size = sizeof options, .folder = "host-data"};
    zab_metrics_options metrics = {.size = sizeof metrics,
                                   .port = (uint16_t)strtoul(arguments[2], NULL, 10),
                                   .wrapper = &wrapper};
    zab_node *node;
    zab_reason why;
    if (zab_open(&options, &node, &why) != ZAB_OK ||
        zab_serve_metrics(node, &metrics, &why) != ZAB_OK) {
        errx(1, "%s", why.text);
    }
    fputs("serving\n", stderr);
    getchar();
    zab_close(node, 0);
    tls_close(&wrapper);
}

int main(int argc, char **argv)
{
    if (argc == 6) {
        check(argv + 1);
    } else if (argc == 4) {
        serve_metrics(argv + 1);
    } else {
        errx(2, "bad arguments");
    }
    return 0;
}
