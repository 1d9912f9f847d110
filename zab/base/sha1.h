/* SHA-1 (FIPS 180-4), only because ZooKeeper's digest ids are made with it. */
#ifndef ZAB_BASE_SHA1_H
#define ZAB_BASE_SHA1_H

#include <zab/common.h>

enum { ZAB_SHA1_SIZE = 20 };

void zab_sha1(zab_bytes input, uint8_t digest[ZAB_SHA1_SIZE]);

#endif
