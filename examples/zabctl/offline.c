/* The commands on backups and data folders. */
#include "client.h"
#include "output.h"

#include <zab/backup.h>
#include <zab/import.h>

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void log_line(void *arg, zab_log_level level, const char *line)
{
    (void)arg;
    if (level != ZAB_LOG_INFO) {
        note("%s", line);
    }
}

static void on_progress(void *arg, uint64_t bytes)
{
    (void)arg;
    show_progress(bytes, 0, "bytes read");
}

static const zab_env env = {.size = sizeof env, .log = log_line};
static const zab_offline_options usual = {
    .size = sizeof usual, .env = &env, .progress = on_progress};

static void show_holdings(const zab_holdings *holdings)
{
    const zab_membership *list = &holdings->membership;
    begin_record(NULL);
    if (holdings->id != 0) {
        field_number("id", zab_member_number(holdings->id));
        field_flag("recovering", holdings->recovering);
    }
    field_number("epoch", holdings->promised);
    field_number("level", holdings->level);
    field_hex("snapshot", holdings->snapshot);
    field_hex("committed", holdings->committed);
    field_hex("last", holdings->last);
    if (holdings->id != 0) {
        field_hex("kept", holdings->kept);
    }
    begin_list("members");
    for (const zab_member *at = list->members; at < list->members + list->count; at++) {
        char line[ZAB_ADDRESS_MAX + 32];
        snprintf(line, sizeof line, "%" PRIu32 "=%s%s", zab_member_number(at->id), at->address,
                 at->observer ? "/observer" : "");
        field_text(output_json ? NULL : "member", line);
    }
    end_list();
    end_record();
}

static int conclude(const char *command, int error, const zab_holdings *holdings,
                    const zab_reason *why)
{
    if (error != ZAB_OK) {
        return fail(error, command, why->text);
    }
    show_holdings(holdings);
    return 0;
}

int run_verify(const request *asked)
{
    zab_holdings holdings;
    zab_reason why = {""};
    int error = zab_inspect(asked->words[0], &usual, &holdings, &why);
    return conclude("verify", error, &holdings, &why);
}

/* Sets `after` to the start of the last epoch that a folder or backup knew, or to 0. A folder that
 * is too damaged for anything else may still tell that. */
static int read_after(const char *old, zab_zxid *after, zab_reason *why)
{
    zab_offline_options quiet = {.size = sizeof quiet, .progress = on_progress};
    zab_holdings holdings;
    int error = zab_inspect(old, &quiet, &holdings, why);
    *after = (zab_zxid)holdings.promised << 32;
    if (*after == 0) {
        return error;
    }
    note("zxids go on above epoch %" PRIu32
         " of %s, which must be of the ensemble that served last",
         holdings.promised, old);
    return ZAB_OK;
}

/* Sets `after` to what --after gives, if it is given. */
static int find_after(const request *asked, zab_zxid *after)
{
    const char *old = asked->text[OPTION_AFTER];
    if (old == NULL || (access(old, F_OK) != 0 && parse_number(old, 1, UINT64_MAX, after))) {
        return 0;
    }
    zab_reason why = {""};
    int error = read_after(old, after, &why);
    if (error != ZAB_OK) {
        return fail(error, "--after", why.text);
    }
    return *after != 0 ? 0 : complain(EXIT_USAGE, "--after: %s has no history", old);
}

static bool is_same_file(const char *path, const struct stat *other)
{
    struct stat own;
    return stat(path, &own) == 0 && own.st_dev == other->st_dev && own.st_ino == other->st_ino;
}

static void name_old_folder(const char *new_folder, char *old, size_t size)
{
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", new_folder);
    const char *name = basename(copy);
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0) {
        snprintf(old, size, "%s/../old", new_folder);
    } else {
        snprintf(old, size, "%s/old", dirname(copy));
    }
}

/* Likewise, but the default is the folder `old` beside the new one, where docs/operations.md has
 * the operator set the data aside. It is passed over only if it is sure to have nothing to add. */
static int find_after_or_old(const request *asked, zab_zxid *after)
{
    if (given(asked, OPTION_AFTER)) {
        return find_after(asked, after);
    }
    char old[PATH_MAX + sizeof "/../old"];
    name_old_folder(asked->words[1], old, sizeof old);
    struct stat found;
    if (stat(old, &found) != 0 || !S_ISDIR(found.st_mode) ||
        is_same_file(asked->words[0], &found)) {
        return 0;
    }
    zab_reason why = {""};
    int error = read_after(old, after, &why);
    bool has_no_data = error == ZAB_EINVAL;
    if (error == ZAB_OK || has_no_data) {
        return 0;
    }
    note("%s does not tell how far the old ensemble got, so give --after", old);
    return fail(error, old, why.text);
}

typedef int convert_fn(const char *from, const char *to, const zab_offline_options *options,
                       zab_holdings *holdings, zab_reason *why);

static int convert(const request *asked, const char *command, convert_fn *call, zab_zxid after)
{
    zab_offline_options options = usual;
    options.until = asked->number[OPTION_UNTIL];
    options.after = after;
    zab_holdings holdings;
    zab_reason why = {""};
    int error = call(asked->words[0], asked->words[1], &options, &holdings, &why);
    return conclude(command, error, &holdings, &why);
}

int run_restore(const request *asked)
{
    zab_zxid after = 0;
    int code = find_after_or_old(asked, &after);
    return code != 0 ? code : convert(asked, "restore", zab_restore, after);
}

int run_export(const request *asked)
{
    zab_zxid after = 0;
    int code = find_after(asked, &after);
    return code != 0 ? code : convert(asked, "export", zab_export, after);
}

static void print_line(const char *part, const char *line)
{
    begin_record(NULL);
    field_text(output_json ? part : NULL, line);
    end_record();
}

static void print_log_line(void *arg, const char *line)
{
    (void)arg;
    print_line("log", line);
}

static void print_snapshot_line(void *arg, const char *line)
{
    (void)arg;
    print_line("snapshot", line);
}

int run_print(const request *asked)
{
    bool log = given(asked, OPTION_LOG);
    bool snapshot = given(asked, OPTION_SNAPSHOT);
    zab_offline_options options = {.size = sizeof options,
                                   .env = &env,
                                   .log_line = log || !snapshot ? print_log_line : NULL,
                                   .snapshot_line = snapshot || !log ? print_snapshot_line : NULL};
    zab_reason why = {""};
    int error = zab_inspect(asked->words[0], &options, NULL, &why);
    return error == ZAB_OK ? 0 : fail(error, "print", why.text);
}

static void warn_of_losses(const zab_holdings *holdings)
{
    note("writes after zxid 0x%" PRIx64 " will be lost, even if they were acknowledged; of several "
         "survivors, take the one whose kept zxid is highest",
         holdings->kept);
    if (holdings->kept < holdings->last) {
        note("that drops this folder's log after 0x%" PRIx64 " through 0x%" PRIx64 ", with %" PRIu64
             " intact %s",
             holdings->kept, holdings->last, holdings->dropped,
             holdings->dropped == 1 ? "entry" : "entries");
    }
    if (holdings->end_lost) {
        note("its log may have gone on after 0x%" PRIx64 ", and nothing tells how far",
             holdings->last);
    }
    if (holdings->committed < holdings->kept) {
        note("writes after 0x%" PRIx64 " up to 0x%" PRIx64
             " will be kept, though their clients may have been told \"unknown\"",
             holdings->committed, holdings->kept);
    }
    if (holdings->recovering) {
        note("this member had lost data, and may not have got all of it back");
    }
    note("the old members must never start again on their old folders");
}

/* A salvage stops at a hole by itself. It does not at an entry that halts the machine, since
 * another release, or more memory, may get past that one. */
static int plan_salvage(const request *asked, zab_offline_options *options, zab_holdings *holdings)
{
    zab_offline_options trial = *options;
    trial.dry_run = true;
    trial.env = given(asked, OPTION_YES) ? NULL : &env; /* or each warning would come twice */
    zab_reason why = {""};
    int error = zab_salvage(asked->words[0], asked->words[1], &trial, holdings, &why);
    if (error == ZAB_OK) {
        return 0;
    }
    if (error == ZAB_EMACHINE) { /* no --until would save that machine's data */
        return fail(error, "salvage", why.text);
    }
    bool stops_at_hole = holdings->damaged && holdings->refused == 0 && options->until == 0;
    if (stops_at_hole && holdings->kept != 0) {
        note("%s", why.text);
        options->until = holdings->kept;
        return 0;
    }
    int code = fail(error, "salvage", why.text);
    if (holdings->kept != 0 && (holdings->refused != 0 || options->until != 0)) {
        note("to give up all that follows, use --until 0x%" PRIx64, holdings->kept);
    }
    return code;
}

int run_salvage(const request *asked)
{
    zab_offline_options options = usual;
    options.until = asked->number[OPTION_UNTIL];
    zab_holdings holdings;
    int code = find_after_or_old(asked, &options.after);
    if (code != 0 || (code = plan_salvage(asked, &options, &holdings)) != 0) {
        return code;
    }
    warn_of_losses(&holdings);
    if (!given(asked, OPTION_YES)) {
        show_holdings(&holdings);
        return complain(EXIT_USAGE, "nothing was done; to go ahead, add --yes");
    }
    zab_reason why = {""};
    int error = zab_salvage(asked->words[0], asked->words[1], &options, &holdings, &why);
    return conclude("salvage", error, &holdings, &why);
}

static void on_import_progress(void *arg, uint64_t done, uint64_t total)
{
    (void)arg;
    show_progress(done, total, "bytes read");
}

int run_import(const request *asked)
{
    zab_import_options options = {.size = sizeof options,
                                  .env = &env,
                                  .zookeeper_data_dir = asked->words[0],
                                  .zookeeper_log_dir = asked->text[OPTION_LOG_DIR],
                                  .data_dir = asked->words[1],
                                  .progress = on_import_progress};
    int code = find_after(asked, &options.after);
    if (code != 0) {
        return code;
    }
    zab_import_report report;
    zab_reason why = {""};
    int error = zab_import(&options, &report, &why);
    if (error != ZAB_OK) {
        return fail(error, "import", why.text);
    }
    begin_record(NULL);
    field_hex("zxid", report.zxid);
    field_hex("snapshot", report.snapshot_zxid);
    field_number("transactions", (int64_t)report.transactions);
    field_number("znodes", (int64_t)report.znodes);
    field_number("ephemerals", (int64_t)report.ephemerals);
    field_number("sessions", (int64_t)report.sessions);
    field_flag("verified", report.verified);
    end_record();
    return 0;
}

/* A backup until it is whole and checked. */
static char draft[PATH_MAX];

static void drop_draft(int number)
{
    unlink(draft);
    signal(number, SIG_DFL);
    raise(number);
}

static int download(const request *asked, FILE *file, const char *name)
{
    client link;
    int code = client_open(&link, asked);
    const zab_op start = {.type = ZAB_ADMIN, .path = "backup"}; /* which names every failure */
    zab_op op = start;
    for (uint64_t total = 0, size = 1; code == 0 && size > 0; op.path = "more") {
        zab_result *part = NULL;
        zab_result *got = NULL;
        int error = zab_call(link.session, &op, &got);
        if ((code = client_conclude(&start, error, got, &part)) == 0 && (size = part->size) > 0) {
            code = fwrite(part->data, part->size, 1, file) == 1 ? 0 : fail_system("write", name);
            show_progress(total += size, 0, "bytes saved");
        }
        zab_result_free(part);
    }
    client_close(&link);
    /* A pipe cannot be flushed to a disk, and says so by EINVAL. */
    if (code == 0 && (fflush(file) != 0 || (fsync(fileno(file)) != 0 && errno != EINVAL))) {
        code = fail_system("write", name);
    }
    return code;
}

static int refuse_to_overwrite(const char *path)
{
    return complain(EXIT_CONFLICT, "%s exists already, and a backup never overwrites", path);
}

/* A link is the rename that cannot replace a file. */
static int publish(const char *path)
{
    if (link(draft, path) != 0) {
        return errno == EEXIST ? refuse_to_overwrite(path) : fail_system("create", path);
    }
    unlink(draft);
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int code = folder >= 0 && fsync(folder) == 0 ? 0 : fail_system("flush the folder of", path);
    if (folder >= 0) {
        close(folder);
    }
    return code;
}

int run_backup(const request *asked)
{
    const char *path = asked->words[0];
    if (strcmp(path, "-") == 0 && asked->plain_count > 0) {
        return isatty(STDOUT_FILENO) ? complain(EXIT_USAGE, "a backup is not for a terminal")
                                     : download(asked, stdout, "standard output");
    }
    struct stat present;
    if (lstat(path, &present) == 0) {
        return refuse_to_overwrite(path);
    }
    errno = ENAMETOOLONG;
    bool fits = snprintf(draft, sizeof draft, "%s.part-XXXXXX", path) < (int)sizeof draft;
    int descriptor = fits ? mkstemp(draft) : -1;
    if (descriptor < 0) {
        return fail_system("create a file beside", path);
    }
    static const int fatal[] = {SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGXFSZ};
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++) {
        if (signal(fatal[i], drop_draft) == SIG_IGN) {
            signal(fatal[i], SIG_IGN);
        }
    }
    FILE *file = fdopen(descriptor, "w");
    int code = file != NULL ? download(asked, file, draft) : fail_system("open", draft);
    if (file != NULL && fclose(file) != 0 && code == 0) {
        code = fail_system("write", draft);
    }
    zab_holdings holdings;
    zab_reason why = {""};
    if (code == 0) {
        int error = zab_inspect(draft, &usual, &holdings, &why);
        code = error == ZAB_OK ? publish(path) : fail(error, "backup", why.text);
    }
    if (code != 0) {
        unlink(draft);
        return code;
    }
    show_holdings(&holdings);
    return 0;
}
