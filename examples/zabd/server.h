/* The value of a server.N line: host:quorumPort[:electionPort][:role][;[clientHost:]clientPort]. */
#ifndef ZABD_SERVER_H
#define ZABD_SERVER_H

#include <zab/common.h>

enum { HOST_BYTES_MAX = 255 };

typedef struct server {
    uint32_t id;
    uint32_t number; /* as its line has it, which differs from the id for server.0 */
    unsigned line;
    const char *host; /* both hosts are without brackets */
    uint16_t port;
    uint16_t election_port; /* 0 if not given; only shown to clients */
    bool observer;
    const char *client_host; /* NULL if not given */
    uint16_t client_port;    /* 0 if not given */
} server;

/* A decimal number from 1 to `max`, or 0 for anything else. */
uint32_t parse_number(const char *text, uint32_t max);

/* The id of the member with this number, which may be 0; or 0 if it is no number. */
uint32_t parse_id(const char *text);

/* Takes the brackets off an IPv6 address, in place. NULL if `text` cannot be a host. */
const char *parse_host(char *text);

/* Cuts up `text`, into which `member` then points. Returns what is wrong, or NULL. */
const char *parse_server(char *text, server *member);

bool is_wildcard(const char *host);
bool is_loopback(const char *host);

#endif
