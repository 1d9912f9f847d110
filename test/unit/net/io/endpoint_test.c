/* The text of addresses. */
#include "net/io/endpoint.h"
#include "test/unit/net/support.h"

TEST(loopback_is_decided_from_the_text)
{
    const char *const local[] = {"localhost", "LocalHost", "127.0.0.1", "127.9.8.7", "::1"};
    const char *const other[] = {"0.0.0.0", "::", "128.0.0.1", "127.example", "localhost.example"};
    for (size_t i = 0; i < ZAB_COUNT_OF(local); i++) {
        ck_assert(zab_host_is_loopback(local[i]));
        ck_assert(!zab_host_is_loopback(other[i]));
    }
}
