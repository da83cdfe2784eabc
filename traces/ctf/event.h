/* What the railyard-ctf program writes to its pipe for each of our tracepoints. */
#ifndef RAILYARD_TRACES_CTF_EVENT_H
#define RAILYARD_TRACES_CTF_EVENT_H

#include <stdint.h>

#define CTF_PROGRAM "railyard-ctf"
#define CTF_DISCARDED "discarded" /* LTTng lost `size` events */
#define CTF_FAILED "failed"       /* the cause follows the event, as text */

/* A field that the event lacks is -1. */
struct ctf_event {
    char name[16]; /* without "railyard:" */
    char host[72];
    int64_t time_ns, pid;
    int64_t conn, request, link, size, tag, status, rail, is_send, device;
};

#endif
