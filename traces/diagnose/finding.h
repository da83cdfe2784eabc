/* What the parts of a diagnosis write their findings with. */
#ifndef RAILYARD_TRACES_DIAGNOSE_FINDING_H
#define RAILYARD_TRACES_DIAGNOSE_FINDING_H

#include "common/units.h"
#include "traces/diagnose/diagnosis.h"

#define ASK_FOR_DUMPS                                                                              \
    "Flight-recorder dumps of every rank (TORCH_FR_BUFFER_SIZE=2000 "                              \
    "TORCH_NCCL_DUMP_ON_TIMEOUT=1)."
#define ADVISE_ON_STALL                                                                            \
    "See what it was doing (py-spy dump, or gdb): often it is loading data, saving a checkpoint, " \
    "or on a branch that the others did not take."
#define ADVISE_ON_MISMATCH                                                                         \
    "Look for a branch, a batch or a shape that differs between these ranks just before. "         \
    "TORCH_DISTRIBUTED_DEBUG=DETAIL stops at the call."

#define EACH_FACT(fact, diagnosis, kind)                                                           \
    for (size_t fact##_index = 0; fact##_index < (diagnosis)->facts[kind].count &&                 \
                                  ((fact) = (diagnosis)->facts[kind].items[fact##_index]);         \
         fact##_index++)

const char *finding_kind_name(enum finding_kind kind);
const char *confidence_name(enum confidence confidence);

/* A text that lasts as long as the diagnosis. Equal texts are one pointer. */
const char *say(struct diagnosis *diagnosis, const char *format, ...) PRINTF_LIKE(2, 3);
/* Unless it is there already, or NULL. */
void text_list_add(struct text_list *list, const char *text);
bool text_list_has(const struct text_list *list, const char *text);
/* "a, b and c" */
const char *say_list(struct diagnosis *diagnosis, const struct text_list *list);
/* "rank 2 on oak13", capitalised if it starts a sentence. */
const char *say_ranks(struct diagnosis *diagnosis, const struct rank_list *ranks, bool starts);
/* "group 72 (EXPERT)" or "comm 3". */
const char *say_comm(struct diagnosis *diagnosis, const struct summary *trace, int64_t comm);

struct finding *finding_add(struct diagnosis *diagnosis, enum finding_kind kind,
                            enum confidence confidence, enum depth depth);
void finding_free(struct finding *finding);
/* Each names the other too: the ranks' hosts, or the host's ranks. */
void finding_blame_ranks(struct diagnosis *diagnosis, struct finding *finding,
                         const struct rank_list *ranks);
void finding_blame_host(struct diagnosis *diagnosis, struct finding *finding, const char *host);
/* Keeps the first few lines. */
void finding_cite(struct finding *finding, const char *line);

/* NULL if it is not known. */
const char *host_of_writer(struct diagnosis *diagnosis, const struct trace_event *fact);
/* The host that has the address or name, or else the address itself. NULL for a loopback address.
 */
const char *host_at(struct diagnosis *diagnosis, const char *address);
/* The rank of a process on a host, or TRACE_NONE. */
int64_t rank_of_process(struct diagnosis *diagnosis, const char *host, int64_t pid);
/* Whether anything shows that the job failed, and did not merely warn. */
bool job_failed(const struct diagnosis *diagnosis);

#endif
