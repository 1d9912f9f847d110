/* A wrapper with the shape of TLS and no strength: a greeting that names its sender, then masked
 * records with a checksum. It needs no library, and can be given one fault. */
#ifndef TEST_UNIT_NET_TOY_WRAPPER_H
#define TEST_UNIT_NET_TOY_WRAPPER_H

#include <zab/wrapper.h>

typedef enum toy_fault {
    TOY_SOUND,
    TOY_TRUSTS_ANY_HOST,
    TOY_TRUSTS_NOISE,
    TOY_LOSES_A_BYTE,
    TOY_OVERSTATES,
    TOY_LEAVES_RAW_INPUT,
    TOY_HIDES_DATA,
    TOY_SHOWS_DATA,
    TOY_IGNORES_DAMAGE,
    TOY_TAKES_REPEATS,
    TOY_GIVES_NO_CAUSE,
    TOY_MISNAMES,
    TOY_BLOCKS
} toy_fault;

typedef struct toy {
    const char *name; /* its id, and the host that it passes for */
    toy_fault fault;
    bool awaits_receipts; /* each write waits until the other side has read the one before */
    _Atomic int open_connections;
} toy;

/* Its scheme is "toy". */
zab_wrapper toy_wrapper(toy *self);

#endif
