/* Our plugin's protocol (docs/one-message.md) without its bytes, its failures and its set-up. */
#ifndef RAILYARD_TRACES_PREDICT_SKETCH_COURIER_H
#define RAILYARD_TRACES_PREDICT_SKETCH_COURIER_H

#include "traces/collective/task.h"
#include "traces/predict/manners.h"
#include "traces/predict/sketch/fabric.h"

enum {
    COURIER_CREDIT = 256 /* messages that a sender may be ahead of the receives */
};

struct post_office {
    struct sketch_fabric fabric;
    struct manners manners;
    void (*wake)(struct alarm *courier); /* something has reached it */
    struct random random;
    struct arena arena;
    struct sketch_letter *spare;
};

struct letters {
    struct sketch_letter *head, *tail;
};

/* One rank's plugin. Its calls move its clock on. */
struct courier {
    struct alarm alarm;
    struct post_office *office;
    uint64_t clock_ns;
    int turn; /* of its rails */
    struct letters inbox;
    struct sketch_session *first_pending, *last_pending;
    struct sketch_lane *lanes; /* for each NIC of its host */
};

/* One direction between two couriers. */
struct sketch_session {
    struct courier *from, *to;
    int from_nic, to_nic; /* of the first rail */
    int frame_rail;
    struct letters frame; /* the records that have not been posted */
    uint32_t frame_bytes;
    uint64_t eager_bytes, confirmed_bytes;
    bool pending;
    struct sketch_session *next_pending;
};

enum arrival {
    NOT_ARRIVED,
    ARRIVED_EMPTY,
    ARRIVED
};

struct sketched_connection {
    struct sketch_session *forth, *back;
    uint64_t sends, sends_done, receives, receives_done, adverts;
    uint64_t marks[SLOTS]; /* a send is done when so many eager bytes fit the session's will */
    uint32_t missing_bytes[SLOTS];
    uint8_t arrivals[COURIER_CREDIT];
};

/* Its fabric's first three fields, and `wake`, are set. */
void post_office_open(struct post_office *office);
void post_office_close(struct post_office *office);
void courier_open(struct courier *courier, struct post_office *office);

/* As isend, irecv and test. The first is false if the send is refused. */
bool courier_send(struct sketched_connection *connection, uint32_t bytes);
void courier_receive(struct sketched_connection *connection, bool advertises);
bool courier_test_send(struct sketched_connection *connection);
enum arrival courier_test_receive(struct sketched_connection *connection);
/* Posts the frames that are ready, and takes in what has come. */
void courier_progress(struct courier *courier);

#endif
