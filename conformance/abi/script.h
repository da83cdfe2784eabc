/* What the steps of the script share, inside a rank. Rank 0 sends, and rank 1 receives. */
#ifndef RAILYARD_CONFORMANCE_ABI_SCRIPT_H
#define RAILYARD_CONFORMANCE_ABI_SCRIPT_H

#include "common/units.h"
#include "conformance/abi/abi.h"

enum {
    /* Far more than any version allows, so that an overrun is measured and corrupts nothing. */
    SCRIPT_HANDLE_BYTES = 4096,
    SCRIPT_SHORT = 1000,
    SCRIPT_PAGE = 4096,
    SCRIPT_GROUP = 8,
    SCRIPT_UNREPORTED = -12345
};

/* Registered memory. None is ever freed, so no address comes twice and no cache is met. */
struct script_buffer {
    enum rank_memory kind;
    char *data;
    size_t size;
    void *mhandle;
};

struct script {
    struct rank *rank;
    struct plugin *plugin;
    const struct plugin_abi *abi;
    const struct abi_row *step;
    bool sends, second_pass;
    bool no_device_comm; /* connect and accept get NULL for it, as in NCCL's bootstrap */
    struct phrase row;

    void *context;
    int devices;
    struct plugin_properties properties; /* of device 0 */
    void *comm;                          /* this rank's end of the connection in use */
    void *listener;                      /* that it came from, closed by now */
    struct script_buffer standing;       /* 1 MiB of host memory on that connection */
    uint64_t key;                        /* of the next payload */

    /* For the other tables, whose steps are in conformance/gin. */
    struct trial trial;
    struct gin_rig *gin;
    struct gin_stage *stage;
};

/* script.c. Names the row that the next answer, failure, crash or hang belongs to. */
void script_ask(struct script *script, const char *row);
/* The same once both ranks have come so far. */
void script_meet(struct script *script, const char *row);
void script_answer(struct script *script, const char *format, ...) PRINTF_LIKE(2, 3);
/* Ends the run unless the call succeeded. */
void script_need(struct script *script, const char *call, ncclResult_t result);
/* Ends the run with whatever is under way, and no failure. */
_Noreturn void script_leave(struct script *script);
/* If not, it answers the row so. */
bool script_has_gpu(struct script *script, int kinds);

/* connection.c */
void *script_listen(struct script *script, int device, void **listener);
void script_connect(struct script *script, int sending_device, int receiving_device);
/* Connects device 0 and registers `standing`, unless that is done. */
void script_stand(struct script *script);
void script_close(struct script *script);
/* `lead` bytes into new memory. */
struct script_buffer script_allocate(struct script *script, enum rank_memory kind, size_t lead,
                                     size_t size);
void script_register(struct script *script, struct script_buffer *buffer);
void script_deregister(struct script *script, const struct script_buffer *buffer);

/* One message, and the place where it starts or lands. */
struct script_part {
    const struct script_buffer *buffer;
    size_t offset, size, capacity;
    int tag;
};

/* One call each, which may leave the request NULL. */
ncclResult_t script_try_send(struct script *script, const struct script_part *part, void **request);
ncclResult_t script_try_receive(struct script *script, int count, const struct script_part *parts,
                                void **request);
void script_await(struct script *script, void *request, int *sizes);
/* One receive, and a send for each of its parts, the last first. Checks the bytes. */
void script_move(struct script *script, int count, const struct script_part *parts, int *reported);
/* The same, and checks the sizes that the receiver is told. */
void script_move_exactly(struct script *script, int count, const struct script_part *parts);

/* The steps, by file. describe.c: */
void step_slots(struct script *script);
void step_properties(struct script *script);
void step_handle(struct script *script);
void step_no_device_comm(struct script *script);
void step_accept_alone(struct script *script);
/* transfers.c: */
void step_first_messages(struct script *script);
void step_group_of_two(struct script *script);
void step_capacity(struct script *script);
void step_send_size(struct script *script);
void step_tag(struct script *script);
void step_full_group(struct script *script);
void step_hint(struct script *script);
void step_optional_calls(struct script *script);
/* memory.c: */
void step_register_host(struct script *script);
void step_register_gpu(struct script *script);
void step_register_dmabuf(struct script *script);
void step_dmabuf_offset(struct script *script);
void step_flush_host(struct script *script);
void step_flush(struct script *script);
void step_flush_group(struct script *script);
/* lifetime.c: */
void step_each_device(struct script *script);
void step_crossed_devices(struct script *script);
void step_virtual_device(struct script *script);
void step_cycles(struct script *script);
void step_end(struct script *script);
void step_contexts(struct script *script);
void step_finalize_early(struct script *script);
/* trouble.c: */
void step_huge_send(struct script *script);
void step_oversized_send(struct script *script);
void step_failed_init(struct script *script);
void step_unknown_device(struct script *script);
void step_oversized_group(struct script *script);
void step_failed_listen(struct script *script);
void step_failed_set_up(struct script *script);
void step_failed_registration(struct script *script);
void step_failed_post(struct script *script);
void step_failed_completion(struct script *script);
void step_failed_flush(struct script *script);

#endif
