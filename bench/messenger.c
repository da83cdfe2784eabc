#include "bench/messenger.h"

#include <sched.h>
#include <string.h>

enum {
    FIXED_ROUNDS = 64,
    MOST_ROUNDS = 1 << 28,
};

void messenger_take_a_cpu(const struct messenger *messenger)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) < 2)
        return;
    int cpu = 0;
    for (int skipped = messenger->leads; !CPU_ISSET(cpu, &allowed) || skipped--;)
        cpu++;
    CPU_ZERO(&allowed);
    CPU_SET(cpu, &allowed);
    sched_setaffinity(0, sizeof allowed, &allowed);
}

/* A message carries its number, so that no figure comes from moving nothing. */
static void stamp(char *data, size_t size, uint64_t number)
{
    memcpy(data + size - sizeof number, &number, sizeof number);
}

static void check(struct messenger *messenger, const char *data, size_t size, uint64_t number)
{
    if (memcmp(data + size - sizeof number, &number, sizeof number) != 0)
        messenger->fail(messenger, "a message has another's number");
}

static void ping_pong(struct messenger *messenger, uint64_t count, size_t size)
{
    for (uint64_t number = 1; number <= 2 * count; number++) {
        bool sending = number % 2 == messenger->leads;
        if (sending)
            stamp(messenger->memory, size, number);
        messenger->transfer(messenger, sending, messenger->memory, size);
        check(messenger, messenger->memory, size, number);
    }
}

static void stream(struct messenger *messenger, uint64_t count, size_t size)
{
    for (uint64_t first = 1; first <= count * MESSENGER_DEPTH; first += MESSENGER_DEPTH) {
        for (int slot = 0; slot < MESSENGER_DEPTH; slot++) {
            char *data = messenger->memory + slot * size;
            if (messenger->leads)
                stamp(data, size, first + slot);
            messenger->post(messenger, messenger->leads, data, size, slot);
        }
        messenger->wait_all(messenger);
        for (int slot = 0; slot < MESSENGER_DEPTH; slot++)
            check(messenger, messenger->memory + slot * size, size, first + slot);
    }
}

/* The clock stops when the follower has everything. Both ranks get the leader's time. */
static uint64_t timed(struct messenger *messenger, messenger_work *work, uint64_t count,
                      size_t size)
{
    uint64_t start = messenger->now_ns(messenger), spent = 0;
    work(messenger, count, size);
    messenger->transfer(messenger, !messenger->leads, &spent, sizeof spent);
    spent = messenger->now_ns(messenger) - start + 1;
    messenger->transfer(messenger, messenger->leads, &spent, sizeof spent);
    return spent;
}

double messenger_time_ns(struct messenger *messenger, messenger_work *work, size_t size)
{
    timed(messenger, work, 1, size); /* may set connections up */
    uint64_t count = 1, spent;
    while ((spent = timed(messenger, work, count, size)) < messenger->sample_ns / 8 &&
           count < MOST_ROUNDS)
        count *= 2;
    count = messenger->sample_ns ? count * messenger->sample_ns / spent + 1 : FIXED_ROUNDS;
    return (double)timed(messenger, work, count, size) / (double)count;
}

double messenger_half_round_trip_us(struct messenger *messenger, size_t size)
{
    return messenger_time_ns(messenger, ping_pong, size) / 2e3;
}

double messenger_messages_a_second(struct messenger *messenger, size_t size)
{
    return MESSENGER_DEPTH * 1e9 / messenger_time_ns(messenger, stream, size);
}
