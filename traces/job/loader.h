/* The parts of job_load. */
#ifndef RAILYARD_TRACES_JOB_LOADER_H
#define RAILYARD_TRACES_JOB_LOADER_H

#include "traces/job/job.h"

struct collective_loader;

struct collective_loader *collective_loader_new(struct job *job);
bool collective_loader_add(struct collective_loader *loader, uint32_t comm,
                           const struct trace_event *event, struct error *error);
/* Gives absent members their entries, and fills the job's shapes and operations. */
bool collective_loader_finish(struct collective_loader *loader, struct error *error);
void collective_loader_free(struct collective_loader *loader);

/* Joins batches until none can deadlock, and chains the entries of each. */
void job_order_batches(struct job *job);

struct call_loader;

struct call_loader *call_loader_new(struct job *job);
bool call_loader_add(struct call_loader *loader, const struct trace_event *event,
                     struct error *error);
/* Whether the trace holds anything to replay at this level. */
bool call_loader_has_calls(const struct call_loader *loader);
void call_loader_free(struct call_loader *loader);

/* Pairs each send with its receive, and leaves out the calls that have no other half. */
bool job_match_calls(struct job *job, struct error *error);
/* Finds each link's widest group and tags, and counts the calls left out. */
void job_describe_links(struct job *job);

/* For a call of a scenario, which is on its link unless it is a fault. */
bool job_add_step(struct job *job, struct job_rank *rank, struct call *call, bool sends,
                  const struct trace_event *event, struct error *error);
/* After the matching. */
bool job_finish_steps(struct job *job, struct error *error);

#endif
