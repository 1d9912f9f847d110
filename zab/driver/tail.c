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

zab_write *zab_write_new(const zab_env *env, zab_bytes bytes)
{
    zab_write *write = zab_alloc(env, sizeof *write + bytes.size);
    if (write != NULL) {
        *write = (zab_write){.record.bytes = {write->data, bytes.size}};
        zab_buf copy = zab_buf_over(write->data, bytes.size);
        zab_put_raw(&copy, bytes.data, bytes.size);
    }
    return write;
}

bool zab_tail_add(zab_tail *tail, zab_write *write)
{
    size_t index = end_of(tail);
    if (zab_buf_extend(&tail->writes, sizeof(void *)) == NULL) {
        return false;
    }
    zab_write **writes = (void *)tail->writes.data;
    for (; index > tail->first && writes[index - 1]->record.zxid > write->record.zxid; index--) {
        writes[index] = writes[index - 1];
    }
    writes[index] = write;
    tail->bytes += zab_window_cost(write->record.bytes);
    return true;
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

void zab_tail_free(zab_tail *tail)
{
    zab_tail_truncate(tail, 0);
    zab_buf_free(&tail->writes);
}

void zab_tail_purge(zab_tail *tail, zab_zxid base)
{
    while (tail->first < end_of(tail) && write_at(tail, tail->first)->record.zxid <= base) {
        release(tail, write_at(tail, tail->first++));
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
