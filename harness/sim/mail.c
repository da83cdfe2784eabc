#include "harness/sim/mail.h"

#include "sim/engine/lookahead.h"
#include "sim/engine/thread.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

struct simulated_letter {
    struct simulated_letter *next;
    size_t size;
    char bytes[];
};

/* A ring, held by its newest letter: a million of these must stay small. */
struct box {
    struct simulated_letter *newest;
};

static struct box **boxes_by_rank;
static bool *is_looking; /* for each rank: its last try found nothing */

void mail_start(void)
{
    boxes_by_rank = sim_alloc(sim_config()->ranks * sizeof *boxes_by_rank);
    is_looking = sim_alloc(sim_config()->ranks * sizeof *is_looking);
}

static struct box *box_of(int from, int to, int channel)
{
    if (!boxes_by_rank[to])
        boxes_by_rank[to] = sim_alloc(sim_config()->ranks * WORLD_CHANNELS * sizeof(struct box));
    return &boxes_by_rank[to][from * WORLD_CHANNELS + channel];
}

void mail_send(int to, int channel, const void *data, size_t size)
{
    sim_await_order();
    struct box *box = box_of(sim_rank(), to, channel);
    struct simulated_letter *letter = sim_resize(NULL, sizeof *letter + size);
    *letter = (struct simulated_letter){box->newest ? box->newest->next : letter, size};
    if (size)
        memcpy(letter->bytes, data, size);
    if (box->newest)
        box->newest->next = letter;
    box->newest = letter;
    thread_notify(process_of(to), box, INT_MAX);
    /* A rank that is not looking for mail may be ahead, and must not feel it. */
    if (is_looking[to] || !lookahead_is_on())
        sim_wake(to);
    sim_release_order();
}

static void set_looking(bool looks)
{
    if (looks != is_looking[sim_rank()])
        looks ? sim_hold_order() : sim_release_order();
    is_looking[sim_rank()] = looks;
}

static ssize_t take(int from, int channel, void *data, size_t capacity, bool wait)
{
    struct box *box = box_of(from, sim_rank(), channel);
    while (!box->newest) {
        if (process_of(from)->ended)
            return RANK_PEER_GONE;
        if (wait) {
            thread_wait(box, NULL, SIM_FOREVER);
            continue;
        }
        set_looking(true);
        sim_idle();
        return RANK_NOTHING_YET;
    }
    struct simulated_letter *oldest = box->newest->next;
    box->newest->next = oldest->next;
    if (oldest == box->newest)
        box->newest = NULL;
    size_t size = oldest->size;
    if (size && capacity)
        memcpy(data, oldest->bytes, size < capacity ? size : capacity);
    free(oldest);
    return (ssize_t)size;
}

ssize_t mail_receive(int from, int channel, void *data, size_t capacity, bool wait)
{
    sim_await_order();
    ssize_t size = take(from, channel, data, capacity, wait);
    set_looking(size == RANK_NOTHING_YET);
    sim_release_order();
    return size;
}

void mail_rank_ended(int rank)
{
    for (int to = 0; to < sim_config()->ranks; to++)
        for (int channel = 0; channel < WORLD_CHANNELS && boxes_by_rank[to]; channel++)
            thread_notify(process_of(to), box_of(rank, to, channel), INT_MAX);
}
