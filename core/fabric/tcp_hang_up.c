#include "core/fabric/tcp_hang_up.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

/* The port's listening socket and those accepted from it, which no other socket can resemble. */
static bool belongs_to(const struct port *port, int descriptor)
{
    struct sockaddr_storage name = {0};
    int type = 0;
    socklen_t name_size = sizeof name, type_size = sizeof type;
    return getsockname(descriptor, (struct sockaddr *)&name, &name_size) == 0 &&
           name_size == port->address.size && memcmp(&name, port->address.bytes, name_size) == 0 &&
           getsockopt(descriptor, SOL_SOCKET, SO_TYPE, &type, &type_size) == 0 &&
           type == SOCK_STREAM;
}

/* The provider offers no way to its sockets. Once they are shut down, it drops them itself. */
void tcp_hang_up(struct port *port)
{
    if (strcmp(port->nic->provider->name, "tcp") != 0)
        return;
    DIR *descriptors = opendir("/proc/self/fd");
    if (!descriptors)
        return;
    for (const struct dirent *entry; (entry = readdir(descriptors));) {
        int descriptor = (int)strtol(entry->d_name, NULL, 10);
        if (entry->d_name[0] != '.' && belongs_to(port, descriptor))
            shutdown(descriptor, SHUT_RDWR);
    }
    closedir(descriptors);
    nic_drain(port->nic);
}
