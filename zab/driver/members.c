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

static void describe_member(const zab_core *core, const zab_config_member *member, int set,
                            zab_member *out)
{
    out->id = member->id;
    out->observer = member->in[set].role != ZAB_VOTER;
    copy_text(out->address,
              core != NULL ? zab_core_address(core, member, set) : member->in[set].address);
    copy_text(out->note, member->in[set].note);
}

int zab_members_relink(zab_broadcast *broadcast)
{
    const zab_core *core = &broadcast->core;
    zab_member *peers = zab_alloc(&broadcast->env, core->peer_count * sizeof *peers);
    if (peers == NULL) {
        return ZAB_ENOMEM;
    }
    size_t count = 0;
    zab_config hint;
    zab_core_hint(core, &hint);
    for (const zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        const zab_config_member *member = zab_config_find(&core->config, peer->id);
        member = member != NULL ? member : zab_config_find(&core->settings.listed, peer->id);
        member = member != NULL ? member : zab_config_find(&hint, peer->id);
        if (peer->id == 0 || peer == core->self) {
            continue;
        }
        if (member != NULL) {
            describe_member(core, member, zab_config_current_set(&core->config), &peers[count]);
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
static void get_applied(const zab_broadcast *broadcast, zab_config *config)
{
    zab_reader reader = zab_reader_of(zab_buf_bytes(&broadcast->shared.config));
    if (reader.left > 0) {
        zab_get_config(&reader, config);
    } else {
        *config = broadcast->core.settings.listed;
    }
}

bool zab_members_have(const zab_broadcast *broadcast, uint32_t id)
{
    zab_config config;
    get_applied(broadcast, &config);
    return zab_config_find(&config, id) != NULL;
}

int zab_members_check_list(const zab_core *core, zab_reason *why)
{
    int set = zab_config_current_set(&core->config);
    int margin = 0;
    for (size_t i = 0; i < core->config.count; i++) {
        margin -= core->config.members[i].in[set].role == ZAB_VOTER;
    }
    for (const zab_config_member *listed = core->settings.listed.members;
         listed < core->settings.listed.members + core->settings.listed.count; listed++) {
        const zab_config_member *member = zab_config_find(&core->config, listed->id);
        if (listed->in[0].role == ZAB_VOTER &&
            (member == NULL || member->in[set].role != ZAB_VOTER)) {
            return ZAB_OK;
        }
        margin += listed->in[0].role == ZAB_VOTER ? 2 : 0;
    }
    const zab_config_member *own = zab_config_find(&core->settings.listed, core->self->id);
    bool changing = core->log.commit < core->config.version ||
                    core->config.stage == ZAB_STAGE_PREPARING ||
                    core->config.stage == ZAB_STAGE_JOINT;
    return margin > 0 || changing || core->settings.joins || own->in[0].role != ZAB_VOTER ||
                   core->state.recovering != 0
               ? ZAB_OK
               : ZAB_FAIL(why, ZAB_EINVAL,
                          "the ensemble has outgrown this member's list: after a lost disk it "
                          "would found a second one. List the present members, or have it join");
}

void zab_members_describe(const zab_core *core, const zab_config *config,
                          zab_membership *membership)
{
    int set = zab_config_current_set(config);
    membership->version = config->version;
    membership->changing = config->stage == ZAB_STAGE_PREPARING || config->stage == ZAB_STAGE_JOINT;
    membership->count = 0;
    for (const zab_config_member *member = config->members;
         member < config->members + config->count; member++) {
        if (member->in[set].role != ZAB_ABSENT) {
            describe_member(core, member, set, &membership->members[membership->count++]);
        }
    }
}

void zab_broadcast_members(zab_broadcast *broadcast, zab_membership *membership)
{
    zab_config config;
    pthread_mutex_lock(&broadcast->shared.lock);
    get_applied(broadcast, &config);
    zab_members_describe(&broadcast->core, &config, membership);
    pthread_mutex_unlock(&broadcast->shared.lock);
}

static void finish(zab_broadcast *broadcast, int error, const char *why)
{
    zab_change_request change_request = broadcast->change_request;
    broadcast->change_request = (zab_change_request){0};
    zab_buf_free(&change_request.config);
    pthread_mutex_lock(&broadcast->shared.lock);
    broadcast->shared.asks_for_change = false;
    pthread_mutex_unlock(&broadcast->shared.lock);
    if (change_request.done != NULL) {
        change_request.done(change_request.arg, error, why);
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
    zab_config config;
    get_applied(broadcast, &config);
    zab_zxid old_version = config.version;
    zab_bytes encoded = zab_configs_at(&broadcast->core.log.configs, zxid);
    zab_buf *shared = &broadcast->shared.config;
    pthread_mutex_lock(&broadcast->shared.lock);
    shared->size = 0;
    zab_put_raw(shared, encoded.data, encoded.size);
    pthread_mutex_unlock(&broadcast->shared.lock);
    if (shared->failed) {
        zab_driver_out_of_memory(broadcast);
        return;
    }
    get_applied(broadcast, &config);
    if (broadcast->machine.members != NULL && (restored || config.version != old_version)) {
        tell_machine(broadcast);
    }
    const zab_change_request *change_request = &broadcast->change_request;
    zab_reason why = {""};
    zab_reason danger;
    if (config.version != old_version &&
        zab_members_check_list(&broadcast->core, &danger) != ZAB_OK) {
        zab_log(&broadcast->env, ZAB_LOG_ERROR, "%s", danger.text);
    }
    if (change_request->config.size > 0 && change_request->number != config.change) {
        if (restored && change_request->sent_epoch != 0) {
            finish(broadcast, ZAB_EUNKNOWN,
                   "a snapshot from the leader hides what became of the change");
        }
    } else if (change_request->config.size > 0 &&
               (config.stage == ZAB_STAGE_SETTLING || config.stage == ZAB_STAGE_STABLE)) {
        if (config.unready != 0) {
            zab_explain(&why,
                        "member %" PRIu32
                        " did not come and catch up; is it running, and does it list the members?",
                        config.unready);
        }
        finish(broadcast, config.unready != 0 ? ZAB_ENOQUORUM : ZAB_OK, why.text);
    }
    zab_driver_step(broadcast, &(zab_input){.type = ZAB_IN_APPLIED, .receipt.zxid = zxid});
}

/* Takes over the petition's configuration. */
static int lodge(zab_broadcast *broadcast, zab_change_request change_request)
{
    const zab_env *env = &broadcast->env;
    int error =
        env->random(env->arg, &change_request.number, sizeof change_request.number) == ZAB_OK
            ? ZAB_OK
            : ZAB_EIO;
    change_request.number |= 1;
    pthread_mutex_lock(&broadcast->shared.lock);
    error = change_request.config.failed        ? ZAB_ENOMEM
            : broadcast->shared.closed          ? ZAB_ECLOSED
            : broadcast->shared.asks_for_change ? ZAB_ECHANGING
                                                : error;
    if (error == ZAB_OK) {
        broadcast->shared.asks_for_change = true;
        broadcast->shared.change_request = change_request;
    }
    pthread_mutex_unlock(&broadcast->shared.lock);
    if (error == ZAB_OK) {
        zab_broadcast_wake(broadcast);
    } else {
        zab_buf_free(&change_request.config);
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
    zab_config config;
    pthread_mutex_lock(&broadcast->shared.lock);
    get_applied(broadcast, &config);
    pthread_mutex_unlock(&broadcast->shared.lock);
    version = version != 0 ? version : config.version;
    zab_config_make(&config, members, count);
    config.version = version;
    zab_change_request change_request = {.done = done, .arg = arg, .config.env = &broadcast->env};
    if (version != 0) {
        zab_put_config(&change_request.config, &config);
    }
    error = version != 0 ? lodge(broadcast, change_request) : ZAB_EUNAVAILABLE;
    return error == ZAB_OK ? ZAB_OK : ZAB_FAIL(why, error, "%s", zab_error_text(error));
}

int zab_broadcast_hand_over(zab_broadcast *broadcast, uint32_t id, zab_change_done_fn *done,
                            void *arg)
{
    return id != 0
               ? lodge(broadcast, (zab_change_request){.done = done, .arg = arg, .successor = id})
               : ZAB_EINVAL;
}

static void collect(zab_broadcast *broadcast)
{
    pthread_mutex_lock(&broadcast->shared.lock);
    if (broadcast->shared.change_request.number != 0) {
        broadcast->change_request = broadcast->shared.change_request;
        broadcast->shared.change_request = (zab_change_request){0};
        broadcast->change_request_due = true;
    }
    pthread_mutex_unlock(&broadcast->shared.lock);
}

void zab_change_request_pump(zab_broadcast *broadcast)
{
    zab_change_request *change_request = &broadcast->change_request;
    const zab_summary *summary = &broadcast->summary;
    collect(broadcast);
    if (change_request->number == 0 || !zab_driver_has_leader(broadcast)) {
        return;
    }
    if (change_request->successor == summary->leader) {
        finish(broadcast, ZAB_OK, "");
    } else if (change_request->successor != 0 && change_request->sent_epoch != 0 &&
               change_request->sent_epoch != summary->epoch) {
        finish(broadcast, ZAB_ENOQUORUM, "another member won the election");
    } else if (broadcast->change_request_due ||
               (change_request->retry_us != 0 && broadcast->now_us >= change_request->retry_us)) {
        broadcast->change_request_due = false;
        change_request->retry_us = 0;
        if (change_request->sent_epoch != summary->epoch) {
            change_request->hope_until_us =
                broadcast->now_us + broadcast->core.settings.timeout_us / 2;
        }
        change_request->sent_epoch = summary->epoch;
        zab_message message = {
            .type = change_request->successor != 0 ? ZAB_MSG_HAND_OVER : ZAB_MSG_CHANGE,
            .change = {.number = change_request->number, .member = change_request->successor},
            .payload = zab_buf_bytes(&change_request->config)};
        zab_driver_tell_leader(broadcast, (zab_input){.message = &message});
    }
}

void zab_change_request_refuse(zab_broadcast *broadcast, const zab_change_head *refusal)
{
    bool handing_over = broadcast->change_request.successor != 0;
    int error = refusal->error <= -(int64_t)ZAB_ETOOBIG && refusal->error > 0 ? -(int)refusal->error
                                                                              : ZAB_EINVAL;
    zab_change_request *change_request = &broadcast->change_request;
    if (error == ZAB_ENOQUORUM && refusal->number == change_request->number &&
        broadcast->now_us < change_request->hope_until_us) {
        change_request->retry_us =
            broadcast->now_us + broadcast->core.settings.timeout_us / RETRIES_PER_TIMEOUT;
        return;
    }
    zab_reason why;
    if (error == ZAB_ENOQUORUM) {
        zab_explain(&why, "member %" PRIu64 " is not in reach%s", refusal->member,
                    handing_over ? ", or not up to date"
                                 : ": a change needs a quorum of the new voters at their present "
                                   "addresses, and all of them if it adds one");
    } else if (error == ZAB_EINVAL) {
        zab_explain(&why, "member %" PRIu64 " is not a voter", refusal->member);
    } else {
        zab_explain(&why, "%s",
                    error == ZAB_EBADVERSION ? "the membership has changed meanwhile"
                    : error == ZAB_ETOOBIG   ? "the old and new members together are too many"
                                             : zab_error_text(error));
    }
    if (refusal->number == broadcast->change_request.number && refusal->number != 0) {
        finish(broadcast, error, why.text);
    }
}

void zab_change_request_close(zab_broadcast *broadcast)
{
    collect(broadcast);
    if (broadcast->change_request.number != 0) {
        finish(broadcast, broadcast->change_request.sent_epoch != 0 ? ZAB_EUNKNOWN : ZAB_ECLOSED,
               "the replica closed or halted first");
    }
}
