/* What the tests of net/ share. Everything stays on loopback. */
#ifndef TEST_UNIT_NET_SUPPORT_H
#define TEST_UNIT_NET_SUPPORT_H

#include "net/io/socket.h"
#include "test/unit/test.h"

#include <string.h>

enum { TEST_PATIENCE_US = 30000000 };

#define assert_says(text, part)                                                                    \
    ck_assert_msg(strstr(text, part) != NULL, "\"%s\" does not say \"%s\"", text, part)

/* Repeats `step` until `condition` holds, and fails if that takes absurdly long. */
#define repeat_until(condition, step)                                                              \
    for (uint64_t limit_us = test_clock_us() + TEST_PATIENCE_US; !(condition); (step))             \
    ck_assert_msg(test_clock_us() < limit_us, "never came true: %s", #condition)

uint64_t test_clock_us(void);

/* A port that is free now, outside the range from which the kernel gives dialling sockets theirs.
 */
uint16_t test_free_port(void);

bool test_has_ipv6(void);

/* A socket that listens on 127.0.0.1. */
int test_listen(uint16_t port);

/* A blocking connection to a numeric address. */
int test_connect(const char *host, uint16_t port);

/* Whether the other end has closed `fd`; discards what it sent. */
bool test_is_closed(int fd);

#endif
