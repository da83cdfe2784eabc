#include "core/fabric/tcp_hang_up.h"

#include "core/fabric/port.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* False stops the search. */
typedef bool socket_visitor(struct port *port, int descriptor, ino_t inode);

static int socket_option(int descriptor, int option)
{
    int value = -1;
    socklen_t size = sizeof value;
    getsockopt(descriptor, SOL_SOCKET, option, &value, &size);
    return value;
}

static bool offer(struct port *port, int descriptor, socket_visitor *visit)
{
    struct sockaddr_storage name = {0};
    socklen_t size = sizeof name;
    struct stat status;
    bool at_address = getsockname(descriptor, (struct sockaddr *)&name, &size) == 0 &&
                      size == port->address.size && memcmp(&name, port->address.bytes, size) == 0 &&
                      socket_option(descriptor, SO_TYPE) == SOCK_STREAM &&
                      fstat(descriptor, &status) == 0;
    return !at_address || visit(port, descriptor, status.st_ino);
}

/* The list of descriptors needs /proc and one more descriptor. Without them, every number is tried.
 */
static bool visit_sockets(struct port *port, socket_visitor *visit)
{
    bool going = true;
    DIR *descriptors = opendir("/proc/self/fd");
    if (!descriptors) {
        for (long number = 0, end = sysconf(_SC_OPEN_MAX); going && number < end; number++)
            going = offer(port, (int)number, visit);
        return going;
    }
    for (const struct dirent *entry; going && (entry = readdir(descriptors));) {
        if (entry->d_name[0] != '.')
            going = offer(port, (int)strtol(entry->d_name, NULL, 10), visit);
    }
    closedir(descriptors);
    return going;
}

static bool is_tcp(const struct port *port)
{
    return strcmp(port->nic->provider->name, "tcp") == 0;
}

static bool note_socket(struct port *port, int descriptor, ino_t inode)
{
    struct port_sockets *sockets = &port->sockets;
    if (socket_option(descriptor, SO_ACCEPTCONN) == 1) {
        int size = socket_option(descriptor, SO_RCVBUF);
        sockets->receive_buffer = size > 0 ? (size_t)size : 0;
        return true;
    }
    ino_t *inodes = reallocarray(sockets->foreign, sockets->foreign_count + 1, sizeof *inodes);
    if (!inodes)
        return false;
    inodes[sockets->foreign_count++] = inode;
    sockets->foreign = inodes;
    return true;
}

bool tcp_note_sockets(struct port *port)
{
    return !is_tcp(port) || visit_sockets(port, note_socket);
}

void tcp_forget_sockets(struct port *port)
{
    free(port->sockets.foreign);
    port->sockets = (struct port_sockets){0};
}

static bool shut_down_if_ours(struct port *port, int descriptor, ino_t inode)
{
    for (size_t i = 0; i < port->sockets.foreign_count; i++) {
        if (port->sockets.foreign[i] == inode)
            return true;
    }
    shutdown(descriptor, SHUT_RDWR);
    return true;
}

void tcp_hang_up(struct port *port)
{
    if (!is_tcp(port))
        return;
    visit_sockets(port, shut_down_if_ours);
    nic_drain(port->nic);
}
