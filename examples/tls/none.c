/* Stands in for TLS in the default build, which needs only libc. */
#include "tls.h"

#include <stdio.h>

const bool tls_is_built = false;

bool tls_open(const tls_settings *settings, zab_wrapper *wrapper, zab_reason *why)
{
    (void)settings, (void)wrapper;
    snprintf(why->text, sizeof why->text, "%s", TLS_MISSING);
    return false;
}

void tls_close(zab_wrapper *wrapper)
{
    (void)wrapper;
}
