/* Out-of-band messages between simulated ranks. They take no virtual time. */
#ifndef RAILYARD_HARNESS_SIM_MAIL_H
#define RAILYARD_HARNESS_SIM_MAIL_H

#include "harness/backend.h"

void mail_start(void);
void mail_send(int to, int channel, const void *data, size_t size);
ssize_t mail_receive(int from, int channel, void *data, size_t capacity, bool wait);
void mail_rank_ended(int rank);

#endif
