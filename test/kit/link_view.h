/* The model of a link, for the check of <zab/sim.h> and for the tests of our own transports. */
#ifndef TEST_KIT_LINK_VIEW_H
#define TEST_KIT_LINK_VIEW_H

#include <zab/transport.h>

/* What one member knows of its links with one peer. A link has a serial number at each end. */
typedef struct zab_link_view {
    bool up;
    uint32_t ups;
    uint32_t downs;
    uint32_t own_link;  /* 0 if what is sent now must be dropped */
    uint32_t sent;      /* on the present link */
    uint32_t peer_link; /* the last from which a message came */
    uint32_t received;
} zab_link_view;

/* Notes an event, or returns false if <zab/transport.h> forbids it now. The caller judges and
 * counts a message. */
bool zab_link_view_note(zab_link_view *view, zab_link_change type);

#endif
