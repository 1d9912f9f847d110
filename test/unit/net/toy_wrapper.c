/* The toy wrapper. A record is a kind, a 16-bit length, masked bytes, and a checksum of those and
 * of the record's number. */
#include "test/unit/net/toy_wrapper.h"

#include "zab/base/codec.h"
#include "zab/base/crc32c.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { GREETING = 22, DATA, RECEIPT, HEAD_BYTES = 3, SUM_BYTES = 4, BODY_BYTES_MAX = 5000 };

typedef struct toy_link {
    toy *self;
    zab_raw_io *raw;
    char host[ZAB_ADDRESS_MAX]; /* empty if the other side dialled */
    char peer[ZAB_ADDRESS_MAX];
    uint32_t sent;
    uint32_t received;
    bool awaits_receipt;
    bool has_hidden;
    uint8_t record[HEAD_BYTES + BODY_BYTES_MAX + SUM_BYTES];
    size_t record_bytes;
    zab_reader unread; /* of the last record */
} toy_link;

static uint32_t sum_of(const toy_link *link, uint32_t number, const uint8_t *record, size_t size)
{
    return zab_crc32c(link->self->fault == TOY_TAKES_REPEATS ? 0 : number, record, size);
}

static void mask(const toy_link *link, uint8_t *body, size_t size)
{
    for (size_t i = 0; i < size && link->self->fault != TOY_SHOWS_DATA; i++) {
        body[i] ^= 0x5a;
    }
}

static void send_record(toy_link *link, uint8_t kind, const void *data, size_t size)
{
    uint8_t record[sizeof link->record] = {kind, (uint8_t)(size >> 8), (uint8_t)size};
    memcpy(record + HEAD_BYTES, data, size);
    mask(link, record + HEAD_BYTES, size);
    zab_store_u32(record + HEAD_BYTES + size,
                  sum_of(link, link->sent++, record, HEAD_BYTES + size));
    link->raw->send(link->raw->arg, record, HEAD_BYTES + size + SUM_BYTES);
}

static int refuse(const toy_link *link, const char *cause, zab_reason *why)
{
    if (link->self->fault != TOY_GIVES_NO_CAUSE) {
        (void)snprintf(why->text, sizeof why->text, "toy: %s", cause);
    }
    return ZAB_EAUTHFAILED;
}

static bool fill(toy_link *link, size_t size)
{
    if (link->record_bytes < size) {
        link->record_bytes += link->raw->receive(link->raw->arg, link->record + link->record_bytes,
                                                 size - link->record_bytes);
    }
    return link->record_bytes >= size;
}

static int receive_record(toy_link *link, zab_reason *why)
{
    uint8_t *record = link->record;
    if (!fill(link, HEAD_BYTES)) {
        return ZAB_EBUSY;
    }
    size_t size = (size_t)record[1] << 8 | record[2];
    if (size > BODY_BYTES_MAX || record[0] < GREETING || record[0] > RECEIPT) {
        return refuse(link, "not a record", why);
    }
    if (!fill(link, HEAD_BYTES + size + SUM_BYTES)) {
        return ZAB_EBUSY;
    }
    link->record_bytes = 0;
    uint32_t sum = sum_of(link, link->received++, record, HEAD_BYTES + size);
    if (sum != zab_load_u32(record + HEAD_BYTES + size) &&
        link->self->fault != TOY_IGNORES_DAMAGE) {
        return refuse(link, "a damaged record", why);
    }
    mask(link, record + HEAD_BYTES, size);
    link->unread = zab_reader_of((zab_bytes){record + HEAD_BYTES, size});
    return ZAB_OK;
}

static int toy_open(void *self, zab_raw_io *raw, const char *host, void **connection,
                    zab_reason *why)
{
    toy_link *link = calloc(1, sizeof *link);
    if (link == NULL) {
        (void)snprintf(why->text, sizeof why->text, "toy: no memory");
        return ZAB_ENOMEM;
    }
    link->self = self;
    link->raw = raw;
    link->self->open_connections++;
    if (host != NULL) {
        (void)snprintf(link->host, sizeof link->host, "%s", host);
        send_record(link, GREETING, link->self->name, strlen(link->self->name));
    }
    *connection = link;
    return ZAB_OK;
}

static int toy_handshake(void *connection, zab_reason *why)
{
    toy_link *link = connection;
    int error = receive_record(link, why);
    if (error == ZAB_EAUTHFAILED && link->self->fault == TOY_TRUSTS_NOISE) {
        return ZAB_OK;
    }
    if (error != ZAB_OK) {
        return error;
    }
    (void)snprintf(link->peer, sizeof link->peer, "%.*s", (int)link->unread.left,
                   (const char *)link->unread.at);
    link->unread.left = 0;
    if (link->host[0] == '\0') {
        send_record(link, GREETING, link->self->name, strlen(link->self->name));
    } else if (strcmp(link->host, link->peer) != 0 && link->self->fault != TOY_TRUSTS_ANY_HOST) {
        return refuse(link, "it is another host", why);
    }
    return ZAB_OK;
}

static int toy_read(void *connection, void *out, size_t room, size_t *got, zab_reason *why)
{
    toy_link *link = connection;
    toy_fault fault = link->self->fault;
    bool pauses = link->unread.left > 0 ? fault == TOY_HIDES_DATA
                                        : fault == TOY_LEAVES_RAW_INPUT && link->received > 8;
    if (pauses && (link->has_hidden = !link->has_hidden)) {
        return ZAB_EBUSY;
    }
    while (link->unread.left == 0) {
        int error = receive_record(link, why);
        if (error != ZAB_OK) {
            return error;
        }
        if (link->record[0] == RECEIPT) {
            link->awaits_receipt = false;
        } else if (link->self->awaits_receipts) {
            send_record(link, RECEIPT, "", 0);
        }
    }
    *got = zab_min(room, link->unread.left);
    memcpy(out, zab_get_raw(&link->unread, *got).data, *got);
    return ZAB_OK;
}

static int toy_write(void *connection, const void *data, size_t size, size_t *taken,
                     zab_reason *why)
{
    (void)why;
    toy_link *link = connection;
    toy_fault fault = link->self->fault;
    if (fault == TOY_BLOCKS) {
        pause();
    }
    if (link->awaits_receipt) {
        return ZAB_EBUSY;
    }
    link->awaits_receipt = link->self->awaits_receipts;
    *taken = zab_min(size, BODY_BYTES_MAX);
    send_record(link, DATA, data, *taken - (fault == TOY_LOSES_A_BYTE && *taken < size));
    *taken += fault == TOY_OVERSTATES;
    return ZAB_OK;
}

static bool toy_identity(void *connection, char id[ZAB_ID_MAX])
{
    const toy_link *link = connection;
    (void)snprintf(id, ZAB_ID_MAX, "%s",
                   link->self->fault == TOY_MISNAMES ? link->self->name : link->peer);
    return true;
}

static void toy_close(void *connection)
{
    toy_link *link = connection;
    link->self->open_connections--;
    free(link);
}

zab_wrapper toy_wrapper(toy *self)
{
    return (zab_wrapper){.size = sizeof(zab_wrapper),
                         .self = self,
                         .open = toy_open,
                         .handshake = toy_handshake,
                         .read = toy_read,
                         .write = toy_write,
                         .identity = toy_identity,
                         .close = toy_close,
                         .scheme = "toy"};
}
