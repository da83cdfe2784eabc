/* Another endpoint: its addresses, and what is known of each rail to it. */
#ifndef RAILYARD_CORE_ENDPOINT_PEER_H
#define RAILYARD_CORE_ENDPOINT_PEER_H

#include "core/endpoint/wire.h"

struct endpoint;

struct peer_rail {
    struct destination *destination; /* NULL until the peer has told its address */
    unsigned sends;                  /* not yet complete */
    unsigned stuck_pings;            /* posted since one last completed or was answered */
    uint64_t pinged_at;
    uint64_t answered_at;
    unsigned strikes; /* rounds in which only other rails answered */
    int error;        /* of the last operation */
};

struct peer {
    uint64_t identity; /* first: it is the key */
    struct endpoint *endpoint;
    char name[PEER_NAME_SIZE];
    unsigned holders;
    struct list connections;
    struct list of_endpoint;
    bool aged;
    bool reached; /* a frame has come from it, ever */
    bool heard;   /* and in this round of probing */

    /* Sets of rails, as masks. */
    unsigned known;                       /* with an address */
    unsigned suspect;                     /* not to be used; never all that are known */
    unsigned condemned;                   /* suspect, though the peer is alive */
    unsigned unpinged, refused, answered; /* in this round */

    struct list probed;
    uint64_t wanted_at, round_at;
    unsigned silent_rounds, refused_rounds;
    struct peer_rail rails[RAILS_MAX];
};

struct peers {
    void *tree;
    struct list all, probed;
    unsigned warned; /* rails, as a mask */
    uint64_t swept_at;
};

void peers_init(struct peers *peers);
/* After the control ports have closed. */
void peers_destroy(struct peers *peers);
/* Forgets the peers that nobody has held since the sweep before. */
void peers_sweep(struct endpoint *endpoint);

struct peer *peer_find(const struct endpoint *endpoint, uint64_t identity);
/* Finds or makes the peer, and learns those of `addresses` that are not empty. Hold it at once. */
int peer_learn(struct endpoint *endpoint, uint64_t identity, const struct address *addresses,
               struct peer **peer, struct cause *cause);

static inline void peer_hold(struct peer *peer)
{
    peer->holders++;
    peer->aged = false;
}

static inline void peer_release(struct peer *peer)
{
    peer->holders--;
}

static inline unsigned peer_usable_rails(const struct peer *peer)
{
    return peer->known & ~peer->suspect;
}

/* `preferred` if it is usable, else the next that is. */
unsigned peer_choose_rail(const struct peer *peer, unsigned preferred);

#endif
