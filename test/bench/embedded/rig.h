/* What the embedded works share: members in this process, requests that must succeed, and clocks.
 * A process does one work, so the rig is global and nothing is freed. Any failure exits. */
#ifndef TEST_BENCH_EMBEDDED_RIG_H
#define TEST_BENCH_EMBEDDED_RIG_H

#include "test/bench/measure.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <zab/zab.h>

enum { RIG_PORTS = 4, PATH_BYTES = 48, HOT_KEYS = 1000 };

typedef enum rig_shape {
    /* One member, in memory and on the caller's thread. Times are that thread's processor time. */
    RIG_ALONE,
    /* Three voters with threads and folders. The session is on the leader. */
    RIG_TRIO,
    /* A voter, and an observer with a read lease. The session is on the observer, so a read that
     * was not local would cost a round trip. */
    RIG_OBSERVER
} rig_shape;

typedef struct work {
    const char *name; /* NULL ends a list */
    rig_shape shape;
    /* Prepares, calls rig_begin, works, and returns the figure. A time is in microseconds. */
    double (*run)(uint32_t size);
} work;

extern const work turn_works[], cost_works[], read_works[], recipe_works[], holder_works[],
    crowd_works[];

extern zab_node *rig_node;
extern zab_session *rig_session;
extern char rig_value[VALUE_BYTES];

void rig_open(rig_shape shape, const char *folder, char **ports);
/* Prints the figure, with the longest turn of any member and the elections since rig_begin. */
void rig_report(double figure);

/* These return a new session that is connected: on rig_node, or over TCP to its listener. */
zab_session *rig_new_session(void);
zab_session *rig_remote_session(void);

void rig_check(int error, const char *what);
/* Returns the result's zxid. */
zab_zxid rig_call(zab_session *session, zab_op op);
/* Waits only if many requests are in flight. */
void rig_submit(zab_session *session, zab_op op);
/* Waits until all that rig_submit was given has completed. */
void rig_settle(void);
/* Lets the members work for a moment. */
void rig_pause(void);
zab_tree_counts rig_counts(void);

void rig_create(const char *path);
/* Creates /n, `folders` below it, and `count` keys spread over those. */
void rig_fill(uint32_t count, uint32_t folders);
/* Returns the path of one such key, which is valid until this thread's next call. */
const char *rig_key(uint32_t key, uint32_t folders);
uint32_t rig_draw(uint32_t below);
/* A watcher for watches that the work must not fire. */
void rig_never_fires(void *arg, const zab_event *event);

void rig_begin(void);
double rig_elapsed_us(void);
uint64_t rig_logged_writes(void);
/* Begins, repeats `step` for half a second, and returns the mean time of one. */
double rig_repeat(void (*step)(uint32_t size), uint32_t size);

#endif
