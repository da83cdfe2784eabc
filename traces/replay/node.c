#include "traces/replay/node.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

struct node_address {
    int host;
    char name[60];
};

static struct gpu *gpu_of(void *stage, int rank)
{
    return ((struct stage *)stage)->gpus[rank];
}

static size_t lanes_bytes(const struct player *player)
{
    return (player->stage->plan->link_count + 1) * sizeof(struct slot_fifo);
}

static struct slot_fifo *map_lanes(struct player *player, const char *name, bool makes)
{
    int file = shm_open(name, O_RDWR | (makes ? O_CREAT | O_EXCL : 0), 0600);
    void *lanes = MAP_FAILED;
    if (file >= 0 && ftruncate(file, lanes_bytes(player)) == 0)
        lanes = mmap(NULL, lanes_bytes(player), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (lanes == MAP_FAILED)
        rank_skip(player->rank, "the ranks of a node cannot share memory: %m");
    close(file);
    return lanes;
}

/* The node's first rank names the memory. */
static struct node_address node_address(struct player *player, bool *is_first)
{
    const struct job *job = player->stage->job;
    struct node_address mine = {.host = rank_node(player->rank)};
    unsigned long long chance;
    if (getrandom(&chance, sizeof chance, 0) != sizeof chance)
        rank_skip(player->rank, "the ranks of a node cannot share memory: %m");
    snprintf(mine.name, sizeof mine.name, "/railyard-%d-%llx", getpid(), chance);
    struct node_address *all = store_zeroed(rank_count(player->rank), sizeof *all);
    rank_all_gather(player->rank, &mine, sizeof mine, all);
    int first = 0;
    while (job->ranks[first].node != player->part->node)
        first++;
    *is_first = first == player->index;
    struct node_address chosen = all[first];
    free(all);
    if (chosen.host != mine.host)
        rank_skip(player->rank,
                  "ranks %d and %d share a node in the trace, but not in this run: start them on "
                  "one host, or give --ranks-per-node",
                  first, player->index);
    return chosen;
}

struct slot_fifo *node_join(struct player *player, struct gpu *gpu)
{
    struct stage *stage = player->stage;
    if (rank_is_simulated(player->rank)) {
        stage->gpus[player->index] = gpu;
        rank_barrier(player->rank);
        gpu_join(gpu, gpu_of, stage);
        return NULL;
    }
    if (stage->job->widest_node == 1)
        return NULL;
    bool is_first;
    struct node_address address = node_address(player, &is_first);
    rank_barrier(player->rank); /* no rank will skip now, which would leave the name behind */
    struct slot_fifo *lanes = is_first ? map_lanes(player, address.name, true) : NULL;
    rank_barrier(player->rank);
    if (!is_first)
        lanes = map_lanes(player, address.name, false);
    rank_barrier(player->rank);
    if (is_first)
        shm_unlink(address.name);
    for (struct link_end *port = gpu->ports; port < gpu->ports + gpu->port_count; port++)
        if (stage->plan->links[port->link].local)
            port->lane = &lanes[port->link];
    return lanes;
}

void node_leave(struct player *player, struct slot_fifo *lanes)
{
    if (lanes)
        munmap(lanes, lanes_bytes(player));
}
