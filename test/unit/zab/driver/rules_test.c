/* The epoch in which an ensemble is founded on a seed. */
#include "test/unit/test.h"
#include "zab/driver/rules.h"

static const int64_t HOUR_MS = 3600000;
static const int64_t START_OF_2030_MS = 1893456000000;

TEST(whatever_the_clock_says_zxids_rise_and_fit_a_double)
{
    for (int64_t wall_ms = -START_OF_2030_MS; wall_ms < 9 * START_OF_2030_MS;
         wall_ms += 20000 * HOUR_MS) {
        uint32_t epoch = 5;
        for (int restores = 0; restores < 100; restores++) {
            uint32_t next = zab_choose_seed_epoch(epoch, wall_ms);
            ck_assert(next >= epoch + ZAB_SEED_EPOCH_STEP && next < ZAB_EXACT_EPOCHS);
            epoch = next;
        }
    }
}

TEST(the_clock_outruns_an_ensemble_with_an_election_in_every_hour)
{
    uint32_t first = zab_choose_seed_epoch(5, START_OF_2030_MS);
    for (uint32_t hours = 1; hours < 1000; hours++) {
        ck_assert_uint_gt(zab_choose_seed_epoch(5, START_OF_2030_MS + hours * HOUR_MS),
                          first + hours);
    }
}

TEST(a_history_that_is_beyond_a_double_keeps_the_quick_clock)
{
    uint32_t epoch = 47000000;
    uint32_t first = zab_choose_seed_epoch(epoch, START_OF_2030_MS);
    ck_assert_uint_gt(first, epoch);
    ck_assert_uint_eq(zab_choose_seed_epoch(epoch, START_OF_2030_MS + 60000), first + 30);
}
