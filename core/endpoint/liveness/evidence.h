/* What probing has found out about a peer, and about each rail to it. Masks are sets of rails. */
#ifndef RAILYARD_CORE_ENDPOINT_LIVENESS_EVIDENCE_H
#define RAILYARD_CORE_ENDPOINT_LIVENESS_EVIDENCE_H

#include "core/base/clock.h"
#include "core/base/settings.h"

#include <stdbool.h>

/* How long something waits before the peer is asked about it, and the shortest round of pings. */
#define PROBE_PERIOD (200 * MILLISECOND)

struct path_evidence {
    uint32_t answered_round; /* of our latest ping that is known to have arrived */
    uint32_t ponged_round;   /* and whose answer came back by this rail */
    uint32_t pinged_round;   /* of the peer's latest ping */
    unsigned lateness;       /* how long its recent answers took, in shortest rounds */
    unsigned stuck_pings;    /* posted since one last completed or was answered */
    uint64_t pinged_at;

    uint32_t reported, judged; /* the peer's count of our arrivals: now, and a round ago */
    unsigned strikes;          /* rounds in a row in which only other rails moved */
    unsigned error_strikes;
    uint64_t silent_since;
    uint32_t trusted_from; /* after an error, only answers from this round on count */
    uint64_t barred_until; /* once blamed, it stays out of use at least until then */
    int error;             /* that had it set aside; 0 if silence did */
};

struct peer_evidence {
    bool stalled; /* since the last tick */
    bool heard;   /* the same */
    bool probing;
    bool greeting; /* this round opens the session, and judges no rail */

    /* A round pings every rail, and lasts until one has answered and PROBE_PERIOD is over. */
    uint32_t round;
    uint64_t round_at, pinged_at, wanted_at;
    unsigned repeats;
    uint64_t heard_for; /* how long it has waited while the peer was heard: the links' delay */
    unsigned unpinged, answered;
    unsigned unponged, ungreeted; /* the peer's pings that we owe an answer, and a greeting */

    unsigned aside;   /* not to be used; never all that are left */
    unsigned blamed;  /* aside, and reported as failed */
    unsigned usurped; /* another endpoint has answered there, and the peer not since */

    /* Durations, counted only while this process runs. */
    uint64_t judged_at;
    uint64_t silent_for, refusing_for, unreached_for;
    unsigned reprieves; /* times that all rails refused, and yet a socket stood */
    unsigned warnings;  /* about this silence */
    uint64_t asked_at;  /* when it last pinged us */
};

static inline unsigned rail_timeout_rounds(const struct settings *settings)
{
    return (unsigned)((settings->rail_timeout_ms * MILLISECOND + PROBE_PERIOD - 1) / PROBE_PERIOD);
}

#endif
