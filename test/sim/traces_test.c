/* Each exchange of the protocol as a short script, with the messages that it must cause between two
 * members. Read these beside docs/zab.md. Three voters start, and member 3 leads epoch 1.
 *
 * "2>1 e2" is a message from member 2 to member 1, sent in epoch 2. A zxid reads "epoch.counter".
 */
#include "test/sim/scenario.h"

#include <stdio.h>

enum { LINE_MAX_BYTES = 200 };

static sim *begin(sim_config config)
{
    config.tracing = SIM_TRACE_MESSAGES;
    sim *s = scenario_begin(config);
    scenario_write(&s->members[3], 2);
    sim_run(s, SECONDS);
    return s;
}

static void skip_messages_so_far(sim *s)
{
    s->trace_read = strlen(sim_trace(s));
}

static void cut_from(char *text, const char *start)
{
    char *found = strstr(text, start);
    if (found != NULL) {
        *found = '\0';
    }
}

/* Leaves out what only paces a link, and the adverts that tell of no new phase. */
static bool is_news(char *text, char last_advert[LINE_MAX_BYTES])
{
    cut_from(text, " round");
    if (strncmp(text, "ADVERT", strlen("ADVERT")) != 0) {
        return strcmp(text, "PROBE") != 0 && strcmp(text, "RECEIPT") != 0;
    }
    char standing[LINE_MAX_BYTES];
    bool is_recovering = strstr(text, "recovering") != NULL;
    cut_from(text, " disk");
    (void)snprintf(text + strlen(text), sizeof ", recovering", "%s",
                   is_recovering ? ", recovering" : "");
    (void)snprintf(standing, sizeof standing, "%d %.*s", is_recovering,
                   (int)(strstr(text, " last") - text), text);
    bool is_new = strcmp(standing, last_advert) != 0;
    memcpy(last_advert, standing, sizeof standing);
    return is_new;
}

/* Compares the messages between members `a` and `b` since the last skip, and ends the run. */
static void expect_messages(sim *s, char a, char b, const char *expected)
{
    char last_adverts[2][LINE_MAX_BYTES] = {"", ""};
    char memory[4096];
    zab_buf seen = zab_buf_over(memory, sizeof memory);
    for (const char *line = sim_trace(s) + s->trace_read; *line != '\0';
         line = strchr(line, '\n') + 1) {
        char from;
        char to;
        char epoch;
        char text[LINE_MAX_BYTES];
        bool is_message =
            sscanf(line, "%*s m%c to m%c in epoch %c: %150[^\n]", &from, &to, &epoch, text) == 4;
        if (is_message && ((from == a && to == b) || (from == b && to == a)) &&
            is_news(text, last_adverts[from == a])) {
            zab_put_format(&seen, "%c>%c e%c %s\n", from, to, epoch, text);
        }
    }
    zab_put_u8(&seen, '\0');
    REQUIRE(s, !seen.failed);
    if (strcmp(memory, expected) != 0) {
        (void)fputs(memory, stderr);
        ck_abort_msg("the messages were those above");
    }
    scenario_end(s);
}

/* The logs are equal, so the higher id stands. Its NEWLEADER is the record 2.0. */
TEST(an_election)
{
    sim *s = begin((sim_config){0});
    skip_messages_so_far(s);
    sim_kill(&s->members[3]);
    sim_run(s, 100 * MS);
    expect_messages(s, '1', '2', "@an_election");
}

/* Member 1 misses two writes. Its log is a prefix of the leader's, so it only appends. */
TEST(a_diff)
{
    sim *s = begin((sim_config){0});
    sim_kill(&s->members[1]);
    scenario_write(&s->members[3], 2);
    skip_messages_so_far(s);
    sim_start(&s->members[1]);
    scenario_settle(s);
    expect_messages(s, '1', '3', "@diff");
}

/* The leader logs 1.3 while it is cut off, and dies. The others go on without that record, so when
 * it is back it shares only 1.2 with them, and must cut the rest. */
TEST(a_trunc)
{
    sim *s = begin((sim_config){0});
    sim_cut(s, 3, 0, true);
    scenario_submit(&s->members[3], 1);
    sim_run(s, 2 * SECONDS);
    sim_kill(&s->members[3]);
    sim_cut(s, 3, 0, false);
    skip_messages_so_far(s);
    sim_start(&s->members[3]);
    scenario_settle(s);
    expect_messages(s, '2', '3', "@trunc");
}

/* While member 1 is away the leader takes snapshots, and purges the records that it missed. */
TEST(a_snap)
{
    sim *s = begin((sim_config){.snapshot_bytes = 400, .segment_bytes = 1024});
    sim_kill(&s->members[1]);
    scenario_write(&s->members[3], 40);
    skip_messages_so_far(s);
    sim_start(&s->members[1]);
    scenario_settle(s);
    expect_messages(s, '1', '3', "@snap");
}

/* Member 1 comes back with an empty folder. It follows, but says that it is recovering until it has
 * flushed the leader's log, so none of its ACKs counts before then. */
TEST(a_repair)
{
    sim *s = begin((sim_config){0});
    sim_wipe(&s->members[1]);
    skip_messages_so_far(s);
    sim_start(&s->members[1]);
    scenario_settle(s);
    expect_messages(s, '1', '3', "@repair");
}

/* Member 1 asks for member 4 to become a voter. The records 1.3, 1.4 and 1.5 are the stages:
 * preparing, joint and settling. Each is proposed only once the one before is committed. */
TEST(a_change_of_members)
{
    sim *s = begin((sim_config){.spares = 1});
    skip_messages_so_far(s);
    assert_ok(sim_change(&s->members[1], SET(1, 2, 3, 4), SET(1, 2, 3, 4)));
    REQUIRE(s, sim_run_until(s, scenario_nothing_is_asked, 10 * SECONDS));
    expect_messages(s, '1', '3', "@change");
}
