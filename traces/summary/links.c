#include "traces/summary/links.h"

#include "common/quantile.h"

#include <math.h>
#include <stdlib.h>

enum {
    MAX_OF_A_LINK = 4096,
    MAX_MESSAGES = 1 << 22,
    LEAST_SIZE_CLASS = 14, /* the time of smaller messages is latency */
    LEAST_MESSAGES = 6
};

/* Most messages wait behind others; the quickest show the link itself. */
static const double UNQUEUED = 0.1;

void links_init(struct links *links)
{
    *links = (struct links){.timed = TABLE_OF(struct timed_link)};
}

void links_free(struct links *links)
{
    for (size_t i = 0; i < table_count(&links->timed); i++)
        for (int end = 0; end < 2; end++)
            free(((struct timed_link *)table_value(&links->timed, i))->messages[end].items);
    table_free(&links->timed);
    free(links->speeds.items);
}

void links_add(struct links *links, const struct open_call *call, const struct trace_event *done)
{
    int end = call->op == TRACE_RECV;
    if ((call->op != TRACE_SEND && !end) || call->time_ns < 0 || done->time_ns < call->time_ns ||
        (call->link < 0 && call->peer < 0) || links->messages == MAX_MESSAGES)
        return;
    int64_t from = end ? call->peer : done->rank, to = end ? done->rank : call->peer;
    struct timed_link *link = call->link >= 0
                                  ? table_get(&links->timed, KEY(call->link), NULL)
                                  : table_get(&links->timed, KEY(from, to, call->rail), NULL);
    link->ranks[end] = done->rank;
    link->devices[end] = call->rail;
    if (link->messages[end].count == MAX_OF_A_LINK)
        return;
    links->messages++;
    *vector_push(&link->messages[end]) = (struct timed_message){
        call->id, (float)(done->time_ns - call->time_ns), (float)call->bytes};
}

static int by_posting(const void *left, const void *right)
{
    const struct timed_message *a = left, *b = right;
    return (a->id > b->id) - (a->id < b->id);
}

static void time_link(struct links *links, struct timed_link *link)
{
    size_t count = link->messages[link->messages[1].count < link->messages[0].count].count;
    if (count < LEAST_MESSAGES)
        return;
    for (int end = 0; end < 2; end++)
        qsort(link->messages[end].items, link->messages[end].count, sizeof(struct timed_message),
              by_posting);
    const struct timed_message *sends = link->messages[0].items,
                               *receives = link->messages[1].items;
    uint64_t classes = 0;
    for (size_t i = 0; i < count; i++)
        classes |=
            sends[i].bytes >= 1 << LEAST_SIZE_CLASS ? UINT64_C(1) << ilogbf(sends[i].bytes) : 0;
    double *paces = must_have(calloc(count, sizeof *paces));
    for (; classes; classes &= classes - 1) {
        struct link_speed speed = {link, .size_class = __builtin_ctzll(classes)};
        size_t found = 0;
        for (size_t i = 0; i < count; i++)
            if (sends[i].bytes >= 1 && ilogbf(sends[i].bytes) == speed.size_class) {
                paces[found++] =
                    fminf(sends[i].duration_ns, receives[i].duration_ns) / sends[i].bytes;
                speed.bytes += sends[i].bytes;
            }
        speed.ns_per_byte = quantile_of(paces, found, UNQUEUED);
        if (found >= LEAST_MESSAGES && speed.ns_per_byte > 0)
            *vector_push(&links->speeds) = speed;
    }
    free(paces);
}

void links_finish(struct links *links)
{
    for (size_t i = 0; i < table_count(&links->timed); i++)
        time_link(links, table_value(&links->timed, i));
}
