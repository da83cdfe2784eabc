#include "harness/runtime/mailbox.h"

#include "common/units.h"
#include "harness/runtime/child.h"
#include "harness/runtime/frame_socket.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

/* Another thread may read what this one waits for, so a wait is short. */
enum {
    WAIT_MS = 5
};

struct letter {
    STAILQ_ENTRY(letter) next;
    size_t size;
    char data[];
};

struct mail_sender {
    STAILQ_HEAD(, letter) letters[WORLD_CHANNELS];
    bool gone;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct frame_socket supervisor;
static struct mail_sender *senders;

void mailbox_open(void)
{
    supervisor.fd = child.supervisor;
    senders = calloc(child.ledger->ranks, sizeof *senders);
    if (!senders)
        child_refuse("out of memory for out-of-band messages");
    for (int rank = 0; rank < child.ledger->ranks; rank++)
        for (int channel = 0; channel < WORLD_CHANNELS; channel++)
            STAILQ_INIT(&senders[rank].letters[channel]);
}

static void post(struct frame frame, const void *data)
{
    pthread_mutex_lock(&lock);
    frame_socket_send(&supervisor, frame, data);
    frame_socket_drain(&supervisor, UINT64_MAX);
    pthread_mutex_unlock(&lock);
}

void mailbox_send(int to, int channel, const void *data, size_t size)
{
    if (size > GIB)
        child_refuse("an out-of-band message holds at most 1 GiB");
    post((struct frame){FRAME_MESSAGE, channel, child.rank, to, size}, data);
}

void mailbox_leave(void)
{
    post((struct frame){FRAME_GONE, .from = child.rank}, NULL);
}

static void sort_arrivals(void)
{
    struct frame frame;
    const void *data;
    frame_socket_pump(&supervisor);
    while (frame_socket_next(&supervisor, &frame, &data)) {
        if (frame.kind == FRAME_GONE) {
            senders[frame.from].gone = true;
            continue;
        }
        struct letter *letter = malloc(sizeof *letter + frame.size);
        if (!letter)
            child_refuse("out of memory for out-of-band messages");
        letter->size = frame.size;
        memcpy(letter->data, data, frame.size);
        STAILQ_INSERT_TAIL(&senders[frame.from].letters[frame.channel], letter, next);
    }
}

static ssize_t take(struct mail_sender *sender, int channel, void *data, size_t capacity)
{
    if (STAILQ_EMPTY(&sender->letters[channel]))
        sort_arrivals();
    struct letter *letter = STAILQ_FIRST(&sender->letters[channel]);
    if (!letter)
        return sender->gone ? RANK_PEER_GONE : RANK_NOTHING_YET;
    STAILQ_REMOVE_HEAD(&sender->letters[channel], next);
    size_t size = letter->size;
    if (size && capacity)
        memcpy(data, letter->data, MIN(size, capacity));
    free(letter);
    return (ssize_t)size;
}

ssize_t mailbox_receive(int from, int channel, void *data, size_t capacity, bool wait)
{
    for (;;) {
        pthread_mutex_lock(&lock);
        ssize_t size = take(&senders[from], channel, data, capacity);
        struct pollfd interest = frame_socket_interest(&supervisor);
        pthread_mutex_unlock(&lock);
        if (size != RANK_NOTHING_YET || !wait)
            return size;
        poll(&interest, 1, WAIT_MS);
    }
}
