/* Decides whom this member links to, and gives each a place in `peers`.
 *
 * The members of the latest configuration always have one. But a member that is new, or has been
 * away, has an old configuration or none. Until it has once been up to date it also links to those
 * that its host listed, and to those of a later configuration that a peer has told of in a HINT.
 * Neither has a say in who votes. */
#include "zab/core/steps.h"

zab_peer *zab_core_peer(zab_core *core, uint32_t id)
{
    for (size_t i = 0; i < core->peer_count && id != 0; i++) {
        if (core->peers[i].id == id) {
            return &core->peers[i];
        }
    }
    return NULL;
}

/* A list that rules names the members to be, whose adverts tell whether they have it too. */
static bool links_to_listed(const zab_core *core)
{
    return !core->introduction.done || core->settings.list_rules;
}

/* A member that is catching up passes through old configurations, which may lack even its leader.
 * Guests get only the places that are left, so that they cannot crowd out a member. */
static void drop_needless_peers(zab_core *core, const zab_config *hint)
{
    size_t guest_places = ZAB_PEERS_MAX - 2 - core->config.count;
    for (zab_peer *peer = core->peers; peer < core->peers + core->peer_count; peer++) {
        if (peer->id == 0 || peer == core->self || peer == core->leader ||
            zab_config_find(&core->config, peer->id) != NULL) {
            continue;
        }
        bool is_listed = zab_config_find(&core->settings.listed, peer->id) != NULL;
        bool is_guest =
            zab_config_find(hint, peer->id) != NULL || (is_listed && links_to_listed(core));
        if (is_guest && guest_places > 0) {
            guest_places--;
        } else {
            zab_leader_detach(core, peer);
            *peer = (zab_peer){0};
        }
    }
}

static void add_peers(zab_core *core, const zab_config *config)
{
    for (size_t i = 0; i < config->count; i++) {
        uint32_t id = config->members[i].id;
        for (size_t place = 0; place < ZAB_PEERS_MAX && zab_core_peer(core, id) == NULL; place++) {
            if (core->peers[place].id == 0) {
                core->peers[place].id = id;
                core->peer_count = zab_max(core->peer_count, place + 1);
            }
        }
    }
}

void zab_peers_update(zab_core *core)
{
    if (!zab_config_parse(zab_configs_at(&core->log.configs, UINT64_MAX), &core->config)) {
        core->config = core->settings.listed;
    }
    zab_config hint;
    zab_config_parse(zab_buf_bytes(&core->introduction.hint), &hint);
    drop_needless_peers(core, &hint);
    add_peers(core, &core->config);
    add_peers(core, &hint);
    if (links_to_listed(core)) {
        add_peers(core, &core->settings.listed);
    }
    for (size_t i = 0; i < core->config.count; i++) {
        const zab_config_member *member = &core->config.members[i];
        zab_core_peer(core, member->id)->was_pinned |= member->in[ZAB_NEW].pin == ZAB_PIN_LINE;
    }
    zab_quorum_count_voters(core);
    zab_core_act(core, (zab_action){.type = ZAB_DO_RELINK});
}

void zab_peers_take_config(zab_core *core, zab_bytes record)
{
    zab_config config;
    zab_reader reader = zab_reader_of(record);
    zab_get_config(&reader, &config);
    zab_bytes encoded = {record.data, record.size - reader.left};
    if (zab_configs_add(&core->log.configs, config.since, encoded)) {
        zab_peers_update(core);
    }
}

/* Without hints, a member that missed a change or lost its log would refuse its leader's calls. */
bool zab_peers_take_hint(zab_core *core, zab_bytes config)
{
    zab_config hint;
    zab_config_parse(zab_buf_bytes(&core->introduction.hint), &hint);
    zab_zxid known = zab_max(hint.since, core->config.since);
    bool is_valid = zab_config_parse(config, &hint);
    if (is_valid && hint.since > known && core->phase == ZAB_PHASE_LOOKING) {
        zab_buf_rewind(&core->introduction.hint, 0);
        zab_put_raw(&core->introduction.hint, config.data, config.size);
        core->introduction.done = false;
        zab_peers_update(core);
    }
    return is_valid;
}

void zab_peers_end_introduction(zab_core *core)
{
    bool has_leaders_log =
        core->phase == ZAB_PHASE_LEADER ||
        (core->phase == ZAB_PHASE_FOLLOWER && core->log.durable >= core->following.sync_end);
    bool is_up_to_date =
        has_leaders_log && core->log.commit >= core->ready && core->state.recovering == 0;
    if (is_up_to_date && !core->introduction.done) {
        core->introduction.done = true;
        core->introduction.hint.size = 0;
        zab_peers_update(core);
    }
}
