/* Slows the guessing of passwords, by the client's address.
 *
 * Each wrong password is a strike against its address, and one is forgiven every 10 s. From the
 * third strike on, every credential from there waits before it is looked at. A right one waits too,
 * or a guesser would take silence for a no and hang up. The wait is short and forms no queue, so an
 * honest client at that address is late but never locked out. A guesser gets one try in each wait
 * for each of its connections.
 *
 * The scheme "digest" takes any password. There, a strike is a new password for a user who has just
 * given another from the same address.
 *
 * Both tables have a fixed size, and are indexed by a salted hash. Entries that meet in one place
 * count as one, so filling the tables causes more strikes and never fewer. */
#include "tree/replica/replica.h"

#include "zab/base/secret.h"

enum { ADDRESSES = 2048, USERS = 2048, PASSWORDS_KEPT = 4 };
enum {
    STRIKE_US = 10000000,
    FREE_STRIKES = 2,
    STRIKES_MAX = 7,
    FIRST_WAIT_US = 125000, /* it doubles with each strike */
    WAIT_MAX_US = 1000000,
    /* Clients allow a part of their time-out for an answer, which is less with many servers. */
    WAITS_PER_TIMEOUT = 8,
    PASSWORD_KEPT_US = 60000000,
    NETWORK_BYTES = 8 /* one IPv6 host may have all the addresses of a /64 */
};

typedef struct recent_user {
    uint64_t forgotten_us;
    uint32_t passwords[PASSWORDS_KEPT]; /* hashes, the newest first */
} recent_user;

struct zab_guesses {
    uint64_t forgiven_us[ADDRESSES]; /* when the last strike will be */
    recent_user users[USERS];
};

static uint32_t hash_with_address(const zab_handle *handle, zab_bytes text)
{
    zab_reader identities = zab_reader_of(zab_buf_bytes(&handle->identities));
    zab_bytes address = zab_get_bytes(&identities);
    uint8_t digest[ZAB_SHA256_SIZE];
    zab_hasher hash = zab_sha256_start();
    zab_hasher_add(&hash, &handle->tree->token, sizeof handle->tree->token);
    zab_hasher_add(&hash, address.data, zab_min(address.size, NETWORK_BYTES));
    zab_hasher_add(&hash, text.data, text.size);
    zab_hasher_finish(&hash, digest);
    return zab_load_u32(digest);
}

static uint64_t *forgiven_us_of(const zab_handle *handle)
{
    return &handle->tree->guesses->forgiven_us[hash_with_address(handle, zab_text("")) % ADDRESSES];
}

static uint64_t wait_us(const zab_handle *handle, uint64_t now_us)
{
    uint64_t owed_us = zab_max(*forgiven_us_of(handle), now_us) - now_us;
    uint64_t strikes = zab_min((owed_us + STRIKE_US - 1) / STRIKE_US, STRIKES_MAX);
    if (strikes <= FREE_STRIKES) {
        return 0;
    }
    uint64_t patience_us = UINT64_C(1000) * handle->terms.timeout_ms / WAITS_PER_TIMEOUT;
    return zab_min((uint64_t)FIRST_WAIT_US << (strikes - FREE_STRIKES - 1),
                   zab_min(patience_us, WAIT_MAX_US));
}

bool zab_guesses_delay(zab_handle *handle)
{
    if (!handle->client || handle->tree->guesses == NULL) {
        return false;
    }
    uint64_t now_us = zab_now_us(&handle->tree->env);
    if (handle->auth_due_us == 0) {
        handle->auth_due_us = now_us + wait_us(handle, now_us);
    }
    return now_us < handle->auth_due_us;
}

int zab_guesses_reserve(zab_handle *handle)
{
    zab_tree *tree = handle->tree;
    if (!handle->client || tree->guesses != NULL) {
        return ZAB_OK;
    }
    tree->guesses = zab_zalloc(&tree->env, sizeof *tree->guesses);
    return tree->guesses != NULL ? ZAB_OK : ZAB_ENOMEM;
}

void zab_guesses_note_failure(zab_handle *handle)
{
    if (!handle->client) {
        return;
    }
    uint64_t now_us = zab_now_us(&handle->tree->env);
    uint64_t *forgiven_us = forgiven_us_of(handle);
    *forgiven_us = zab_min(zab_max(*forgiven_us, now_us) + STRIKE_US,
                           now_us + (uint64_t)STRIKES_MAX * STRIKE_US);
}

void zab_guesses_note_digest(zab_handle *handle, zab_bytes id)
{
    if (!handle->client) {
        return;
    }
    zab_bytes hash;
    zab_bytes name = zab_split_at_colon(id, &hash);
    recent_user *user = &handle->tree->guesses->users[hash_with_address(handle, name) % USERS];
    uint32_t password = hash_with_address(handle, id);
    uint64_t now_us = zab_now_us(&handle->tree->env);
    bool is_recent = now_us < user->forgotten_us;
    user->forgotten_us = now_us + PASSWORD_KEPT_US;
    for (size_t i = 0; i < PASSWORDS_KEPT; i++) {
        if (user->passwords[i] == password) {
            return;
        }
    }
    memmove(user->passwords + 1, user->passwords, (PASSWORDS_KEPT - 1) * sizeof password);
    user->passwords[0] = password;
    if (is_recent) {
        zab_guesses_note_failure(handle);
    }
}
