/* A lock that is biased towards readers for as long as nobody writes.
 *
 * With an ordinary read-write lock every reader writes to one cache line, and two are slower than
 * one. Here a reader holds only the slot of its processor. A slot can be used while it is open, and
 * is opened under the main mutex. A writer takes that mutex, closes the open slots and waits for
 * their holders. So with no readers, writing costs no more than a mutex. */
#include "tree/replica/lock.h"

#include <sched.h>
#include <stdatomic.h>
#include <stddef.h>

void zab_lock_init(zab_lock *lock)
{
    *lock = (zab_lock){.mutex = PTHREAD_MUTEX_INITIALIZER};
    for (size_t i = 0; i < ZAB_LOCK_SLOTS; i++) {
        lock->slots[i] = (zab_lock_slot){.mutex = PTHREAD_MUTEX_INITIALIZER};
    }
}

void zab_lock_destroy(zab_lock *lock)
{
    for (size_t i = 0; i < ZAB_LOCK_SLOTS; i++) {
        pthread_mutex_destroy(&lock->slots[i].mutex);
    }
    pthread_mutex_destroy(&lock->mutex);
}

void zab_lock_take(zab_lock *lock)
{
    pthread_mutex_lock(&lock->mutex);
    for (; lock->open_slots != 0; lock->open_slots &= lock->open_slots - 1) {
        zab_lock_slot *slot = &lock->slots[__builtin_ctz(lock->open_slots)];
        atomic_store_explicit(&slot->open, false, memory_order_relaxed);
        pthread_mutex_lock(&slot->mutex);
        pthread_mutex_unlock(&slot->mutex);
    }
}

zab_lock_slot *zab_lock_take_shared(zab_lock *lock)
{
    /* Any slot is correct, so it does no harm if the thread moves or the call fails. */
    unsigned index = (unsigned)sched_getcpu() % ZAB_LOCK_SLOTS;
    zab_lock_slot *slot = &lock->slots[index];
    pthread_mutex_lock(&slot->mutex);
    if (atomic_load_explicit(&slot->open, memory_order_relaxed)) {
        return slot;
    }
    pthread_mutex_unlock(&slot->mutex);
    pthread_mutex_lock(&lock->mutex);
    pthread_mutex_lock(&slot->mutex);
    atomic_store_explicit(&slot->open, true, memory_order_relaxed);
    lock->open_slots |= 1U << index;
    pthread_mutex_unlock(&lock->mutex);
    return slot;
}

uint64_t zab_lock_count_reads(zab_lock *lock)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < ZAB_LOCK_SLOTS; i++) {
        pthread_mutex_lock(&lock->slots[i].mutex);
        sum += lock->slots[i].reads;
        pthread_mutex_unlock(&lock->slots[i].mutex);
    }
    return sum;
}
