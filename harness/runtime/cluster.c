/*
 * PMIx serves only to find the leader. After that the tasks talk over TCP, and PMIx is closed, so
 * that the process that forks ranks has a single thread.
 */
#include "harness/runtime/cluster.h"

#include "common/interfaces.h"
#include "common/units.h"
#include "harness/runtime/tasks.h"
#include "harness/world.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <limits.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

enum {
    MAX_ADDRESSES = 32,
    ANSWER_SECONDS = 5,
    JOIN_SECONDS = 180
};

#define HOST_KEY "railyard.host"
#define INVITATION_KEY "railyard.invitation"

static struct cluster *joined;

/* What the leader publishes. Only who has read it knows the token. */
struct invitation {
    uint64_t token[2];
    char version[16];
    in_port_t port;
    uint16_t address_count;
    struct in_addr addresses[MAX_ADDRESSES];
};

struct greeting {
    uint64_t token[2];
    int32_t task;
};

struct cluster *cluster_of_one(void)
{
    static int node;
    static struct frame_socket no_link = {.fd = -1};
    static char host[1][HOST_NAME_MAX + 1];
    static struct cluster alone = {0, 1, &node, host, .links = &no_link};
    gethostname(*host, sizeof *host - 1);
    return &alone;
}

const char *cluster_host(const struct cluster *cluster, int task)
{
    return cluster->hosts[cluster->nodes[task]];
}

int cluster_task_of(const struct cluster *cluster, int ranks, int rank)
{
    return ranks <= cluster->size ? rank : (int)((int64_t)rank * cluster->size / ranks);
}

const char *world_host_of(enum world_kind on, int ranks, int rank)
{
    const struct cluster *cluster = on == WORLD_CLUSTER && joined ? joined : cluster_of_one();
    return cluster_host(cluster, cluster_task_of(cluster, ranks, rank) % cluster->size);
}

const char *world_cluster_failure(void)
{
    return joined && *joined->failure.text ? joined->failure.text : NULL;
}

static bool interface_is_wanted(const char *name)
{
    const char *list = getenv("NCCL_SOCKET_IFNAME");
    if (list && *list && *list != '^')
        return interface_is_selected(list, name);
    return !interface_is_private(name) && (!list || !*list || interface_is_selected(list, name));
}

static void list_addresses(struct invitation *invitation)
{
    struct ifaddrs *interfaces = NULL;
    getifaddrs(&interfaces);
    for (struct ifaddrs *at = interfaces; at; at = at->ifa_next)
        if (at->ifa_addr && at->ifa_addr->sa_family == AF_INET && (at->ifa_flags & IFF_UP) &&
            interface_is_wanted(at->ifa_name) && invitation->address_count < MAX_ADDRESSES)
            invitation->addresses[invitation->address_count++] =
                ((struct sockaddr_in *)at->ifa_addr)->sin_addr;
    freeifaddrs(interfaces);
}

/* Timeouts bound the blocking calls of joining; keep-alives notice a host that vanishes later. */
static void tune(int fd, int timeout_seconds)
{
    struct timeval timeout = {.tv_sec = timeout_seconds};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){10}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){5}, sizeof(int));
}

static int invite(struct invitation *invitation, bool one_host, struct error *error)
{
    if (one_host)
        invitation->addresses[invitation->address_count++].s_addr = htonl(INADDR_LOOPBACK);
    else
        list_addresses(invitation);
    if (invitation->address_count == 0) {
        error_set(error, "task 0 has no IPv4 interface to meet on; check NCCL_SOCKET_IFNAME");
        return -1;
    }
    struct sockaddr_in address = {.sin_family = AF_INET};
    if (invitation->address_count == 1)
        address.sin_addr = invitation->addresses[0];
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(listener, (struct sockaddr *)&address, size) != 0 ||
        listen(listener, SOMAXCONN) != 0 ||
        getsockname(listener, (struct sockaddr *)&address, &size) != 0 ||
        getentropy(invitation->token, sizeof invitation->token) != 0) {
        error_set(error, "cannot listen for the other tasks: %m");
        close(listener);
        return -1;
    }
    tune(listener, JOIN_SECONDS);
    invitation->port = address.sin_port;
    snprintf(invitation->version, sizeof invitation->version, "%s", RAILYARD_VERSION);
    return listener;
}

static bool admit(struct cluster *cluster, int fd, const struct invitation *invitation)
{
    struct greeting greeting;
    tune(fd, ANSWER_SECONDS);
    if (recv(fd, &greeting, sizeof greeting, MSG_WAITALL) != sizeof greeting ||
        memcmp(greeting.token, invitation->token, sizeof greeting.token) != 0 ||
        greeting.task < 1 || greeting.task >= cluster->size ||
        cluster->links[greeting.task].fd >= 0 ||
        send(fd, &greeting, sizeof greeting, MSG_NOSIGNAL) != sizeof greeting) {
        close(fd);
        return false;
    }
    cluster->links[greeting.task].fd = fd;
    return true;
}

static bool admit_all(struct cluster *cluster, int listener, const struct invitation *invitation,
                      struct error *error)
{
    for (int present = 1; present < cluster->size;) {
        int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if (fd >= 0) {
            present += admit(cluster, fd, invitation);
        } else if (errno != EINTR && errno != ECONNABORTED) {
            int absent = 1;
            while (cluster->links[absent].fd >= 0)
                absent++;
            return error_set(error, "task %d, on %s, did not join the cluster: %s", absent,
                             cluster_host(cluster, absent),
                             errno == EAGAIN ? "no word from it" : strerror(errno));
        }
    }
    return true;
}

static bool call_leader(struct cluster *cluster, const struct invitation *invitation,
                        struct error *error)
{
    if (invitation->address_count == 0)
        return error_set(error, "task 0 could not listen for the other tasks");
    if (strncmp(invitation->version, RAILYARD_VERSION, sizeof invitation->version) != 0)
        return error_set(error, "task %d runs Railyard %s and task 0 runs %.16s", cluster->task,
                         RAILYARD_VERSION, invitation->version);
    struct greeting greeting = {{invitation->token[0], invitation->token[1]}, cluster->task}, echo;
    for (int i = 0; i < invitation->address_count && i < MAX_ADDRESSES; i++) {
        struct sockaddr_in address = {AF_INET, invitation->port, invitation->addresses[i], {0}};
        int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        tune(fd, ANSWER_SECONDS);
        bool connected = connect(fd, (struct sockaddr *)&address, sizeof address) == 0;
        tune(fd, JOIN_SECONDS);
        if (connected && send(fd, &greeting, sizeof greeting, MSG_NOSIGNAL) == sizeof greeting &&
            recv(fd, &echo, sizeof echo, MSG_WAITALL) == sizeof echo &&
            memcmp(echo.token, greeting.token, sizeof echo.token) == 0) {
            cluster->links[0].fd = fd;
            return true;
        }
        error_set(error,
                  "task %d cannot reach task 0 at %s (%m); name an interface that the hosts "
                  "share in NCCL_SOCKET_IFNAME",
                  cluster->task, inet_ntoa(address.sin_addr));
        close(fd);
    }
    return false;
}

/* Not PMIx's own node numbers: Open MPI 4 gives a task only those of its own host. */
static bool number_hosts(struct cluster *cluster, int *hosts, struct error *error)
{
    char mine[HOST_NAME_MAX + 1] = "";
    gethostname(mine, sizeof mine - 1);
    char(*names)[sizeof mine] = calloc(cluster->size, sizeof mine);
    bool known = names ? tasks_exchange(HOST_KEY, mine, sizeof mine, error)
                       : error_set(error, "out of memory for %d tasks", cluster->size);
    *hosts = 0;
    for (int task = 0; known && names && task < cluster->size; task++) {
        known = tasks_fetch(task, HOST_KEY, names[*hosts], sizeof mine, error);
        int node = 0;
        while (memcmp(names[node], names[*hosts], sizeof mine) != 0)
            node++;
        cluster->nodes[task] = node;
        *hosts += node == *hosts;
    }
    cluster->hosts = names;
    return known;
}

static bool meet(struct cluster *cluster, struct error *error)
{
    cluster->nodes = calloc(cluster->size, sizeof *cluster->nodes);
    cluster->links = calloc(cluster->size, sizeof *cluster->links);
    if (!cluster->nodes || !cluster->links)
        return error_set(error, "out of memory for %d tasks", cluster->size);
    for (int task = 0; task < cluster->size; task++)
        cluster->links[task].fd = -1;
    int hosts;
    if (!number_hosts(cluster, &hosts, error))
        return false;

    struct invitation invitation = {0};
    if (cluster->task != 0)
        return tasks_exchange(INVITATION_KEY, NULL, 0, error) &&
               tasks_fetch(0, INVITATION_KEY, &invitation, sizeof invitation, error) &&
               call_leader(cluster, &invitation, error);
    int listener = invite(&invitation, hosts == 1, error);
    if (listener < 0)
        invitation.address_count = 0;
    bool met = tasks_exchange(INVITATION_KEY, &invitation, sizeof invitation, error) &&
               listener >= 0 && admit_all(cluster, listener, &invitation, error);
    close(listener);
    return met;
}

struct cluster *cluster_join(struct error *error)
{
    static struct cluster cluster;
    static struct error failure;
    static bool tried;
    if (!tried && tasks_open(&cluster.task, &cluster.size, &failure)) {
        joined = meet(&cluster, &failure) ? &cluster : NULL;
        tasks_close();
    }
    tried = true;
    *error = failure;
    return joined;
}

int world_cluster_size(void)
{
    struct error error;
    if (tasks_own_number() < 0)
        return 0;
    /* A failure is told when a run is asked for. */
    struct cluster *cluster = cluster_join(&error);
    return cluster ? cluster->size : 1;
}

bool world_is_leader(void)
{
    return tasks_own_number() <= 0;
}

void world_leave_cluster(void)
{
    if (!joined || world_is_leader())
        return;
    /* The leader sees this task go, should it still expect a run; its own end closes the link. */
    struct frame_socket *leader = &joined->links[0];
    struct frame frame;
    const void *data;
    shutdown(leader->fd, SHUT_WR);
    while (link_await(leader, FRAME_GO, UINT64_MAX, &frame, &data))
        continue;
}
