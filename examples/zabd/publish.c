/* The membership and the settings, in the words in which ZooKeeper shows them to clients. */
#include "loader.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

__attribute__((format(printf, 2, 3))) static void append(char text[LISTING_BYTES],
                                                         const char *format, ...)
{
    size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + used, LISTING_BYTES - used, format, arguments);
    va_end(arguments);
}

static void append_address(char text[LISTING_BYTES], const char *host, uint16_t port)
{
    append(text, strchr(host, ':') != NULL ? "[%s]:%u" : "%s:%u", host, port);
}

/* The note holds the rest of the server line. Curator dials the client addresses in it; as in
 * ZooKeeper, they come only from server lines, never from clientPort. */
static void list_members(loader *load)
{
    char *text = load->out->members;
    for (const server *at = load->servers; at < load->servers + load->server_count; at++) {
        append(text, "%s%u=", at > load->servers ? "," : "", at->number);
        append_address(text, at->host, at->port);
        append(text, "%s;%u", at->observer ? "/observer" : "", at->election_port);
        if (at->client_port != 0) {
            append(text, ";");
            append_address(text, at->client_host != NULL ? at->client_host : "0.0.0.0",
                           at->client_port);
        }
    }
}

/* Shown because tools look for it, but without effect. */
static uint32_t peek_limit(loader *load, const char *key)
{
    const property *entry = key_peek(load, key);
    return entry != NULL ? parse_number(entry->value, INT32_MAX) : 0;
}

void publish_settings(loader *load)
{
    config *out = load->out;
    uint32_t init_limit = peek_limit(load, "initLimit");
    uint32_t sync_limit = peek_limit(load, "syncLimit");
    append(out->settings, "tickTime=%u\n", load->tick_ms);
    list_members(load);
    if (load->ensemble && load->own != NULL) {
        out->node.members = out->members;
        append(out->settings,
               "initLimit=%u\nsyncLimit=%u\nelectionAlg=3\nelectionPort=%u\nquorumPort=%u\n"
               "peerType=%d\n",
               init_limit, sync_limit, load->own->election_port, load->own->port,
               load->own->observer);
    }
    out->listener.settings = out->settings;
}
