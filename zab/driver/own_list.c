/* Asks the leader to log what this member's list says, where that list has the last word.
 *
 * A member's address and note are its line. All members show their hosts the logged lines, so they
 * agree. Each line has one speaker, whose list it follows, so lists that differ cannot fight over
 * it. A voter speaks for itself. Another voter speaks for one that lists only a wildcard for
 * itself, and for an observer, which is not trusted to say where clients should go.
 *
 * A line that a change of members has set is pinned until its speaker's list has it too. Otherwise
 * a list from before the change would undo it. Once that list has the address, only the note stays
 * pinned, and only until the list moves the member.
 *
 * Where lists rule, they also say who the members are. Once all voters of a list run with it, one
 * of them asks for an ordinary change, which takes a quorum of the present voters. So a list never
 * makes a quorum by itself. Two lists that share a voter cannot both be complete, and of two that
 * share none, the first to succeed takes the others' right to ask. */
#include "zab/driver/own_list.h"

#include "zab/base/map.h"
#include "zab/driver/member_list.h"

#include <inttypes.h>

enum { WARN_AFTER_TIMEOUTS = 5 }; /* by which links have come up, and lines have been logged */

static bool is_voter(const zab_config *config, uint32_t id)
{
    const zab_config_member *member = zab_config_find(config, id);
    return member != NULL && member->in[zab_config_current_set(config)].role == ZAB_VOTER;
}

/* The least id, other than `except`, of those that vote in both; or 0. */
static uint32_t find_first_voter(const zab_config *one, const zab_config *other, uint32_t except)
{
    uint32_t first = 0;
    for (size_t i = 0; i < one->count; i++) {
        uint32_t id = one->members[i].id;
        if (id != except && is_voter(one, id) && is_voter(other, id) &&
            (first == 0 || id < first)) {
            first = id;
        }
    }
    return first;
}

/* Logs an obstacle once, however long it lasts. */
static void tell(zab_own_list *list, const zab_reason *obstacle)
{
    if (strcmp(obstacle->text, list->told.text) != 0) {
        list->told = *obstacle;
        zab_log(list->context->env, ZAB_LOG_WARNING, "the membership does not follow the list: %s",
                obstacle->text);
    }
}

/* Lines. */

static uint32_t find_speaker(zab_core *core, uint32_t id)
{
    const zab_peer *peer = zab_core_peer(core, id);
    bool lists_wildcard = peer->known && peer->advert.lists_wildcard;
    if (is_voter(&core->config, id) && !lists_wildcard) {
        return id;
    }
    uint32_t other = find_first_voter(&core->config, &core->config, id);
    return other != 0 ? other : id;
}

/* An address that the transport cannot take would halt every replica. */
static bool is_usable(const zab_context *context, const zab_config_member *listed)
{
    const zab_transport *transport = context->transport;
    zab_member member;
    zab_reason why;
    zab_member_describe(listed, ZAB_OLD, &member);
    member.observer = false;
    return transport->check == NULL ||
           transport->check(transport->self, &member, 1, &why) == ZAB_OK;
}

/* The line that is to be logged, given the logged one and that of the speaker's list. */
static zab_member_terms merge_lines(zab_member_terms logged, zab_member_terms listed)
{
    zab_member_terms merged = {.role = logged.role,
                               .address = listed.address,
                               .note = listed.note.size > 0 ? listed.note : logged.note};
    if (zab_compare_bytes(logged.address, listed.address) != 0) {
        return logged.pin == ZAB_PIN_LINE ? logged : merged;
    }
    if (logged.pin != ZAB_PIN_NONE && !zab_terms_have_one_line(&logged, &merged)) {
        logged.pin = ZAB_PIN_NOTE;
        return logged;
    }
    return merged;
}

/* Returns whether it altered `member`. A list that lacks it, or its note, contradicts nothing. */
static bool speak_for(const zab_context *context, zab_config_member *member)
{
    const zab_core_settings *settings = &context->core->settings;
    const zab_config_member *listed = zab_config_find(&settings->listed, member->id);
    zab_member_terms line = member->in[ZAB_NEW];
    if (settings->list_rules) {
        line.pin = ZAB_PIN_NONE;
    }
    line = merge_lines(line, listed != NULL ? listed->in[ZAB_NEW] : line);
    bool is_same = zab_terms_have_one_line(&line, &member->in[ZAB_NEW]);
    if (is_same ? line.pin == member->in[ZAB_NEW].pin : !is_usable(context, listed)) {
        return false;
    }
    member->in[ZAB_OLD] = member->in[ZAB_NEW] = line;
    return true;
}

/* The present members, without those that are leaving. */
static void get_members(const zab_core *core, zab_config *config)
{
    *config = (zab_config){.version = core->config.version};
    for (size_t i = 0; i < core->config.count; i++) {
        zab_config_member member = core->config.members[i];
        member.in[ZAB_OLD] = member.in[ZAB_NEW];
        if (member.in[ZAB_NEW].role != ZAB_ABSENT) {
            config->members[config->count++] = member;
        }
    }
}

/* Returns whether a line has yet to be logged. The request needs no answer: one that is lost or
 * comes too late is made again. */
static bool ask_for_lines(zab_context *context)
{
    zab_core *core = context->core;
    zab_config wanted;
    get_members(core, &wanted);
    bool differs = false;
    for (size_t i = 0; i < wanted.count; i++) {
        if (find_speaker(core, wanted.members[i].id) == core->self->id) {
            differs |= speak_for(context, &wanted.members[i]);
        }
    }
    if (!differs) {
        return false;
    }
    zab_buf encoded = {.env = context->env};
    zab_put_config(&encoded, &wanted);
    if (zab_context_check_buf(context, &encoded)) {
        zab_message request = {.type = ZAB_MSG_CHANGE,
                               .change = {.only_lines = true},
                               .payload = zab_buf_bytes(&encoded)};
        zab_context_tell_leader(context, (zab_input){.message = &request});
    }
    zab_buf_free(&encoded);
    return true;
}

/* A list may differ from the log on purpose, as when it names a proxy, so it is not overruled. But
 * two members with old addresses for each other go unnoticed until a quorum needs their link, and a
 * pinned address until the member moves. */
static void warn_of_addresses(zab_context *context)
{
    zab_core *core = context->core;
    for (size_t i = 0; i < core->config.count; i++) {
        const zab_config_member *member = &core->config.members[i];
        const zab_config_member *listed = zab_config_find(&core->settings.listed, member->id);
        const zab_member_terms *line = &member->in[ZAB_NEW];
        if (listed == NULL || line->role == ZAB_ABSENT ||
            zab_compare_bytes(listed->in[ZAB_NEW].address, line->address) == 0) {
            continue;
        }
        const zab_peer *peer = zab_core_peer(core, member->id);
        bool is_unlinked = peer != core->self && !peer->linked;
        bool is_held =
            line->pin == ZAB_PIN_LINE && find_speaker(core, member->id) == core->self->id;
        if (is_unlinked || is_held) {
            zab_bytes own = listed->in[ZAB_NEW].address;
            zab_log(context->env, ZAB_LOG_WARNING,
                    "this member's list has member %" PRIu32 " at %.*s, but the log at %.*s, %s",
                    zab_member_number(member->id), (int)own.size, (const char *)own.data,
                    (int)line->address.size, (const char *)line->address.data,
                    is_held ? "as a change of members has set" : "and there is no link to it");
        }
    }
}

/* Members. */

/* Returns whether all voters of the list run with it. If not, `why` names the others. */
static bool is_complete(zab_core *core, zab_reason *why)
{
    const zab_config *listed = &core->settings.listed;
    zab_explain(why, "waiting for these voters to run with the same list:");
    bool all_do = true;
    for (size_t i = 0; i < listed->count; i++) {
        uint32_t id = listed->members[i].id;
        const zab_peer *peer = zab_core_peer(core, id);
        bool does = peer != NULL && peer->known && peer->advert.list_rules &&
                    peer->advert.listed_digest == core->settings.listed_digest;
        if (is_voter(listed, id) && !does) {
            zab_explain(why, "%s%s %" PRIu32, why->text, all_do ? "" : ",", zab_member_number(id));
            all_do = false;
        }
    }
    return all_do;
}

static void on_changed(void *arg, int error, const char *why)
{
    zab_own_list *list = arg;
    list->rest_until_us = list->context->now_us + list->context->core->settings.timeout_us;
    bool has_closed = error == ZAB_ECLOSED || error == ZAB_EUNKNOWN;
    bool was_overtaken = error == ZAB_EBADVERSION || error == ZAB_ECHANGING;
    if (error != ZAB_OK && !has_closed && !was_overtaken) {
        zab_reason obstacle;
        zab_explain(&obstacle, "%s", why);
        tell(list, &obstacle);
    }
}

/* Those that stay keep their logged lines, which only their speakers alter. */
static void ask_for_members(zab_own_list *list)
{
    const zab_core *core = list->context->core;
    zab_config config = core->settings.listed;
    config.version = core->config.version;
    for (size_t i = 0; i < config.count; i++) {
        zab_member_terms *terms = &config.members[i].in[ZAB_OLD];
        const zab_config_member *old = zab_config_find(&core->config, config.members[i].id);
        if (old != NULL && old->in[ZAB_NEW].role != ZAB_ABSENT) {
            terms->address = old->in[ZAB_NEW].address;
            terms->note = old->in[ZAB_NEW].note;
        }
    }
    zab_wanted_change wanted = {.done = on_changed, .arg = list, .config.env = list->context->env};
    zab_put_config(&wanted.config, &config);
    list->rest_until_us = ZAB_NEVER;
    if (zab_change_request_add(list->change_request, wanted) != ZAB_OK) {
        list->rest_until_us = 0;
    }
}

/* Returns whether the members have yet to become those of the list. */
static bool follow_list(zab_own_list *list)
{
    zab_core *core = list->context->core;
    if (zab_config_digest(&core->config) == core->settings.listed_digest) {
        list->told.text[0] = '\0';
        return false;
    }
    uint32_t asker = find_first_voter(&core->settings.listed, &core->config, 0);
    zab_reason obstacle = {"it must keep one of the present voters"};
    if (asker == 0 || !is_complete(core, &obstacle)) {
        tell(list, &obstacle);
    } else if (asker == core->self->id && list->context->now_us >= list->rest_until_us) {
        ask_for_members(list);
    }
    return true;
}

uint64_t zab_own_list_pump(zab_own_list *list)
{
    zab_context *context = list->context;
    const zab_core *core = context->core;
    bool is_settled = zab_context_has_leader(context) && !zab_config_is_changing(&core->config) &&
                      core->log.commit >= core->config.since;
    if (!is_settled) {
        return ZAB_NEVER;
    }
    bool is_new = list->compared != core->config.since || list->epoch != context->epoch;
    if (is_new) {
        list->warn_us = context->now_us + WARN_AFTER_TIMEOUTS * core->settings.timeout_us;
    } else if (context->now_us >= list->warn_us) {
        list->warn_us = ZAB_NEVER;
        warn_of_addresses(context);
    }
    if (is_new || context->now_us >= list->due_us) {
        list->compared = core->config.since;
        list->epoch = context->epoch;
        list->due_us = context->now_us + zab_core_heartbeat_us(core);
        list->differs = ask_for_lines(context) || (core->settings.list_rules && follow_list(list));
    }
    return list->differs ? list->due_us : ZAB_NEVER;
}
