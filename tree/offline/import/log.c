/* Takes the records out of one of ZooKeeper's logs, and sees that none is missing. */
#include "tree/offline/import/parts.h"

enum {
    MAGIC = 0x5a4b4c47, /* ZKLG */
    PAYLOAD_MIN = 32,
    ZXID_OFFSET = 12,
    END_MARK = 0x42
};

typedef struct zk_record {
    uint64_t checksum;
    zab_bytes payload;
} zk_record;

/* False unless all of a record is there. */
static bool get_record(zab_reader *reader, zk_record *next)
{
    next->checksum = zab_get_u64(reader);
    next->payload = zab_get_bytes(reader);
    return zab_get_u8(reader) == END_MARK && next->payload.size >= PAYLOAD_MIN;
}

/* A torn record is the last in its file. If a sound one follows, this is damage. The search gives
 * up, on the safe side, rather than check the same bytes many times. */
static bool is_torn_end(zab_reader rest)
{
    uint64_t budget = 4 * (uint64_t)rest.left;
    for (; rest.left > 0; zab_get_u8(&rest)) {
        zab_reader reader = rest;
        zk_record next;
        if (get_record(&reader, &next) && next.checksum <= UINT32_MAX) {
            if (next.payload.size > budget || next.checksum == zab_adler32(next.payload)) {
                return false;
            }
            budget -= next.payload.size;
        }
    }
    return true;
}

static int check_no_gap(zab_importer *importer, zab_zxid zxid, size_t offset)
{
    zab_zxid last = importer->store.zxid;
    bool starts_epoch = (uint32_t)zxid == 1;
    if (zxid <= last || zxid == last + 1 || starts_epoch) {
        return ZAB_OK;
    }
    return ZAB_FAIL(&importer->why, ZAB_ECORRUPT,
                    "%s has a gap at offset %zu: zxid 0x%" PRIx64 " comes after 0x%" PRIx64,
                    importer->path, offset, zxid, last);
}

static int replay_record(zab_importer *importer, const zk_record *next, size_t offset)
{
    if (next->checksum != zab_adler32(next->payload)) {
        return ZAB_FAIL(&importer->why, ZAB_ECORRUPT, "%s has a bad checksum at offset %zu",
                        importer->path, offset);
    }
    zab_zxid zxid = zab_load_u64((const uint8_t *)next->payload.data + ZXID_OFFSET);
    int error = check_no_gap(importer, zxid, offset);
    if (error != ZAB_OK || zxid <= importer->store.zxid) {
        return error;
    }
    const zab_zk_files *snapshots = &importer->snapshots;
    importer->met_newest |=
        snapshots->count > 0 && zxid == snapshots->of[snapshots->count - 1].zxid;
    error = zab_zk_apply(importer, next->payload);
    if (error == ZAB_ECORRUPT) {
        zab_explain(&importer->why, "%s has a malformed transaction at offset %zu", importer->path,
                    offset);
    }
    return error;
}

int zab_zk_replay_log(zab_importer *importer, zab_zxid first)
{
    zab_reader reader = zab_reader_of(zab_buf_bytes(&importer->file));
    uint64_t kind = zab_get_u64(&reader);
    zab_get_u64(&reader);
    /* A log that was only just begun may lack its header, or be all zeros. */
    if (!reader.failed && kind != 0 && kind != ((uint64_t)MAGIC << 32 | ZAB_ZK_FORMAT)) {
        return ZAB_FAIL(&importer->why, ZAB_ECORRUPT, "%s has a bad header at offset 0",
                        importer->path);
    }
    for (;;) {
        zab_reader start = reader;
        size_t offset = importer->file.size - start.left;
        zk_record next;
        if (!get_record(&reader, &next)) {
            return is_torn_end(start)
                       ? check_no_gap(importer, first, offset) /* if it is empty */
                       : ZAB_FAIL(&importer->why, ZAB_ECORRUPT,
                                  "%s has a damaged record at offset %zu", importer->path, offset);
        }
        int error = replay_record(importer, &next, offset);
        if (error != ZAB_OK) {
            return error;
        }
        zab_zk_progress(importer, offset);
    }
}
