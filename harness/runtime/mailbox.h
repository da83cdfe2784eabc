/* A live rank's out-of-band messages, which all pass through the supervisor. */
#ifndef RAILYARD_HARNESS_RUNTIME_MAILBOX_H
#define RAILYARD_HARNESS_RUNTIME_MAILBOX_H

#include <stdbool.h>
#include <sys/types.h>

void mailbox_open(void);
void mailbox_send(int to, int channel, const void *data, size_t size);
ssize_t mailbox_receive(int from, int channel, void *data, size_t capacity, bool wait);
/* Tells every rank that this one has ended. */
void mailbox_leave(void);

#endif
