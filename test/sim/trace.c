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
    zab_explain(line, "%4" PRIu64 ".%06" PRIu64 " %c%.0" PRIu32 " %s", s->now_us / SECONDS,
                s->now_us % SECONDS, id != 0 ? 'm' : '-', id, text.text);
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

void sim_trace_message(sim *s, uint32_t from, uint32_t to, const zab_message *message)
{
    static const char *const types[] = {"",          "ADVERT", "FOLLOW",  "SYNC",      "PIECE",
                                        "PROPOSE",   "ACK",    "COMMIT",  "FORWARD",   "BARRIER",
                                        "CONFIRMED", "NOTE",   "CHANGE",  "HAND_OVER", "REFUSED",
                                        "HINT",      "PROBE",  "RECEIPT", "FRAGMENT"};
    static const char *const phases[] = {"looking",  "candidate", "leader",  "promising",
                                         "promised", "receiving", "follower"};
    const zab_advert *advert = &message->advert;
    if (s->config.tracing != SIM_TRACE_MESSAGES) {
        return;
    }
    if (message->type == ZAB_MSG_ADVERT) {
        sim_note(s, from,
                 "  to m%" PRIu32 " ADVERT %s of m%" PRIu32 " promised %" PRIu32 " last %" PRIx64
                 " disk %" PRIu32 " ms quorum %" PRIu32 " ms%s%s%s",
                 to, phases[advert->phase], advert->leader, advert->promised, advert->last,
                 advert->disk_ms, advert->quorum_ms, advert->lost != 0 ? " recovering" : "",
                 advert->overdue ? " overdue" : "", advert->viable ? " viable" : "");
    } else {
        sim_note(s, from,
                 "  to m%" PRIu32 " %s epoch %" PRIu32 " zxid %" PRIx64 " commit %" PRIx64
                 " number %" PRIu64,
                 to, types[message->type], message->epoch, message->zxid, message->commit,
                 message->number);
    }
}
