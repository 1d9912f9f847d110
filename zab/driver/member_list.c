/* Checks the host's lists of members, and turns configurations into such lists. It keeps no state,
 * so the offline tools use it too. */
#include "zab/driver/member_list.h"

#include <inttypes.h>

int zab_member_list_check(const zab_member *members, size_t count, zab_reason *why)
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
                return ZAB_FAIL(why, ZAB_EINVAL, "member %" PRIu32 " is listed twice",
                                zab_member_number(member->id));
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

/* Whether the listed voters are all voters still, but no longer a majority of them. */
static bool is_outgrown(const zab_config *listed, const zab_config *config)
{
    int set = zab_config_current_set(config);
    size_t voters = 0;
    size_t listed_voters = 0;
    for (size_t i = 0; i < config->count; i++) {
        voters += config->members[i].in[set].role == ZAB_VOTER;
    }
    for (size_t i = 0; i < listed->count; i++) {
        const zab_config_member *member = zab_config_find(config, listed->members[i].id);
        bool listed_as_voter = listed->members[i].in[0].role == ZAB_VOTER;
        if (listed_as_voter && (member == NULL || member->in[set].role != ZAB_VOTER)) {
            return false;
        }
        listed_voters += listed_as_voter;
    }
    return 2 * listed_voters <= voters;
}

int zab_member_list_check_founders(const zab_core *core, zab_reason *why)
{
    const zab_config_member *own = zab_config_find(&core->settings.listed, core->self->id);
    bool would_found = !core->settings.joins && own->in[0].role == ZAB_VOTER;
    bool settled = core->log.commit >= core->config.version &&
                   !zab_config_is_changing(&core->config) && core->state.recovering == 0 &&
                   !zab_core_is_mending(core);
    bool may_be_wanted = core->settings.list_rules;
    if (would_found && settled && !may_be_wanted &&
        is_outgrown(&core->settings.listed, &core->config)) {
        return ZAB_FAIL(why, ZAB_EINVAL,
                        "the ensemble has outgrown this member's list: after a lost disk it "
                        "would found a second one. List the present members, or have it join");
    }
    return ZAB_OK;
}

static void copy_text(char text[ZAB_ADDRESS_MAX], zab_bytes bytes)
{
    zab_buf out = zab_buf_over(text, ZAB_ADDRESS_MAX);
    zab_put_raw(&out, bytes.data, bytes.size);
    zab_put_u8(&out, '\0');
}

void zab_member_describe(const zab_config_member *member, int set, zab_member *out)
{
    const zab_member_terms *line = &member->in[member->in[set].role != ZAB_ABSENT ? set : !set];
    out->id = member->id;
    out->observer = member->in[set].role != ZAB_VOTER;
    copy_text(out->address, line->address);
    copy_text(out->note, line->note);
}

void zab_member_list_describe(const zab_config *config, zab_membership *membership)
{
    int set = zab_config_current_set(config);
    membership->version = config->version;
    membership->changing = zab_config_is_changing(config);
    membership->count = 0;
    for (const zab_config_member *member = config->members;
         member < config->members + config->count; member++) {
        if (member->in[set].role != ZAB_ABSENT) {
            zab_member_describe(member, set, &membership->members[membership->count++]);
        }
    }
}
