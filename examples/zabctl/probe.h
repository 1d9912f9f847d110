/* Asks servers how they are, by four-letter words, which need no session and so no quorum. */
#ifndef ZABCTL_PROBE_H
#define ZABCTL_PROBE_H

#include <zab/wrapper.h>

/* An ensemble's voters, as one member sees them. */
typedef struct headcount {
    size_t all;
    size_t counted; /* those that the ensemble can count on */
    size_t spare;   /* how many more of them can fail */
    size_t missing_count;
    uint64_t missing[2 * ZAB_VOTERS_MAX]; /* the ids of the others, as far as they are known */
} headcount;

bool headcount_misses(const headcount *voters, uint64_t id);

typedef struct probe {
    char address[ZAB_ADDRESS_MAX];
    char id[24];   /* empty if unknown; then the server is asked, but may not say */
    char role[16]; /* empty unless it answered with one */
    zab_zxid zxid;
    bool has_answered;
    bool serves;     /* as part of a quorum */
    bool votes;      /* it is a voter, and is well */
    char health[96]; /* "ok", or what is wrong */
    uint64_t deadline_us;
    const zab_wrapper *wrapper;

    /* Only zabd tells the rest. Each text is empty if it is unknown. */
    headcount voters;
    bool may_stop;
    bool sees_change; /* of members */
    zab_zxid flushed;
    uint64_t level; /* this and the next are as in zab_status */
    uint64_t possible_level;
    uint64_t highest_level; /* that its release speaks */
    char checkpoint[24];
    char digest[24];
    bool agreed;
    char footprint_bytes[24];
    char limit_bytes[24];
    zab_reason why; /* it does not serve */
} probe;

bool probe_is_well(const probe *target);
/* Keeps only the address and the id, so that the server is asked again. */
void probe_forget(probe *target);

/* Fills in the probes that have no health yet, all at once. `wrapper` may be NULL. */
void probe_all(probe *probes, size_t count, uint64_t timeout_ms, const zab_wrapper *wrapper);

/* Splits "host:port" or "[IPv6]:port". A port that is left out is 2181. */
bool split_address(const char *address, char host[ZAB_ADDRESS_MAX], const char **port);

#endif
