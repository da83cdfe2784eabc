/* Waits on descriptors: simulated sockets, and real ones such as a pipe between a guest's threads.
 * Blocking would stop every rank, so these look without blocking and let virtual time pass. */
#include "sim/guest/internal.h"
#include "sim/sockets/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

static sim_time deadline_after(int milliseconds)
{
    return milliseconds < 0 ? SIM_FOREVER : sim_now() + milliseconds * SIM_MS;
}

/* Nothing tells when a real descriptor becomes ready. Sets `*ready` to -1 if interrupted. */
static bool wait_more(sim_time deadline, bool any_real, const char *call, int *ready)
{
    if (sim_now() >= deadline) {
        sim_idle();
        return false;
    }
    sim_time left = deadline == SIM_FOREVER ? SIM_FOREVER : deadline - sim_now();
    if (descriptors_wait(call, any_real ? MIN(left, SIM_MS) : left) != EINTR)
        return true;
    errno = EINTR;
    *ready = -1;
    return false;
}

static int poll_once(struct pollfd *descriptors, nfds_t count, bool *any_real)
{
    *any_real = false;
    for (nfds_t i = 0; i < count; i++) {
        descriptors[i].revents = 0;
        *any_real |= descriptors[i].fd >= 0 && !socket_is_simulated(descriptors[i].fd);
    }
    if (*any_real && poll(descriptors, count, 0) < 0)
        return -1;
    int ready = 0;
    for (struct pollfd *one = descriptors; one < descriptors + count; one++) {
        if (socket_is_simulated(one->fd))
            one->revents = (short)(socket_readiness(one->fd) & (one->events | POLLERR | POLLHUP));
        ready += one->revents != 0;
    }
    return ready;
}

static int poll_until(struct pollfd *descriptors, nfds_t count, sim_time deadline, const char *call)
{
    int ready;
    for (bool any_real; !(ready = poll_once(descriptors, count, &any_real)) &&
                        wait_more(deadline, any_real, call, &ready);)
        ;
    return ready;
}

static int fake_poll(struct pollfd *descriptors, nfds_t count, int milliseconds)
{
    return poll_until(descriptors, count, deadline_after(milliseconds), "poll");
}

static int fake_ppoll(struct pollfd *descriptors, nfds_t count, const struct timespec *time)
{
    return fake_poll(descriptors, count,
                     time ? (int)((clock_span(time) + SIM_MS - 1) / SIM_MS) : -1);
}

static int epoll_once(int set, struct epoll_event *events, int most)
{
    int ready = epoll_wait(set, events, most, 0);
    return ready < 0 ? ready : ready + sockets_epoll(set, events + ready, most - ready);
}

static int fake_epoll_wait(int set, struct epoll_event *events, int most, int milliseconds)
{
    sim_time deadline = deadline_after(milliseconds);
    int ready;
    while (!(ready = epoll_once(set, events, most)) &&
           wait_more(deadline, true, "epoll_wait", &ready))
        ;
    return ready;
}

static int fake_select(int count, fd_set *reads, fd_set *writes, fd_set *errors,
                       const struct timeval *time)
{
    static const short asked[] = {POLLIN, POLLOUT, POLLPRI},
                       answers[] = {POLLIN | POLLHUP | POLLERR, POLLOUT | POLLERR, POLLPRI};
    sim_time deadline =
        time ? sim_now() + time->tv_sec * SIM_SECOND + time->tv_usec * SIM_US : SIM_FOREVER;
    fd_set *sets[] = {reads, writes, errors};
    struct pollfd all[FD_SETSIZE];
    count = MAX(0, MIN(count, FD_SETSIZE));
    for (int number = 0; number < count; number++) {
        all[number] = (struct pollfd){.fd = -1};
        for (int i = 0; i < 3; i++)
            if (sets[i] && FD_ISSET(number, sets[i]))
                all[number] = (struct pollfd){number, (short)(all[number].events | asked[i])};
    }
    if (poll_until(all, count, deadline, "select") < 0)
        return -1;
    int ready = 0;
    for (int number = 0; number < count; number++)
        for (int i = 0; i < 3; i++)
            if (all[number].events & asked[i] && all[number].revents & answers[i])
                ready++;
            else if (sets[i])
                FD_CLR(number, sets[i]);
    return ready;
}

static ssize_t fake_read(int descriptor, void *buffer, size_t size)
{
    if (socket_is_simulated(descriptor))
        return socket_recv(descriptor, buffer, size, 0);
    bool blocking = !(fcntl(descriptor, F_GETFL) & O_NONBLOCK);
    if (fake_poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, blocking ? -1 : 0) < 0)
        return -1;
    return read(descriptor, buffer, size);
}

static ssize_t fake_write(int descriptor, const void *buffer, size_t size)
{
    if (socket_is_simulated(descriptor))
        return socket_send(descriptor, buffer, size, 0);
    descriptors_changed(sim_rank());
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
