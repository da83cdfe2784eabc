/* Waits on real descriptors, such as a pipe between a guest's threads. Blocking would stop every
 * rank, so these look without blocking and let virtual time pass in between. */
#include "sim/guest/internal.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

static sim_time deadline_after(int milliseconds)
{
    return milliseconds < 0 ? SIM_FOREVER : sim_now() + milliseconds * SIM_MS;
}

static bool wait_more(sim_time deadline, const char *call)
{
    if (sim_now() >= deadline) {
        sim_idle();
        return false;
    }
    sim_time left = deadline - sim_now();
    thread_wait(descriptor_symbols, call, left < SIM_MS ? left : SIM_MS);
    return true;
}

static int fake_poll(struct pollfd *descriptors, nfds_t count, int milliseconds)
{
    sim_time deadline = deadline_after(milliseconds);
    int ready;
    while (!(ready = poll(descriptors, count, 0)) && wait_more(deadline, "poll"))
        ;
    return ready;
}

static int fake_ppoll(struct pollfd *descriptors, nfds_t count, const struct timespec *time)
{
    return fake_poll(descriptors, count,
                     time ? (int)((clock_span(time) + SIM_MS - 1) / SIM_MS) : -1);
}

static int fake_epoll_wait(int set, struct epoll_event *events, int most, int milliseconds)
{
    sim_time deadline = deadline_after(milliseconds);
    int ready;
    while (!(ready = epoll_wait(set, events, most, 0)) && wait_more(deadline, "epoll_wait"))
        ;
    return ready;
}

static int fake_select(int count, fd_set *reads, fd_set *writes, fd_set *errors,
                       const struct timeval *time)
{
    sim_time deadline =
        time ? sim_now() + time->tv_sec * SIM_SECOND + time->tv_usec * SIM_US : SIM_FOREVER;
    fd_set *sets[] = {reads, writes, errors}, wanted[3];
    for (int i = 0; i < 3; i++)
        wanted[i] = sets[i] ? *sets[i] : (fd_set){0};
    for (;;) {
        int ready = select(count, reads, writes, errors, &(struct timeval){0});
        if (ready || !wait_more(deadline, "select"))
            return ready;
        for (int i = 0; i < 3; i++)
            if (sets[i])
                *sets[i] = wanted[i];
    }
}

static ssize_t fake_read(int descriptor, void *buffer, size_t size)
{
    bool blocking = !(fcntl(descriptor, F_GETFL) & O_NONBLOCK);
    fake_poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, blocking ? -1 : 0);
    return read(descriptor, buffer, size);
}

static ssize_t fake_write(int descriptor, const void *buffer, size_t size)
{
    thread_notify(thread_current->process, descriptor_symbols, INT32_MAX);
    return write(descriptor, buffer, size);
}

static int fake_eventfd_read(int descriptor, eventfd_t *value)
{
    return fake_read(descriptor, value, sizeof *value) == sizeof *value ? 0 : -1;
}

static int fake_eventfd_write(int descriptor, eventfd_t value)
{
    return fake_write(descriptor, &value, sizeof value) == sizeof value ? 0 : -1;
}

const struct sim_symbol descriptor_symbols[] = {
    FAKE(poll),
    FAKE_AS(__poll_chk, fake_poll),
    FAKE(ppoll),
    FAKE(epoll_wait),
    FAKE_AS(epoll_pwait, fake_epoll_wait),
    FAKE(select),
    FAKE(read),
    FAKE_AS(__read_chk, fake_read),
    FAKE(write),
    FAKE(eventfd_read),
    FAKE(eventfd_write),
    {NULL, NULL},
};
