/* The answers to the four-letter words, in ZooKeeper's formats. */
#ifndef NET_ZOOKEEPER_SERVER_REPORT_H
#define NET_ZOOKEEPER_SERVER_REPORT_H

#include "net/zookeeper/server/listener.h"

typedef struct zab_report {
    zab_listener *listener;
    zab_status status;
    zab_buf *out;
    /* An answer that may be long gives one part, and sets `has_more` to be called again. */
    zab_report_cursor *cursor;
    bool has_more;
} zab_report;

/* report.c: the server. */

void zab_report_server(zab_report *report);
void zab_report_server_and_clients(zab_report *report);
void zab_report_metrics(zab_report *report);
/* Only libzab has this word. It gives `zabctl status` what `srvr` has no lines for. */
void zab_report_health(zab_report *report);
/* It adds the digest, the sizes, and a reason that may name files. */
void zab_report_health_in_detail(zab_report *report);
void zab_report_environment(zab_report *report);
void zab_report_settings(zab_report *report);
void zab_report_folder(zab_report *report);

/* report_lists.c: its connections, sessions and watches. */

void zab_report_clients(zab_report *report, bool with_sessions);
void zab_report_connections(zab_report *report);
void zab_report_sessions(zab_report *report);
void zab_report_watch_counts(zab_report *report);
void zab_report_watches(zab_report *report);

#endif
