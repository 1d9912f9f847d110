/* The driver: carries out the core's actions on the vtables, and runs the host's machine.
 *
 *   open.c     options, loading and closing       writer.c   ordered writes, group commit
 *   process.c  one turn; the core's actions       tail.c     the newest records, in memory
 *   outbox.c   proposals and barriers             replay.c   reading history from tail or storage
 *   status.c   roles, reasons and halting         feed.c     history to followers
 *   saver.c    snapshots and purging              apply.c    history to the machine
 *   members.c  membership, and its changes       backup.c   a snapshot to the host
 *   metrics.c  counters and histograms            stopwatch.c  how fast the disk is
 *   notes.c    unlogged messages                  channel.c  checksums and pacing on a link
 *
 * Only `shared` is touched by other threads. */
#ifndef ZAB_DRIVER_DRIVER_H
#define ZAB_DRIVER_DRIVER_H

#include "zab/base/list.h"
#include "zab/driver/channel.h"
#include "zab/driver/format.h"
#include "zab/driver/stopwatch.h"

#include <pthread.h>
#include <zab/backup.h>
#include <zab/metrics.h>

/* Sizes that trade memory or latency for speed. The simulator shrinks them, to reach what happens
 * at each. */
typedef struct zab_limits {
    uint32_t batch_count;    /* proposals in a record */
    uint32_t turn_entries;   /* applied in one turn */
    uint32_t open_count;     /* proposals, and barriers */
    uint32_t append_bytes;   /* in one flush */
    uint32_t read_bytes;     /* in one read of the log */
    uint32_t window_bytes;   /* that a follower may have received and not yet stored */
    uint32_t tail_min_bytes; /* kept though nobody needs them, for a follower that reconnects */
    uint32_t tail_max_bytes;
    uint32_t link_window_min_bytes; /* of bulk data on its way, however thin the link */
} zab_limits;

/* A storage request, and what to do when it succeeds. */
typedef struct zab_job {
    zab_storage_request request;
    bool busy;
    void (*done)(zab_broadcast *broadcast, struct zab_job *job);
} zab_job;

/* One of the core's writes. A record's is also in the tail, which owns it. */
typedef struct zab_write {
    zab_link link;
    zab_storage_op op;
    zab_receipt receipt;
    zab_record record; /* its bytes are `data` */
    bool first;
    uint8_t data[];
} zab_write;

typedef struct zab_writer {
    zab_job job;
    zab_list queue;
    uint32_t submitted; /* writes at the front of the queue that the job holds */
    uint32_t pieces;    /* of a snapshot from the leader, in the queue */
    zab_buf records;
    zab_zxid noted_commit;
    bool unsealed;
    uint64_t idle_since_us;
    uint64_t submitted_us;
} zab_writer;

typedef struct zab_tail {
    zab_buf writes; /* pointers, in zxid order, from index `first` on */
    size_t first;
    uint64_t bytes;
} zab_tail;

/* A place in the history: inside the snapshot at `position`, or after the record at `position`. */
typedef struct zab_replay {
    zab_job job;
    zab_zxid position;
    bool in_snapshot;
    uint64_t pieces; /* taken so far */
    uint64_t cursor; /* the storage's, for the next piece */
    bool stale;      /* it was moved while the job was out */
    zab_zxid fetch_limit;
    size_t fetch_bytes;
    zab_buf fetched;
    size_t taken;
} zab_replay;

/* The batch whose entries the machine is being given. */
typedef struct zab_applying {
    zab_zxid zxid; /* of its record; 0 between records */
    zab_batch batch;
    uint32_t done;              /* entries */
    struct zab_open_batch *own; /* if this member proposed it */
    zab_buf rest;               /* its payloads, once it has outlasted a turn */
} zab_applying;

typedef struct zab_feed {
    zab_replay replay;
    bool active;
    uint64_t sent_bytes;
    /* The last snapshot begun, until the follower has it: so that a new link can go on with it. */
    struct {
        uint64_t number; /* 0 for none */
        zab_zxid zxid;
        zab_buf cursors; /* of each piece that was sent, and of the next */
    } transfer;
    char address[ZAB_ADDRESS_MAX]; /* the peer's last, for when it is a leader in no configuration
                                      here */
} zab_feed;

typedef struct zab_backup {
    enum {
        ZAB_BACKUP_IDLE,
        ZAB_BACKUP_CATCHING_UP,
        ZAB_BACKUP_SAVING,
        ZAB_BACKUP_READING,
        ZAB_BACKUP_READ
    } stage;
    zab_zxid zxid; /* that the snapshot must reach */
    zab_replay replay;
    zab_buf bytes;
    uint32_t crc;
    uint64_t drop_due_us;
} zab_backup;

enum { ZAB_SNAPSHOTS_PINNED = 4 };

typedef struct zab_saver {
    zab_job head_job; /* for the driver's own piece, which comes first */
    zab_buf head;
    zab_job job;
    zab_buf piece;
    enum { ZAB_SAVER_IDLE, ZAB_SAVER_PIECES, ZAB_SAVER_COMMIT, ZAB_SAVER_PURGE } stage;
    zab_zxid zxid;
    uint64_t bytes;
    bool abandoned; /* a snapshot from the leader took its place in storage */
    uint64_t log_bytes;
    uint64_t received_bytes;
    uint64_t newest_bytes;
    zab_zxid saved[ZAB_SNAPSHOTS_PINNED]; /* newest first */
} zab_saver;

/* The driving thread's half of what the host submitted. */
typedef struct zab_outbox {
    zab_origin origin; /* with the sequence of the last batch sealed */
    bool was_accepted; /* a batch of this run has been applied */
    zab_list batches;  /* sealed and not yet applied */
    zab_link *unsent;
    zab_list barriers;
    zab_link *unconfirmed;
    bool asking;
    uint64_t after_note; /* as last collected */
    uint64_t answered;   /* the last barrier that the leader confirmed */
} zab_outbox;

/* The leader's notes to members, each as the member's id and the bytes. */
typedef struct zab_notes {
    zab_buf waiting;  /* for the next quorum round */
    zab_buf in_round; /* empty if no round is open */
    bool confirmed;   /* that round has passed */
} zab_notes;

/* This member's request for a change of members or leader. */
typedef struct zab_change_request {
    uint64_t number; /* 0 if there is none */
    zab_change_done_fn *done;
    void *arg;
    zab_buf config; /* empty for a hand-over */
    uint32_t successor;
    uint32_t sent_epoch;    /* in which it was last sent, or 0 */
    uint64_t hope_until_us; /* until when a member that is not in reach may be on its way */
    uint64_t retry_us;
} zab_change_request;

/* Enough to put the reason for looking into words later, on any thread. */
typedef struct zab_wait {
    enum {
        ZAB_WAIT_NOTHING,
        ZAB_WAIT_QUORUM,
        ZAB_WAIT_FOUNDERS,
        ZAB_WAIT_REPAIR,
        ZAB_WAIT_DISK,
        ZAB_WAIT_SYNC,
        ZAB_WAIT_ELECTION,
        ZAB_WAIT_ADMISSION
    } kind;
    uint32_t missing[ZAB_SETS * ZAB_VOTERS_MAX]; /* voters' ids, then zeros */
} zab_wait;

typedef struct zab_summary {
    zab_role role;
    uint32_t leader;
    uint32_t epoch;
    bool recovering;
    bool votes;
    uint64_t lag;
    uint32_t quorum_write_ms;
    uint32_t voters;
    uint32_t observers;
    uint32_t followers;
    uint32_t synced[2]; /* observers, voters */
    zab_zxid applied;
    zab_zxid committed;
    zab_zxid logged;
    zab_wait wait;
} zab_summary;

struct zab_broadcast {
    zab_env env;
    zab_broadcast_options options; /* its pointers to the host's structs are not kept */
    zab_transport transport;
    zab_storage storage;
    zab_machine machine;
    zab_member *listed; /* the host's, which core.listed points into */
    zab_limits limits;
    zab_reason damage;

    zab_core core;
    uint64_t now_us;
    bool again; /* work is left for the next turn */
    bool unflushed;
    bool wound_down;
    int error;
    zab_reason why;

    uint32_t awaited_jobs; /* with storage, but for the saver's, which nobody waits for */
    uint64_t storage_progress_us;
    zab_stopwatch stopwatch;
    zab_writer writer;
    zab_tail tail;
    zab_feed *feeds;       /* in the order of core.peers */
    zab_channel *channels; /* likewise */
    uint64_t transfers;    /* begun in this run */
    zab_saver saver;
    zab_outbox outbox;
    zab_notes notes;
    zab_backup backup;
    zab_change_request change_request;
    bool change_request_due; /* to be sent */

    zab_replay applier;
    zab_applying applying;
    zab_zxid applied;
    zab_origins origins;

    bool announced;
    zab_summary summary;
    zab_wait wait; /* as at the end of the last turn */
    uint64_t wait_log_due_us;
    zab_metrics metrics;   /* its totals */
    uint32_t served_epoch; /* the last */

    struct {
        pthread_mutex_t lock;
        _Atomic pthread_t driver; /* read without the lock */
        bool processing;
        bool woken;
        bool submitted;
        bool closed;
        zab_list batches;
        size_t open_bytes;
        size_t open_count;
        zab_list barriers;
        size_t barrier_count;
        uint64_t barrier_number;
        zab_buf notes;
        uint64_t note_bytes; /* sent since `note_period_us` began */
        uint64_t note_period_us;
        uint64_t after_note; /* the number of the first barrier after the last note */
        zab_summary summary;
        zab_metrics metrics;
        zab_buf config;                    /* as applied */
        zab_change_request change_request; /* until the driving thread takes it */
        bool asks_for_change;              /* until it is done */
        bool backing_up;
        bool backup_first;
        zab_backup_fn *_Atomic backup_take; /* while a call is open */
        void *backup_arg;
        _Atomic uint64_t current_until_us; /* read without the lock */
        _Atomic bool ending_lease;
    } shared;
};

/* process.c */
/* Makes the caller the driving thread. False from a callback. */
bool zab_driver_enter(zab_broadcast *broadcast);
void zab_driver_step(zab_broadcast *broadcast, const zab_input *input);
/* Steps the core with a message of this member's own, which is meant for the leader. */
void zab_driver_tell_leader(zab_broadcast *broadcast, zab_input input);
void zab_driver_act(zab_broadcast *broadcast);
void zab_driver_submit(zab_broadcast *broadcast, zab_job *job);

/* When a loop that starts now, and may run the host's code, must stop for this turn. */
uint64_t zab_driver_slice_end_us(const zab_broadcast *broadcast);

/* status.c. Halting only notes the cause; the turn then winds down. */
ZAB_PRINTF(3, 4) void zab_driver_halt(zab_broadcast *broadcast, int error, const char *format, ...);
void zab_driver_out_of_memory(zab_broadcast *broadcast);
/* Tells the host if the role changed. */
void zab_status_update(zab_broadcast *broadcast);
/* Before anything is sent that depends on it: tells readers whether the lease covers them. */
void zab_status_share_lease(zab_broadcast *broadcast);
/* At the end of a turn. Returns when it next has something to log. */
uint64_t zab_status_publish(zab_broadcast *broadcast);

static inline bool zab_driver_has_leader(const zab_broadcast *broadcast)
{
    return broadcast->summary.leader != 0 && broadcast->error == ZAB_OK;
}

/* metrics.c */
void zab_histogram_add(zab_histogram *histogram, uint64_t duration_us, uint32_t count);
/* With the lock. */
void zab_metrics_share(zab_broadcast *broadcast);

/* members.c */
int zab_members_check(const zab_member *members, size_t count, zab_reason *why);
/* With the lock, or on the driving thread. */
bool zab_members_have(const zab_broadcast *broadcast, uint32_t id);
/* Fails if the host's list would let a minority of the voters found anew. */
int zab_members_check_list(const zab_core *core, zab_reason *why);
/* `core` may be NULL; then the host's list moves no founder. */
void zab_members_describe(const zab_core *core, const zab_config *config,
                          zab_membership *membership);
int zab_members_relink(zab_broadcast *broadcast);
/* Takes over the configuration in force at `zxid`, that of a record or snapshot just applied. */
void zab_members_apply(zab_broadcast *broadcast, zab_zxid zxid, bool restored);
void zab_change_request_pump(zab_broadcast *broadcast);
void zab_change_request_refuse(zab_broadcast *broadcast, const zab_change_head *refusal);
void zab_change_request_close(zab_broadcast *broadcast);

/* backup.c */
void zab_backup_pump(zab_broadcast *broadcast);
/* The snapshot that it reads is being replaced, or the replica is closing. */
void zab_backup_drop(zab_broadcast *broadcast);
void zab_backup_close(zab_broadcast *broadcast);

/* writer.c */
void zab_writer_add(zab_broadcast *broadcast, const zab_action *action);
void zab_writer_pump(zab_broadcast *broadcast);
uint64_t zab_writer_deadline(const zab_broadcast *broadcast);
void zab_writer_free(zab_broadcast *broadcast);

/* tail.c */
bool zab_tail_add(zab_tail *tail, zab_write *write);
const zab_record *zab_tail_after(const zab_tail *tail, zab_zxid zxid);
void zab_tail_truncate(zab_tail *tail, zab_zxid last);
/* Drops durable records that are at or before `needed_after`, or that do not fit. */
void zab_tail_trim(zab_tail *tail, const zab_limits *limits, zab_zxid durable,
                   zab_zxid needed_after);

/* replay.c. What they give is lent until the next call. False means "not yet".
 * `limit` is a record that will stay in the log. */
void zab_replay_seek(zab_replay *replay, zab_zxid position, bool in_snapshot);
bool zab_replay_piece(zab_broadcast *broadcast, zab_replay *replay, zab_piece *piece);
bool zab_replay_record(zab_broadcast *broadcast, zab_replay *replay, zab_zxid limit,
                       zab_record *record);

/* feed.c */
void zab_feed_start(zab_broadcast *broadcast, const zab_action *action);
void zab_feed_stop(zab_broadcast *broadcast, const zab_peer *peer);
void zab_feed_pump(zab_broadcast *broadcast);
/* The lowest position from which a feed still reads, or UINT64_MAX. */
zab_zxid zab_feed_floor(const zab_broadcast *broadcast);
/* Forgets the transfers of snapshots before `zxid`. Returns the lowest left, or UINT64_MAX. */
zab_zxid zab_feed_forget_transfers(zab_broadcast *broadcast, zab_zxid zxid);

/* apply.c */
void zab_apply_pump(zab_broadcast *broadcast);
/* Ends the open batch, if any. Its proposals that were not applied complete with `error`. */
void zab_apply_end_batch(zab_broadcast *broadcast, int error);

/* saver.c */
void zab_saver_pump(zab_broadcast *broadcast);
/* A snapshot is coming from the leader, and takes the place of all others once it is whole. */
void zab_saver_note_piece(zab_saver *saver, const zab_message *piece);

/* notes.c */
/* With the lock. Errors as for zab_broadcast_send. */
int zab_notes_add(zab_broadcast *broadcast, uint32_t to, zab_bytes payload);
/* `added` is what `shared.notes` held. */
void zab_notes_pump(zab_broadcast *broadcast, zab_bytes added);
/* After a change of role, since a later round says nothing of an earlier term of office. */
void zab_notes_drop(zab_notes *notes);

/* outbox.c */
typedef struct zab_waiter {
    zab_broadcast_done_fn *done;
    void *arg;
} zab_waiter;

typedef struct zab_open_batch {
    zab_link link;
    zab_batch head;
    zab_buf bytes;
    zab_buf waiters;
    size_t payload_bytes;
    uint64_t begun_us;
    bool sent;
} zab_open_batch;

void zab_outbox_pump(zab_broadcast *broadcast);
/* After a change of leader or link: what is open must be sent again. */
void zab_outbox_rewind(zab_broadcast *broadcast);
/* Removes the oldest open batch if it is at or before `origin`; else NULL. */
zab_open_batch *zab_outbox_take(zab_broadcast *broadcast, const zab_origin *origin);
/* These two take NULL for a batch from elsewhere. */
zab_waiter zab_outbox_waiter(const zab_open_batch *batch, uint32_t index);
/* The proposals before index `first` were applied. Completes the rest with `error`, and frees the
 * batch. */
void zab_outbox_finish(zab_broadcast *broadcast, zab_open_batch *batch, uint32_t first, int error);
void zab_outbox_confirm(zab_broadcast *broadcast, uint64_t number, zab_zxid zxid);
void zab_outbox_pass_barriers(zab_broadcast *broadcast);
/* Completes everything and refuses more. */
void zab_outbox_close(zab_broadcast *broadcast);

#endif
