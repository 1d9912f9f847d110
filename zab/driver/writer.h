/* The writer, which makes the core's writes durable and tells it how fast the disk is. */
#ifndef ZAB_DRIVER_WRITER_H
#define ZAB_DRIVER_WRITER_H

#include "zab/driver/jobs.h"
#include "zab/driver/stopwatch.h"
#include "zab/driver/tail.h"

typedef struct zab_writer {
    zab_context *context;
    zab_jobs *jobs;
    zab_tail *tail;
    zab_stopwatch stopwatch;
    zab_list queue;  /* of zab_write */
    uint32_t pieces; /* of a snapshot from the leader, in the queue */
    bool lacks_room; /* the next write waits for a snapshot and a purge */
    zab_job job;
    uint32_t submitted; /* writes at the front of the queue that the job holds */
    zab_buf records;    /* those as an array, if they are records */
    uint64_t submitted_us;
    uint64_t idle_since_us;
    zab_zxid noted_commit; /* the commit point that went with the last append */
    bool unsealed;         /* the last append had records, and no empty one has followed it */
} zab_writer;

/* Call this before the tail is freed. */
void zab_writer_free(zab_writer *writer);
/* Takes note of the log that the core has been loaded with. */
void zab_writer_resume(zab_writer *writer);
/* Carries out ZAB_DO_WRITE, by queueing a copy of what is to be written. */
void zab_writer_add(zab_writer *writer, const zab_action *action);
/* Submits the next request, if none is out. Records and pieces may take `spare_bytes` of the disk.
 * Those that do not fit wait if `room_is_coming`, so that the snapshot which makes the room can be
 * finished.
 */
void zab_writer_pump(zab_writer *writer, uint64_t spare_bytes, bool room_is_coming);
/* With `check_disk`, gives an idle disk something to write. Returns when it next will. */
uint64_t zab_writer_check_disk(zab_writer *writer);
/* Steps the core if the disk's pace has changed. */
void zab_writer_report_pace(zab_writer *writer);
/* When the log is to be sealed, or the disk becomes overdue. */
uint64_t zab_writer_deadline(const zab_writer *writer);

#endif
