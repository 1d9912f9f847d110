/* Logs what is wrong with the configuration, as "path:line: cause". A line of 0 is left out. */
#ifndef ZABD_REPORT_H
#define ZABD_REPORT_H

#include <zab/common.h>

typedef struct report {
    const zab_env *env;
    size_t faults;
} report;

/* A fault stops the start, but not the reading, so that one run shows them all. */
__attribute__((format(printf, 4, 5))) void fault(report *to, const char *path, unsigned line,
                                                 const char *format, ...);
__attribute__((format(printf, 4, 5))) void notice(report *to, const char *path, unsigned line,
                                                  const char *format, ...);

#endif
