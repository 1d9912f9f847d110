/* Looks over the finished tree: whether all of it can be carried, and whether it is the tree that
 * ZooKeeper had. */
#include "tree/offline/import/parts.h"

#define UNSUMMED_PREFIX "/zookeeper/"

enum { STAT_BYTES = 60 };

/* ZooKeeper sums a path in Java's default character set. Before Java 18 that is ASCII in the POSIX
 * locale, with a question mark for any other character. */
typedef struct summer {
    uint32_t table[256];
    uint64_t utf8;
    uint64_t ascii;
} summer;

static void fill_table(summer *sums)
{
    for (uint32_t byte = 0; byte < ZAB_COUNT_OF(sums->table); byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++) {
            crc = crc >> 1 ^ ((crc & 1) != 0 ? 0xedb88320 : 0);
        }
        sums->table[byte] = crc;
    }
}

/* CRC-32, without the inversions at either end. */
static uint32_t add_bytes(const summer *sums, uint32_t crc, zab_bytes bytes)
{
    for (size_t i = 0; i < bytes.size; i++) {
        crc = crc >> 8 ^ sums->table[(crc ^ ((const uint8_t *)bytes.data)[i]) & 0xff];
    }
    return crc;
}

static uint32_t finish_znode(const summer *sums, uint32_t crc, const zab_znode *node)
{
    uint8_t memory[STAT_BYTES];
    zab_buf numbers = zab_buf_over(memory, sizeof memory);
    zab_put_u64(&numbers, node->czxid);
    zab_put_u64(&numbers, node->mzxid);
    zab_put_u64(&numbers, zab_znode_stat(node).pzxid);
    zab_put_u64(&numbers, (uint64_t)node->ctime_ms);
    zab_put_u64(&numbers, (uint64_t)node->mtime_ms);
    zab_put_u32(&numbers, (uint32_t)node->version);
    zab_put_u32(&numbers, (uint32_t)zab_znode_children(node)->created);
    zab_put_u32(&numbers, (uint32_t)node->aversion);
    zab_put_u64(&numbers, zab_zk_owner(node));
    return ~add_bytes(sums, add_bytes(sums, crc, zab_znode_value(node)), zab_buf_bytes(&numbers));
}

static void add_znode(summer *sums, zab_bytes path, const zab_znode *node)
{
    zab_bytes start = {path.data, zab_min(path.size, strlen(UNSUMMED_PREFIX))};
    if (zab_compare_bytes(start, zab_text(UNSUMMED_PREFIX)) == 0) {
        return;
    }
    path.size = node->parent != NULL ? path.size : 0;
    uint32_t utf8 = add_bytes(sums, UINT32_MAX, path);
    uint32_t ascii = UINT32_MAX;
    for (size_t i = 0; i < path.size; i++) {
        const uint8_t *at = (const uint8_t *)path.data + i;
        ascii =
            add_bytes(sums, ascii, *at < 0x80 ? (zab_bytes){at, 1} : (zab_bytes){"?", *at >= 0xc0});
    }
    uint32_t crc = finish_znode(sums, utf8, node);
    sums->utf8 += crc;
    sums->ascii += ascii == utf8 ? crc : finish_znode(sums, ascii, node);
}

static bool find_flaw(zab_bytes path, const zab_znode *node, zab_reason *flaw)
{
    zab_bytes of_acl = zab_zk_acl_flaw(node->acl);
    int of_path = zab_path_check(path);
    if (of_acl.size > 0) {
        zab_explain(flaw, "its ACL %.*s", (int)of_acl.size, (const char *)of_acl.data);
    } else if (node->size > ZAB_DATA_MAX) {
        zab_explain(flaw, "its value has %" PRIu32 " bytes, over the limit of %d", node->size,
                    ZAB_DATA_MAX);
    } else if (of_path == ZAB_ETOOBIG) {
        zab_explain(flaw, "its path is over %d bytes or %d names", ZAB_PATH_MAX, ZAB_DEPTH_MAX);
    } else if (of_path != ZAB_OK) {
        zab_explain(flaw, "its path is not valid");
    } else if (node->mzxid < node->czxid) {
        zab_explain(flaw, "its mzxid is before its czxid");
    } else {
        return false;
    }
    return true;
}

static int compare_digest(zab_importer *importer, const summer *sums)
{
    zab_zk_digest digest = importer->digest;
    /* A snapshot may be named for the start of an epoch, which is no transaction. */
    bool current = digest.zxid == importer->store.zxid ||
                   (importer->report.transactions == 0 && (uint32_t)importer->store.zxid == 0);
    if (digest.zxid == 0 || !current) {
        return ZAB_OK;
    }
    if (digest.sum != sums->utf8 && digest.sum != sums->ascii) {
        return ZAB_FAIL(&importer->why, ZAB_ECORRUPT,
                        "the tree does not match ZooKeeper's digest at zxid 0x%" PRIx64
                        ": a log is missing, or this server had diverged",
                        digest.zxid);
    }
    importer->report.verified = true;
    return ZAB_OK;
}

/* What the ACLs need of the new servers' settings, which ZooKeeper's files do not hold. */
typedef struct needs {
    bool hashes[ZAB_DIGEST_HASHES + 1];
    bool sasl;
    bool x509;
} needs;

static void note_needs(void *arg, zab_map_link *link)
{
    needs *found = arg;
    const zab_shared_acl *acl = (const zab_shared_acl *)link;
    for (zab_reader reader = {.at = acl->bytes, .left = acl->size}; reader.left > 0;) {
        (void)zab_get_u32(&reader); /* the permissions */
        zab_identity who = zab_get_identity(&reader);
        found->x509 |= who.scheme == ZAB_SCHEME_HOST;
        found->sasl |= who.scheme == ZAB_SCHEME_SASL;
        found->hashes[zab_digest_hash_of(who.id)] |= who.scheme == ZAB_SCHEME_DIGEST;
    }
}

static void advise(const zab_importer *importer)
{
    needs found = {0};
    zab_map_each(&importer->store.acls.lists, note_needs, &found);
    if (found.hashes[ZAB_DIGEST_SHA256]) {
        zab_log(&importer->env, ZAB_LOG_WARNING,
                "some digest ids have 256 bits: their users are locked out unless the servers have "
                "DigestAuthenticationProvider.digestAlg=SHA-256; SHA3-256 is not supported");
    }
    if (found.hashes[ZAB_DIGEST_HASHES]) {
        zab_log(&importer->env, ZAB_LOG_WARNING,
                "some digest ids are hashes of neither SHA-1 nor SHA-256, and will admit nobody");
    }
    if (found.sasl) {
        zab_log(&importer->env, ZAB_LOG_WARNING,
                "some ACLs have the scheme sasl: give the servers the JAAS file; users of Kerberos "
                "need a password in it");
    }
    if (found.x509) {
        zab_log(&importer->env, ZAB_LOG_WARNING,
                "some ACLs have the scheme x509: the servers need a build with TLS, and the trust "
                "store");
    }
}

int zab_zk_audit(zab_importer *importer)
{
    summer sums = {0};
    fill_table(&sums);
    uint64_t flaws = 0;
    for (const zab_znode *node = importer->store.root; node != NULL; node = zab_znode_next(node)) {
        zab_buf_rewind(&importer->scratch, 0);
        zab_put_path(&importer->scratch, node);
        if (importer->scratch.failed) {
            return ZAB_ENOMEM;
        }
        zab_bytes path = zab_buf_bytes(&importer->scratch);
        zab_reason flaw;
        if (find_flaw(path, node, &flaw)) {
            zab_reason line;
            zab_explain(&line, "cannot carry %.*s: %s", zab_zk_quoted(path),
                        (const char *)path.data, flaw.text);
            zab_log(&importer->env, ZAB_LOG_ERROR, "%s", line.text);
            importer->why = flaws++ == 0 ? line : importer->why;
        }
        add_znode(&sums, path, node);
    }
    advise(importer);
    if (flaws > 1) {
        zab_explain(&importer->why, "%s (and %" PRIu64 " more)", importer->why.text, flaws - 1);
    }
    return flaws > 0 ? ZAB_EUNSUPPORTED : compare_digest(importer, &sums);
}
