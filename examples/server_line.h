/* Cuts the value of a server.N line into its fields, for zabd and zabctl:
 *
 *   host:quorumPort[:electionPort][:role][;[clientHost:]clientPort]
 *
 * Nothing is judged here. zabd refuses what it cannot serve, while zabctl shows whatever a server
 * lists, such as ZooKeeper's several addresses for one member, which have "|" between them. */
#ifndef EXAMPLES_SERVER_LINE_H
#define EXAMPLES_SERVER_LINE_H

#include <string.h>

/* Any field but the first is NULL if the line lacks it. Hosts keep their brackets. */
typedef struct server_line {
    char *host;
    char *port;
    char *rest; /* the fields between the port and the semicolon */
    char *client_host;
    char *client_port;
} server_line;

/* Cuts off what comes before the next colon outside brackets. NULL when nothing is left. */
static inline char *server_line_next_field(char **rest)
{
    char *field = *rest;
    char *bracket = field != NULL ? strpbrk(field, "]|") : NULL;
    if (bracket != NULL && *bracket == ']') {
        *rest = bracket;
    }
    strsep(rest, ":");
    return field;
}

/* The fields point into `text`. */
static inline server_line server_line_split(char *text)
{
    server_line line = {.rest = strsep(&text, ";")};
    line.host = server_line_next_field(&line.rest);
    line.port = server_line_next_field(&line.rest);
    char *first = server_line_next_field(&text);
    line.client_host = text != NULL ? first : NULL;
    line.client_port = text != NULL ? text : first;
    return line;
}

#endif
