/* The users in a JAAS file, which is where ZooKeeper keeps those of SASL. */
#ifndef ZABD_JAAS_H
#define ZABD_JAAS_H

#include "report.h"

#include <zab/tree.h>

typedef struct jaas_user {
    const char *name;
    const char *password;
} jaas_user;

typedef struct jaas {
    char *strings; /* holds the names and passwords */
    jaas_user *users;
    size_t count;
    bool has_section;
} jaas;

/* Takes the options user_NAME of one section, and checks the syntax of all. It stops at the first
 * fault, and never quotes the file. Call jaas_free after a failure too. */
void jaas_read(jaas *out, const char *path, const char *section, report *faults);
void jaas_free(jaas *accounts);

/* The last user of that name, or NULL. */
jaas_user *jaas_find(const jaas *accounts, const char *name);

#endif
