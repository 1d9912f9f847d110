/* Turns the options of zab_open into a plan: the members, and whether and where to listen. It opens
 * nothing, so a mistake in the options leaves no trace on the disk or the network. */
#include "net/node/plan.h"

#include "net/io/wrap.h"
#include "zab/base/env.h"
#include "zab/base/machine_kind.h"

#include <string.h>

enum { SECRET_BYTES_MIN = 16 };

static bool is_same(const char *secret, const char *other)
{
    return secret != NULL && other != NULL && strcmp(secret, other) == 0;
}

static int check_secrets(const zab_options *options, zab_reason *why)
{
    if (options->other_secret != NULL && options->secret == NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL, "`other_secret` is set without `secret`");
    }
    if (options->other_observer_secret != NULL && options->observer_secret == NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL,
                        "`other_observer_secret` is set without `observer_secret`");
    }
    enum { OF_VOTERS = 2 };
    const char *secrets[] = {options->secret, options->other_secret, options->observer_secret,
                             options->other_observer_secret};
    for (size_t i = 0; i < ZAB_COUNT_OF(secrets); i++) {
        if (secrets[i] != NULL && strlen(secrets[i]) < SECRET_BYTES_MIN) {
            return ZAB_FAIL(why, ZAB_EINVAL, "a secret must have at least %d bytes",
                            SECRET_BYTES_MIN);
        }
        if (i >= OF_VOTERS &&
            (is_same(secrets[i], secrets[0]) || is_same(secrets[i], secrets[1]))) {
            return ZAB_FAIL(why, ZAB_EINVAL, "the observers' secret must differ from the voters'");
        }
    }
    return ZAB_OK;
}

/* With the tree's flag, a machine would be given the tree's data as its own. */
static int check_machine(const zab_machine *given, zab_reason *why)
{
    zab_machine machine;
    int error = zab_options_copy(&machine, sizeof machine, given, "zab_machine", why);
    if (error == ZAB_OK && (machine.flags & ZAB_FLAG_OF_TREE) != 0) {
        return ZAB_FAIL(why, ZAB_EINVAL, "the highest bit of a machine's `flags` is reserved");
    }
    return error;
}

static int plan_tcp(zab_plan *plan, zab_reason *why)
{
    const zab_options *options = &plan->options;
    zab_endpoint endpoints[ZAB_MEMBERS_MAX];
    int error = zab_members_endpoints(&plan->members, endpoints, why);
    plan->needs_tcp = true;
    if (error != ZAB_OK) {
        return error;
    }
    size_t own = zab_members_find(&plan->members, options->id);
    plan->own = endpoints[own];
    bool has_secret = options->secret != NULL || options->observer_secret != NULL;
    if (has_secret && options->secret == NULL && !plan->members.list[own].observer) {
        return ZAB_FAIL(
            why, ZAB_EINVAL,
            "member %u is listed as a voter, so it needs `secret` beside `observer_secret`",
            zab_member_number(options->id));
    }
    for (size_t i = 0; i <= plan->members.count && !has_secret; i++) {
        const char *host = i < plan->members.count ? endpoints[i].host : options->bind_host;
        if (host != NULL && !zab_host_is_loopback(host)) {
            return ZAB_FAIL(why, ZAB_EINVAL,
                            "%s is not a loopback address, so the members need a shared secret of "
                            "at least %d bytes",
                            host, SECRET_BYTES_MIN);
        }
    }
    return ZAB_OK;
}

static int plan_members(zab_plan *plan, zab_reason *why)
{
    zab_options *options = &plan->options;
    if (options->members == NULL) {
        options->id = options->id != 0 ? options->id : 1;
        plan->members.list[plan->members.count++].id = options->id;
        return ZAB_OK;
    }
    int error = zab_members_parse(options->members, &plan->members, why);
    if (error != ZAB_OK) {
        return error;
    }
    options->id = options->id != 0 ? options->id : ZAB_MEMBER_ZERO;
    if (zab_members_find(&plan->members, options->id) == plan->members.count) {
        return ZAB_FAIL(why, ZAB_EINVAL, "this member's id, %u, is not in the member list",
                        zab_member_number(options->id));
    }
    return zab_has_own_transport(options) ? ZAB_OK : plan_tcp(plan, why);
}

static int check_remote(const zab_options *options, zab_reason *why)
{
    const struct {
        const char *name;
        bool set;
    } of_members[] = {{"id", options->id != 0},
                      {"members", options->members != NULL},
                      {"folder", options->folder != NULL},
                      {"secret", options->secret != NULL},
                      {"other_secret", options->other_secret != NULL},
                      {"observer_secret", options->observer_secret != NULL},
                      {"other_observer_secret", options->other_observer_secret != NULL},
                      {"bind_host", options->bind_host != NULL},
                      {"on_status", options->on_status != NULL},
                      {"tree", options->tree != NULL},
                      {"machine", options->machine != NULL},
                      {"with_tree", options->with_tree},
                      {"transport", options->transport != NULL},
                      {"storage", options->storage != NULL},
                      {"open_transport", options->open_transport != NULL},
                      {"open_storage", options->open_storage != NULL},
                      {"reserve_bytes", options->reserve_bytes != 0},
                      {"timeout_ms", options->timeout_ms != 0},
                      {"snapshot_bytes", options->snapshot_bytes != 0},
                      {"capacity_bytes", options->capacity_bytes != 0},
                      {"join", options->join},
                      {"members_rule", options->members_rule},
                      {"check_disk", options->check_disk},
                      {"priority", options->priority != 0},
                      {"observer_trust", options->observer_trust != 0},
                      {"observer_lease_max_ms", options->observer_lease_max_ms != 0},
                      {"read_lease_ms", options->read_lease_ms != 0},
                      {"found_with_majority", options->found_with_majority}};
    for (size_t i = 0; i < ZAB_COUNT_OF(of_members); i++) {
        if (of_members[i].set) {
            return ZAB_FAIL(why, ZAB_EINVAL,
                            "`%s` is for a member, and a node with `servers` is none",
                            of_members[i].name);
        }
    }
    return ZAB_OK;
}

int zab_plan_make(zab_plan *plan, const zab_options *given, zab_reason *why)
{
    zab_options *options = &plan->options;
    int error = zab_options_copy(options, sizeof *options, given, "zab_options", why);
    if (error != ZAB_OK) {
        return error;
    }
    /* Both are copied whatever else is wrong, so that they can be closed. */
    error = zab_options_copy(&plan->transport, sizeof plan->transport, options->transport,
                             "zab_transport", why);
    int storage_error = zab_options_copy(&plan->storage, sizeof plan->storage, options->storage,
                                         "zab_storage", why);
    if (error != ZAB_OK || storage_error != ZAB_OK) {
        return ZAB_EINVAL;
    }
    error = zab_wrapper_copy(&plan->wrapper, options->wrapper, why);
    if (error != ZAB_OK) {
        return error;
    }
    if (options->transport != NULL && options->open_transport != NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL, "set `transport` or `open_transport`, but not both");
    }
    if (options->storage != NULL && options->open_storage != NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL, "set `storage` or `open_storage`, but not both");
    }
    if (options->wrapper != NULL && zab_has_own_transport(options)) {
        return ZAB_FAIL(why, ZAB_EINVAL, "`wrapper` cannot wrap a host's own `transport`");
    }
    if (options->servers != NULL) {
        return check_remote(options, why);
    }
    bool has_own_storage = options->storage != NULL || options->open_storage != NULL;
    if (!has_own_storage && (options->folder == NULL || options->folder[0] == '\0')) {
        return ZAB_FAIL(why, ZAB_EINVAL, "set `folder` to where this member keeps its data");
    }
    error = check_machine(options->machine, why);
    if (error != ZAB_OK) {
        return error;
    }
    error = check_secrets(options, why);
    return error != ZAB_OK ? error : plan_members(plan, why);
}
