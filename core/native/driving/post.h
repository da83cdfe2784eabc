/* What every operation's entry point does before and after making its request. */
#ifndef RAILYARD_CORE_NATIVE_DRIVING_POST_H
#define RAILYARD_CORE_NATIVE_DRIVING_POST_H

#include "core/native/driving/drive.h"

enum {
    POST_SIGNALS = 1 << 30 /* among the allowed flags: the options may name a signal */
};

struct post {
    ry_comm *comm;
    ry_request **handle;
    ry_options options;
    ry_request *request; /* set by the entry point */
};

/* Checks the options and, if they are good, takes the lock. */
ry_result post_begin(struct post *post, ry_comm *comm, const ry_options *options,
                     uint32_t allowed_flags, ry_request **handle);
/* Starts the request, or discards it if `made` is a failure. Releases the lock. */
ry_result post_end(struct post *post, ry_result made);

/* Refuses a wait for this request that only the end of the open group could satisfy. */
ry_result post_check_wait_in_group(const ry_comm *comm, const ry_request *request);
ry_result post_refuse_wait_in_group(void);

#endif
