/*
 * PMIx serves only to find the leader. After that the tasks talk over TCP, and PMIx is closed, so
 * that the process that forks ranks has a single thread.
 */
#include "harness/runtime/cluster.h"

#include "common/units.h"
#include "core/ip/machine.h"
#include "core/ip/path.h"
#include "core/ip/socket.h"
#include "harness/runtime/tasks.h"
#include "harness/world.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

enum {
    CONNECT_SECONDS = 20,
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
    char beacon[256];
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

/* Tasks on one host have no business on its network. */
static bool find_interfaces(struct ip_interfaces *interfaces, int task, bool one_host,
                            struct error *error)
{
    struct cause cause;
    struct ip_wishes wishes = ip_wishes_read(one_host ? "lo" : "", NULL);
    return ip_interfaces_find(interfaces, &wishes, &cause) == 0 ||
           error_set(error, "task %d has nowhere to meet the others: %s", task, cause.text);
}

static bool invite(struct invitation *invitation, struct beacon *beacon,
                   const struct ip_interfaces *interfaces, struct error *error)
{
    struct cause cause;
    if (getentropy(invitation->token, sizeof invitation->token) != 0)
        return error_set(error, "cannot draw a token for the other tasks: %m");
    if (beacon_open(beacon, interfaces, &cause) != 0)
        return error_set(error, "cannot listen for the other tasks: %s", cause.text);
    beacon_address_pack(beacon, 0, 0, invitation->beacon, sizeof invitation->beacon);
    snprintf(invitation->version, sizeof invitation->version, "%s", RAILYARD_VERSION);
    return true;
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

static bool admit_all(struct cluster *cluster, struct beacon *beacon,
                      const struct invitation *invitation, struct error *error)
{
    for (int present = 1; present < cluster->size;) {
        int fd = beacon_accept(beacon, JOIN_SECONDS * 1000, &(unsigned){0});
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

/* A blocking descriptor, or -1 with errno set. */
static int connect_by(const struct ip_interface *from, union ip_address to)
{
    int fd = ip_connect(from, to);
    int state = fd < 0 ? fd : ip_connect_state(fd, CONNECT_SECONDS * 1000);
    if (state == 0 && fcntl(fd, F_SETFL, 0) == 0 &&
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){0}, sizeof(struct linger)) == 0)
        return fd;
    if (fd >= 0)
        close(fd);
    errno = state == -EINPROGRESS ? ETIMEDOUT : -state;
    return -1;
}

static bool call_leader(struct cluster *cluster, const struct invitation *invitation, bool one_host,
                        struct error *error)
{
    struct beacon_address leader;
    if (!*invitation->version)
        return error_set(error, "task 0 could not listen for the other tasks");
    if (strncmp(invitation->version, RAILYARD_VERSION, sizeof invitation->version) != 0 ||
        !beacon_address_unpack(&leader, invitation->beacon, sizeof invitation->beacon))
        return error_set(error, "task %d runs Railyard %s and task 0 runs %.16s", cluster->task,
                         RAILYARD_VERSION, invitation->version);
    struct ip_interfaces interfaces;
    struct ip_path path;
    struct cause cause;
    if (!find_interfaces(&interfaces, cluster->task, one_host, error))
        return false;
    struct ip_path_wish wish = {.timeout_ms = CONNECT_SECONDS * 1000};
    if (ip_path_find(&interfaces, &leader, wish, &path, &cause) != 0)
        return error_set(error, "task %d cannot reach task 0: %s", cluster->task, cause.text);

    struct greeting greeting = {{invitation->token[0], invitation->token[1]}, cluster->task}, echo;
    int fd = connect_by(&interfaces.items[path.local], leader.addresses[path.remote]);
    if (fd >= 0)
        tune(fd, JOIN_SECONDS);
    if (fd >= 0 && send(fd, &greeting, sizeof greeting, MSG_NOSIGNAL) == sizeof greeting &&
        recv(fd, &echo, sizeof echo, MSG_WAITALL) == sizeof echo &&
        memcmp(echo.token, greeting.token, sizeof echo.token) == 0) {
        cluster->links[0].fd = fd;
        return true;
    }
    error_set(error,
              "task %d cannot reach task 0 at %s from %s (%m); name an interface that the hosts "
              "share in NCCL_SOCKET_IFNAME",
              cluster->task, ip_address_text(&leader.addresses[path.remote]).text,
              interfaces.items[path.local].name);
    if (fd >= 0)
        close(fd);
    return false;
}

struct host_card {
    uint64_t id; /* machines may share a name */
    char name[HOST_NAME_MAX + 1];
};

/* Not PMIx's own node numbers: Open MPI 4 gives a task only those of its own host. */
static bool number_hosts(struct cluster *cluster, int *hosts, struct error *error)
{
    struct host_card card = {.id = machine_host_id()};
    gethostname(card.name, sizeof card.name - 1);
    uint64_t *ids = calloc(cluster->size, sizeof *ids);
    cluster->hosts = calloc(cluster->size, sizeof *cluster->hosts);
    bool known = ids && cluster->hosts
                     ? tasks_exchange(HOST_KEY, &card, sizeof card, error)
                     : error_set(error, "out of memory for %d tasks", cluster->size);
    *hosts = 0;
    for (int task = 0; known && ids && cluster->hosts && task < cluster->size; task++) {
        known = tasks_fetch(task, HOST_KEY, &card, sizeof card, error);
        ids[*hosts] = card.id;
        int node = 0;
        while (ids[node] != card.id)
            node++;
        memcpy(cluster->hosts[node], card.name, sizeof card.name - 1);
        cluster->nodes[task] = node;
        *hosts += node == *hosts;
    }
    free(ids);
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
               call_leader(cluster, &invitation, hosts == 1, error);
    struct ip_interfaces interfaces;
    struct beacon beacon = {0};
    bool invited = find_interfaces(&interfaces, 0, hosts == 1, error) &&
                   invite(&invitation, &beacon, &interfaces, error);
    bool met = tasks_exchange(INVITATION_KEY, &invitation, sizeof invitation, error) && invited &&
               admit_all(cluster, &beacon, &invitation, error);
    beacon_close(&beacon);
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
    while (frame_socket_await(leader, FRAME_GO, UINT64_MAX, &frame, &data))
        continue;
}
