/* The replica's lock, which many threads can hold for reading without slowing each other. */
#ifndef TREE_REPLICA_LOCK_H
#define TREE_REPLICA_LOCK_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

enum { ZAB_LOCK_SLOTS = 16, ZAB_LOCK_SLOT_BYTES = 128 };

/* What the readers on one processor hold. No two share a cache line. */
typedef union zab_lock_slot {
    struct {
        pthread_mutex_t mutex;
        _Atomic bool open;
        uint64_t reads; /* for the holder to count in */
    };
    char padding[ZAB_LOCK_SLOT_BYTES];
} zab_lock_slot;

typedef struct zab_lock {
    pthread_mutex_t mutex;
    uint32_t open_slots; /* a bit for each */
    char padding[ZAB_LOCK_SLOT_BYTES];
    zab_lock_slot slots[ZAB_LOCK_SLOTS];
} zab_lock;

void zab_lock_init(zab_lock *lock);
void zab_lock_destroy(zab_lock *lock);

/* Keeps out every other thread. */
void zab_lock_take(zab_lock *lock);
/* Keeps out all but readers, for a caller that changes nothing. */
static inline void zab_lock_take_to_look(zab_lock *lock)
{
    pthread_mutex_lock(&lock->mutex);
}

/* After either of those. */
static inline void zab_lock_release(zab_lock *lock)
{
    pthread_mutex_unlock(&lock->mutex);
}

/* Keeps out those who change anything, until the slot is released. */
zab_lock_slot *zab_lock_take_shared(zab_lock *lock);
static inline void zab_lock_release_shared(zab_lock_slot *held)
{
    pthread_mutex_unlock(&held->mutex);
}

/* The sum of the slots' `reads`. */
uint64_t zab_lock_count_reads(zab_lock *lock);

#endif
