/* Turns the options of TLS into a wrapper. No option skips the check of a server's name. */
#include "ctl.h"
#include "output.h"

#include "examples/secret_file.h"
#include "examples/tls/tls.h"

#include <stdlib.h>

int load_tls(request *asked)
{
    /* It lasts until the exit, since a session's thread may still run then. */
    static zab_wrapper wrapper;
    if (!given(asked, OPTION_TLS) && !given(asked, OPTION_TRUST_STORE) &&
        !given(asked, OPTION_KEY_STORE)) {
        return 0;
    }
    tls_settings settings = {.key_store = asked->text[OPTION_KEY_STORE],
                             .password = getenv("ZABCTL_KEY_PASSWORD"),
                             .trust_store = asked->text[OPTION_TRUST_STORE]};
    secret_file_risk risk = {0};
    if (settings.key_store != NULL) {
        risk = secret_file_check(settings.key_store);
    }
    if (risk.is_fatal) {
        return complain(EXIT_USAGE, "%s: %s", settings.key_store, risk.text);
    }
    if (risk.text != NULL) {
        note("%s: %s", settings.key_store, risk.text);
    }
    zab_reason why;
    if (!tls_open(&settings, &wrapper, &why)) {
        return complain(tls_is_built ? EXIT_FAILURE : EXIT_UNSUPPORTED, "%s", why.text);
    }
    asked->wrapper = &wrapper;
    return 0;
}
