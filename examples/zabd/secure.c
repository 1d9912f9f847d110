/* The keys of TLS. Clients and peers each have a set of them, under "ssl." and "ssl.quorum.", and a
 * set is read only if a switch calls for it. In a build without TLS nothing is read here, and
 * leftovers.c refuses the keys. */
#include "loader.h"

#include "examples/secret_file.h"
#include "examples/tls/tls.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct tls_keys {
    const char *key_store, *key_type, *password, *password_file;
    const char *trust_store, *trust_type;
    const char *client_auth, *protocol, *enabled_protocols, *ciphers, *host_check;
    const char *unsupported[3]; /* checks that zabd does not make */
} tls_keys;

#define KEYS_UNDER(prefix)                                                                         \
    {                                                                                              \
        .key_store = prefix "keyStore.location", .key_type = prefix "keyStore.type",               \
        .password = prefix "keyStore.password", .password_file = prefix "keyStore.passwordPath",   \
        .trust_store = prefix "trustStore.location", .trust_type = prefix "trustStore.type",       \
        .client_auth = prefix "clientAuth", .protocol = prefix "protocol",                         \
        .enabled_protocols = prefix "enabledProtocols", .ciphers = prefix "ciphersuites",          \
        .host_check = prefix "hostnameVerification",                                               \
        .unsupported = {prefix "crl", prefix "ocsp", prefix "clientHostnameVerification"},         \
    }

static const tls_keys client_keys = KEYS_UNDER("ssl.");
static const tls_keys peer_keys = KEYS_UNDER("ssl.quorum.");

static const char *key_text(loader *load, const char *key)
{
    const property *entry = key_find(load, key);
    return entry != NULL && entry->value[0] != '\0' ? entry->value : NULL;
}

static const char *load_store(loader *load, const char *location_key, const char *type_key)
{
    const char *type = key_text(load, type_key);
    if (type != NULL && strcasecmp(type, "PEM") != 0) {
        key_reject(load, key_peek(load, type_key),
                   "only PEM is read; `openssl pkcs12 -in FILE` converts PKCS12, and `keytool "
                   "-importkeystore` turns JKS into that");
    }
    return key_text(load, location_key);
}

static tls_client_auth load_client_auth(loader *load, const char *key)
{
    static const char *const names[] = {
        [TLS_NEED] = "need", [TLS_WANT] = "want", [TLS_NONE] = "none"};
    const char *name = key_text(load, key);
    for (tls_client_auth mode = TLS_NEED; name != NULL && mode <= TLS_NONE; mode++) {
        if (strcasecmp(name, names[mode]) == 0) {
            return mode;
        }
    }
    if (name != NULL) {
        key_reject(load, key_peek(load, key), "write need, want or none");
    }
    return TLS_NEED;
}

/* As in Java, `protocol` is the highest version, and `enabledProtocols` overrides it. */
static void load_versions(loader *load, const tls_keys *keys, tls_settings *settings)
{
    const char *highest = key_text(load, keys->protocol);
    settings->no_tls13 = highest != NULL && strcmp(highest, "TLSv1.2") == 0;
    if (highest != NULL && !settings->no_tls13 && strcmp(highest, "TLSv1.3") != 0 &&
        strcmp(highest, "TLS") != 0) {
        key_reject(load, key_peek(load, keys->protocol), "write TLSv1.2 or TLSv1.3");
    }
    const char *at = key_text(load, keys->enabled_protocols);
    if (at == NULL) {
        return;
    }
    settings->no_tls12 = settings->no_tls13 = true;
    for (size_t size; (size = strcspn(at += strspn(at, ", \t"), ", \t")) > 0; at += size) {
        bool is_tls12 = size == strlen("TLSv1.2") && strncmp(at, "TLSv1.2", size) == 0;
        bool is_tls13 = size == strlen("TLSv1.3") && strncmp(at, "TLSv1.3", size) == 0;
        if (!is_tls12 && !is_tls13) {
            key_reject(load, key_peek(load, keys->enabled_protocols),
                       "write TLSv1.2, TLSv1.3 or both");
            return;
        }
        settings->no_tls12 &= !is_tls12;
        settings->no_tls13 &= !is_tls13;
    }
}

/* Returns the text of the password's file, if there is one, for the caller to free. */
static char *load_password(loader *load, const tls_keys *keys, tls_settings *settings)
{
    settings->password = key_text(load, keys->password);
    const char *path = key_text(load, keys->password_file);
    if (path == NULL) {
        return NULL;
    }
    check_secret_file(load, path);
    const char *cause;
    char *text = text_read(path, &cause);
    if (text == NULL) {
        fault(&load->report, load->path, key_peek(load, keys->password_file)->line, "%s: %s",
              keys->password_file, cause);
        return NULL;
    }
    text[strcspn(text, "\r\n")] = '\0';
    settings->password = text;
    return text;
}

static void require(loader *load, const char *value, const char *key, const char *content)
{
    if (value == NULL) {
        fault(&load->report, load->path, 0, "TLS needs the line %s=FILE, a PEM file with %s", key,
              content);
    }
}

static void load_wrapper(loader *load, const tls_keys *keys, zab_wrapper *wrapper)
{
    size_t faults = load->report.faults;
    tls_settings settings = {0};
    settings.key_store = load_store(load, keys->key_store, keys->key_type);
    settings.trust_store = load_store(load, keys->trust_store, keys->trust_type);
    settings.client_auth = load_client_auth(load, keys->client_auth);
    settings.skip_host_check = !key_flag(load, keys->host_check, true);
    settings.ciphers = key_text(load, keys->ciphers);
    load_versions(load, keys, &settings);
    char *password = load_password(load, keys, &settings);
    for (size_t i = 0; i < sizeof keys->unsupported / sizeof keys->unsupported[0]; i++) {
        if (key_flag(load, keys->unsupported[i], false)) {
            key_reject(load, key_peek(load, keys->unsupported[i]),
                       "zabd does not make this check. Remove the line to run without it");
        }
    }
    require(load, settings.key_store, keys->key_store, "the private key and its certificates");
    if (settings.client_auth != TLS_NONE || keys == &peer_keys) {
        require(load, settings.trust_store, keys->trust_store, "the certificates to trust");
    }
    if (settings.key_store != NULL) {
        check_secret_file(load, settings.key_store);
    }
    if (settings.trust_store != NULL && secret_file_check(settings.trust_store).is_fatal) {
        fault(&load->report, settings.trust_store, 0,
              "anyone can write or replace this trust store, and so pass for any user; run chmod "
              "o-w on it and its folder");
    }
    zab_reason why;
    if (load->report.faults == faults && !tls_open(&settings, wrapper, &why)) {
        fault(&load->report, load->path, 0, "%s", why.text);
    }
    free(password);
}

/* Someone who names a store believes that TLS is on. */
static void explain_idle(loader *load, const tls_keys *keys, const char *switches)
{
    bool has_key_store = key_find(load, keys->key_store) != NULL;
    bool has_trust_store = key_find(load, keys->trust_store) != NULL;
    if (has_key_store || has_trust_store) {
        notice(&load->report, load->path, 0, "%s has no effect without %s",
               has_key_store ? keys->key_store : keys->trust_store, switches);
    }
}

/* As in ZooKeeper, there is a plain port beside the secure one only if some line asks for it. */
static void load_secure_port(loader *load)
{
    config *out = load->out;
    zab_listener_options *listener = &out->listener;
    uint16_t port = (uint16_t)key_number(load, "secureClientPort", 1, UINT16_MAX, 0);
    const property *address = key_find(load, "secureClientPortAddress");
    const char *host = address != NULL ? parse_host(address->value) : listener->host;
    if (address != NULL && (host == NULL || key_peek(load, "secureClientPort") == NULL)) {
        key_reject(load, address, "write a name or an address, and a secureClientPort too");
        return;
    }
    if (port == 0) {
        return;
    }
    bool has_plain_port = key_peek(load, "clientPort") != NULL || listener->unify_port ||
                          (load->own != NULL && load->own->client_port != 0);
    bool is_quorum_port = load->server_count > 1 && load->own != NULL && port == load->own->port;
    if (is_quorum_port || (has_plain_port && port == listener->port)) {
        key_reject(load, key_peek(load, "secureClientPort"),
                   "that is this member's client port or quorum port");
    }
    if (has_plain_port) {
        listener->secure_port = port;
        listener->secure_host = host;
    } else {
        listener->port = port;
        listener->host = host;
    }
    listener->wrapper = &out->client_tls;
}

/* Only a certificate proves an x509 id. */
static bool refuse_credential(void *arg, zab_bytes credential, char id[ZAB_ID_MAX])
{
    (void)arg, (void)credential;
    id[0] = '\0';
    return false;
}

static void load_x509(loader *load)
{
    static const zab_scheme x509 = {.name = "x509", .authenticate = refuse_credential};
    config *out = load->out;
    out->tree.schemes = &x509;
    out->tree.scheme_count = 1;
    const char *subject = key_text(load, "X509AuthenticationProvider.superUser");
    if (subject == NULL) {
        return;
    }
    if (strchr(subject, '=') == NULL || strlen(subject) >= ZAB_ID_MAX) {
        key_reject(load, key_peek(load, "X509AuthenticationProvider.superUser"),
                   "write a certificate's subject, such as CN=admin,O=Example");
    }
    snprintf(out->super_subject, sizeof out->super_subject, "x509:%s", subject);
    out->tree.super_identity = out->super_subject;
}

void load_tls(loader *load)
{
    if (!tls_is_built) {
        return;
    }
    config *out = load->out;
    load_x509(load);
    out->listener.unify_port = key_flag(load, "client.portUnification", false);
    out->listener.wrapper = out->listener.unify_port ? &out->client_tls : NULL;
    load_secure_port(load);
    if (out->listener.wrapper != NULL) {
        load_wrapper(load, &client_keys, &out->client_tls);
    } else {
        explain_idle(load, &client_keys, "secureClientPort or client.portUnification");
    }
    if (key_flag(load, "sslQuorum", false)) {
        out->node.wrapper = &out->peer_tls;
        load_wrapper(load, &peer_keys, &out->peer_tls);
    } else {
        explain_idle(load, &peer_keys, "sslQuorum=true");
    }
}
