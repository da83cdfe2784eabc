/* Readers of PyTorch's three kinds of file. Each takes a file's records, and then the rest of it.
 */
#ifndef RAILYARD_TRACES_IMPORT_PYTORCH_H
#define RAILYARD_TRACES_IMPORT_PYTORCH_H

#include "traces/import/importer.h"

struct flight_dump *flight_dump_create(struct importer *importer, const struct input *input);
void flight_dump_entry(struct flight_dump *dump, const struct value *entry);
/* A NULL document abandons the file. Frees the dump. */
enum reading flight_dump_finish(struct flight_dump *dump, const struct value *document);

/* The profiler's events, or an execution trace's nodes. */
struct profile *profile_create(struct importer *importer, const struct input *input,
                               enum source source);
void profile_event(struct profile *profile, const struct value *event);
void profile_node(struct profile *profile, const struct value *node);
/* Likewise. */
enum reading profile_finish(struct profile *profile, const struct value *document);

/* Shared by them. */

/* A process group by its name, which is the same on every rank. */
struct group *pytorch_group(struct roster *roster, const char *name, const char *description);
/* From a list, or a list written as a string. */
bool pytorch_set_ranks(struct group *group, const struct value *ranks);
/* The bytes in tensors of these shapes and types, or TRACE_NONE. */
int64_t pytorch_tensor_bytes(const struct value *shapes, const struct value *types);
/* The other end in a name such as "nccl:send 0->1" or "nccl:recv 0<-8", or TRACE_NONE. */
int32_t pytorch_peer(const char *name);
const char *pytorch_host(struct roster *roster, const struct value *document);

#endif
