/* The native API inside a rank. The library is opened, not linked, so that the simulator can give
 * each rank a copy of its own. */
#ifndef RAILYARD_HARNESS_NATIVE_API_H
#define RAILYARD_HARNESS_NATIVE_API_H

#include "core/include/railyard.h"
#include "harness/rank.h"

#include <limits.h>

#define NATIVE_LIBRARY "librailyard.so.0"
/* Names another build of the library, to be used in place of the one beside the command. */
#define NATIVE_LIBRARY_VARIABLE "RAILYARD_NATIVE_LIBRARY"

// clang-format off
#define NATIVE_FUNCTIONS(X) \
    X(result_name) X(last_error) X(version) X(context_create) X(context_close) \
    X(context_destroy) X(context_info) X(rank) X(ranks) X(is_local) X(comm_create) \
    X(comm_destroy) X(progress) X(group_start) X(group_end) X(memory_register) \
    X(memory_deregister) X(send) X(send_multi) X(recv) X(probe) X(request_status) X(test) \
    X(wait) X(wait_all) X(wait_any) X(cancel) X(request_release) X(window_create) \
    X(window_destroy) X(window_length) X(window_id) X(put) X(get) X(copy) X(fence) X(flush) \
    X(barrier) X(signal) X(signal_wait) X(counter_create) X(counter_destroy) X(counter_read) \
    X(counter_set) X(counter_wait) X(queue_create) X(queue_destroy) X(atomic32) X(atomic64) \
    X(comm_create_team) X(comm_rank) X(comm_ranks) X(comm_context_rank) X(broadcast) \
    X(all_gather) X(all_reduce)
// clang-format on

/* api.send is ry_send, and so on. */
struct native_api {
#define NATIVE_MEMBER(name) __typeof__(ry_##name) *(name);
    NATIVE_FUNCTIONS(NATIVE_MEMBER)
#undef NATIVE_MEMBER
    void *library;
};

/* Fails the run if the library or one of its functions is missing. */
void native_api_open(struct rank *rank, struct native_api *api);
/* Where it would open the library. */
void native_api_locate(struct rank *rank, char path[PATH_MAX]);
void native_api_close(struct rank *rank, struct native_api *api);

/* Options for ry_context_create that join all the world's ranks. The all-gather goes through
 * rank_send, so earlier out-of-band messages must have been received. */
ry_context_options native_context_options(struct rank *rank);

#endif
