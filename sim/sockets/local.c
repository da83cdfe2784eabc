/* A socket's descriptor is both ends of a pipe, which holds the addresses of its datagrams. So poll
 * and close need know nothing of it. Names are a host's own, and never reach the file system. */
#include "sim/sockets/local.h"

#include "sim/engine/thread.h"
#include "sim/sockets/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

struct local_socket {
    struct local_socket *next;
    int descriptor, rank;
    ino_t pipe;
    struct sockaddr_un name;
};

struct datagram {
    int passed; /* a descriptor, or -1 */
    size_t size;
    char bytes[];
};

static struct local_socket *sockets;

static ino_t inode_of(int descriptor)
{
    struct stat status;
    return fstat(descriptor, &status) ? 0 : status.st_ino;
}

static ssize_t failure(int error)
{
    errno = error;
    return -1;
}

/* By descriptor, or by name on the caller's host. Forgets those that it finds closed. */
static struct local_socket *find(int descriptor, const struct sockaddr_un *name)
{
    for (struct local_socket **link = &sockets, *found; (found = *link);) {
        if (name ? sim_host_of(found->rank) != sim_host_of(sim_rank()) ||
                       memcmp(&found->name, name, sizeof *name) != 0
                 : found->descriptor != descriptor) {
            link = &found->next;
            continue;
        }
        if (inode_of(found->descriptor) == found->pipe)
            return found;
        *link = found->next;
        free(found);
    }
    return NULL;
}

int local_socket_open(int flags)
{
    int ends[2];
    char path[32];
    if (pipe(ends))
        return -1;
    snprintf(path, sizeof path, "/proc/self/fd/%d", ends[0]);
    int descriptor = open(path, O_RDWR | O_CLOEXEC | (flags & SOCK_NONBLOCK ? O_NONBLOCK : 0));
    close(ends[0]);
    close(ends[1]);
    if (descriptor < 0)
        return -1;
    find(descriptor, NULL);
    struct local_socket *made = sim_alloc(sizeof *made);
    *made = (struct local_socket){sockets, descriptor, sim_rank(), inode_of(descriptor)};
    sockets = made;
    return descriptor;
}

bool is_local_socket(int descriptor)
{
    return find(descriptor, NULL);
}

static struct sockaddr_un name_of(const void *address, socklen_t size)
{
    struct sockaddr_un name = {0};
    if (address)
        memcpy(&name, address, MIN(size, sizeof name));
    return name;
}

int local_socket_bind(int descriptor, const struct sockaddr *address, socklen_t size)
{
    struct sockaddr_un name = name_of(address, size);
    if (name.sun_family != AF_UNIX || find(-1, &name))
        return (int)failure(name.sun_family != AF_UNIX ? EINVAL : EADDRINUSE);
    find(descriptor, NULL)->name = name;
    return 0;
}

ssize_t local_socket_send(const struct msghdr *message)
{
    const struct cmsghdr *control = CMSG_FIRSTHDR(message);
    if (message->msg_iovlen != 1 || (control && control->cmsg_len != CMSG_LEN(sizeof(int))))
        sim_fail(SIM_UNSUPPORTED, "it sends more than one piece and descriptor to a Unix socket");
    struct sockaddr_un name = name_of(message->msg_name, message->msg_namelen);
    const struct local_socket *to = name.sun_family == AF_UNIX ? find(-1, &name) : NULL;
    if (!to)
        return failure(ECONNREFUSED);
    size_t size = message->msg_iov->iov_len;
    struct datagram *datagram = sim_alloc(sizeof *datagram + size);
    *datagram = (struct datagram){control ? dup(*(const int *)CMSG_DATA(control)) : -1, size};
    memcpy(datagram->bytes, message->msg_iov->iov_base, size);
    if (!poll(&(struct pollfd){to->descriptor, POLLOUT, 0}, 1, 0) ||
        write(to->descriptor, &datagram, sizeof datagram) < 0)
        sim_fail(SIM_UNSUPPORTED, "it leaves thousands of datagrams unread in a Unix socket");
    descriptors_changed(to->rank);
    return (ssize_t)size;
}

ssize_t local_socket_receive(int descriptor, struct msghdr *message, int flags)
{
    while (!poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, 0)) {
        if (flags & MSG_DONTWAIT || fcntl(descriptor, F_GETFL) & O_NONBLOCK) {
            sim_idle();
            return failure(EAGAIN);
        }
        descriptors_wait("recvmsg", SIM_FOREVER);
    }
    struct datagram *datagram;
    if (read(descriptor, &datagram, sizeof datagram) < 0)
        return -1;
    size_t size = MIN(datagram->size, message->msg_iov->iov_len);
    memcpy(message->msg_iov->iov_base, datagram->bytes, size);
    bool passes = datagram->passed >= 0 && message->msg_controllen >= CMSG_LEN(sizeof(int));
    message->msg_namelen = message->msg_flags = 0;
    message->msg_controllen = passes ? CMSG_LEN(sizeof(int)) : 0;
    if (passes) {
        struct cmsghdr *control = message->msg_control;
        *control = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(control), &datagram->passed, sizeof(int));
    } else if (datagram->passed >= 0) {
        close(datagram->passed);
    }
    free(datagram);
    return (ssize_t)size;
}
