/* The super user's commands: ZAB_ADMIN, and ZooKeeper's reconfig. */
#include "net/zookeeper/server/listener.h"

#include "net/io/span.h"
#include "net/zookeeper/wire/reconfig.h"
#include "tree/session/config_text.h"
#include "tree/session/path.h"
#include "tree/session/session.h"

#include <inttypes.h>
#include <zab/backup.h>

zab_admin_command zab_admin_command_of(const char *name)
{
    static const char *const names[] = {
        [ZAB_ADMIN_CHANGE] = "change",     [ZAB_ADMIN_HAND_OVER] = "hand-over",
        [ZAB_ADMIN_BACKUP] = "backup",     [ZAB_ADMIN_MORE] = "more",
        [ZAB_ADMIN_SESSIONS] = "sessions", [ZAB_ADMIN_LEVEL] = "level"};
    zab_admin_command command = 0;
    while (command < ZAB_ADMIN_UNKNOWN && strcmp(name, names[command]) != 0) {
        command++;
    }
    return command;
}

static zab_broadcast *broadcast_of(const zab_connection *connection)
{
    return zab_tree_broadcast(connection->listener->tree);
}

static void answer_reconfig(zab_connection *connection, int error)
{
    zab_wire_header header = connection->admin.header;
    header.refusal = error == ZAB_EUNSUPPORTED ? ZAB_WIRE_ERECONFIG_DISABLED : error;
    zab_op get_config = {ZAB_GET_DATA, .path = "/zookeeper/config"};
    bool has_no_code = error <= ZAB_EUNKNOWN && error != ZAB_ETOOBIG;
    if (has_no_code ||
        zab_requests_submit(connection, &(zab_ticket){.header = header}, &get_config) != ZAB_OK) {
        zab_connection_drop(connection, NULL);
    }
}

/* A backup is recorded when its first bytes leave, and again only if it then fails. A list of
 * sessions is a read, and so is not recorded. */
static void audit(zab_connection *connection, int error)
{
    static const char *const operations[] = {[ZAB_ADMIN_CHANGE] = "reconfig",
                                             [ZAB_ADMIN_HAND_OVER] = "handOver",
                                             [ZAB_ADMIN_BACKUP] = "backup",
                                             [ZAB_ADMIN_MORE] = "backup",
                                             [ZAB_ADMIN_LEVEL] = "level"};
    zab_admin_command command = connection->admin.command;
    bool is_recorded = command != ZAB_ADMIN_UNKNOWN && command != ZAB_ADMIN_SESSIONS;
    if (is_recorded && (command != ZAB_ADMIN_MORE || error != ZAB_OK)) {
        zab_audit_record record = {.operation = operations[command],
                                   .error = error,
                                   .argument = zab_buf_bytes(&connection->admin.argument)};
        connection->session->server_ops->audit(connection->session, &record);
    }
    zab_buf_free(&connection->admin.argument);
}

static void finish(zab_connection *connection, int error, zab_bytes data)
{
    audit(connection, error);
    connection->admin.state = ZAB_ADMIN_IDLE;
    zab_connection_activate(connection);
    if (connection->phase >= ZAB_CONNECTION_CLOSING || connection->releasing) {
        return;
    }
    if (connection->admin.header.opcode == ZAB_WIRE_RECONFIG) {
        answer_reconfig(connection, error);
    } else {
        zab_ticket ticket = {connection->admin.header,
                             .received_us = zab_listener_now_us(connection->listener)};
        zab_requests_reply(connection, &ticket,
                           &(zab_result){ZAB_ADMIN, error, .data = data.data, .size = data.size});
    }
}

/* A member that has removed itself can confirm no session, so its output would be held for good.
 * This one reply is sent all the same, and the connection then closes. */
static void answer_with_members(zab_connection *connection, const zab_membership *membership)
{
    zab_status status;
    zab_broadcast_status(broadcast_of(connection), &status);
    bool stays = false;
    for (size_t i = 0; i < membership->count; i++) {
        stays |= membership->members[i].id == status.id;
    }
    bool last_word =
        !stays && connection->handshake.native && zab_stream_unsent(&connection->stream) == 0;
    zab_buf text = {.env = connection->listener->env};
    zab_put_config_text(&text, membership);
    finish(connection, ZAB_OK, text.failed ? zab_text(NULL) : zab_buf_bytes(&text));
    zab_buf_free(&text);
    if (last_word && connection->phase == ZAB_CONNECTION_SERVING) {
        connection->phase = ZAB_CONNECTION_CLOSING;
        connection->sessionless = true;
    }
}

static void on_changed(void *arg, int error, const char *why)
{
    zab_connection *connection = arg;
    if (error != ZAB_OK || connection->admin.command != ZAB_ADMIN_CHANGE) {
        finish(connection, error, zab_text(why));
        return;
    }
    zab_membership membership;
    zab_broadcast_members(broadcast_of(connection), &membership);
    answer_with_members(connection, &membership);
}

static void on_level(void *arg, int error, const char *why)
{
    zab_status status;
    zab_broadcast_status(broadcast_of(arg), &status);
    zab_reason levels;
    zab_explain(&levels, "%" PRIu32 " %" PRIu32, status.level, status.possible_level);
    finish(arg, error, zab_text(error == ZAB_OK ? levels.text : why));
}

static void on_backup_bytes(void *arg, int error, zab_bytes bytes)
{
    static const char dropped[] =
        "the server dropped it, since it lay unread for 30 peer time-outs "
        "or its snapshot was replaced or damaged; start again";
    const char *why = error == ZAB_EUNAVAILABLE ? dropped : zab_error_text(error);
    finish(arg, error, error == ZAB_OK ? bytes : zab_text(why));
}

static int authorize(const zab_result *who, zab_reason *why)
{
    for (size_t i = 0; i < who->acl_count; i++) {
        if (strcmp(who->acl[i].scheme, "super") == 0) {
            return ZAB_OK;
        }
    }
    return ZAB_FAIL(
        why, ZAB_ENOAUTH,
        "only the super user may do this (DigestAuthenticationProvider.superDigest, or superUser)");
}

/* The checks come in ZooKeeper's order. Anyone may read what the first ones reveal. */
static int change(zab_connection *connection, zab_bytes lines, const zab_result *who,
                  zab_reason *why)
{
    if (!connection->listener->options.allow_reconfig) {
        return ZAB_FAIL(why, ZAB_EUNSUPPORTED,
                        "this server does not allow changes of members (reconfigEnabled)");
    }
    zab_membership wanted;
    zab_broadcast_members(broadcast_of(connection), &wanted);
    int error = zab_reconfig_apply(lines, &wanted, why);
    if (error != ZAB_OK) {
        return error;
    }
    if (authorize(who, why) != ZAB_OK) {
        return ZAB_ENOAUTH;
    }
    return zab_broadcast_change(broadcast_of(connection), wanted.members, wanted.count,
                                wanted.version, on_changed, connection, why);
}

static int hand_over(zab_connection *connection, zab_bytes id, zab_reason *why)
{
    int error = zab_broadcast_hand_over(broadcast_of(connection), zab_reconfig_id(id), on_changed,
                                        connection);
    const char *cause = error == ZAB_EINVAL ? "that is no member's id" : zab_error_text(error);
    return error == ZAB_OK ? ZAB_OK : ZAB_FAIL(why, error, "%s", cause);
}

static int show_or_raise_level(zab_connection *connection, zab_bytes level, zab_reason *why)
{
    if (level.size == 0) {
        on_level(connection, ZAB_OK, "");
        return ZAB_OK;
    }
    zab_span digits = {level.data, (const char *)level.data + level.size};
    int error = zab_broadcast_raise_level(
        broadcast_of(connection), zab_span_number(digits, UINT32_MAX), on_level, connection);
    const char *cause = error == ZAB_EINVAL ? "that is no level" : zab_error_text(error);
    return error == ZAB_OK ? ZAB_OK : ZAB_FAIL(why, error, "%s", cause);
}

static int back_up(zab_connection *connection, bool first, zab_reason *why)
{
    zab_listener *listener = connection->listener;
    if (!first && listener->backup_reader != connection) {
        return ZAB_FAIL(why, ZAB_EUNAVAILABLE,
                        "this connection has no backup under way; start again");
    }
    int error = zab_broadcast_backup(broadcast_of(connection), first, on_backup_bytes, connection);
    if (error != ZAB_OK) {
        return ZAB_FAIL(why, error, "%s",
                        error == ZAB_EBUSY ? "another backup is under way on this server"
                                           : zab_error_text(error));
    }
    listener->backup_reader = connection;
    return ZAB_OK;
}

void zab_admin_release(zab_connection *connection)
{
    if (connection->listener->backup_reader == connection) {
        connection->listener->backup_reader = NULL;
        (void)zab_broadcast_backup(broadcast_of(connection), false, NULL, connection);
    }
}

static int list_sessions(zab_connection *connection, zab_bytes from, zab_reason *why)
{
    zab_buf page = {.env = connection->listener->env};
    int error = zab_session_list_put(&page, connection->listener->tree, from);
    if (error == ZAB_OK) {
        finish(connection, ZAB_OK, zab_buf_bytes(&page));
    }
    zab_buf_free(&page);
    const char *cause = error == ZAB_EINVAL ? "that is no session's id" : zab_error_text(error);
    return error == ZAB_OK ? ZAB_OK : ZAB_FAIL(why, error, "%s", cause);
}

static int start(zab_connection *connection, zab_bytes argument, const zab_result *who,
                 zab_reason *why)
{
    zab_admin_command command = connection->admin.command;
    if (connection->read_only) {
        return ZAB_FAIL(why, ZAB_EREADONLY, "the server has no quorum");
    }
    if (command == ZAB_ADMIN_UNKNOWN) {
        return ZAB_FAIL(why, ZAB_EUNSUPPORTED, "the server knows no such command");
    }
    if (command == ZAB_ADMIN_CHANGE) {
        return change(connection, argument, who, why);
    }
    if (authorize(who, why) != ZAB_OK) {
        return ZAB_ENOAUTH;
    }
    if (command == ZAB_ADMIN_SESSIONS) {
        return list_sessions(connection, argument, why);
    }
    if (command == ZAB_ADMIN_LEVEL) {
        return show_or_raise_level(connection, argument, why);
    }
    return command == ZAB_ADMIN_HAND_OVER ? hand_over(connection, argument, why)
                                          : back_up(connection, command == ZAB_ADMIN_BACKUP, why);
}

void zab_admin_run(zab_connection *connection, const zab_ticket *ticket, const zab_result *who)
{
    const zab_wire_header *header = &ticket->header;
    zab_reason why;
    connection->admin.header = (zab_wire_header){.xid = header->xid, .opcode = header->opcode};
    connection->admin.state = ZAB_ADMIN_RUNNING;
    zab_put_raw(&connection->admin.argument, header->echo.data, header->echo.size);
    int error = start(connection, header->echo, who, &why);
    if (error != ZAB_OK) {
        finish(connection, error, zab_text(why.text));
    }
}
