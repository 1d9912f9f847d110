/* The readable record of a run. */
#include "test/sim/sim.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

ZAB_PRINTF(4, 0)
static void format_line(const sim *s, uint32_t id, zab_reason *line, const char *format,
                        va_list list)
{
    zab_reason text;
    (void)vsnprintf(text.text, sizeof text.text, format, list);
    zab_explain(line, "%4" PRIu64 ".%06" PRIu64 " %c%.0" PRIu32 " %s", s->world.now_us / SECONDS,
                s->world.now_us % SECONDS, id != 0 ? 'm' : '-', id, text.text);
}

static void add_line(sim *s, const zab_reason *line)
{
    zab_put_raw(&s->trace, line->text, strlen(line->text));
    zab_put_u8(&s->trace, '\n');
}

void sim_note(sim *s, uint32_t id, const char *format, ...)
{
    if (s->config.tracing == SIM_TRACE_NOTHING || sim_failed(s)) {
        return;
    }
    zab_reason line;
    va_list list;
    va_start(list, format);
    format_line(s, id, &line, format, list);
    va_end(list);
    add_line(s, &line);
}

void sim_fail(sim *s, uint32_t id, const char *format, ...)
{
    if (sim_failed(s)) {
        return;
    }
    va_list list;
    va_start(list, format);
    format_line(s, id, &s->failure, format, list);
    va_end(list);
    add_line(s, &s->failure);
}

const char *sim_trace(sim *s)
{
    zab_put_u8(&s->trace, '\0');
    s->trace.size--;
    return (const char *)s->trace.data;
}

/* As "epoch.counter". */
#define ZXID "%" PRIu32 ".%" PRIu32
#define PARTS(zxid) zab_zxid_epoch(zxid), zab_zxid_counter(zxid)

static void describe_advert(const zab_advert *advert, zab_reason *out)
{
    static const char *const phases[] = {"looking",  "candidate", "leader",  "promising",
                                         "promised", "receiving", "follower"};
    zab_explain(out,
                " %s of m%" PRIu32 " last " ZXID " disk %" PRIu32 " ms quorum %" PRIu32 " ms%s%s%s",
                phases[advert->phase], advert->leader, PARTS(advert->last), advert->disk_ms,
                advert->quorum_ms, advert->recovering != 0 ? " recovering" : "",
                advert->overdue ? " overdue" : "", advert->viable ? " viable" : "");
}

static void describe_fields(const zab_message *message, zab_reason *out)
{
    switch (message->type) {
    case ZAB_MSG_ADVERT:
        describe_advert(&message->advert, out);
        break;
    case ZAB_MSG_SYNC:
        zab_explain(out, " shared " ZXID " end " ZXID "%s", PARTS(message->sync.shared),
                    PARTS(message->sync.end), message->sync.snapshot ? " snapshot" : "");
        break;
    case ZAB_MSG_PIECE:
        zab_explain(out, " %" PRIu64 " of snapshot " ZXID, message->piece.index,
                    PARTS(message->piece.zxid));
        break;
    case ZAB_MSG_FETCH:
        zab_explain(out, " after " ZXID " through " ZXID "%s", PARTS(message->fetch.hole.after),
                    PARTS(message->fetch.hole.through), message->fetch.snapshot ? " snapshot" : "");
        break;
    case ZAB_MSG_PROPOSE:
    case ZAB_MSG_COPY:
        zab_explain(out, " " ZXID, PARTS(message->propose.zxid));
        break;
    case ZAB_MSG_ACK:
        zab_explain(out, " " ZXID " round %" PRIu64, PARTS(message->ack.durable),
                    message->ack.round);
        break;
    case ZAB_MSG_COMMIT:
        zab_explain(out, " " ZXID " round %" PRIu64, PARTS(message->commit.zxid),
                    message->commit.round);
        break;
    default:
        break;
    }
}

void sim_trace_message(sim *s, uint32_t from, uint32_t to, const zab_message *message)
{
    static const char *const types[] = {
        "",        "ADVERT",  "FOLLOW",    "SYNC",  "PIECE",   "PROPOSE",   "ACK",     "COMMIT",
        "FORWARD", "BARRIER", "CONFIRMED", "NOTE",  "CHANGE",  "HAND_OVER", "REFUSED", "HINT",
        "FETCH",   "COPY",    "FETCHED",   "PROBE", "RECEIPT", "FRAGMENT",  "COMPARE"};
    if (s->config.tracing == SIM_TRACE_MESSAGES) {
        zab_reason fields = {""};
        describe_fields(message, &fields);
        sim_note(s, from, "  to m%" PRIu32 " in epoch %" PRIu32 ": %s%s", to, message->epoch,
                 types[message->type], fields.text);
    }
}
