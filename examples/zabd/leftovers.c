/* The keys that zabd does not read: unsupported, misspelt, or of no meaning here. */
#include "loader.h"

#include "examples/tls/tls.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum { KEY_BYTES = 64, LIST_BYTES = 600 };

static const char no_tls[] = TLS_MISSING;
static const char no_sasl[] = "zabd has no SASL between members; peers use peerSecretFile";
static const char no_weights[] = "zabd's quorum is always a plain majority";

static const struct {
    const char *pattern;
    const char *cause;
} unsupported[] = {
    {"secureClientPort", no_tls},
    {"secureClientPortAddress", no_tls},
    {"sslQuorum", no_tls},
    {"ssl.*Store.location", no_tls},
    {"X509AuthenticationProvider.superUser", no_tls},
    {"portUnification",
     "a quorum port is either plain or TLS, so change sslQuorum on all members at once"},
    {"client.portUnification", no_tls},
    {"requireClientAuthScheme",
     "ZooKeeper ignores it too; what works is enforce.auth.enabled with enforce.auth.schemes"},
    {"quorum.auth.enableSasl", no_sasl},
    {"quorum.auth.learnerRequireSasl", no_sasl},
    {"quorum.auth.serverRequireSasl", no_sasl},
    {"peerSecret", "the secret belongs in a file, which peerSecretFile names"},
    {"observerSecret", "the secret belongs in a file, which observerSecretFile names"},
    {"skipACL", "zabd always enforces ACLs"},
    {"group.*", no_weights},
    {"weight.*", no_weights},
    {"oraclePath", no_weights},
};

/* Going on without one of these would drop a protection, or split the ensemble. */
static const char *const vital[] = {"dataDir",
                                    "dynamicConfigFile",
                                    "clientPortAddress",
                                    "peerSecretFile",
                                    "otherPeerSecretFile",
                                    "observerSecretFile",
                                    "otherObserverSecretFile",
                                    "enforceQuota",
                                    "observerTrust",
                                    "closedRoot",
                                    "secureClientPort",
                                    "secureClientPortAddress",
                                    "sslQuorum",
                                    "client.portUnification",
                                    "sessionRequireClientSASLAuth",
                                    "enforce.auth.enabled",
                                    "enforce.auth.schemes",
                                    "java.security.auth.login.config",
                                    "DigestAuthenticationProvider.digestAlg",
                                    "DigestAuthenticationProvider.enabled",
                                    "audit.enable"};

/* Keeps the letters and digits, in lower case. */
static size_t simplify(const char *key, char out[KEY_BYTES])
{
    size_t size = 0;
    for (; *key != '\0' && size < KEY_BYTES - 1; key++) {
        if (isalnum((unsigned char)*key)) {
            out[size++] = (char)tolower((unsigned char)*key);
        }
    }
    out[size] = '\0';
    return size;
}

/* Whether `slips` letters added, dropped, changed or swapped can make `a` into `b`. */
static bool within(const char *a, const char *b, size_t slips) /* NOLINT(misc-no-recursion) */
{
    for (; *a != '\0' && *a == *b; a++) {
        b++;
    }
    if (*a == '\0' || *b == '\0') {
        return strlen(a) + strlen(b) <= slips;
    }
    return slips-- > 0 &&
           (within(a + 1, b, slips) || within(a, b + 1, slips) || within(a + 1, b + 1, slips) ||
            (a[0] == b[1] && a[1] == b[0] && within(a + 2, b + 2, slips)));
}

static bool resembles(const char *key, const char *name, size_t slips)
{
    char a[KEY_BYTES];
    char b[KEY_BYTES];
    simplify(key, a);
    /* Two slips make a short name into another word. */
    return (simplify(name, b) >= 8 || slips < 2) && within(a, b, slips);
}

static bool resembles_server(const char *key)
{
    char stem[KEY_BYTES];
    size_t size = simplify(key, stem);
    size_t letters = strcspn(stem, "0123456789");
    stem[letters] = '\0';
    return (letters < size || strcmp(stem, "server") == 0) && within(stem, "server", 1);
}

static bool refuse(loader *load, const property *entry)
{
    for (size_t i = 0; i < COUNT_OF(unsupported) && !is_off(entry->value); i++) {
        if (fnmatch(unsupported[i].pattern, entry->key, FNM_CASEFOLD) == 0) {
            fault(&load->report, load->path, entry->line,
                  "%s is not supported: %s. Remove the line to run without it", entry->key,
                  unsupported[i].cause);
            return true;
        }
    }
    return false;
}

static void suggest(loader *load, const property *entry, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(vital); i++) {
        if (strcmp(name, vital[i]) == 0) {
            fault(&load->report, load->path, entry->line, "%s is not a key; write %s", entry->key,
                  name);
            return;
        }
    }
    notice(&load->report, load->path, entry->line, "ignoring %s; did you mean %s?", entry->key,
           name);
}

static bool correct(loader *load, const property *entry)
{
    if (resembles_server(entry->key)) {
        fault(&load->report, load->path, entry->line, "%s is not a key; write server.N",
              entry->key);
        return true;
    }
    for (size_t slips = 0; slips <= 2; slips++) {
        for (size_t i = 0; i < load->known_count; i++) {
            if (strcasecmp(entry->key, load->known[i]) == 0) {
                return false;
            }
            if (resembles(entry->key, load->known[i], slips)) {
                suggest(load, entry, load->known[i]);
                return true;
            }
        }
        for (size_t i = 0; i < COUNT_OF(unsupported) && !is_off(entry->value); i++) {
            if (resembles(entry->key, unsupported[i].pattern, slips)) {
                fault(&load->report, load->path, entry->line,
                      "%s looks like %s, which is not supported: %s. Remove the line to run "
                      "without it",
                      entry->key, unsupported[i].pattern, unsupported[i].cause);
                return true;
            }
        }
    }
    return false;
}

static void list_ignored(loader *load, char *list)
{
    if (list[0] != '\0') {
        notice(&load->report, load->path, 0, "ignoring keys that have no meaning for zabd: %s",
               list + strlen(", "));
    }
    list[0] = '\0';
}

void judge_leftovers(loader *load)
{
    const properties *file = &load->out->file;
    char list[LIST_BYTES] = "";
    for (const property *entry = file->list; entry < file->list + file->count; entry++) {
        if (entry->used || refuse(load, entry) || correct(load, entry)) {
            continue;
        }
        if (strlen(list) + KEY_BYTES + sizeof ", " > sizeof list) {
            list_ignored(load, list);
        }
        size_t used = strlen(list);
        /* A word that stands alone may be a secret that slipped off its line. */
        if (entry->value[strspn(entry->value, "=")] == '\0') {
            snprintf(list + used, sizeof list - used, ", line %u", entry->line);
        } else {
            snprintf(list + used, sizeof list - used, ", %.*s", KEY_BYTES, entry->key);
        }
    }
    list_ignored(load, list);
}
