/* Defects in closing, after an abort or an error. */
#include "conformance/mutants/mutant.h"

#include <unistd.h>

static ncclResult_t close_after_draining(void *comm)
{
    while (comm && as_comm(comm)->request_count > 0) {
        poll_comm(comm);
        specimen.test(TAILQ_FIRST(&as_comm(comm)->requests), &(int){0}, NULL);
        if (!as_comm(comm)->endpoint)
            usleep(100);
    }
    return specimen.closeRecv(comm);
}

static ncclResult_t close_idle_only(void *comm)
{
    return comm && as_comm(comm)->request_count > 0 ? ncclInternalError : specimen.closeSend(comm);
}

static ncclResult_t close_unchecked(void *comm)
{
    ((volatile struct specimen_comm *)comm)->delivered = false;
    return specimen.closeSend(comm);
}

/* Hands out the comm before it knows whether the attempt will fail. */
static ncclResult_t connect_leaving_failed_comm(CONNECT)
{
    static struct specimen_comm ruins;
    ncclResult_t result = SOUND_CONNECT;
    if (result != ncclSuccess)
        *comm = &ruins;
    return result;
}

static int open_listeners;

static ncclResult_t listen_counting(LISTEN)
{
    open_listeners++;
    return SOUND_LISTEN;
}

static ncclResult_t close_listener_counting(void *listener)
{
    open_listeners -= listener != NULL;
    return specimen.closeListen(listener);
}

static ncclResult_t finalize_when_all_closed(void *context)
{
    return open_listeners > 0 ? ncclInternalError : specimen.finalize(context);
}

static ncclResult_t close_without_registrations(void *comm)
{
    bool busy = comm && !LIST_EMPTY(&as_comm(comm)->registrations);
    return busy ? ncclSystemError : specimen.closeSend(comm);
}

static struct specimen_comm *broken;

static ncclResult_t test_noting_errors(TEST)
{
    struct specimen_comm *comm = as_request(request)->comm;
    ncclResult_t result = SOUND_TEST;
    if (result != ncclSuccess)
        broken = comm;
    return result;
}

static ncclResult_t close_healthy_only(void *comm)
{
    return comm && comm == broken ? ncclRemoteError : specimen.closeSend(comm);
}

const struct mutant teardown_mutants[] = {
    {"close-drains", {.closeRecv = close_after_draining}},
    {"close-refuses-busy-comm", {.closeSend = close_idle_only}},
    {"close-trusts-comm", {.closeSend = close_unchecked}},
    {"failed-connect-yields-comm", {.connect = connect_leaving_failed_comm}},
    {"finalize-refuses-listeners",
     {.listen = listen_counting,
      .closeListen = close_listener_counting,
      .finalize = finalize_when_all_closed}},
    {"close-refuses-registrations", {.closeSend = close_without_registrations}},
    {"close-fails-after-error",
     {.test = test_noting_errors,
      .closeSend = close_healthy_only,
      .closeRecv = close_healthy_only}},
    {0},
};
