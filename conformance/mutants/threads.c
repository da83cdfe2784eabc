/* Defects that need a second thread. */
#include "conformance/mutants/mutant.h"

static _Thread_local void *thread_context;

static ncclResult_t connect_for_this_thread(CONNECT)
{
    thread_context = context;
    return SOUND_CONNECT;
}

static ncclResult_t isend_through_thread_state(ISEND)
{
    return thread_context ? SOUND_ISEND : ncclInternalError;
}

/* The source passes through a variable that all comms share, outside the lock. */
static ncclResult_t isend_through_scratch(ISEND)
{
    static volatile struct specimen_part scratch;
    scratch.data = data;
    scratch.registration = mhandle;
    poll_comm(comm);
    data = scratch.data;
    mhandle = scratch.registration;
    return SOUND_ISEND;
}

/* regMr takes the comm's table of registrations away while it works. */
static void *volatile rebuilding;

static ncclResult_t register_rebuilding_table(REGISTER)
{
    rebuilding = comm;
    ncclResult_t result = SOUND_REGISTER;
    rebuilding = NULL;
    return result;
}

static ncclResult_t isend_looking_up_table(ISEND)
{
    return rebuilding == comm ? ncclInternalError : SOUND_ISEND;
}

static ncclResult_t irecv_looking_up_table(IRECV)
{
    return rebuilding == comm ? ncclInternalError : SOUND_IRECV;
}

const struct mutant thread_mutants[] = {
    {"comm-bound-to-thread",
     {.connect = connect_for_this_thread, .isend = isend_through_thread_state}},
    {"comms-share-scratch", {.isend = isend_through_scratch}},
    {"registration-races-transfers",
     {.regMr = register_rebuilding_table,
      .isend = isend_looking_up_table,
      .irecv = irecv_looking_up_table}},
    {0},
};
