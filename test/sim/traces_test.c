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

typedef struct sender {
    char last_message[LINE_MAX_BYTES];
    char last_phase[LINE_MAX_BYTES];
} sender;

static bool differs_from_last(char last[LINE_MAX_BYTES], const char *text)
{
    bool differs = strcmp(last, text) != 0;
    (void)snprintf(last, LINE_MAX_BYTES, "%s", text);
    return differs;
}

/* Leaves out what only paces a link, repeats, and the adverts that tell of no new phase. */
static void put_if_news(zab_buf *out, sender *from, const char *head, char *text)
{
    const char *remark = strstr(text, "recovering") != NULL ? ", recovering" : "";
    cut_from(text, " round");
    cut_from(text, " disk");
    bool is_news = strcmp(text, "PROBE") != 0 && strcmp(text, "RECEIPT") != 0;
    if (strstr(text, "ADVERT") != NULL) {
        char phase[LINE_MAX_BYTES];
        (void)snprintf(phase, sizeof phase, "%s%s", remark, text);
        cut_from(phase, " last");
        is_news = differs_from_last(from->last_phase, phase);
    } else if (is_news) {
        is_news = differs_from_last(from->last_message, text);
    }
    if (is_news) {
        zab_put_format(out, "%s %s%s\n", head, text, remark);
    }
}

/* Compares the messages between members `a` and `b` since the last skip, and ends the run. */
static void expect_messages(sim *s, char a, char b, const char *expected)
{
    sender senders[2] = {0};
    char memory[4096];
    zab_buf seen = zab_buf_over(memory, sizeof memory);
    for (const char *line = sim_trace(s) + s->trace_read; *line != '\0';
         line = strchr(line, '\n') + 1) {
        char from;
        char to;
        char epoch;
        char text[LINE_MAX_BYTES - 40];
        bool is_message =
            sscanf(line, "%*s m%c to m%c in epoch %c: %150[^\n]", &from, &to, &epoch, text) == 4;
        if (is_message && ((from == a && to == b) || (from == b && to == a))) {
            const char head[] = {from, '>', to, ' ', 'e', epoch, '\0'};
            put_if_news(&seen, &senders[from == a], head, text);
        }
    }
    zab_put_u8(&seen, '\0');
    REQUIRE(s, !seen.failed);
    if (strcmp(memory, expected) != 0) {
        (void)fprintf(stderr, "%s\n", memory);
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
    expect_messages(s, '1', '2',
                    "2>1 e1 ADVERT looking of m0 last 1.2\n"
                    "1>2 e1 ADVERT looking of m0 last 1.2\n"
                    "2>1 e2 ADVERT candidate of m2 last 1.2\n"
                    "1>2 e2 ADVERT promising of m2 last 1.2\n"
                    "1>2 e2 FOLLOW\n"
                    "1>2 e2 ADVERT promised of m2 last 1.2\n"
                    "2>1 e2 SYNC shared 1.2 end 2.0\n"
                    "2>1 e2 COMMIT 1.2\n"
                    "2>1 e2 ADVERT leader of m2 last 2.0\n"
                    "2>1 e2 PROPOSE 2.0\n"
                    "1>2 e2 ACK 1.2\n"
                    "1>2 e2 ADVERT follower of m2 last 1.2\n"
                    "1>2 e2 ACK 2.0\n"
                    "2>1 e2 COMMIT 2.0\n");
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
    expect_messages(s, '1', '3',
                    "1>3 e1 ADVERT looking of m0 last 1.2\n"
                    "3>1 e1 ADVERT leader of m3 last 1.4\n"
                    "1>3 e1 FOLLOW\n"
                    "1>3 e1 ADVERT promised of m3 last 1.2\n"
                    "3>1 e1 SYNC shared 1.2 end 1.4\n"
                    "3>1 e1 COMMIT 1.4\n"
                    "3>1 e1 PROPOSE 1.3\n"
                    "3>1 e1 PROPOSE 1.4\n"
                    "1>3 e1 ACK 1.2\n"
                    "1>3 e1 ADVERT follower of m3 last 1.2\n"
                    "1>3 e1 ACK 1.4\n");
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
    expect_messages(s, '2', '3',
                    "2>3 e2 ADVERT leader of m2 last 2.0\n"
                    "3>2 e1 ADVERT looking of m0 last 1.3\n"
                    "3>2 e2 ADVERT promising of m2 last 1.3\n"
                    "3>2 e2 FOLLOW\n"
                    "3>2 e2 ADVERT promised of m2 last 1.3\n"
                    "2>3 e2 SYNC shared 1.2 end 2.0\n"
                    "2>3 e2 COMMIT 2.0\n"
                    "2>3 e2 PROPOSE 2.0\n"
                    "3>2 e2 ACK 1.2\n"
                    "3>2 e2 ADVERT follower of m2 last 1.2\n"
                    "3>2 e2 ACK 2.0\n");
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
    expect_messages(s, '1', '3',
                    "3>1 e1 ADVERT leader of m3 last 1.42\n"
                    "1>3 e1 ADVERT looking of m0 last 1.2\n"
                    "1>3 e1 FOLLOW\n"
                    "1>3 e1 ADVERT promised of m3 last 1.2\n"
                    "3>1 e1 SYNC shared 1.2 end 1.42 snapshot\n"
                    "3>1 e1 COMMIT 1.42\n"
                    "3>1 e1 PIECE 0 of snapshot 1.40\n"
                    "3>1 e1 PIECE 1 of snapshot 1.40\n"
                    "1>3 e1 ADVERT receiving of m3 last 1.2\n"
                    "3>1 e1 PIECE 2 of snapshot 1.40\n"
                    "1>3 e1 ACK 0.0\n"
                    "3>1 e1 PIECE 3 of snapshot 1.40\n"
                    "3>1 e1 PIECE 4 of snapshot 1.40\n"
                    "3>1 e1 PROPOSE 1.41\n"
                    "3>1 e1 PROPOSE 1.42\n"
                    "1>3 e1 ADVERT follower of m3 last 1.40\n"
                    "1>3 e1 ACK 1.40\n"
                    "1>3 e1 ACK 1.42\n");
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
    expect_messages(s, '1', '3',
                    "1>3 e0 ADVERT looking of m0 last 0.0, recovering\n"
                    "3>1 e1 ADVERT leader of m3 last 1.2\n"
                    "3>1 e1 HINT\n"
                    "1>3 e1 ADVERT promising of m3 last 0.0, recovering\n"
                    "1>3 e1 FOLLOW\n"
                    "1>3 e1 ADVERT promised of m3 last 0.0, recovering\n"
                    "3>1 e1 SYNC shared 0.0 end 1.2\n"
                    "3>1 e1 COMMIT 1.2\n"
                    "3>1 e1 PROPOSE 1.0\n"
                    "3>1 e1 PROPOSE 1.1\n"
                    "3>1 e1 PROPOSE 1.2\n"
                    "1>3 e1 BARRIER\n"
                    "1>3 e1 ACK 0.0\n"
                    "1>3 e1 ADVERT follower of m3 last 0.0, recovering\n"
                    "3>1 e1 COMMIT 1.2\n"
                    "1>3 e1 ACK 1.0\n"
                    "3>1 e1 CONFIRMED\n"
                    "1>3 e1 ACK 1.2\n"
                    "1>3 e1 ADVERT follower of m3 last 1.2\n");
}

/* Member 1 asks for member 4 to become a voter. The records 1.3, 1.4 and 1.5 are the stages:
 * preparing, joint and settling. Each is proposed only once the one before is committed. */
TEST(a_change_of_members)
{
    sim *s = begin((sim_config){.spares = 1});
    skip_messages_so_far(s);
    assert_ok(sim_change(&s->members[1], SET(1, 2, 3, 4), SET(1, 2, 3, 4)));
    REQUIRE(s, sim_run_until(s, scenario_nothing_is_asked, 10 * SECONDS));
    expect_messages(s, '1', '3',
                    "1>3 e1 BARRIER\n"
                    "3>1 e1 COMMIT 1.2\n"
                    "1>3 e1 ACK 1.2\n"
                    "3>1 e1 CONFIRMED\n"
                    "1>3 e1 CHANGE\n"
                    "3>1 e1 PROPOSE 1.3\n"
                    "1>3 e1 ACK 1.3\n"
                    "3>1 e1 COMMIT 1.3\n"
                    "3>1 e1 PROPOSE 1.4\n"
                    "1>3 e1 ACK 1.4\n"
                    "3>1 e1 COMMIT 1.4\n"
                    "3>1 e1 PROPOSE 1.5\n"
                    "1>3 e1 ACK 1.5\n"
                    "3>1 e1 COMMIT 1.5\n");
}
