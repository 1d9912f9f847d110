/* Notes: the unlogged messages of zab_broadcast_send. */
#ifndef ZAB_DRIVER_NOTES_H
#define ZAB_DRIVER_NOTES_H

#include "zab/driver/channel.h"
#include "zab/driver/members.h"

/* Each buffer holds notes as the receiver's id, which is 0 for the leader, and then the bytes. */
typedef struct zab_notes {
    zab_context *context;
    zab_channels *channels;
    const zab_applied_members *members;
    enum { ZAB_ROUND_NONE, ZAB_ROUND_OPEN, ZAB_ROUND_PASSED } round;
    zab_buf in_round; /* the leader's notes that go out once this quorum round has passed */
    zab_buf waiting;  /* and those for the next */
    struct {
        zab_buf added;
        uint64_t period_us;    /* when the present second began */
        uint64_t period_bytes; /* sent since */
    } shared;
} zab_notes;

/* Frees the notes that wait for a round. This is also due after each change of role, since a later
 * round says nothing of an earlier term of office. */
void zab_notes_drop(zab_notes *notes);
/* With the lock. Errors as for zab_broadcast_send. */
int zab_notes_add(zab_notes *notes, uint32_t to, zab_bytes payload);
/* With the lock. Hands over the notes that have been added, for the caller to pump and free. */
zab_buf zab_notes_collect(zab_notes *notes);
void zab_notes_pump(zab_notes *notes, zab_bytes added);
/* The quorum round has passed. */
void zab_notes_confirm(zab_notes *notes);

#endif
