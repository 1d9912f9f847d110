/* zabctl: the command line for zabd, ZooKeeper and data folders. See docs/zabctl.md. */
#include "ctl.h"
#include "output.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MANY SIZE_MAX
#define ACL_HELP                                                                                   \
    "An ACL is SCHEME:ID:PERMISSIONS[,...], such as world:anyone:r,auth::cdrwa. The\n"             \
    "permissions are create, delete, read, write and admin.\n"
#define LINE_HELP                                                                                  \
    "A LINE is server.ID=HOST:PORT:PORT[:observer][;[HOST:]CLIENT_PORT], as in zoo.cfg.\n"
#define AFTER_HELP                                                                                 \
    "  --after OLD  go on above the zxids of this folder or backup, or above this zxid\n"
#define OLD_HELP                                                                                   \
    "               By default OLD is the folder `old` beside NEW_DIR, if there is one.\n"
#define SUPER_HELP "It needs zabd, and the super user's credential.\n"

typedef struct command {
    const char *name;
    const char *synopsis; /* it takes the options that this names */
    size_t least;         /* operands */
    size_t most;
    enum { ZNODE, OTHER } first; /* operand */
    command_fn *run;
    const char *summary;
    const char *details;
} command;

static const command commands[] = {
    {"ls", "PATH", 1, 1, ZNODE, run_ls, "List a znode's children", ""},
    {"tree", "PATH", 1, 1, ZNODE, run_tree, "List every path from a znode down", ""},
    {"get", "PATH", 1, 1, ZNODE, run_get, "Print a value",
     "A pipe or file gets the exact bytes; a terminal gets control characters escaped.\n"},
    {"set", "[--if-version N] PATH [VALUE|-]", 1, 2, ZNODE, run_set, "Change a value",
     "With - or no VALUE, it is read from standard input.\n"},
    {"create", "[--parents] [--sequential] [--container] [--ttl MS] [--acl ACL] PATH [VALUE|-]", 1,
     2, ZNODE, run_create, "Create a znode and print its path",
     "With - the value is read from standard input; with none it is empty.\n"
     "  --parents     create missing parents too, empty and with the same ACL\n"
     "  --sequential  add a rising number to the name\n"
     "  --container   have it deleted once it has lost its last child\n"
     "  --ttl MS      have it deleted once it is childless and so long unchanged\n"
     "  --acl ACL     default: world:anyone:cdrwa\n" ACL_HELP},
    {"rm", "[--recursive | --if-version N] PATH", 1, 1, ZNODE, run_rm, "Delete a znode",
     "With --recursive all below it goes first, in many steps.\n"},
    {"multi", "", 0, 0, OTHER, run_multi, "Apply the lines of standard input, all or none",
     "Each line is one of these, and the paths that it creates are printed:\n"
     "  check [--if-version N] PATH\n"
     "  create [--sequential] [--container] [--ttl MS] [--acl ACL] PATH [VALUE]\n"
     "  set [--if-version N] PATH VALUE\n"
     "  rm [--if-version N] PATH\n"
     "Quote as in a shell. Outside single quotes, \\n, \\t and \\xNN stand for those bytes.\n"},
    {"stat", "PATH", 1, 1, ZNODE, run_stat, "Print a znode's Stat", ""},
    {"getacl", "PATH", 1, 1, ZNODE, run_getacl, "Print an ACL", ACL_HELP},
    {"setacl", "[--if-version N] PATH ACL...", 2, MANY, ZNODE, run_setacl, "Replace an ACL",
     ACL_HELP "N is compared to the aversion.\n"},
    {"watch", "[--recursive] [--from ZXID] [--count N] PATH", 1, 1, ZNODE, run_watch,
     "Print the zxid, kind and path of each change",
     "  --recursive  of every znode from PATH down\n"
     "  --from ZXID  start after this zxid (0x... or decimal), not now; needs zabd\n"
     "  --count N    exit after N changes\n"},
    {"lock", "[--wait MS] [--acl ACL] PATH -- COMMAND...", 2, MANY, ZNODE, run_lock,
     "Run a command while holding a lock",
     "The command gets the fencing token in ZAB_FENCING_TOKEN, and gives the exit code.\n"
     "If the lock falls in doubt, it gets SIGTERM, then SIGKILL before another can hold it.\n"
     "  --wait MS  give up unless the lock is held within this time\n"
     "  --acl ACL  of every znode that it creates; default: world:anyone:cdrwa\n" ACL_HELP},
    {"status", "", 0, 0, OTHER, run_status,
     "Show each member's health, and how many more voters can fail",
     "The exit code is 0 if all are well, 6 if none serves, and otherwise 11.\n"},
    {"may-stop", "[ID]", 0, 1, OTHER, run_may_stop, "Tell whether a member may be stopped now",
     "The exit code is 0 if the others would go on without it, and 11 if not. With no ID, it is\n"
     "the one server that is named. It needs zabd.\n"},
    {"sessions", "", 0, 0, OTHER, run_sessions, "List the sessions with their ephemerals",
     "zabd's super user gets all sessions, each with its time-out, member and client. Others\n"
     "get the owners of the ephemerals that they may read, by a walk of the whole tree.\n"},
    {"members add", "LINE...", 1, MANY, OTHER, run_members_add, "Add members",
     LINE_HELP SUPER_HELP},
    {"members remove", "ID...", 1, MANY, OTHER, run_members_remove, "Remove members", SUPER_HELP},
    {"members change", "[+LINE|-ID]... [version=HEX]", 1, MANY, OTHER, run_members_change,
     "Add, remove, promote and demote in one step",
     LINE_HELP "One with a member's id replaces that member's line. With a version, as `members`\n"
               "prints it, the change is refused if another came first.\n" SUPER_HELP},
    {"members", "", 0, 0, OTHER, run_members, "List the members",
     "To change them, see members add, members remove and members change.\n"},
    {"hand-over", "ID", 1, 1, OTHER, run_hand_over, "Make a member the leader", SUPER_HELP},
    {"level", "[LEVEL]", 0, 1, OTHER, run_level,
     "Show the level at which the ensemble writes, or raise it",
     "Raising it ends an upgrade: no member can then go back to a release that lacks "
     "it.\n" SUPER_HELP},
    {"backup", "FILE|-", 1, 1, OTHER, run_backup, "Save a live ensemble to a new file",
     "With - it goes to standard output, unchecked; see verify.\n" SUPER_HELP},
    {"digest", "[--algorithm NAME]", 0, 0, OTHER, run_digest,
     "Print the credential's id, for an ACL or superDigest",
     "It needs no server.\n"
     "  --algorithm NAME  the servers' digestAlg: SHA-1, the default, or SHA-256\n"},
    {"restore", "[--after OLD] BACKUP NEW_DIR", 2, 2, OTHER, run_restore,
     "Make a data folder from a backup",
     "Members that start on such folders found a new ensemble.\n" AFTER_HELP OLD_HELP},
    {"verify", "PATH", 1, 1, OTHER, run_verify, "Check a backup, or a stopped member's data folder",
     ""},
    {"print", "[--log] [--snapshot] PATH", 1, 1, OTHER, run_print, "Print a backup or data folder",
     "With neither option it prints both the snapshot and the log.\n"},
    {"salvage", "[--yes] [--until ZXID] [--after OLD] DIR NEW_DIR", 2, 2, OTHER, run_salvage,
     "Found again from one survivor's folder",
     "It says what will be lost, and acts only with --yes. Of a damaged folder it keeps the\n"
     "history up to the first hole.\n"
     "  --until ZXID  keep it only through this entry, as `print --log` shows it\n" AFTER_HELP
         OLD_HELP},
    {"import", "[--log-dir DIR] [--after OLD] ZOOKEEPER_DATA_DIR NEW_DATA_DIR", 2, 2, OTHER,
     run_import, "Make a data folder from a stopped ZooKeeper's",
     "  --log-dir DIR  ZooKeeper's dataLogDir, if it has one\n" AFTER_HELP},
    {"export", "[--until ZXID] [--after OLD] FOLDER_OR_BACKUP ZOOKEEPER_DATA_DIR", 2, 2, OTHER,
     run_export, "Write a snapshot that ZooKeeper starts from",
     "It names the settings that ZooKeeper needs for this tree.\n"
     "  --until ZXID  take a folder's history only through this entry\n" AFTER_HELP},
    {0}};

static void print_help(FILE *to)
{
    fputs("Usage: zabctl [OPTION]... COMMAND [ARGUMENT]...\n\n", to);
    for (const command *at = commands; at->name != NULL; at++) {
        fprintf(to, "  %-15s %s\n", at->name, at->summary);
    }
    fputs("\nOptions, before or after the command:\n"
          "  --server HOST:PORT[,...][/CHROOT]  default: ZABCTL_SERVER, or 127.0.0.1:2181\n"
          "  --json            print JSON\n"
          "  --auth-file FILE  holds user:password; default: the variable ZABCTL_AUTH\n"
          "  --sasl            prove it by SASL's DIGEST-MD5, not the scheme digest\n"
          "  --timeout MS      of the session; default: 10000\n"
          "  --tls             connect with TLS, and check the server's name\n"
          "  --trust-store PEM certificates to trust; default: the system's; implies --tls\n"
          "  --key-store PEM   a private key and its certificates; implies --tls\n"
          "  --help            show this text, or a command's\n"
          "  --version         show the version\n"
          "\nExit codes:\n"
          "  1 other failure   5 not authorised    9 damaged data   13 lock lost\n"
          "  2 usage           6 unreachable      10 compacted\n"
          "  3 no such znode   7 unknown outcome  11 degraded\n"
          "  4 conflict        8 unsupported      12 timed out\n",
          to);
}

static void print_usage(FILE *to, const command *chosen)
{
    fprintf(to, "Usage: zabctl %s%s%s\n", chosen->name, *chosen->synopsis != '\0' ? " " : "",
            chosen->synopsis);
}

/* Takes the name, of one or two words, off the operands if they start with it. */
static bool take_name(request *asked, const char *name)
{
    size_t length = strcspn(name, " ");
    size_t used = name[length] == '\0' ? 1 : 2;
    if (asked->count < used || strlen(asked->words[0]) != length ||
        strncmp(asked->words[0], name, length) != 0 ||
        (used == 2 && strcmp(asked->words[1], name + length + 1) != 0)) {
        return false;
    }
    asked->words += used;
    asked->count -= used;
    asked->plain_count -= asked->plain_count < used ? asked->plain_count : used;
    return true;
}

static void default_servers(request *asked)
{
    static char local[] = "127.0.0.1:2181";
    char *variable = getenv("ZABCTL_SERVER");
    if (!given(asked, OPTION_SERVER)) {
        asked->text[OPTION_SERVER] = variable != NULL && *variable != '\0' ? variable : local;
    }
}

static int dispatch(request *asked)
{
    if (given(asked, OPTION_VERSION)) {
        puts("zabctl " ZAB_VERSION);
        return 0;
    }
    if (asked->count == 0 || strcmp(asked->words[0], "-h") == 0) {
        bool wanted = asked->count > 0 || given(asked, OPTION_HELP);
        print_help(wanted ? stdout : stderr);
        return wanted ? 0 : EXIT_USAGE;
    }
    const command *chosen = commands;
    while (chosen->name != NULL && !take_name(asked, chosen->name)) {
        chosen++;
    }
    if (chosen->name == NULL) {
        return complain(EXIT_USAGE, "no such command: %s; see zabctl --help", asked->words[0]);
    }
    if (given(asked, OPTION_HELP)) {
        print_usage(stdout, chosen);
        printf("%s.\n%s", chosen->summary, chosen->details);
        return 0;
    }
    int code = check_options(asked, chosen->name, chosen->synopsis);
    if (code == 0 && (asked->count < chosen->least || asked->count > chosen->most)) {
        code = complain(EXIT_USAGE, "too %s arguments for %s",
                        asked->count < chosen->least ? "few" : "many", chosen->name);
    }
    if (code == 0 && chosen->first == ZNODE) {
        code = check_path(asked);
    }
    if (code != 0) {
        print_usage(stderr, chosen);
        return code;
    }
    output_json = given(asked, OPTION_JSON);
    default_servers(asked);
    code = load_tls(asked);
    return code != 0 ? code : chosen->run(asked);
}

/* Else a socket or a backup could take a closed one's number, and be printed to. The stand-ins are
 * open the wrong way round, so that using them still fails. */
static bool fill_standard_descriptors(void)
{
    for (int number = STDIN_FILENO; number <= STDERR_FILENO; number++) {
        if (fcntl(number, F_GETFD) < 0 &&
            open("/dev/null", number == STDIN_FILENO ? O_WRONLY : O_RDONLY) < 0) {
            return false;
        }
    }
    return true;
}

int main(int argc, char **argv)
{
    if (argc < 1 || !fill_standard_descriptors()) {
        return EXIT_FAILURE;
    }
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    request asked;
    int code = parse_arguments(&asked, argv + 1);
    if (code == 0) {
        code = dispatch(&asked);
    }
    return code != 0 ? code : flush_output();
}
