/* Three transports under check. They send numbered messages, and every event that one of them takes
 * is held against the duties. */
#ifndef TEST_KIT_TRANSPORT_TRIAL_H
#define TEST_KIT_TRANSPORT_TRIAL_H

#include "test/kit/duties.h"
#include "test/kit/link_view.h"
#include "test/kit/trial.h"

enum { ZAB_TRIAL_MEMBERS = 3, ZAB_TRIAL_HEADS = 128, ZAB_TRIAL_HEAD_BYTES = 20 };

typedef struct zab_party {
    uint32_t id;
    bool open;
    zab_transport transport;
    atomic_bool due;
    bool deaf;                /* it takes no events */
    zab_link_change stops_at; /* it turns deaf on taking such an event, which is then `last` */
    zab_link_event last;
    zab_link_view views[ZAB_TRIAL_MEMBERS + 1];
} zab_party;

typedef struct zab_transport_trial {
    zab_trial trial;
    zab_transport_check check;
    zab_party parties[ZAB_TRIAL_MEMBERS + 1];
    uint32_t links;
    uint8_t heads[ZAB_TRIAL_HEADS][ZAB_TRIAL_HEAD_BYTES];
} zab_transport_trial;

/* Names every other member but `unnamed`. */
void zab_party_name_peers(zab_transport_trial *t, zab_party *self, uint32_t unnamed);
void zab_party_open(zab_transport_trial *t, uint32_t id);
void zab_party_close(zab_transport_trial *t, zab_party *self);
/* `size` is at least ZAB_TRIAL_HEAD_BYTES. The head is overwritten as soon as the call returns. */
void zab_party_send(zab_transport_trial *t, zab_party *self, uint32_t to, size_t size);
void zab_party_flush(zab_transport_trial *t, zab_party *self);
void zab_party_reset(zab_transport_trial *t, zab_party *self, uint32_t peer);
bool zab_party_take(zab_transport_trial *t, zab_party *self);
void zab_party_listen(zab_party *self, zab_link_change stops_at);
void zab_party_step_all(zab_transport_trial *t);

#endif
