/* Writes down what callbacks are told, for another thread to check. */
#include "test/unit/tree/session/diary.h"

#include <stdio.h>
#include <time.h>

static void note(test_diary *diary, const char *word, const char *detail, size_t detail_size)
{
    pthread_mutex_lock(&diary->lock);
    size_t used = strlen(diary->text);
    (void)snprintf(diary->text + used, sizeof diary->text - used, "%s%s%.*s; ", word,
                   detail_size > 0 ? " " : "", (int)detail_size, detail_size > 0 ? detail : "");
    pthread_mutex_unlock(&diary->lock);
}

void test_note_event(void *diary, const zab_event *event)
{
    static const char *const names[] = {[ZAB_EVENT_CREATED] = "created",
                                        [ZAB_EVENT_DELETED] = "deleted",
                                        [ZAB_EVENT_CHANGED] = "changed",
                                        [ZAB_EVENT_CHILDREN] = "children",
                                        [ZAB_EVENT_GAP] = "gap",
                                        [ZAB_EVENT_CONNECTED] = "connected",
                                        [ZAB_EVENT_IN_DOUBT] = "in-doubt",
                                        [ZAB_EVENT_EXPIRED] = "expired",
                                        [ZAB_EVENT_CLOSED] = "closed",
                                        [ZAB_EVENT_TIMER] = "timer",
                                        [ZAB_EVENT_COMPACTED] = "compacted",
                                        [ZAB_EVENT_REPLACED] = "replaced"};
    if (event->type == ZAB_EVENT_RENEWED) {
        ((test_diary *)diary)->renewals++;
    } else {
        note(diary, names[event->type], event->path, event->path != NULL ? strlen(event->path) : 0);
    }
}

void test_note_result(void *diary, const zab_result *result)
{
    note(diary, zab_error_name(result->error), result->data, result->size);
}

size_t test_diary_size(test_diary *diary)
{
    pthread_mutex_lock(&diary->lock);
    size_t size = strlen(diary->text);
    pthread_mutex_unlock(&diary->lock);
    return size;
}

void test_diary_check(test_diary *diary, const char *expected, int line)
{
    pthread_mutex_lock(&diary->lock);
    ck_assert_msg(strcmp(diary->text, expected) == 0, "line %d: \"%s\" instead of \"%s\"", line,
                  diary->text, expected);
    diary->text[0] = '\0';
    pthread_mutex_unlock(&diary->lock);
}

void test_nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}
