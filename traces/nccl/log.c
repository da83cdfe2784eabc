#include "traces/nccl/log.h"

#include "traces/import/names.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    RING_PATTERN = 4
};

/* A GPU's line of paths. NCCL names a GPU by its bus, and those rise with the rank. */
struct logged_reach {
    unsigned long id;
    uint64_t nearest;
    char path[8];
    double rate, own_rate; /* in GB/s: to a nearest NIC, and of the GPU's own link */
};

struct log_reading {
    struct nccl_setup *setup;
    struct logged_reach reaches[PLATFORM_MAX_GPUS];
    int reach_count;
};

static int distance_of(const char *path)
{
    static const char nearest_first[] = "LOC NVL NVB C2C PIX PXB P2C PXN PHB SYS";
    const char *found = *path ? strstr(nearest_first, path) : NULL;
    return (int)(found ? found - nearest_first : (ptrdiff_t)sizeof nearest_first);
}

/* "0-17000" since hosts are numbered, and "17000" before. */
static unsigned long read_id(const char *text, char **end)
{
    unsigned long id = strtoul(text, end, 16);
    return **end == '-' ? strtoul(*end + 1, end, 16) : id;
}

/* "GPU/0-17000 :GPU/0-17000 (0/5000.0/LOC) CPU/0-0 (2/48.0/PHB) NET/0-0 (3/48.0/PIX)" */
static void read_paths(struct log_reading *reading, const char *line)
{
    char *at, path[8];
    struct logged_reach reach = {.id = read_id(line + strlen("GPU/"), &at)};
    if (strncmp(at, " :", 2) != 0)
        return;
    for (int i = 0; i < reading->reach_count; i++)
        if (reading->reaches[i].id == reach.id)
            return;
    for (const char *item = at + 2; item && strlen(item) > 4; item = strstr(at, ") ")) {
        item += *item == ')' ? 2 : 0;
        double rate;
        unsigned long id = read_id(item + 4, &at);
        if (sscanf(at, " (%*d/%lf/%7[A-Z0-9])", &rate, path) != 2)
            continue;
        if (!strncmp(item, "CPU/", 4))
            reach.own_rate = MAX(reach.own_rate, rate);
        int further = distance_of(path) - distance_of(reach.path);
        if (strncmp(item, "NET/", 4) != 0 || id >= PLATFORM_MAX_NICS || further > 0)
            continue;
        reach.nearest = (further ? 0 : reach.nearest) | (uint64_t)1 << id;
        reach.rate = further ? rate : MAX(reach.rate, rate);
        memcpy(reach.path, path, sizeof path);
    }
    if (reading->reach_count < PLATFORM_MAX_GPUS)
        reading->reaches[reading->reach_count++] = reach;
}

/* "Channel 00/0 : 1[1] -> 9[1] [send] via NET/AWS Libfabric/0(0)/GDRDMA" */
static void read_connection(struct nccl_setup *setup, const char *line, const char *via)
{
    unsigned from, to, nic;
    int end = 0;
    if (sscanf(line, "Channel %*s : %u%*s -> %u", &from, &to) != 2 ||
        sscanf(via, " via NET/%*[^/]/%u%n", &nic, &end) != 1)
        return;
    bool sends = strstr(line, "[send]"), via_host = !strstr(via, "/GDRDMA");
    unsigned rank = sends ? from : to;
    if (rank >= (unsigned)setup->gpu_count || nic >= PLATFORM_MAX_NICS)
        return;
    struct nccl_gpu *gpu = &setup->gpus[rank];
    gpu->connected = true;
    gpu->nics |= (uint64_t)1 << nic;
    gpu->relayed |= via[end] == '(';
    gpu->via_host |= via_host;
    *(sends ? &gpu->sends_directly : &gpu->receives_directly) |= !via_host;
}

static void read_nic(struct nccl_setup *setup, const char *text)
{
    char state[16], name[sizeof *setup->nic_names];
    unsigned nic;
    if (sscanf(text, "GPU Direct RDMA %15s for HCA %u '%47[^']", state, &nic, name) != 3 ||
        nic >= PLATFORM_MAX_NICS)
        return;
    memcpy(setup->nic_names[nic], name, sizeof name);
    setup->nic_count = MAX(setup->nic_count, (int)nic + 1);
    setup->nics_lack_gpu_memory |= !strcmp(state, "Disabled");
}

static int count_before(const char *line, const char *label)
{
    const char *at = strstr(line, label);
    while (at && at > line && at[-1] != ' ')
        at--;
    return at ? atoi(at) : 0;
}

static void read_line(struct log_reading *reading, const char *line)
{
    struct nccl_setup *setup = reading->setup;
    const char *found;
    int pattern, rings;
    double rate;
    if (!strncmp(line, "GPU/", 4)) {
        read_paths(reading, line);
    } else if ((found = strstr(line, " via NET/"))) {
        read_connection(setup, line, found);
    } else if ((found = strstr(line, "GPU Direct RDMA "))) {
        read_nic(setup, found);
    } else if (strstr(line, " coll channels")) {
        setup->channels = count_before(line, " coll channels");
        setup->nvls_channels = count_before(line, " nvls channels");
        setup->p2p_channels = count_before(line, " p2p channels");
        setup->p2p_channels_per_peer = count_before(line, " p2p channels per peer");
    } else if (sscanf(line, "Pattern %d, crossNic %*d, nChannels %d, %*s %*f/%lf", &pattern, &rings,
                      &rate) == 3) {
        setup->ring_gbps = pattern == RING_PATTERN ? 8 * rings * rate : setup->ring_gbps;
    } else {
        sscanf(line, "Using network %63[^\n]", setup->network);
    }
}

static int by_id(const void *a, const void *b)
{
    unsigned long left = ((const struct logged_reach *)a)->id,
                  right = ((const struct logged_reach *)b)->id;
    return (left > right) - (left < right);
}

void nccl_setup_read(struct nccl_setup *setup, const char *log, int gpus)
{
    static const char label[] = " NCCL INFO ";
    struct log_reading reading = {setup};
    *setup = (struct nccl_setup){.gpu_count = MIN(gpus, PLATFORM_MAX_GPUS)};
    for (const char *at = log; (at = strstr(at, label));) {
        char line[4096];
        at += strlen(label);
        snprintf(line, sizeof line, "%.*s", (int)(strchrnul(at, '\n') - at), at);
        read_line(&reading, line);
    }
    for (int nic = setup->nic_count; nic < PLATFORM_MAX_NICS; nic++) /* 2.12 logs no names */
        snprintf(setup->nic_names[nic], sizeof *setup->nic_names, "%d", nic);
    qsort(reading.reaches, reading.reach_count, sizeof *reading.reaches, by_id);
    for (int i = 0; i < MIN(reading.reach_count, setup->gpu_count); i++) {
        const struct logged_reach *reach = &reading.reaches[i];
        struct nccl_gpu *gpu = &setup->gpus[i];
        int nics = MIN(__builtin_popcountll(reach->nearest), MAX(setup->nic_count / gpus, 1));
        gpu->nics = gpu->nics ?: reach->nearest;
        gpu->gbps = 8 * MIN(nics * reach->rate, MAX(reach->own_rate, reach->rate));
        memcpy(gpu->path, reach->path, sizeof gpu->path);
    }
}

bool nccl_setup_is_direct(const struct nccl_setup *setup)
{
    bool connected = false, via_host = false;
    for (const struct nccl_gpu *gpu = setup->gpus; gpu < setup->gpus + setup->gpu_count; gpu++) {
        connected |= gpu->connected;
        via_host |= gpu->via_host;
    }
    return connected && !via_host;
}

void nccl_choice_read(const char *log, const char *end, const char **algorithm,
                      const char **protocol)
{
    static const char label[] = " Bytes -> Algo ", second_label[] = " proto ";
    const char *first = memmem(log, end - log, label, strlen(label));
    const char *second = first ? strstr(first, second_label) : NULL;
    if (!second)
        return;
    first += strlen(label);
    *algorithm = nccl_algorithm(first, second - first);
    second += strlen(second_label);
    *protocol = nccl_protocol(second, strcspn(second, " \n"));
}
