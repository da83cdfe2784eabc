/* The sketch's clock, and the alarms that are set on it. */
#ifndef RAILYARD_TRACES_PREDICT_SKETCH_AGENDA_H
#define RAILYARD_TRACES_PREDICT_SKETCH_AGENDA_H

#include "traces/job/store.h"

/* The first member of its owner, to which `ring` casts it. */
struct alarm {
    void (*ring)(struct alarm *alarm);
    uint64_t due_ns, order;
    size_t place; /* in the heap, from 1; 0 if it is not set */
};

struct agenda {
    uint64_t now_ns, orders;
    VECTOR(struct alarm *) heap;
};

/* Moves it, if it is set already. */
void alarm_set(struct agenda *agenda, struct alarm *alarm, uint64_t due_ns,
               void (*ring)(struct alarm *alarm));
/* Until no alarm is left. */
void agenda_run(struct agenda *agenda);

#endif
