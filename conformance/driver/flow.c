#include "conformance/driver/flow.h"

#include "conformance/driver/verify.h"

#include <assert.h>
#include <sys/param.h>

struct flow *flow_new(struct driven_link *link, size_t capacity)
{
    struct flow *flow = link_alloc(link, sizeof *flow);
    flow->link = link;
    flow->model.capacity = capacity;
    flow->model.buffers = link_alloc(link, capacity * sizeof *flow->model.buffers);
    flow->model.sends = link_alloc(link, capacity * sizeof *flow->model.sends);
    for (int lane = 0; lane < MODEL_LANES; lane++)
        flow->tags[lane] = lane;
    flow->send_window = flow->receive_window = NCCL_STEPS;
    flow->send_limit = SIZE_MAX;
    return flow;
}

static void offer(struct flow *flow, struct model_buffer buffer)
{
    __attribute__((unused)) bool legal = model_offer(&flow->model, buffer);
    assert(legal);
}

void flow_offer(struct flow *flow, int lane, size_t room)
{
    offer(flow, (struct model_buffer){.lane = lane, .room = room, .opens_receive = true});
}

void flow_join(struct flow *flow, int lane, size_t room)
{
    offer(flow, (struct model_buffer){.lane = lane, .room = room});
}

void flow_send(struct flow *flow, int lane, size_t size)
{
    __attribute__((unused)) bool legal = model_send(&flow->model, lane, size);
    assert(legal);
}

void flow_add(struct flow *flow, size_t size, size_t room)
{
    flow_offer(flow, 0, room);
    flow_send(flow, 0, size);
}

void flow_make_late(struct flow *flow)
{
    struct model_buffer *buffer = &flow->model.buffers[flow->model.buffer_count - 1];
    while (!buffer->opens_receive)
        buffer--;
    buffer->late = true;
}

static size_t next_send(const struct model *model, int lane, size_t from)
{
    while (from < model->send_count && model->sends[from].lane != lane)
        from++;
    return from;
}

static void measure(struct flow *flow)
{
    size_t largest = 0, width = 0;
    for (size_t i = 0; i < flow->model.buffer_count; i++) {
        const struct model_buffer *buffer = &flow->model.buffers[i];
        largest = MAX(largest, buffer->room);
        width = buffer->opens_receive ? 1 : width + 1;
        flow->width = MAX(flow->width, width);
    }
    flow->stride = roundup(largest, FENCE) + 3 * FENCE;
}

static void start_senders(struct flow *flow, uint64_t now)
{
    struct end *end = &flow->link->send;
    for (int lane = 0; lane < MODEL_LANES; lane++) {
        size_t first = next_send(&flow->model, lane, 0);
        if (first == flow->model.send_count)
            continue;
        flow->senders[flow->sender_count++] = (struct queue){
            .end = end,
            .region = region_new(end, flow->send_memory, flow->send_window * flow->stride),
            .slots = link_alloc(flow->link, flow->send_window * sizeof(struct case_transfer)),
            .lane = lane,
            .next = first,
            .resume_ns = flow->send_delay ? now + flow->send_delay : 0,
        };
    }
}

static void start_receiver(struct flow *flow, uint64_t now)
{
    struct end *end = &flow->link->receive;
    size_t bytes = flow->receive_window * flow->width * flow->stride;
    flow->receiver = (struct queue){
        .end = end,
        .region = region_new(end, flow->receive_memory, bytes),
        .slots = link_alloc(flow->link, flow->receive_window * sizeof(struct case_transfer)),
        .resume_ns = flow->receive_delay ? now + flow->receive_delay : 0,
    };
}

void flow_start(struct flow *flow)
{
    if (flow->started)
        return;
    struct driven_link *link = flow->link;
    struct rank *rank = link->driver->rank;
    assert(flow->model.send_count == flow->model.buffer_count);
    flow->started = true;
    flow->first_number = link_end(link)->next_number;
    link->send.next_number = link->receive.next_number =
        flow->first_number + flow->model.send_count;
    flow->random = random_seeded(rank_seed(rank), random_mix(link->id, link->driver->index));
    measure(flow);
    if (link->send.comm)
        start_senders(flow, rank_now_ns(rank));
    if (link->receive.comm && flow->model.buffer_count)
        start_receiver(flow, rank_now_ns(rank));
}

static uint64_t window_of(const struct flow *flow, const struct queue *queue)
{
    return queue->end->sends ? flow->send_window : flow->receive_window;
}

static struct case_transfer *slot_of(const struct flow *flow, const struct queue *queue,
                                     uint64_t index)
{
    return &queue->slots[index % window_of(flow, queue)];
}

static struct part place(struct flow *flow, struct queue *queue, size_t position, size_t send)
{
    const struct model_send *message = &flow->model.sends[send];
    size_t skew = flow->unaligned ? random_mix(send, queue->end->sends) % FENCE : 0;
    return (struct part){
        .region = queue->region,
        .offset = position * flow->stride + FENCE + skew,
        .size = message->size,
        .room = message->size,
        .tag = flow->tags[message->lane],
        .number = flow->first_number + send,
    };
}

static void load_send(struct flow *flow, struct queue *queue, struct case_transfer *slot)
{
    *slot = (struct case_transfer){.end = queue->end, .count = 1};
    slot->parts[0] = place(flow, queue, slot - queue->slots, queue->next);
}

static void load_receive(struct flow *flow, struct queue *queue, struct case_transfer *slot)
{
    if (slot->state == TRANSFER_DONE)
        verify_left_alone(slot);
    *slot = (struct case_transfer){.end = queue->end, .unchecked = flow->unchecked};
    const struct model_buffer *buffer = &flow->model.buffers[queue->next];
    const struct model_buffer *last = &flow->model.buffers[flow->model.buffer_count];
    do {
        struct part *part = &slot->parts[slot->count];
        *part = place(flow, queue, (slot - queue->slots) * flow->width + slot->count, buffer->send);
        part->room = buffer->room;
        slot->count++;
    } while (++buffer < last && !buffer->opens_receive);
    slot->hinted = flow->hinted && slot->count == 1;
}

/* A late receive waits for all earlier ones, and then for a moment. */
static bool holds_back(struct flow *flow, struct queue *queue)
{
    struct model_buffer *buffer = &flow->model.buffers[queue->next];
    if (queue->end->sends)
        return queue->next >= flow->send_limit;
    if (!buffer->late)
        return false;
    if (queue->finished == queue->posted) {
        struct driver *driver = flow->link->driver;
        buffer->late = false;
        queue->resume_ns = driver_deadline(driver, driver_moment(driver) / 4);
    }
    return true;
}

static bool post_next(struct flow *flow, struct queue *queue)
{
    if (queue->next == flow->model.send_count ||
        queue->posted - queue->finished == window_of(flow, queue) || holds_back(flow, queue))
        return false;
    struct case_transfer *slot = slot_of(flow, queue, queue->posted);
    if (!queue->loaded)
        (queue->end->sends ? load_send : load_receive)(flow, queue, slot);
    queue->loaded = !transfer_try(slot);
    if (queue->loaded)
        return false;
    queue->posted++;
    queue->next = queue->end->sends ? next_send(&flow->model, queue->lane, queue->next + 1)
                                    : queue->next + slot->count;
    return true;
}

static bool test_oldest(struct flow *flow, struct queue *queue)
{
    struct case_transfer *oldest = slot_of(flow, queue, queue->finished);
    if (flow->untested || queue->finished == queue->posted || !transfer_step(oldest))
        return false;
    queue->finished++;
    return true;
}

static bool is_resting(struct flow *flow, struct queue *queue)
{
    if (queue->resume_ns && rank_now_ns(flow->link->driver->rank) >= queue->resume_ns)
        queue->resume_ns = 0;
    return queue->resume_ns != 0;
}

static bool advance(struct flow *flow, struct queue *queue,
                    bool (*action)(struct flow *, struct queue *))
{
    if (link_failed(flow->link) || is_resting(flow, queue) || !action(flow, queue))
        return false;
    struct driver *driver = flow->link->driver;
    if (flow->pause_chance > 0 && random_chance(&flow->random, flow->pause_chance))
        queue->resume_ns =
            driver_deadline(driver, 1 + random_below(&flow->random, driver_moment(driver) / 8));
    return true;
}

/* Posts the earliest send that the plugin takes, so a refused tag lets the others pass. */
static bool post_earliest(struct flow *flow)
{
    for (size_t from = 0;;) {
        struct queue *earliest = NULL;
        for (int i = 0; i < flow->sender_count; i++) {
            struct queue *queue = &flow->senders[i];
            if (queue->next >= from && (!earliest || queue->next < earliest->next))
                earliest = queue;
        }
        if (!earliest)
            return false;
        from = earliest->next + 1;
        if (advance(flow, earliest, post_next))
            return true;
    }
}

static bool step_senders(struct flow *flow)
{
    if (post_earliest(flow))
        return true;
    bool moved = false;
    for (int i = 0; i < flow->sender_count; i++)
        moved |= advance(flow, &flow->senders[i], test_oldest);
    return moved;
}

bool flow_step(struct flow *flow)
{
    flow_start(flow);
    bool moved = !flow->sender_held && step_senders(flow);
    if (flow->receiver.end && !flow->receiver_held)
        moved |= advance(flow, &flow->receiver, post_next) ||
                 advance(flow, &flow->receiver, test_oldest);
    return moved;
}

/* This rank's queues in turn, then NULL. */
static const struct queue *queue_at(const struct flow *flow, int index)
{
    if (index < flow->sender_count)
        return &flow->senders[index];
    return index == flow->sender_count && flow->receiver.end ? &flow->receiver : NULL;
}

static const struct queue *unfinished_queue(const struct flow *flow)
{
    const struct queue *queue;
    for (int i = 0; (queue = queue_at(flow, i)); i++)
        if (queue->next < flow->model.send_count || queue->finished < queue->posted)
            break;
    return queue;
}

bool flow_is_over(const struct flow *flow)
{
    return flow->started && (link_failed(flow->link) || !unfinished_queue(flow));
}

uint64_t flow_posted_count(const struct flow *flow)
{
    uint64_t count = 0;
    const struct queue *queue;
    for (int i = 0; (queue = queue_at(flow, i)); i++)
        count += queue->posted;
    return count;
}

uint64_t flow_finished_count(const struct flow *flow)
{
    uint64_t count = 0;
    const struct queue *queue;
    for (int i = 0; (queue = queue_at(flow, i)); i++)
        count += queue->finished;
    return count;
}

void flow_await(const struct flow *flow)
{
    const struct queue *queue = unfinished_queue(flow);
    if (queue && (queue->finished < queue->posted || queue->loaded))
        transfer_await(slot_of(flow, queue, queue->finished));
}

uint64_t flow_wakes_at(const struct flow *flow)
{
    uint64_t earliest = UINT64_MAX, now = rank_now_ns(flow->link->driver->rank);
    const struct queue *queue;
    for (int i = 0; (queue = queue_at(flow, i)); i++)
        if (queue->resume_ns > now)
            earliest = MIN(earliest, queue->resume_ns);
    return earliest;
}

void flow_release(struct flow *flow)
{
    for (int i = 0; flow->receiver.end && i < flow->receive_window; i++)
        if (flow->receiver.slots[i].state == TRANSFER_DONE)
            verify_left_alone(&flow->receiver.slots[i]);
    const struct queue *queue;
    for (int i = 0; (queue = queue_at(flow, i)); i++)
        region_release(queue->region);
}
