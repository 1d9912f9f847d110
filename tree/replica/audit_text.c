/* Whatever a client chose is escaped, so that it has no blank, equals sign, quote or byte beyond
 * printable ASCII. It therefore cannot pass for a field or a line, nor steer a terminal. Each such
 * text has a bound of its own, so a long one pushes no other out of the line. */
#include "tree/replica/audit_text.h"

#include "tree/session/path.h"
#include "zab/base/secret.h"

#include <inttypes.h>

#define SPECIAL "\"=\\"
#define CUT_MARK "\\..."

enum { LINE_BYTES = 8192, PATH_BYTES = 2048, ARGUMENT_BYTES = 1024, ESCAPE_BYTES = 4 };

/* Stops with a mark once the buffer would grow beyond `end`. */
static void put_escaped(zab_buf *out, zab_bytes text, const char *special, size_t end)
{
    for (const uint8_t *at = text.data; text.size > 0; at++, text.size--) {
        bool is_plain = *at > ' ' && *at < 0x7f && strchr(special, *at) == NULL;
        if (out->size + (is_plain ? 1 : ESCAPE_BYTES) > end) {
            zab_put_raw(out, CUT_MARK, strlen(CUT_MARK));
            return;
        }
        if (is_plain) {
            zab_put_u8(out, *at);
        } else {
            zab_put_format(out, "\\x%02x", *at);
        }
    }
}

/* Of a digest id, only the user. If the credential had no colon, that "user" is all of it, and may
 * be a password. */
static zab_bytes digest_user(zab_bytes id, zab_digest_hash hash)
{
    zab_bytes rest;
    zab_bytes user = zab_split_at_colon(id, &rest);
    uint8_t memory[ZAB_DIGEST_ID_MAX];
    zab_buf bare = zab_buf_over(memory, sizeof memory);
    (void)zab_put_digest_id(&bare, hash, user);
    return zab_same_secret(zab_buf_bytes(&bare), id) ? zab_text("?") : user;
}

void zab_author_describe(zab_author *author, zab_bytes identities, zab_digest_hash hash)
{
    zab_reader reader = zab_reader_of(identities);
    zab_ip_show(zab_get_bytes(&reader), author->address);
    zab_buf out = zab_buf_over(author->user, sizeof author->user - 1);
    size_t id_bytes = ZAB_AUDIT_IDS_BYTES / zab_max(zab_identities_count(identities), 1);
    while (reader.left > 0) {
        zab_identity who = zab_get_identity(&reader);
        zab_bytes id;
        zab_put_raw(&out, ",", out.size > 0);
        size_t end = out.size + id_bytes;
        put_escaped(&out, zab_identity_split(who, &id), SPECIAL ",", end);
        zab_put_raw(&out, ":", id.size > 0);
        put_escaped(&out, who.scheme == ZAB_SCHEME_DIGEST ? digest_user(id, hash) : id, SPECIAL ",",
                    end);
    }
    author->user[out.size] = '\0';
}

void zab_put_audited_acl(zab_buf *out, zab_bytes acl)
{
    static const char letters[] = "rwcda"; /* by the permissions' bits */
    for (zab_reader reader = zab_reader_of(acl); reader.left > 0;) {
        uint32_t permissions = zab_get_u32(&reader);
        zab_identity who = zab_get_identity(&reader);
        zab_bytes id;
        zab_bytes hash;
        zab_bytes scheme = zab_identity_split(who, &id);
        id = who.scheme == ZAB_SCHEME_DIGEST ? zab_split_at_colon(id, &hash) : id;
        zab_put_raw(out, scheme.data, scheme.size);
        zab_put_u8(out, ':');
        zab_put_raw(out, id.data, who.scheme != ZAB_SCHEME_AUTH ? id.size : 0);
        zab_put_u8(out, ':');
        for (size_t bit = 0; bit < strlen(letters); bit++) {
            zab_put_raw(out, &letters[bit], permissions >> bit & 1);
        }
        zab_put_raw(out, ",", reader.left > 0);
    }
}

void zab_put_audited_text(zab_buf *out, zab_bytes text, size_t bytes_max)
{
    put_escaped(out, text, SPECIAL, out->size + bytes_max);
}

static void put_field(zab_buf *out, const char *name, zab_bytes text, size_t bytes_max)
{
    if (text.size > 0) {
        zab_put_format(out, " %s=", name);
        zab_put_audited_text(out, text, bytes_max);
    }
}

static void put_result(zab_buf *out, int error)
{
    if (error == ZAB_OK) {
        zab_put_format(out, " result=success");
    } else {
        zab_put_format(out, " result=%s error=%s", error == ZAB_EUNKNOWN ? "unknown" : "failure",
                       zab_error_name(error));
    }
}

static const char *or_dash(const char *text)
{
    return text[0] != '\0' ? text : "-";
}

void zab_audit_log(const zab_env *env, zab_log_level level, const zab_audit_record *record)
{
    if (env->log == NULL) {
        return;
    }
    char line[LINE_BYTES];
    zab_buf out = zab_buf_over(line, sizeof line - 1);
    zab_put_format(&out, "audit: operation=%s", record->operation);
    put_result(&out, record->error);
    zab_put_format(&out, " user=%s ip=%s session=0x%" PRIx64, or_dash(record->user),
                   or_dash(record->address), record->session);
    if (record->zxid != 0) {
        zab_put_format(&out, " zxid=0x%" PRIx64, record->zxid);
    }
    put_field(&out, "znode", record->path, PATH_BYTES);
    put_field(&out, "argument", record->argument, ARGUMENT_BYTES);
    if (record->reason[0] != '\0') {
        zab_put_format(&out, " reason=\"%s\"", record->reason);
    }
    line[out.size] = '\0';
    env->log(env->arg, level, line);
}
