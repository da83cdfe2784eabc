#include "transports/rdma/balance.h"

#include "core/base/numbers.h"

#define KEPT_OF_OLD_SAMPLES 0.875
/* A rail that looks slow still gets work, or nothing would ever show that it has recovered. */
#define SLOWEST_SPEED 0.0625
#define LONG_WAIT (1024 * 1024)
#define ALIKE_SPEED 0.75
/* A backlog still counts stripes that have left and are not yet acknowledged. Acting on smaller
 * differences makes shares swing, and with them the measured speeds. */
#define WAIT_NOISE (256 * 1024)

struct contender {
    unsigned rail;
    double speed; /* as a fraction of the fastest */
    double wait;  /* until its backlog is done, in bytes at the fastest speed */
};

void balance_note_start(struct balance *balance, unsigned rail, uint64_t now)
{
    balance->rails[rail].busy_since = now;
}

void balance_note_done(struct balance *balance, unsigned rail, size_t size, uint64_t now)
{
    struct rail_speed *speed = &balance->rails[rail];
    speed->bytes = speed->bytes * KEPT_OF_OLD_SAMPLES + (double)size;
    speed->time = speed->time * KEPT_OF_OLD_SAMPLES + (double)(now - speed->busy_since);
    speed->busy_since = now;
}

static double measured_speed(const struct rail_speed *speed)
{
    return speed->time > 0 ? speed->bytes / speed->time : 0;
}

/* The usable rails, soonest free first. */
static unsigned line_up(const struct balance *balance, unsigned first, unsigned usable,
                        const size_t backlog[RAILS_MAX], struct contender line[RAILS_MAX])
{
    double speeds[RAILS_MAX], fastest = 0;
    for (unsigned rail = 0; rail < RAILS_MAX; rail++) {
        speeds[rail] = usable & 1U << rail ? measured_speed(&balance->rails[rail]) : 0;
        if (speeds[rail] > fastest)
            fastest = speeds[rail];
    }

    unsigned count = 0;
    for (unsigned i = 0; i < RAILS_MAX; i++) {
        unsigned rail = (first + i) % RAILS_MAX;
        if (!(usable & 1U << rail))
            continue;
        double speed = speeds[rail] > 0 ? speeds[rail] / fastest : 1;
        if (speed < SLOWEST_SPEED)
            speed = SLOWEST_SPEED;
        struct contender joining = {rail, speed, (double)backlog[rail] / speed};
        unsigned place = count++;
        for (; place > 0 && line[place - 1].wait > joining.wait; place--)
            line[place] = line[place - 1];
        line[place] = joining;
    }
    return count;
}

/* While every rail has that much to do anyway, smaller stripes would only cost more posts. But a
 * slow rail would hold a large one up. */
static size_t least_stripe(const struct rota *rota, const struct contender *line, size_t count)
{
    bool coarse = rota->coarsens && line[0].wait > LONG_WAIT;
    for (size_t i = 0; coarse && i < count; i++)
        coarse = line[i].speed > ALIKE_SPEED;
    return coarse ? (size_t)line[0].wait : rota->least;
}

void balance_divide(const struct balance *balance, struct rota *rota, size_t size, unsigned usable,
                    const size_t backlog[RAILS_MAX], size_t shares[RAILS_MAX])
{
    struct contender line[RAILS_MAX] = {0};
    size_t count = line_up(balance, rota->turn, usable, backlog, line);
    size_t most = smaller(count, size / least_stripe(rota, line, count));
    for (size_t i = 1; i < count && line[i].wait - line[0].wait < WAIT_NOISE; i++)
        line[i].wait = line[0].wait;

    /* Take rails in turn while the next would be free before those taken had finished. */
    double speed = line[0].speed, work = (double)size + line[0].wait * line[0].speed;
    unsigned taken = 1;
    for (; taken < most && line[taken].wait < work / speed; taken++) {
        speed += line[taken].speed;
        work += line[taken].wait * line[taken].speed;
    }

    rota->turn = line[taken - 1].rail + 1;
    size_t left = size;
    for (unsigned i = 1; i < taken; i++) {
        size_t share = smaller((size_t)((work / speed - line[i].wait) * line[i].speed), left);
        shares[line[i].rail] = share < rota->least / 8 ? 0 : share;
        left -= shares[line[i].rail];
    }
    shares[line[0].rail] = left;
}
