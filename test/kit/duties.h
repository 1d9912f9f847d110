/* The duties that the checks name. Each quotes its header word for word. */
#ifndef TEST_KIT_DUTIES_H
#define TEST_KIT_DUTIES_H

/* <zab/transport.h> */
#define ZAB_DUTY_DIAL                                                                              \
    ("A transport keeps one two-way link to each peer and dials again by itself when one ends.")
#define ZAB_DUTY_EVENTS                                                                            \
    ("Events for one peer come as UP, any number of MESSAGE and PROGRESS, DOWN, and again.")
#define ZAB_DUTY_WHOLE                                                                             \
    ("Within one link, messages arrive whole, once and in order. Losing one ends the link.")
#define ZAB_DUTY_ONE_LINK                                                                          \
    ("A message belongs to one link. It is never delivered on a later one, and one sent before "   \
     "the library has taken a link's UP event, or after the link ended, is dropped.")
#define ZAB_DUTY_IDENTITY ("A peer is who it claims to be.")
#define ZAB_DUTY_NEVER_BLOCK ("No function blocks.")
#define ZAB_DUTY_WAKE_FOR_EVENT                                                                    \
    ("When an event is waiting, the transport has `process` called, if need be through "           \
     "its waker.")
#define ZAB_DUTY_LEND ("must stay valid until the next call of `next` or `close`")
#define ZAB_DUTY_SET_PEERS                                                                         \
    ("Names the peers to keep links with, without this member; ends the links to all others.")
#define ZAB_DUTY_SEND ("Copies the parts, joined, as one message.")
#define ZAB_DUTY_RESET                                                                             \
    ("Ends the link whose UP the library took last, if it still stands. Its DOWN follows.")

/* <zab/storage.h> */
#define ZAB_DUTY_DURABLE ("A request completes only once its effect would survive a power loss.")
#define ZAB_DUTY_ORDER ("Requests take effect and complete in the order submitted.")
#define ZAB_DUTY_BARRIER ("Nothing passes an INSTALL or a CLEAR, and they pass nothing.")
#define ZAB_DUTY_FAITHFUL                                                                          \
    ("It never returns bytes other than those it was given, and never hides a loss.")
#define ZAB_DUTY_STAY_FAILED ("After one request fails, all later ones fail without effect.")
#define ZAB_DUTY_ONLY_LOAD_BLOCKS ("Only `load` and `close` block.")
#define ZAB_DUTY_WAKE_FOR_COMPLETION                                                               \
    ("When a completion is waiting, the storage has `process` called, if need be through "         \
     "its waker.")
#define ZAB_DUTY_SINK                                                                              \
    ("`take` copies what it needs, and returns ZAB_OK for more, ZAB_EBUSY for \"taken, and that "  \
     "is enough\", or an error to fail with.")
#define ZAB_DUTY_LOAD                                                                              \
    ("Gives `head` the first piece of the newest snapshot, if there is one. Then gives `log` "     \
     "every record, in order")
#define ZAB_DUTY_STATE ("Replaces the state with `bytes`, atomically.")
#define ZAB_DUTY_APPEND ("Appends `records` and notes `zxid` as committed")
#define ZAB_DUTY_STORED_BYTES ("Sets `stored_bytes`.")
#define ZAB_DUTY_TRUNCATE                                                                          \
    ("Removes the records after `zxid`, which is a record or the first record's `previous`.")
#define ZAB_DUTY_READ                                                                              \
    ("Gives `sink` the records after `zxid`, in order, until it has enough or the log ends.")
#define ZAB_DUTY_SNAPSHOT_WRITE                                                                    \
    ("Adds `bytes`, which may be empty, as the next piece of the snapshot at `zxid`. With "        \
     "`first` it drops any unfinished snapshot and begins a new one.")
#define ZAB_DUTY_SNAPSHOT_SAVE ("Makes the snapshot just written the newest, atomically.")
#define ZAB_DUTY_SNAPSHOT_INSTALL                                                                  \
    ("Replaces the log and all snapshots with the snapshot just written, atomically.")
#define ZAB_DUTY_SNAPSHOT_READ                                                                     \
    ("Gives `sink` one piece of the snapshot at `zxid`, as a record with only `bytes` set. "       \
     "`cursor` is 0 for the first piece; the storage sets it for the next, and sets `last`.")
#define ZAB_DUTY_PURGE ("May drop the snapshots before `zxid` and the records up to it.")
#define ZAB_DUTY_CLEAR ("Removes the log and all snapshots, atomically, and keeps the state.")
#define ZAB_DUTY_RESERVE ("Measures the room.")
#define ZAB_DUTY_LAST ("the end of the log, whether or not that record is intact")
#define ZAB_DUTY_HOLES                                                                             \
    ("A lost record is a hole between the snapshot or a record and the next one's "                \
     "`previous`, or before `last`, and the log takes requests as ever.")
#define ZAB_DUTY_WHY ("With `end_lost` or `worn`, `why` names the first damage.")
#define ZAB_DUTY_END_LOST ("Every `load` says so, until a TRUNCATE, INSTALL or CLEAR.")
#define ZAB_DUTY_WORN                                                                              \
    ("If not 0, damage remains until a snapshot at this zxid or later is saved and purged to.")
#define ZAB_DUTY_READ_TO_DAMAGE                                                                    \
    ("It stops before damage, and fails only if it cannot give the first record.")
#define ZAB_DUTY_GO_ON                                                                             \
    ("a read or save that meets damage fails with ZAB_ECORRUPT, and later requests go on.")

/* <zab/wrapper.h> */
#define ZAB_DUTY_TRUST                                                                             \
    ("The handshake ends well only with another side that is to be trusted, and that is `host`.")
#define ZAB_DUTY_BYTES                                                                             \
    ("Bytes arrive whole, once and in order, however the raw bytes are cut up on their way.")
#define ZAB_DUTY_BUSY                                                                              \
    ("It returns ZAB_EBUSY only when it has used all raw input, and can do no more without more.")
#define ZAB_DUTY_SECRET ("The raw bytes do not show what was written.")
#define ZAB_DUTY_INTACT ("Raw bytes that were altered or repeated are never read as data.")
#define ZAB_DUTY_CAUSE ("A failure comes with its cause in `why`.")
#define ZAB_DUTY_WRAPPER_BLOCKS ("No function of a wrapper blocks.")
#define ZAB_DUTY_PROVED                                                                            \
    ("Writes who the other side has proved to be, or returns false if it is nobody.")

#endif
