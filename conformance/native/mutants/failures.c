#include "conformance/native/mutants/mutant.h"

#include "core/native/driving/give_up.h"
#include "core/native/driving/linger.h"

WRAP(unheard_take);
ry_result __wrap_unheard_take(ry_comm *comm)
{
    return mutant("failures-dropped") ? RY_OK : __real_unheard_take(comm);
}

WRAP(linger);
bool __wrap_linger(ry_context *context, ry_comm *comm, struct patience *deadline, int64_t quiet_ns)
{
    return mutant("close-does-not-wait") || __real_linger(context, comm, deadline, quiet_ns);
}

WRAP(give_up);
bool __wrap_give_up(ry_request *request)
{
    bool keeps = request->kind == REQUEST_RECEIVE ? mutant("timed-out-receive-stays")
                 : request->kind == REQUEST_GET   ? mutant("timed-out-get-lands")
                                                  : mutant("timed-out-send-reads-on");
    return keeps || __real_give_up(request);
}

WRAP(match_keep);
bool __wrap_match_keep(struct tag_matcher *matcher, struct unexpected *message)
{
    if (message->envelope.credited && mutant("given-back-goes-first"))
        message->envelope.arrival = 0;
    return __real_match_keep(matcher, message);
}

WRAP(chore_poll);
void __wrap_chore_poll(ry_context *context, struct chore *chore)
{
    struct remote *other = context->ranks == 2 ? remote_of(context, !context->rank) : NULL;
    struct message_peer *peer = other ? &other->messages : NULL;
    if (peer && chore == &peer->confirmer && mutant("done-once-copied"))
        list_for_each_safe (request, &peer->undelivered, ry_request, queue)
            request_finish(request, RY_OK);
    __real_chore_poll(context, chore);
}
