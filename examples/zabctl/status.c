/* `status` and `may-stop`, which are two verdicts on one survey. */
#include "columns.h"
#include "output.h"
#include "survey.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* What is worked out for a row. Each text is empty if it is unknown. */
typedef struct figures {
    char zxid[24];
    char lag[24];
} figures;

static bool leads(const probe *row)
{
    return strcmp(row->role, "leader") == 0 || strcmp(row->role, "standalone") == 0;
}

/* Of a row in an earlier epoch, only the part in the leader's epoch is known. */
static uint64_t lag_of(const probe *row, const probe *leader)
{
    if (row->zxid >= leader->zxid) {
        return 0;
    }
    return row->zxid >> 32 == leader->zxid >> 32 ? leader->zxid - row->zxid
                                                 : leader->zxid & UINT32_MAX;
}

/* Of several that claim to lead, the one that is furthest on. NULL if none does. */
static const probe *find_leader(const survey *all)
{
    const probe *leader = NULL;
    for (const probe *at = all->rows; at < all->rows + all->count; at++) {
        if (leads(at) && (leader == NULL || at->zxid > leader->zxid)) {
            leader = at;
        }
    }
    return leader;
}

static figures work_out(const survey *all, const probe *row)
{
    figures found = {"", ""};
    const probe *leader = find_leader(all);
    if (*row->role != '\0') {
        snprintf(found.zxid, sizeof found.zxid, "0x%" PRIx64, row->zxid);
    }
    if (*row->role != '\0' && leader != NULL) {
        snprintf(found.lag, sizeof found.lag, "%" PRIu64, lag_of(row, leader));
    }
    return found;
}

static const char *or_else(const char *text, const char *otherwise)
{
    return *text != '\0' ? text : otherwise;
}

static void field_level(const char *name, uint64_t level)
{
    if (level != 0) {
        field_number(name, (int64_t)level);
    } else {
        field_text(name, NULL);
    }
}

static void print_json_row(const survey *all, const probe *row)
{
    figures found = work_out(all, row);
    begin_record(NULL);
    field_digits("id", row->id);
    field_text("address", row->address);
    field_text("role", or_else(row->role, NULL));
    field_flag("votes", row->votes);
    field_text("zxid", or_else(found.zxid, NULL));
    field_digits("lag", found.lag);
    field_text("digest", or_else(row->digest, NULL));
    field_text("checkpoint", or_else(row->checkpoint, NULL));
    if (*row->digest != '\0') {
        field_flag("agreed", row->agreed);
    } else {
        field_text("agreed", NULL);
    }
    field_digits("footprint_bytes", row->footprint_bytes);
    field_digits("limit_bytes", row->limit_bytes);
    field_level("level", row->level);
    field_level("possible_level", row->possible_level);
    field_level("highest_level", row->highest_level);
    field_text("health", row->health);
    field_text("reason", or_else(row->why.text, NULL));
    if (all->voters.all != 0) {
        field_number("spare_voters", (int64_t)all->voters.spare);
    } else {
        field_text("spare_voters", NULL);
    }
    end_record();
}

static const char *yes_or_no(bool flag)
{
    return flag ? "yes" : "no";
}

static void lay_out_row(const survey *all, const probe *row, columns *layout)
{
    const double mebibyte = 1 << 20;
    figures found = work_out(all, row);
    char size[64] = "";
    if (*row->limit_bytes != '\0') {
        snprintf(size, sizeof size, "%.1f/%.1f", strtod(row->footprint_bytes, NULL) / mebibyte,
                 strtod(row->limit_bytes, NULL) / mebibyte);
    }
    char health[sizeof row->health + sizeof row->why.text + 2];
    snprintf(health, sizeof health, "%s%s%s", row->health, *row->why.text != '\0' ? ": " : "",
             row->why.text);
    const char *agreed = *row->digest != '\0' ? yes_or_no(row->agreed) : "";
    columns_take_row(layout,
                     (const char *[]){row->id, row->address, row->role, yes_or_no(row->votes),
                                      found.zxid, found.lag, row->digest, row->checkpoint, agreed,
                                      size, health, NULL});
}

static void lay_out(const survey *all, columns *layout)
{
    columns_take_row(layout,
                     (const char *[]){"ID", "ADDRESS", "ROLE", "VOTES", "ZXID", "LAG", "DIGEST",
                                      "CHECKPOINT", "AGREED", "MIB/LIMIT", "HEALTH", NULL});
    for (const probe *at = all->rows; at < all->rows + all->count; at++) {
        lay_out_row(all, at, layout);
    }
}

static zab_reason describe_voters(const headcount *voters)
{
    zab_reason line;
    size_t size = (size_t)snprintf(line.text, sizeof line.text, "%zu of %zu voters count",
                                   voters->counted, voters->all);
    for (size_t i = 0; i < voters->missing_count && size < sizeof line.text / 2; i++) {
        size += (size_t)snprintf(line.text + size, sizeof line.text - size, "%s%" PRIu64 "%s",
                                 i == 0 ? " (not " : ", ", voters->missing[i],
                                 i + 1 == voters->missing_count ? ")" : "");
    }
    snprintf(line.text + size, sizeof line.text - size,
             "; the ensemble can take %zu more failure%s", voters->spare,
             voters->spare == 1 ? "" : "s");
    return line;
}

/* Says nothing unless an upgrade is unfinished, so that some member speaks more or less than the
 * ensemble writes. The leader decides on a raise, so only its view of that counts. */
static void print_levels(const survey *all)
{
    const probe *end = all->rows + all->count;
    uint64_t level = 0;
    for (const probe *at = all->rows; at < end; at++) {
        level = at->level > level ? at->level : level;
    }
    bool differs = false;
    for (const probe *at = all->rows; at < end; at++) {
        differs |= at->highest_level != 0 && at->highest_level != level;
    }
    if (level == 0 || !differs) {
        return;
    }
    printf("the level is %" PRIu64, level);
    const probe *leader = find_leader(all);
    if (leader != NULL && leader->possible_level > level) {
        printf(", and can rise to %" PRIu64 "\n", leader->possible_level);
        return;
    }
    const char *before = "; the highest of each release is";
    for (const probe *at = all->rows; at < end; at++) {
        if (at->highest_level != 0) {
            printf("%s %" PRIu64 " on member %s", before, at->highest_level, at->id);
            before = ",";
        }
    }
    putchar('\n');
}

static void print_survey(const survey *all)
{
    if (output_json) {
        begin_list(NULL);
        for (const probe *at = all->rows; at < all->rows + all->count; at++) {
            print_json_row(all, at);
        }
        end_list();
        return;
    }
    columns layout = {.prints = false};
    lay_out(all, &layout);
    layout.prints = true;
    lay_out(all, &layout);
    print_levels(all);
    if (all->voters.all != 0) {
        zab_reason line = describe_voters(&all->voters);
        puts(line.text);
    }
}

static int judge(const survey *all)
{
    size_t leaders = 0;
    size_t serving = 0;
    size_t well = 0;
    for (const probe *at = all->rows; at < all->rows + all->count; at++) {
        leaders += leads(at);
        serving += at->serves;
        well += probe_is_well(at);
    }
    if (serving < all->count) {
        return complain(serving == 0 ? EXIT_UNREACHABLE : EXIT_DEGRADED, "%zu of %zu serve",
                        serving, all->count);
    }
    if (leaders > 1 || (leaders == 0 && !all->partial)) {
        return complain(EXIT_DEGRADED, "%zu of them lead", leaders);
    }
    if (well < all->count) {
        return complain(EXIT_DEGRADED, "%zu of %zu are well", well, all->count);
    }
    if (all->voters.counted < all->voters.all) {
        return complain(EXIT_DEGRADED, "not all voters count");
    }
    return 0;
}

int run_status(const request *asked)
{
    survey all;
    int code = take_survey(&all, asked);
    if (code != 0) {
        return code;
    }
    print_survey(&all);
    fflush(stdout);
    return judge(&all);
}

static int give_verdict(const char *id, bool may_stop, bool is_changing, const headcount *voters)
{
    if (output_json) {
        begin_record(NULL);
        field_digits("id", id);
        field_flag("may_stop", may_stop);
        end_record();
    }
    if (may_stop) {
        return 0;
    }
    zab_reason cause = describe_voters(voters);
    if (is_changing || voters->spare > 0) {
        snprintf(cause.text, sizeof cause.text, "%s",
                 is_changing ? "a change of members is under way" : "it sees no quorum without it");
    }
    return complain(EXIT_DEGRADED, "member %s may not stop: %s", id, cause.text);
}

/* The member must agree, and so must the survey, which has heard the other members too. */
static int judge_stop(const survey *all, const probe *row)
{
    if (!row->has_answered) {
        return complain(EXIT_UNREACHABLE, "%s: %s", row->address, row->health);
    }
    if (row->voters.all == 0) {
        return complain(EXIT_UNSUPPORTED, "may-stop: not supported by this server; it needs zabd");
    }
    bool may_stop = row->may_stop && (!row->votes || all->voters.spare > 0);
    return give_verdict(row->id, may_stop, row->sees_change,
                        all->voters.all != 0 ? &all->voters : &row->voters);
}

/* A member that does not answer may be out of this program's reach alone. So all that serve must
 * miss it too, unless it is an observer. During a change, none can tell whether it is needed. */
static int judge_stop_of_silent(const survey *all, const member *silent, const char *id)
{
    bool is_missed = all->voters.all != 0;
    bool is_changing = false;
    for (const probe *at = all->rows; at < all->rows + all->count; at++) {
        is_missed &= !at->serves || headcount_misses(&at->voters, silent->id);
        is_changing |= at->sees_change;
    }
    if (!silent->observer && !is_missed) {
        return complain(EXIT_UNREACHABLE, "none of the servers that answer is member %s", id);
    }
    bool can_go_on = silent->observer || 2 * all->voters.counted > all->voters.all;
    return give_verdict(id, can_go_on && !is_changing, is_changing, &all->voters);
}

static int judge_stop_by_id(const survey *all, uint64_t number)
{
    char id[sizeof all->first.id];
    snprintf(id, sizeof id, "%" PRIu64, number);
    for (const probe *at = all->rows; at < all->rows + all->count; at++) {
        if (at->has_answered && strcmp(at->id, id) == 0) {
            return judge_stop(all, at);
        }
    }
    for (size_t i = 0; i < all->members.count; i++) {
        if (all->members.members[i].id == number) {
            return judge_stop_of_silent(all, &all->members.members[i], id);
        }
    }
    return all->members.count == 0
               ? complain(EXIT_UNREACHABLE, "none of the servers that answer is member %s", id)
               : complain(EXIT_USAGE, "the ensemble has no member %s", id);
}

/* The server that was named need not be a member any more. If it is, its row is the fresher. */
static const probe *find_named(const survey *all)
{
    for (const probe *at = all->rows; at < all->rows + all->count; at++) {
        if (*at->id != '\0' && strcmp(at->id, all->first.id) == 0) {
            return at;
        }
    }
    return &all->first;
}

int run_may_stop(const request *asked)
{
    const char *id = asked->words[0];
    uint64_t number = 0;
    if (id != NULL && !parse_number(id, 0, UINT32_MAX, &number)) {
        return complain(EXIT_USAGE, "\"%s\" is no member's id", id);
    }
    survey all;
    int code = take_survey(&all, asked);
    if (code != 0) {
        return code;
    }
    if (id != NULL) {
        return judge_stop_by_id(&all, number);
    }
    return all.named_count > 1
               ? complain(EXIT_USAGE, "several servers are named, so give the member's id")
               : judge_stop(&all, find_named(&all));
}
