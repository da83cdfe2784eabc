/* What a PyTorch profile or execution trace shows of one rank, held until its file ends. */
#ifndef RAILYARD_TRACES_IMPORT_SIGHTING_H
#define RAILYARD_TRACES_IMPORT_SIGHTING_H

#include "traces/import/names.h"
#include "traces/import/pytorch.h"

/* Older versions have only the later kinds, which say less. The best kind in a file is used. */
enum sighting_kind {
    DESCRIBED,  /* a call or kernel with its collective's name, sizes and group */
    ANNOTATION, /* "nccl:all_reduce" */
    BARE_KERNEL,
    SIGHTING_KINDS
};

/* A call or a kernel. Unknown numbers are TRACE_NONE. */
struct sighting {
    int64_t time_ns;               /* of its issue; in an execution trace, only its order */
    int64_t start_ns, duration_ns; /* of its kernel */
    int64_t bytes, seq, external_id, correlation;
    const struct datatype *type;
    int32_t group;      /* its index, if the file names it */
    int32_t group_size; /* if it does not */
    int32_t peer;
    uint8_t op, kind;
};

/* "c10d::_allgather_base_" around an annotation, whose two tensors show its group's size. */
struct outer_call {
    int64_t time_ns, group_size;
};

struct kernel_launch {
    int64_t correlation, time_ns;
};

struct profile {
    struct importer *importer;
    struct roster *roster;
    const struct input *input;
    enum source source;
    enum sighting_kind best; /* of the calls */
    VECTOR(struct sighting) calls, kernels;
    VECTOR(struct outer_call) outer_calls;
    VECTOR(struct kernel_launch) launches;
    VECTOR(struct activity) activity;
    int64_t events;
    int64_t rank; /* where the records show it */
};

/* A sighting with nothing given. */
struct sighting sighting_of(enum sighting_kind kind, enum trace_op op, int64_t time_ns);
/* Keeps it unless the file has a better kind. */
void profile_add_call(struct profile *profile, const struct sighting *call);
/* Sets the group of a sighting from what the file gives, of which any may be missing. */
void sighting_set_group(struct profile *profile, struct sighting *sighting, const char *name,
                        const char *description, int64_t size, int64_t first, int64_t stride);
/* A list of {"pg_name", "pg_desc", "ranks"}. */
void profile_read_groups(struct profile *profile, const struct value *groups);
/* Gives each call its kernel's times, and leaves all that happened in `calls`, in order. */
void profile_join(struct profile *profile);
/* After that, the last launch whose correlation is no higher; NULL if there is none. */
const struct kernel_launch *profile_launch_up_to(const struct profile *profile,
                                                 int64_t correlation);
/* Gives the rank its steps and stretches of computation. */
void profile_add_activity(struct profile *profile, struct actor *actor, int64_t origin_ns);

#endif
