/* The keys on who clients are: digests, SASL, required authentication and the audit trail. */
#include "loader.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define JAAS_KEY "java.security.auth.login.config"
#define BASE64 "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

static void load_digests(loader *load)
{
    zab_tree_options *tree = &load->out->tree;
    tree->refuse_digest = !key_flag(load, "DigestAuthenticationProvider.enabled", true);
    const property *algorithm = key_find(load, "DigestAuthenticationProvider.digestAlg");
    const property *super = key_find(load, "DigestAuthenticationProvider.superDigest");
    tree->digest_algorithm = algorithm != NULL ? algorithm->value : NULL;
    char sample[ZAB_DIGEST_ID_MAX];
    if (zab_digest_id(":", tree->digest_algorithm, sample, NULL) != ZAB_OK) {
        key_reject(load, algorithm, "not supported; zabd has SHA-1 and SHA-256");
        return;
    }
    if (super == NULL) {
        return;
    }
    size_t digits = strlen(sample) - strlen(":=");
    const char *colon = strchr(super->value, ':');
    if (colon == NULL || strspn(colon + 1, BASE64) != digits ||
        strcmp(colon + 1 + digits, "=") != 0) {
        fault(&load->report, load->path, super->line,
              "%s: write user:hash, with the hash that digestAlg asks for, from: printf %%s "
              "user:password | openssl %s -binary | base64",
              super->key, algorithm != NULL && strstr(algorithm->value, "256") ? "sha256" : "sha1");
    } else if (tree->refuse_digest) {
        notice(&load->report, load->path, super->line,
               "%s has no effect, since DigestAuthenticationProvider.enabled is false", super->key);
    }
    tree->super_digest = super->value;
}

static bool find_password(void *accounts, const char *name, char password[ZAB_ID_MAX])
{
    const jaas_user *user = jaas_find(accounts, name);
    snprintf(password, ZAB_ID_MAX, "%s", user != NULL ? user->password : "");
    return user != NULL;
}

/* Java takes a second equals sign, and a URL. */
static const char *jaas_path(const char *value)
{
    value += *value == '=';
    if (strncmp(value, "file:///", strlen("file:///")) == 0) {
        return value + strlen("file://");
    }
    return strncmp(value, "file:", strlen("file:")) == 0 ? value + strlen("file:") : value;
}

static void load_jaas(loader *load)
{
    config *out = load->out;
    const property *file = key_find(load, JAAS_KEY);
    const property *section = key_find(load, "sasl.serverconfig");
    if (file == NULL) {
        if (section != NULL) {
            key_reject(load, section, "name the JAAS file too, in a line " JAAS_KEY "=FILE");
        }
        return;
    }
    const char *path = jaas_path(file->value);
    const char *name = section != NULL ? section->value : "Server";
    size_t faults = load->report.faults;
    check_secret_file(load, path);
    jaas_read(&out->accounts, path, name, &load->report);
    if (out->accounts.count > 0) {
        out->tree.sasl_password = find_password;
        out->tree.arg = &out->accounts;
    } else if (load->report.faults > faults) {
        return;
    } else if (out->accounts.has_section) {
        fault(&load->report, path, 0,
              "the server's section has no user; add options such as user_bob=\"password\"");
    } else if (section != NULL) {
        key_reject(load, section, "the JAAS file has no such section");
    } else {
        notice(&load->report, path, 0, "SASL is off, since there is no section named Server");
    }
}

/* ZooKeeper is told of the file on Java's command line, so a zoo.cfg that comes from there shows
 * only by its provider that SASL was in use. */
static void explain_providers(loader *load)
{
    properties *file = &load->out->file;
    for (property *entry = file->list; entry < file->list + file->count; entry++) {
        if (fnmatch("authProvider.*", entry->key, FNM_CASEFOLD) != 0 ||
            strstr(entry->value, "SASLAuthenticationProvider") == NULL) {
            continue;
        }
        entry->used = true;
        if (key_peek(load, JAAS_KEY) == NULL) {
            notice(&load->report, load->path, entry->line,
                   "SASL is off; name the JAAS file here, in a line " JAAS_KEY "=FILE");
        }
    }
}

static void add_super_user(loader *load, const property *entry)
{
    config *out = load->out;
    size_t used = strlen(out->super_users);
    if (jaas_find(&out->accounts, entry->value) == NULL) {
        notice(&load->report, load->path, entry->line,
               "%s has no effect, since it names no user of the JAAS file", entry->key);
    } else if (strpbrk(entry->value, ", \t") != NULL) {
        key_reject(load, entry, "a super user's name can have no comma or blank");
    } else if (used + strlen(entry->value) + sizeof "," > sizeof out->super_users) {
        key_reject(load, entry, "there are too many super users");
    } else {
        snprintf(out->super_users + used, sizeof out->super_users - used, "%s,", entry->value);
        out->tree.sasl_super_users = out->super_users;
    }
}

static void load_super_users(loader *load)
{
    properties *file = &load->out->file;
    (void)key_peek(load, "superUser"); /* so that a misspelling is noticed */
    for (property *entry = file->list; entry < file->list + file->count; entry++) {
        bool is_super = strcasecmp(entry->key, "superUser") == 0 ||
                        fnmatch("superUser.*", entry->key, FNM_CASEFOLD) == 0;
        if (is_super && key_find(load, entry->key) == entry) {
            add_super_user(load, entry);
        }
    }
    const property *password = key_find(load, "SASLAuthenticationProvider.superPassword");
    jaas_user *user = jaas_find(&load->out->accounts, "super");
    if (password == NULL) {
        return;
    }
    if (password->value[0] == '\0' || strlen(password->value) >= ZAB_ID_MAX) {
        fault(&load->report, load->path, password->line, "%s needs 1 to 1,023 bytes",
              password->key);
    } else if (user == NULL) {
        notice(&load->report, load->path, password->line,
               "%s has no effect, since the JAAS file has no user_super", password->key);
    } else {
        user->password = password->value;
    }
}

static void check_required_scheme(loader *load, unsigned line, const char *scheme)
{
    const zab_tree_options *tree = &load->out->tree;
    if (strcmp(scheme, "sasl") == 0) {
        if (tree->sasl_password == NULL) {
            fault(&load->report, load->path, line,
                  "SASL is required, but there are no users: add a line " JAAS_KEY
                  "=FILE, for a JAAS file with a section named Server");
        }
    } else if (strcmp(scheme, "digest") == 0 && tree->refuse_digest) {
        fault(&load->report, load->path, line,
              "digest is required, but DigestAuthenticationProvider.enabled is false");
    } else if (strcmp(scheme, "digest") == 0 || strcmp(scheme, "ip") == 0) {
        notice(&load->report, load->path, line,
               "requiring %s keeps nobody out, since any %s will do; only ACLs protect the znodes",
               scheme, strcmp(scheme, "ip") == 0 ? "address" : "password");
    } else if (strcmp(scheme, "x509") != 0) {
        fault(&load->report, load->path, line,
              "enforce.auth.schemes: %.*s is not one of sasl, x509, digest and ip",
              (int)strcspn(scheme, "=:"), scheme);
    } else if (load->out->listener.wrapper == NULL) {
        fault(&load->report, load->path, line, "x509 is required, but no client port has TLS");
    }
}

static void load_requirement(loader *load)
{
    config *out = load->out;
    bool requires_sasl = key_flag(load, "sessionRequireClientSASLAuth", false);
    bool enforces = key_flag(load, "enforce.auth.enabled", false);
    const property *schemes = key_find(load, "enforce.auth.schemes");
    if (requires_sasl) {
        out->listener.required_schemes = "sasl";
        check_required_scheme(load, key_peek(load, "sessionRequireClientSASLAuth")->line, "sasl");
        return;
    }
    if (!enforces) {
        if (schemes != NULL) {
            notice(&load->report, load->path, schemes->line,
                   "%s has no effect without enforce.auth.enabled=true", schemes->key);
        }
        return;
    }
    char *rest = schemes != NULL ? schemes->value : NULL;
    for (const char *scheme; (scheme = strsep(&rest, ", \t")) != NULL;) {
        size_t used = strlen(out->required_schemes);
        if (scheme[0] != '\0') {
            check_required_scheme(load, schemes->line, scheme);
        }
        if (strstr(out->required_schemes, scheme) == NULL) {
            snprintf(out->required_schemes + used, sizeof out->required_schemes - used, "%s%s",
                     used > 0 ? "," : "", scheme);
        }
    }
    out->listener.required_schemes = out->required_schemes;
    if (out->required_schemes[0] == '\0') {
        fault(&load->report, load->path, key_peek(load, "enforce.auth.enabled")->line,
              "enforce.auth.enabled is true, so add a line such as enforce.auth.schemes=sasl");
    }
}

/* A password that is in use makes zoo.cfg itself a secret file. */
static void check_passwords(loader *load)
{
    const properties *file = &load->out->file;
    for (const property *entry = file->list; entry < file->list + file->count; entry++) {
        bool is_password = fnmatch("*password", entry->key, FNM_CASEFOLD) == 0;
        if (is_password && entry->used && entry->value[0] != '\0') {
            check_secret_file(load, load->path);
            return;
        }
    }
}

static void explain_closed_root(loader *load)
{
    const zab_tree_options *tree = &load->out->tree;
    bool has_super_user = (tree->super_digest != NULL && !tree->refuse_digest) ||
                          tree->super_identity != NULL || tree->sasl_super_users != NULL;
    bool observes = load->own != NULL && load->own->observer;
    if (tree->closed_root && !has_super_user && !observes) {
        notice(&load->report, load->path, 0,
               "closedRoot lets only the super user create znodes in /, and there is none; add a "
               "line such as DigestAuthenticationProvider.superDigest=...");
    }
}

void load_access(loader *load)
{
    load_digests(load);
    load_jaas(load);
    explain_providers(load);
    load_super_users(load);
    load_requirement(load);
    check_passwords(load);
    explain_closed_root(load);
    load->out->tree.audit = key_flag(load, "audit.enable", false);
    if (key_flag(load, "allowSaslFailedClients", false)) {
        notice(&load->report, load->path, 0,
               "allowSaslFailedClients has no effect: a client whose SASL fails is disconnected");
    }
}
