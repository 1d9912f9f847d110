/* A membership in the words of /zookeeper/config. */
#ifndef TREE_SESSION_CONFIG_TEXT_H
#define TREE_SESSION_CONFIG_TEXT_H

#include "zab/base/codec.h"

#include <zab/broadcast.h>

/* A note of the form "electionPort[;clientHost:clientPort]" supplies those fields. A member that
 * runs alone, with no address, has an empty text. */
void zab_put_config_text(zab_buf *out, const zab_membership *membership);

#endif
