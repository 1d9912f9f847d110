/* The fixture of the claims' tests: three hosts, each with a session and room for one claim. */
#include "test/unit/tree/recipes/hosts.h"

#include <string.h>

tree_solo solo;
host a;
host b;
host c;

static host *const hosts[] = {&a, &b, &c};

static void lose_reply(void *arg, const zab_result *result)
{
    const host *self = arg;
    bool unknown = zab_op_is_write(result->type);
    self->done(self->done_arg, &(zab_result){.type = result->type,
                                             .error = unknown ? ZAB_EUNKNOWN : ZAB_EUNAVAILABLE});
}

static void lose_request(void *arg, const zab_result *result)
{
    (void)result;
    const host *self = arg;
    self->done(self->done_arg, &(zab_result){.error = ZAB_EUNAVAILABLE});
}

static int relay_submit(zab_session *relay, const zab_submission *submission)
{
    host *self = (host *)relay;
    if (++self->requests != self->failing_request ||
        (submission->op->path == NULL && submission->op->type != ZAB_MULTI)) {
        return self->session->ops->submit(self->session, submission);
    }
    self->done = submission->done;
    self->done_arg = submission->arg;
    return self->applies
               ? zab_submit(self->session, submission->op, lose_reply, self)
               : zab_submit(self->session, &(zab_op){.type = ZAB_PING}, lose_request, self);
}

static void relay_get_info(zab_session *relay, zab_session_info *info)
{
    zab_session_get_info(((host *)relay)->session, info);
}

void hosts_open(void)
{
    static const zab_session_ops relay = {.submit = relay_submit, .get_info = relay_get_info};
    static const char *const names[] = {"a", "b", "c"};
    solo_open(&solo);
    for (size_t i = 0; i < ZAB_COUNT_OF(hosts); i++) {
        host *self = hosts[i];
        *self = (host){.relay = {.ops = &relay, .env = &solo.env}};
        solo_connect(&solo, &self->user, names[i]);
        self->session = self->user.session;
        self->user.session = &self->relay;
    }
}

void hosts_close(void)
{
    for (size_t i = 0; i < ZAB_COUNT_OF(hosts); i++) {
        (void)zab_claim_release(hosts[i]->claim, NULL);
    }
    solo_close(&solo);
}

static void on_released(void *arg, int error)
{
    const char *name = ((host *)arg)->user.name;
    if (error == ZAB_OK) {
        solo_note(&solo, "%s:left", name);
    } else {
        solo_note(&solo, "%s:left(%s)", name, zab_error_name(error));
    }
}

void host_release(host *self)
{
    assert_ok(zab_claim_release(self->claim, on_released));
    self->claim = NULL;
}

static void on_change(void *arg, const zab_grant *grant)
{
    host *self = arg;
    const char *verdict = grant->error != ZAB_OK ? zab_error_name(grant->error) : "lost";
    solo_note(&solo, "%s:%s", self->user.name, grant->held ? "won" : verdict);
    if (grant->held) {
        self->grant = *grant;
        assert_error(zab_claim_wait(self->claim, 0, NULL), ZAB_EDEADLOCK);
        assert_error(zab_claim_release_wait(self->claim, 0), ZAB_EDEADLOCK);
        if (self->releases_on_winning) {
            host_release(self);
        }
    }
}

void host_start(host *self, zab_claim_options options)
{
    options.size = sizeof options;
    options.path = options.path != NULL ? options.path : "/app/x";
    options.on_change = on_change;
    options.arg = self;
    assert_ok(zab_claim_start(self->user.session, &options, &self->claim));
    solo_run(&solo, 0);
}

void hosts_sort_trace(void)
{
    char words[sizeof solo.trace];
    solo_run(&solo, 0);
    memcpy(words, solo.trace, sizeof words);
    solo.trace[0] = '\0';
    for (const char *name = "abc"; *name != '\0'; name++) {
        for (const char *word = words; *word != '\0'; word += strspn(word, " ")) {
            int size = (int)strcspn(word, " ");
            if (word[0] == *name) {
                solo_note(&solo, "%.*s", size, word);
            }
            word += size;
        }
    }
}

void hosts_expect_nothing_left(void)
{
    zab_tree_counts counts;
    solo_run(&solo, 0);
    zab_tree_count(solo.tree, &counts);
    ck_assert_uint_eq(counts.ephemerals, 0);
    ck_assert_uint_eq(counts.watches, 0);
    solo.trace[0] = '\0';
    solo_submit(&c.user, ZAB_EXISTS, .path = "/app/x/ready");
    solo_expect(&solo, "c=ZAB_ENONODE");
}
