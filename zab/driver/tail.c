/* The tail is an array of pointers in zxid order, searched by halving. A record leaves at the old
 * end only once it is durable, so whatever is not here can be read from storage. */
#include "zab/driver/tail.h"

static size_t end_of(const zab_tail *tail)
{
    return tail->writes.size / sizeof(void *);
}

static zab_write *write_at(const zab_tail *tail, size_t index)
{
    void *write;
    memcpy(&write, tail->writes.data + index * sizeof write, sizeof write);
    return write;
}

static void release(zab_tail *tail, zab_write *write)
{
    tail->bytes -= zab_window_cost(write->record.bytes);
    zab_free(tail->writes.env, write);
}

bool zab_tail_add(zab_tail *tail, zab_write *write)
{
    zab_put_raw(&tail->writes, &write, sizeof(void *));
    tail->bytes += zab_window_cost(write->record.bytes);
    return !tail->writes.failed;
}

const zab_record *zab_tail_after(const zab_tail *tail, zab_zxid zxid)
{
    size_t low = tail->first;
    size_t high = end_of(tail);
    while (low < high) {
        size_t middle = (low + high) / 2;
        const zab_record *record = &write_at(tail, middle)->record;
        if (record->previous == zxid) {
            return record;
        }
        if (record->previous < zxid) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return NULL;
}

void zab_tail_truncate(zab_tail *tail, zab_zxid last)
{
    while (end_of(tail) > tail->first && write_at(tail, end_of(tail) - 1)->record.zxid > last) {
        release(tail, write_at(tail, end_of(tail) - 1));
        tail->writes.size -= sizeof(void *);
    }
}

void zab_tail_trim(zab_tail *tail, const zab_limits *limits, zab_zxid durable,
                   zab_zxid needed_after)
{
    for (; tail->first < end_of(tail); tail->first++) {
        zab_write *write = write_at(tail, tail->first);
        uint64_t room =
            write->record.zxid > needed_after ? limits->tail_max_bytes : limits->tail_min_bytes;
        if (write->record.zxid > durable || tail->bytes <= room) {
            break;
        }
        release(tail, write);
    }
    if (tail->first > end_of(tail) / 2) {
        zab_buf_consume(&tail->writes, tail->first * sizeof(void *));
        tail->first = 0;
    }
}
