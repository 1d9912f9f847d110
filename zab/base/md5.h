/* MD5 (RFC 1321), only because SASL's DIGEST-MD5 is made with it. Small rather than fast. */
#ifndef ZAB_BASE_MD5_H
#define ZAB_BASE_MD5_H

#include "zab/base/hasher.h"

enum { ZAB_MD5_SIZE = 16 };

zab_hasher zab_md5_start(void);

#endif
