/* What the parts of zabctl share. See docs/zabctl.md. */
#ifndef ZABCTL_CTL_H
#define ZABCTL_CTL_H

#include <zab/zab.h>

#define SERVERS_SOURCE "--server or ZABCTL_SERVER"

/* Beside EXIT_SUCCESS and EXIT_FAILURE. Scripts depend on the numbers. */
enum {
    EXIT_USAGE = 2,
    EXIT_NO_NODE = 3,
    EXIT_CONFLICT = 4,
    EXIT_FORBIDDEN = 5,
    EXIT_UNREACHABLE = 6,
    EXIT_UNKNOWN = 7,
    EXIT_UNSUPPORTED = 8,
    EXIT_DAMAGED = 9,
    EXIT_COMPACTED = 10,
    EXIT_DEGRADED = 11,
    EXIT_TIMED_OUT = 12,
    EXIT_LOCK_LOST = 13,
    /* As in a shell. */
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNALLED = 128
};

typedef enum option {
    OPTION_SERVER,
    OPTION_JSON,
    OPTION_AUTH_FILE,
    OPTION_SASL,
    OPTION_TIMEOUT,
    OPTION_TLS,
    OPTION_TRUST_STORE,
    OPTION_KEY_STORE,
    OPTION_HELP,
    OPTION_VERSION, /* the last that goes with every command */
    OPTION_RECURSIVE,
    OPTION_IF_VERSION,
    OPTION_SEQUENTIAL,
    OPTION_PARENTS,
    OPTION_CONTAINER,
    OPTION_TTL,
    OPTION_ACL,
    OPTION_ALGORITHM,
    OPTION_FROM,
    OPTION_COUNT,
    OPTION_WAIT,
    OPTION_LOG,
    OPTION_SNAPSHOT,
    OPTION_YES,
    OPTION_UNTIL,
    OPTION_LOG_DIR,
    OPTION_AFTER,
    OPTIONS
} option;

/* The command line. */
typedef struct request {
    char *text[OPTIONS]; /* NULL unless given, or it has a default */
    uint64_t number[OPTIONS];
    char **words; /* the operands, then NULL */
    size_t count;
    size_t plain_count;         /* those before "--" */
    const zab_wrapper *wrapper; /* for TLS, or NULL */
    /* Unless 0, a session gets only this long to open, even if a server is at work. */
    uint64_t open_limit_ms;
} request;

static inline bool given(const request *asked, option which)
{
    return asked->text[which] != NULL;
}

/* Here and in the other parts, a function that returns an int gives an exit code, and has said on
 * standard error why it is not 0. */

/* arguments.c */
int parse_arguments(request *asked, char **argv);
/* Refuses the options that a command's synopsis does not name. */
int check_options(const request *asked, const char *command, const char *synopsis);
/* Refuses a first word with misplaced slashes, which a server may take for a missing parent. */
int check_path(const request *asked);
/* Decimal, or hexadecimal after "0x". */
bool parse_number(const char *text, uint64_t least, uint64_t most, uint64_t *number);

/* secure.c: sets the wrapper if an option asks for TLS. */
int load_tls(request *asked);

/* acl.c: adds the entries in "scheme:id:permissions,...", and points into `text`. */
typedef struct acl_list {
    zab_acl entries[ZAB_ACL_MAX];
    size_t count;
} acl_list;
int parse_acl(acl_list *list, char *text);

/* znodes.c: gives `op` the options of a create. Its ACL points into `acl`. */
int describe_create(const request *asked, zab_op *op, acl_list *acl);
void put_stat(const char *name, const zab_stat *stat);

typedef int command_fn(const request *asked);
command_fn run_ls, run_tree, run_get, run_set, run_create, run_rm, run_stat, run_getacl, run_setacl,
    run_multi, run_watch, run_lock, run_status, run_may_stop, run_sessions, run_members,
    run_members_add, run_members_remove, run_members_change, run_hand_over, run_backup, run_digest,
    run_restore, run_verify, run_print, run_salvage, run_import, run_export, run_level;

#endif
