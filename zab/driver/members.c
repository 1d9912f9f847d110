/* The membership as hosts and the transport see it, and this member's requests to change it. */
#include "zab/driver/driver.h"

#include <inttypes.h>

enum { RETRIES_PER_TIMEOUT = 20 };

int zab_members_check(const zab_member *members, size_t count, zab_reason *why)
{
    if (members == NULL || count > ZAB_MEMBERS_MAX) {
        return ZAB_FAIL(why, ZAB_EINVAL, "an ensemble has from 1 to %d members", ZAB_MEMBERS_MAX);
    }
    size_t voters = 0;
    for (const zab_member *member = members; member < members + count; member++) {
        if (member->id == 0 || memchr(member->address, '\0', sizeof member->address) == NULL ||
            memchr(member->note, '\0', sizeof member->note) == NULL) {
            return ZAB_FAIL(why, ZAB_EINVAL,
                            "a member has id 0, or an unterminated address or note");
        }
        for (const zab_member *other = members; other < member; other++) {
            if (other->id == member->id) {
                return ZAB_FAIL(why, ZAB_EINVAL, "member %" PRIu32 " is listed twice", member->id);
            }
        }
        voters += !member->observer;
    }
    if (voters == 0 || voters > ZAB_VOTERS_MAX) {
        return ZAB_FAIL(why, ZAB_EINVAL, "an ensemble has from 1 to %d voters, not %zu",
                        ZAB_VOTERS_MAX, voters);
    }
    return ZAB_OK;
}

static void copy_text(char text[ZAB_ADDRESS_MAX], zab_bytes bytes)
{
    zab_buf out = zab_buf_over(text, ZAB_ADDRESS_MAX);
    zab_put_raw(&out, bytes.data, bytes.size);
    zab_put_u8(&out, '\0');
}

static void describe_seat(const zab_core *core, const zab_seat *seat, int side, zab_member *member)
{
    member->id = seat->id;
    member->observer = seat->sides[side].standing != ZAB_VOTER;
    copy_text(member->address,
              core != NULL ? zab_core_address(core, seat, side) : seat->sides[side].address);
    copy_text(member->note, seat->sides[side].note);
}

int zab_members_relink(zab_broadcast *broadcast)
{
    const zab_core *core = &broadcast->core;
    zab_member *peers = zab_alloc(&broadcast->env, core->peer_count * sizeof *peers);
    if (peers == NULL) {
        return ZAB_ENOMEM;
    }
    size_t count = 0;
    zab_roster hint;
    zab_core_hint(core, &hint);
    for (const zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        const zab_seat *seat = zab_roster_seat(&core->roster, peer->id);
        seat = seat != NULL ? seat : zab_roster_seat(&core->listed, peer->id);
        seat = seat != NULL ? seat : zab_roster_seat(&hint, peer->id);
        if (peer->id == 0 || peer == core->self) {
            continue;
        }
        if (seat != NULL) {
            describe_seat(core, seat, zab_roster_side(&core->roster), &peers[count]);
            memcpy(broadcast->feeds[peer - core->peers].address, peers[count].address,
                   ZAB_ADDRESS_MAX);
        } else {
            peers[count] = (zab_member){.id = peer->id, .observer = true};
            memcpy(peers[count].address, broadcast->feeds[peer - core->peers].address,
                   ZAB_ADDRESS_MAX);
        }
        count++;
    }
    const zab_transport *transport = &broadcast->transport;
    int error = transport->set_peers != NULL ? transport->set_peers(transport->self, peers, count)
                : count > 0                  ? ZAB_EINVAL
                                             : ZAB_OK;
    zab_free(&broadcast->env, peers);
    return error;
}

/* With the lock, or on the driving thread. */
static void get_applied(const zab_broadcast *broadcast, zab_roster *roster)
{
    zab_reader reader = zab_reader_of(zab_buf_bytes(&broadcast->shared.roster));
    if (reader.left > 0) {
        zab_get_roster(&reader, roster);
    } else {
        *roster = broadcast->core.listed;
    }
}

bool zab_members_have(const zab_broadcast *broadcast, uint32_t id)
{
    zab_roster roster;
    get_applied(broadcast, &roster);
    return zab_roster_seat(&roster, id) != NULL;
}

int zab_members_check_list(const zab_core *core, zab_reason *why)
{
    int side = zab_roster_side(&core->roster);
    int margin = 0;
    for (size_t i = 0; i < core->roster.count; i++) {
        margin -= core->roster.seats[i].sides[side].standing == ZAB_VOTER;
    }
    for (const zab_seat *listed = core->listed.seats;
         listed < core->listed.seats + core->listed.count; listed++) {
        const zab_seat *seat = zab_roster_seat(&core->roster, listed->id);
        if (listed->sides[0].standing == ZAB_VOTER &&
            (seat == NULL || seat->sides[side].standing != ZAB_VOTER)) {
            return ZAB_OK;
        }
        margin += listed->sides[0].standing == ZAB_VOTER ? 2 : 0;
    }
    const zab_seat *own = zab_roster_seat(&core->listed, core->self->id);
    bool changing = core->commit < core->roster.version ||
                    core->roster.stage == ZAB_STAGE_PREPARING ||
                    core->roster.stage == ZAB_STAGE_JOINT;
    return margin > 0 || changing || core->joins || own->sides[0].standing != ZAB_VOTER ||
                   core->state.lost != 0
               ? ZAB_OK
               : ZAB_FAIL(why, ZAB_EINVAL,
                          "the ensemble has outgrown this member's list: after a lost disk it "
                          "would found a second one. List the present members, or have it join");
}

void zab_members_describe(const zab_core *core, const zab_roster *roster,
                          zab_membership *membership)
{
    int side = zab_roster_side(roster);
    membership->version = roster->version;
    membership->changing = roster->stage == ZAB_STAGE_PREPARING || roster->stage == ZAB_STAGE_JOINT;
    membership->count = 0;
    for (const zab_seat *seat = roster->seats; seat < roster->seats + roster->count; seat++) {
        if (seat->sides[side].standing != ZAB_ABSENT) {
            describe_seat(core, seat, side, &membership->members[membership->count++]);
        }
    }
}

void zab_broadcast_members(zab_broadcast *broadcast, zab_membership *membership)
{
    zab_roster roster;
    pthread_mutex_lock(&broadcast->shared.lock);
    get_applied(broadcast, &roster);
    zab_members_describe(&broadcast->core, &roster, membership);
    pthread_mutex_unlock(&broadcast->shared.lock);
}

static void finish(zab_broadcast *broadcast, int error, const char *why)
{
    zab_petition petition = broadcast->petition;
    broadcast->petition = (zab_petition){0};
    zab_buf_free(&petition.roster);
    pthread_mutex_lock(&broadcast->shared.lock);
    broadcast->shared.petitioning = false;
    pthread_mutex_unlock(&broadcast->shared.lock);
    if (petition.done != NULL) {
        petition.done(petition.arg, error, why);
    }
}

static void tell_machine(zab_broadcast *broadcast)
{
    zab_membership *membership = zab_alloc(&broadcast->env, sizeof *membership);
    int error = ZAB_ENOMEM;
    if (membership != NULL) {
        zab_broadcast_members(broadcast, membership);
        error = broadcast->machine.members(broadcast->machine.arg, membership);
    }
    if (error != ZAB_OK) {
        zab_driver_halt(broadcast, error, "cannot tell the state machine of the members: %s",
                        zab_error_text(error));
    }
    zab_free(&broadcast->env, membership);
}

void zab_members_apply(zab_broadcast *broadcast, zab_zxid zxid, bool restored)
{
    zab_roster roster;
    get_applied(broadcast, &roster);
    zab_zxid old_version = roster.version;
    zab_bytes encoded = zab_rosters_at(&broadcast->core.rosters, zxid);
    zab_buf *shared = &broadcast->shared.roster;
    pthread_mutex_lock(&broadcast->shared.lock);
    shared->size = 0;
    zab_put_raw(shared, encoded.data, encoded.size);
    pthread_mutex_unlock(&broadcast->shared.lock);
    if (shared->failed) {
        zab_driver_out_of_memory(broadcast);
        return;
    }
    get_applied(broadcast, &roster);
    if (broadcast->machine.members != NULL && (restored || roster.version != old_version)) {
        tell_machine(broadcast);
    }
    const zab_petition *petition = &broadcast->petition;
    zab_reason why = {""};
    zab_reason danger;
    if (roster.version != old_version &&
        zab_members_check_list(&broadcast->core, &danger) != ZAB_OK) {
        zab_log(&broadcast->env, ZAB_LOG_ERROR, "%s", danger.text);
    }
    if (petition->roster.size > 0 && petition->number != roster.change) {
        if (restored && petition->sent_epoch != 0) {
            finish(broadcast, ZAB_EUNKNOWN,
                   "a snapshot from the leader hides what became of the change");
        }
    } else if (petition->roster.size > 0 &&
               (roster.stage == ZAB_STAGE_SETTLING || roster.stage == ZAB_STAGE_STABLE)) {
        if (roster.unready != 0) {
            zab_explain(&why,
                        "member %" PRIu32
                        " did not come and catch up; is it running, and does it list the members?",
                        roster.unready);
        }
        finish(broadcast, roster.unready != 0 ? ZAB_ENOQUORUM : ZAB_OK, why.text);
    }
    zab_driver_step(broadcast, &(zab_input){.type = ZAB_IN_APPLIED, .receipt.zxid = zxid});
}

/* Takes over the petition's roster. */
static int lodge(zab_broadcast *broadcast, zab_petition petition)
{
    const zab_env *env = &broadcast->env;
    int error = env->random(env->arg, &petition.number, sizeof petition.number) == ZAB_OK ? ZAB_OK
                                                                                          : ZAB_EIO;
    petition.number |= 1;
    pthread_mutex_lock(&broadcast->shared.lock);
    error = petition.roster.failed          ? ZAB_ENOMEM
            : broadcast->shared.closed      ? ZAB_ECLOSED
            : broadcast->shared.petitioning ? ZAB_ECHANGING
                                            : error;
    if (error == ZAB_OK) {
        broadcast->shared.petitioning = true;
        broadcast->shared.petition = petition;
    }
    pthread_mutex_unlock(&broadcast->shared.lock);
    if (error == ZAB_OK) {
        zab_broadcast_wake(broadcast);
    } else {
        zab_buf_free(&petition.roster);
    }
    return error;
}

int zab_broadcast_change(zab_broadcast *broadcast, const zab_member *members, size_t count,
                         zab_zxid version, zab_change_done_fn *done, void *arg, zab_reason *why)
{
    const zab_transport *transport = &broadcast->transport;
    int error = zab_members_check(members, count, why);
    if (error == ZAB_OK && transport->set_peers == NULL) {
        error = ZAB_FAIL(why, ZAB_EINVAL, "this member was opened to run alone, with no transport");
    }
    if (error == ZAB_OK && transport->check != NULL) {
        error = transport->check(transport->self, members, count, why);
    }
    if (error != ZAB_OK) {
        return error;
    }
    zab_roster roster;
    pthread_mutex_lock(&broadcast->shared.lock);
    get_applied(broadcast, &roster);
    pthread_mutex_unlock(&broadcast->shared.lock);
    version = version != 0 ? version : roster.version;
    zab_roster_make(&roster, members, count);
    roster.version = version;
    zab_petition petition = {.done = done, .arg = arg, .roster.env = &broadcast->env};
    if (version != 0) {
        zab_put_roster(&petition.roster, &roster);
    }
    error = version != 0 ? lodge(broadcast, petition) : ZAB_EUNAVAILABLE;
    return error == ZAB_OK ? ZAB_OK : ZAB_FAIL(why, error, "%s", zab_error_text(error));
}

int zab_broadcast_hand_over(zab_broadcast *broadcast, uint32_t id, zab_change_done_fn *done,
                            void *arg)
{
    return id != 0 ? lodge(broadcast, (zab_petition){.done = done, .arg = arg, .successor = id})
                   : ZAB_EINVAL;
}

static void collect(zab_broadcast *broadcast)
{
    pthread_mutex_lock(&broadcast->shared.lock);
    if (broadcast->shared.petition.number != 0) {
        broadcast->petition = broadcast->shared.petition;
        broadcast->shared.petition = (zab_petition){0};
        broadcast->petition_due = true;
    }
    pthread_mutex_unlock(&broadcast->shared.lock);
}

void zab_petition_pump(zab_broadcast *broadcast)
{
    zab_petition *petition = &broadcast->petition;
    const zab_summary *summary = &broadcast->summary;
    collect(broadcast);
    if (petition->number == 0 || !zab_driver_has_leader(broadcast)) {
        return;
    }
    if (petition->successor == summary->leader) {
        finish(broadcast, ZAB_OK, "");
    } else if (petition->successor != 0 && petition->sent_epoch != 0 &&
               petition->sent_epoch != summary->epoch) {
        finish(broadcast, ZAB_ENOQUORUM, "another member won the election");
    } else if (broadcast->petition_due ||
               (petition->retry_us != 0 && broadcast->now_us >= petition->retry_us)) {
        broadcast->petition_due = false;
        petition->retry_us = 0;
        if (petition->sent_epoch != summary->epoch) {
            petition->hope_until_us = broadcast->now_us + broadcast->core.timeout_us / 2;
        }
        petition->sent_epoch = summary->epoch;
        zab_message message = {.type =
                                   petition->successor != 0 ? ZAB_MSG_HAND_OVER : ZAB_MSG_CHANGE,
                               .number = petition->number,
                               .bytes = petition->successor,
                               .payload = zab_buf_bytes(&petition->roster)};
        zab_driver_tell_leader(broadcast, (zab_input){.message = &message});
    }
}

void zab_petition_refuse(zab_broadcast *broadcast, const zab_message *refusal)
{
    bool handing_over = broadcast->petition.successor != 0;
    int error =
        refusal->end <= -(int64_t)ZAB_ETOOBIG && refusal->end > 0 ? -(int)refusal->end : ZAB_EINVAL;
    zab_petition *petition = &broadcast->petition;
    if (error == ZAB_ENOQUORUM && refusal->number == petition->number &&
        broadcast->now_us < petition->hope_until_us) {
        petition->retry_us = broadcast->now_us + broadcast->core.timeout_us / RETRIES_PER_TIMEOUT;
        return;
    }
    zab_reason why;
    if (error == ZAB_ENOQUORUM) {
        zab_explain(&why, "member %" PRIu64 " is not in reach%s", refusal->bytes,
                    handing_over ? ", or not up to date"
                                 : ": a change needs a quorum of the new voters at their present "
                                   "addresses, and all of them if it adds one");
    } else if (error == ZAB_EINVAL) {
        zab_explain(&why, "member %" PRIu64 " is not a voter", refusal->bytes);
    } else {
        zab_explain(&why, "%s",
                    error == ZAB_EBADVERSION ? "the membership has changed meanwhile"
                    : error == ZAB_ETOOBIG   ? "the old and new members together are too many"
                                             : zab_error_text(error));
    }
    if (refusal->number == broadcast->petition.number && refusal->number != 0) {
        finish(broadcast, error, why.text);
    }
}

void zab_petition_close(zab_broadcast *broadcast)
{
    collect(broadcast);
    if (broadcast->petition.number != 0) {
        finish(broadcast, broadcast->petition.sent_epoch != 0 ? ZAB_EUNKNOWN : ZAB_ECLOSED,
               "the replica closed or halted first");
    }
}
