/* Asks servers how they are, by four-letter words, which need no session and so no quorum. */
#ifndef ZABCTL_PROBE_H
#define ZABCTL_PROBE_H

#include <zab/wrapper.h>

typedef struct probe {
    char address[ZAB_ADDRESS_MAX];
    char id[24];   /* empty if unknown; then the server is asked, but may not say */
    char role[16]; /* empty unless it answered with one */
    zab_zxid zxid;
    bool serves;     /* as part of a quorum */
    char health[96]; /* "ok", or what is wrong */
    uint64_t deadline_us;
    const zab_wrapper *wrapper;

    /* Only zabd tells the rest. Each text is empty if it is unknown. */
    char checkpoint[24];
    char digest[24];
    bool agreed;
    char footprint_bytes[24];
    char limit_bytes[24];
    zab_reason why; /* it does not serve, or is recovering */
} probe;

/* Fills in the probes that have no health yet, all at once. `wrapper` may be NULL. */
void probe_all(probe *probes, size_t count, uint64_t timeout_ms, const zab_wrapper *wrapper);

/* Splits "host:port" or "[IPv6]:port". */
bool split_address(const char *address, char host[ZAB_ADDRESS_MAX], const char **port);

#endif
