/* Finds NCCL's messages, "HOST:PID:TID [DEVICE] NCCL INFO text", among whatever else a line has. */
#ifndef RAILYARD_TRACES_IMPORT_LOG_LINE_H
#define RAILYARD_TRACES_IMPORT_LOG_LINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct log_message {
    char *start;        /* of the host's name */
    size_t host_length; /* 0 if the writer is not named */
    int64_t pid, device;
    char *text; /* after "NCCL INFO "; other levels keep their word */
    bool is_info;
};

/* The first message from `from` on. */
bool log_message_find(char *from, struct log_message *message);
/* What follows the label's first place in the text, or NULL. */
const char *text_after(const char *text, const char *label);
/* The task number in a prefix of mpirun, srun or torchrun, or -1. */
int64_t log_prefix_task(const char *line);
/* Removes a terminal's colour codes, and turns tabs, no-break spaces and zero bytes into spaces. */
void log_line_clean(char *line, size_t length);

#endif
