/* The names that NCCL, nccl-tests and PyTorch give to operations, types and algorithms. */
#ifndef RAILYARD_TRACES_IMPORT_NAMES_H
#define RAILYARD_TRACES_IMPORT_NAMES_H

#include "traces/format/event.h"

struct datatype {
    const char *name; /* as a trace has it */
    int size;
};

/* All give NULL, or TRACE_OP_UNKNOWN, for what they do not know. Case and '_' do not matter. */
const struct datatype *datatype_named(const char *name);
const struct datatype *datatype_numbered(int64_t nccl_number);
/* Finds the operation in a name such as "nccl:_all_gather_base" or "all_reduce_perf". */
enum trace_op op_within(const char *name, size_t length);
/* From NCCL's name or number. */
const char *nccl_algorithm(const char *name, size_t length);
const char *nccl_protocol(const char *name, size_t length);

bool op_has_root(enum trace_op op);
bool op_is_transfer(enum trace_op op);
/* The size of a collective whose count NCCL was given. TRACE_NONE if a factor is unknown. */
int64_t nccl_bytes(enum trace_op op, int64_t count, const struct datatype *type, int64_t ranks);
/* TRACE_NONE if either is, or if the product is absurd. */
int64_t size_product(int64_t a, int64_t b);

/* The number that follows `label`, decimal or after 0x, or TRACE_NONE. */
int64_t number_after(const char *text, const char *label);
/* The rank in a path such as "traces/rank_3/dump" or "nccl_trace_12.json", or TRACE_NONE. */
int64_t rank_in_path(const char *path);

#endif
