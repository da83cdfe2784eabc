/* SRD, EFA's transport: reliable datagrams in no order. It works from the rings alone, whether or
 * not their owner is in a call. A function that is given a packet owns it. */
#ifndef RAILYARD_SIM_VERBS_DEVICE_SRD_H
#define RAILYARD_SIM_VERBS_DEVICE_SRD_H

#include "sim/verbs/device/resources.h"

#include <stdio.h>

/* A work request, from its doorbell until no packet refers to it. */
struct srd_request {
    struct nic_work work;
    struct efa_send_descriptor descriptor;
    struct efa_qp *initiator, *target;
    struct efa_handle *handle;
    struct nic_path forth, back;
    struct nic_buffer local, remote; /* the latter is also the receive that a send has taken */
    uint16_t receive_id;
    size_t length, sent, landed;
    bool requested;    /* a read, whose bytes are now the target's to send */
    bool refused;      /* the target lands no more of it */
    bool done;         /* for the initiator */
    const char *state; /* for a hang report */
    unsigned references;
    TAILQ_ENTRY(srd_request) outstanding_entry, outbox_entry;
};

enum srd_packet_type {
    SRD_DATA,
    SRD_READ_REQUEST,
    SRD_READ_RESPONSE,
    SRD_ACKNOWLEDGEMENT
};

struct srd_packet {
    struct nic_packet wire;
    enum srd_packet_type type;
    struct srd_request *request;
    enum efa_status status;
    unsigned attempts;
    TAILQ_ENTRY(srd_packet) entry;
    char bytes[];
};

#define SRD_PACKET(pointer, member) SIM_CONTAINER(pointer, struct srd_packet, member)

/* srd_request.c */

struct srd_packet *srd_packet_new(struct srd_request *request, enum srd_packet_type type,
                                  size_t length);
void srd_packet_free(struct srd_packet *packet);
void srd_request_release(struct srd_request *request);
/* Only the first call counts. A destroyed queue pair gets no completion. */
void srd_complete(struct srd_request *request, enum efa_status status);
void srd_acknowledge(struct srd_request *request, enum efa_status status);
void srd_record(const struct srd_request *request, const char *what, bool at_target);
/* Has the queue pair send the request's packets. */
void srd_enqueue(struct efa_qp *qp, struct srd_request *request);
void srd_pump(struct efa_qp *qp);

/* srd_arrival.c */

extern const struct nic_protocol srd_protocol;
/* Lets senders that found no receive try again. */
void srd_retry_starved(struct efa_qp *qp);

/* srd_doorbells.c */

/* A doorbell is a plain store, so the device looks whenever its owner may have rung. */
void srd_answer_doorbells(struct efa_qp *qp);
void srd_answer_rank(int rank);
/* Cancels what it has not sent, with no completions, and frees its number. */
void srd_destroy(struct efa_qp *qp);
void srd_describe(const struct efa_qp *qp, FILE *out);

#endif
