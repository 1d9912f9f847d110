/* This member's request for a change of members, leader or level. It has one at a time. */
#ifndef ZAB_DRIVER_CHANGE_REQUEST_H
#define ZAB_DRIVER_CHANGE_REQUEST_H

#include "zab/driver/context.h"

/* What the host asked for. */
typedef struct zab_wanted_change {
    uint64_t number; /* random, to know the change again in the log */
    zab_change_done_fn *done;
    void *arg;
    uint64_t asked_us;
    /* Only one of these is set. */
    zab_buf config;
    uint32_t successor;
    uint32_t level;
} zab_wanted_change;

typedef struct zab_change_request {
    zab_context *context;
    enum {
        ZAB_CHANGE_NONE,
        ZAB_CHANGE_DUE,     /* to be sent as soon as there is a leader */
        ZAB_CHANGE_PROBING, /* it waits for a quorum round; the loss of the leader makes it due
                               again */
        ZAB_CHANGE_CLEARED, /* that round has passed; likewise */
        ZAB_CHANGE_SENT,    /* likewise */
        ZAB_CHANGE_REFUSED, /* but it may have applied when it was sent before; likewise */
        ZAB_CHANGE_RETRYING /* refused for now, and due again at `retry_us` */
    } state;
    zab_wanted_change wanted; /* any thread may set it, with the lock, unless the module is busy */
    uint32_t sent_epoch;      /* in which it was last sent, or 0 */
    bool is_repeated;         /* it has been sent more than once */
    zab_change_head refusal;
    uint64_t retry_until_us; /* until when a member that is not in reach may be on its way */
    uint64_t retry_us;
    uint64_t patience_since_us; /* when it was asked for, or once sent, last had a leader */
    struct {
        bool busy; /* from when `wanted` is set until it is done */
    } shared;
} zab_change_request;

/* From any thread. Takes over `wanted.config`, and sets the number and the time. Errors:
 * ZAB_ENOMEM, ZAB_ECLOSED, ZAB_ECHANGING, ZAB_EIO. */
int zab_change_request_add(zab_change_request *request, zab_wanted_change wanted);
void zab_change_request_pump(zab_change_request *request);
uint64_t zab_change_request_deadline(const zab_change_request *request);
/* Once the leader is lost, the request must be sent again. */
void zab_change_request_rewind(zab_change_request *request);
/* The quorum round with this number has passed. */
void zab_change_request_confirm(zab_change_request *request, uint64_t number);
void zab_change_request_refuse(zab_change_request *request, const zab_change_head *refusal);
/* Ends the request if `config`, just applied or `restored` from a snapshot, settles it. */
void zab_change_request_note_config(zab_change_request *request, const zab_config *config,
                                    bool restored);
/* Once the context is closed: completes and frees the request. */
void zab_change_request_close(zab_change_request *request);

#endif
