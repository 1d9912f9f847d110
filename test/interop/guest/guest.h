/* A host that does what real ones do to a library. It uses only the public API, so that it can be
 * built against the amalgamation and for other processors. test_guest.py runs its scenes. */
#ifndef TEST_INTEROP_GUEST_GUEST_H
#define TEST_INTEROP_GUEST_GUEST_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>
#include <unistd.h>
#include <zab/sim.h>
#include <zab/zab.h>

enum { PATIENCE_MS = 60000 };

/* Ends the process unless the condition holds. */
#define CHECK(condition) check_that(condition, #condition, __FILE__, __LINE__)
void check_that(bool holds, const char *text, const char *file, int line);

/* The first two do not fail. The last returns the error. */
zab_node *open_node(zab_options options);
zab_session *open_session(zab_node *node);
int write_znode(zab_session *session, size_t size);

void pause_ms(long ms);
void await_success(pid_t child);
int count_entries(const char *folder);

/* A member that is alone, and has a port for peers and one for clients. */
typedef struct ports {
    char members[32];
    char servers[32];
    zab_listener_options listener;
} ports;

ports read_ports(char **arguments);

/* The scenes. Each runs in an empty folder, and gets free ports as its arguments. */
void scene_fork(char **arguments);
void scene_daemon(char **arguments);
void scene_restart(char **arguments);
void scene_crash(char **arguments);
void scene_forked_kit(char **arguments);
void scene_fault(char **arguments);
void scene_overflow(char **arguments);
void scene_longjmp(char **arguments);
void scene_stack(char **arguments);
void scene_waker(char **arguments);
void scene_failed_factory(char **arguments);
void scene_no_fallocate(char **arguments);
void scene_no_threads(char **arguments);
void scene_no_descriptors(char **arguments);
void scene_crowd(char **arguments);
void scene_threaded_crowd(char **arguments);

#endif
