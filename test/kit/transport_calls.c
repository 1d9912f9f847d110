/* The transport check's calls to the transports, and its judgement of their events. */
#include "test/kit/transport_trial.h"
#include "zab/base/codec.h"
#include "zab/base/crc32c.h"

#include <inttypes.h>
#include <stdio.h>

enum { SCRIBBLE = 0xa5 };

/* A message starts with these, in 32 bits each. */
enum { FROM, TO, LINK, NUMBER, BODY_CRC, FIELDS };
_Static_assert(4 * FIELDS == ZAB_TRIAL_HEAD_BYTES, "the fields fill the head");

/* Starts a call, after which the library would look for events. */
static bool enter(zab_transport_trial *t, zab_party *self, const char *call)
{
    self->due = true;
    return !t->trial.failed && zab_trial_enter(&t->trial, call, false);
}

void zab_party_name_peers(zab_transport_trial *t, zab_party *self, uint32_t unnamed)
{
    zab_member peers[ZAB_TRIAL_MEMBERS];
    size_t count = 0;
    for (uint32_t id = 1; id <= ZAB_TRIAL_MEMBERS && !t->trial.failed; id++) {
        if (id != self->id && id != unnamed) {
            const char *address = t->check.addresses[id - 1];
            peers[count] = (zab_member){.id = id};
            (void)snprintf(peers[count++].address, ZAB_ADDRESS_MAX, "%s", address ? address : "");
        }
    }
    if (enter(t, self, "set_peers")) {
        int error = self->transport.set_peers(self->transport.self, peers, count);
        zab_trial_leave(&t->trial);
        if (error != ZAB_OK) {
            zab_trial_fail(&t->trial, error, NULL, "`set_peers` failed: %s", zab_error_text(error));
        }
    }
}

void zab_party_open(zab_transport_trial *t, uint32_t id)
{
    zab_party *self = &t->parties[id];
    if (t->trial.failed || !zab_trial_enter(&t->trial, "open", true)) {
        return;
    }
    *self = (zab_party){.id = id};
    zab_transport given = {0};
    zab_transport *own = &self->transport;
    zab_reason why = {""};
    int error = t->check.open(t->check.arg, id, zab_trial_waker(&self->due), &given, &why);
    zab_trial_leave(&t->trial);
    if (error != ZAB_OK) {
        zab_trial_fail(&t->trial, error, NULL, "`open` failed: %s",
                       why.text[0] != '\0' ? why.text : zab_error_text(error));
        return;
    }
    self->open = true;
    *own = given;
    if (given.size == 0 || !own->set_peers || !own->send || !own->reset || !own->next) {
        zab_trial_fail(&t->trial, ZAB_EINVAL, NULL,
                       "a transport needs size, set_peers, send, reset and next");
    }
    zab_party_name_peers(t, self, 0);
}

void zab_party_close(zab_transport_trial *t, zab_party *self)
{
    if (self->open && self->transport.close != NULL && zab_trial_enter(&t->trial, "close", true)) {
        self->transport.close(self->transport.self);
        zab_trial_leave(&t->trial);
    }
    self->open = false;
}

void zab_party_send(zab_transport_trial *t, zab_party *self, uint32_t to, size_t size)
{
    zab_link_view *view = &self->views[to];
    uint8_t *head = t->heads[view->sent % ZAB_TRIAL_HEADS];
    size_t body_bytes = size - ZAB_TRIAL_HEAD_BYTES;
    const uint8_t *body = t->trial.scratch + ZAB_MESSAGE_MAX - body_bytes;
    const uint32_t fields[FIELDS] = {self->id, to, view->own_link, view->sent++,
                                     zab_crc32c(0, body, body_bytes)};
    for (size_t i = 0; i < FIELDS; i++) {
        zab_store_u32(head + 4 * i, fields[i]);
    }
    zab_bytes parts[] = {{head, ZAB_TRIAL_HEAD_BYTES}, {body, body_bytes}};
    if (enter(t, self, "send")) {
        self->transport.send(self->transport.self, to, parts, body_bytes > 0 ? 2 : 1);
        zab_trial_leave(&t->trial);
    }
    memset(head, SCRIBBLE, ZAB_TRIAL_HEAD_BYTES);
}

void zab_party_flush(zab_transport_trial *t, zab_party *self)
{
    if (self->transport.flush != NULL && enter(t, self, "flush")) {
        self->transport.flush(self->transport.self);
        zab_trial_leave(&t->trial);
    }
}

void zab_party_reset(zab_transport_trial *t, zab_party *self, uint32_t peer)
{
    self->views[peer].own_link = 0;
    if (enter(t, self, "reset")) {
        self->transport.reset(self->transport.self, peer);
        zab_trial_leave(&t->trial);
    }
}

/* Returns the duty that a message breaks, with `seen`, or NULL. */
static const char *judge_message(zab_party *self, const zab_link_event *event, zab_reason *seen)
{
    zab_link_view *view = &self->views[event->peer];
    if (event->message.data == NULL || event->message.size < ZAB_TRIAL_HEAD_BYTES ||
        event->message.size > ZAB_MESSAGE_MAX) {
        return ZAB_FAIL(seen, ZAB_DUTY_WHOLE, "none of that size was sent");
    }
    zab_reader reader = zab_reader_of(event->message);
    uint32_t fields[FIELDS];
    for (size_t i = 0; i < FIELDS; i++) {
        fields[i] = zab_get_u32(&reader);
    }
    if (fields[FROM] == SCRIBBLE * 0x01010101U) {
        return ZAB_FAIL(seen, ZAB_DUTY_SEND, "it holds what was written after `send` returned");
    }
    if (fields[BODY_CRC] != zab_crc32c(0, reader.at, reader.left) ||
        fields[FROM] > ZAB_TRIAL_MEMBERS || fields[TO] > ZAB_TRIAL_MEMBERS) {
        return ZAB_FAIL(seen, ZAB_DUTY_WHOLE, "its bytes are not those that were sent");
    }
    if (fields[FROM] != event->peer || fields[TO] != self->id) {
        return ZAB_FAIL(seen, ZAB_DUTY_IDENTITY, "it was sent by %" PRIu32 " to %" PRIu32,
                        fields[FROM], fields[TO]);
    }
    if (fields[LINK] == 0) {
        return ZAB_FAIL(seen, ZAB_DUTY_ONE_LINK, "its sender had no link when it was sent");
    }
    if (view->received == 0 ? fields[LINK] <= view->peer_link : fields[LINK] != view->peer_link) {
        return ZAB_FAIL(seen, ZAB_DUTY_ONE_LINK, "it was sent on another link");
    }
    view->peer_link = fields[LINK];
    if (fields[NUMBER] != view->received) {
        return ZAB_FAIL(seen, ZAB_DUTY_WHOLE, "it is number %" PRIu32 ", and %" PRIu32 " was next",
                        fields[NUMBER], view->received);
    }
    view->received++;
    return NULL;
}

bool zab_link_view_note(zab_link_view *view, zab_link_change type)
{
    if (view->up == (type == ZAB_LINK_UP)) {
        return false;
    }
    if (type == ZAB_LINK_UP) {
        view->up = true;
        view->ups++;
        view->sent = view->received = 0;
    } else if (type == ZAB_LINK_DOWN) {
        view->up = false;
        view->downs++;
        view->own_link = 0;
    }
    return true;
}

static void judge_event(zab_transport_trial *t, zab_party *self, const zab_link_event *event)
{
    static const char *const names[] = {"an unknown event", "UP", "MESSAGE", "DOWN", "PROGRESS"};
    size_t type = (size_t)event->type < ZAB_COUNT_OF(names) ? event->type : 0;
    if (event->peer < 1 || event->peer > ZAB_TRIAL_MEMBERS || event->peer == self->id) {
        ZAB_BROKE(&t->trial, ZAB_DUTY_SET_PEERS,
                  "member %" PRIu32 " got %s for %" PRIu32 ", which it never named", self->id,
                  names[type], event->peer);
        return;
    }
    zab_link_view *view = &self->views[event->peer];
    zab_reason seen;
    const char *duty;
    if (type == 0 || !zab_link_view_note(view, event->type)) {
        ZAB_BROKE(&t->trial, ZAB_DUTY_EVENTS,
                  "member %" PRIu32 " got %s for %" PRIu32 " while that link was %s", self->id,
                  names[type], event->peer, view->up ? "up" : "down");
    } else if (type == ZAB_LINK_UP) {
        view->own_link = ++t->links;
    } else if (type == ZAB_LINK_MESSAGE && (duty = judge_message(self, event, &seen)) != NULL) {
        ZAB_BROKE(&t->trial, duty,
                  "member %" PRIu32 " got a message of %zu bytes from %" PRIu32 ", but %s",
                  self->id, event->message.size, event->peer, seen.text);
    }
}

bool zab_party_take(zab_transport_trial *t, zab_party *self)
{
    if (!self->open || self->deaf || t->trial.failed ||
        !zab_trial_enter(&t->trial, "next", false)) {
        return false;
    }
    self->last = (zab_link_event){0};
    bool took = self->transport.next(self->transport.self, &self->last);
    zab_trial_leave(&t->trial);
    if (took && !t->trial.failed) {
        judge_event(t, self, &self->last);
        self->deaf = self->last.type == self->stops_at;
    }
    return took;
}

void zab_party_listen(zab_party *self, zab_link_change stops_at)
{
    self->deaf = false;
    self->stops_at = stops_at;
    self->due = true;
}

void zab_party_step_all(zab_transport_trial *t)
{
    enum { EVENTS_MAX = 256 };
    zab_trial_idle(&t->trial);
    for (zab_party *self = &t->parties[1]; self <= &t->parties[ZAB_TRIAL_MEMBERS]; self++) {
        if (zab_trial_is_due(&t->trial, &self->due)) {
            size_t taken = 0;
            while (taken < EVENTS_MAX && zab_party_take(t, self)) {
                taken++;
            }
            if (taken == EVENTS_MAX) {
                self->due = true;
            }
        }
    }
}
