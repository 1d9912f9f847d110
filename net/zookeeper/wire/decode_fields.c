/* Reads the fields that classic and native requests share. Strings and ACLs are copied into the
 * scratch, which has all the room that the frame can need, so what points into it stays valid. */
#include "net/zookeeper/wire/decode.h"

const char *zab_decode_string(zab_decoder *from, zab_bytes bytes)
{
    from->has_nul = false;
    if (bytes.size == 0) {
        return "";
    }
    zab_buf *text = &from->scratch->text;
    char *string = (char *)text->data + text->size;
    zab_put_raw(text, bytes.data, bytes.size);
    zab_put_u8(text, '\0');
    for (size_t size = 0; (size += strlen(string + size)) < bytes.size; from->has_nul = true) {
        string[size] = '\1';
    }
    return string;
}

void zab_decode_acl(zab_decoder *from, zab_op *op)
{
    zab_buf *acls = &from->scratch->acls;
    op->acl = (const void *)(acls->data + acls->size);
    for (uint32_t count = zab_decode_count(&from->in); op->acl_count < count; op->acl_count++) {
        zab_acl entry = {.permissions = zab_get_u32(&from->in)};
        entry.scheme = zab_decode_string(from, zab_get_nullable(&from->in));
        entry.id = zab_decode_string(from, zab_get_nullable(&from->in));
        entry.id = from->has_nul ? "" : entry.id;
        if (from->in.failed) {
            return;
        }
        zab_put_raw(acls, &entry, sizeof entry);
    }
}
