#include "common/unit/unit.h"
#include "core/base/clock.h"
#include "core/base/fair_lock.h"

static struct fair_lock lock = FAIR_LOCK_INITIALIZER;
static int turns;

static void *take_a_turn(void *unused)
{
    fair_lock_take(&lock);
    turns++;
    fair_lock_release(&lock);
    return unused;
}

static void a_long_waiter_goes_before_a_thread_that_polls(void)
{
    for (int round = 1; round <= 10; round++) {
        pthread_t waiter;
        fair_lock_take(&lock);
        CU_ASSERT_FATAL(pthread_create(&waiter, NULL, take_a_turn, NULL) == 0);
        for (uint64_t end = clock_now() + 30 * SECOND; !lock.promised && clock_now() < end;)
            clock_sleep(MILLISECOND);
        fair_lock_release(&lock);
        fair_lock_take(&lock);
        CU_ASSERT_EQUAL(turns, round);
        fair_lock_release(&lock);
        pthread_join(waiter, NULL);
    }
}

UNIT_TESTS(UNIT(a_long_waiter_goes_before_a_thread_that_polls));
