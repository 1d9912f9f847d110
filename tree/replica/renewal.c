/* Writes and reads the message by which sessions are renewed. */
#include "tree/replica/replica.h"

void zab_put_renewal(zab_buf *out, const zab_renewal *renewal)
{
    zab_put_u8(out, renewal->granted);
    zab_put_u64(out, renewal->token);
    zab_put_u64(out, renewal->sent_us);
    zab_put_u64(out, renewal->applied);
    zab_put_u64(out, renewal->logged);
    zab_put_u32(out, renewal->quorum_write_ms);
}

void zab_put_renewed(zab_buf *out, const zab_renewed *renewed)
{
    zab_put_u64(out, renewed->session);
    zab_put_u64(out, renewed->fence);
    zab_put_u32(out, renewed->age_ms);
}

bool zab_get_renewal(zab_reader *reader, zab_renewal *renewal)
{
    renewal->granted = zab_get_u8(reader) != 0;
    renewal->token = zab_get_u64(reader);
    renewal->sent_us = zab_get_u64(reader);
    renewal->applied = zab_get_u64(reader);
    renewal->logged = zab_get_u64(reader);
    renewal->quorum_write_ms = zab_get_u32(reader);
    return !reader->failed;
}

bool zab_get_renewed(zab_reader *reader, zab_renewed *renewed)
{
    renewed->session = zab_get_u64(reader);
    renewed->fence = zab_get_u64(reader);
    renewed->age_ms = zab_get_u32(reader);
    return !reader->failed;
}
