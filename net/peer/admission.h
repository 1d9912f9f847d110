/* Decides which process is a given peer. Two may claim one id, as when a member's folder is copied
 * and started elsewhere. If both were heard they would vote twice, so the first must keep its place
 * for as long as it lives, while a restart or a move must not be held up.
 *
 * - While a link stands, any other run is a duplicate. The driver ends a silent link, so a standing
 *   link is a live one.
 * - The exception is a run that listens where the linked run did, and answers our own call. That is
 *   a restart, and the link is half-open.
 * - With no link, a run is let in if it had the last link, or answers at the member's address. Any
 *   other is let in only if a call to that address, begun after its own, finds nobody there.
 * - A process that has never had a link takes none while any peer calls it a duplicate. That keeps
 *   it away from a peer that cannot reach the first. */
#ifndef NET_PEER_ADMISSION_H
#define NET_PEER_ADMISSION_H

#include "net/peer/dialer.h"

/* The state for one peer. It starts as zeros. */
typedef struct zab_admission {
    zab_run linked;        /* the run that has the link, or had the last */
    uint64_t answered_run; /* the last to answer at the member's address */
    /* A run that called from the linked run's address, and until when it may be a restart. */
    uint64_t successor_run;
    uint64_t successor_until_us;
    uint64_t refused_until_us; /* until then, this peer's word that we are a duplicate stands */
    uint64_t quiet_until_us;
} zab_admission;

/* Sets the verdict on a caller while a link stands, and calls back if it may be a restart. */
void zab_admission_judge_linked(zab_admission *admission, zab_dialer *dialer,
                                zab_handshake *handshake);
/* Sets the verdict on a caller that asks for a link while none stands. */
void zab_admission_judge_unlinked(const zab_admission *admission, zab_dialer *dialer,
                                  zab_handshake *handshake);
/* Takes note of the answer to a call of ours. */
void zab_admission_take_answer(zab_admission *admission, const zab_handshake *handshake);
/* Whether the member's address has passed from the linked run to its successor. */
bool zab_admission_has_restarted(const zab_admission *admission);

#endif
