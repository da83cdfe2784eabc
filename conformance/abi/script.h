/* What the parts of the script share, inside a rank. */
#ifndef RAILYARD_CONFORMANCE_ABI_SCRIPT_H
#define RAILYARD_CONFORMANCE_ABI_SCRIPT_H

#include "conformance/abi/abi.h"

enum {
    /* Far more than any version allows, so that an overrun is measured and corrupts nothing. */
    SCRIPT_HANDLE_BYTES = 4096
};

struct script {
    struct rank *rank;
    struct plugin *plugin;
    const struct plugin_abi *abi;
    void *context;
    const char *row;
};

/* Names the row that the next answer, failure, crash or hang belongs to. */
void script_ask(struct script *script, const char *row);
void script_answer(struct script *script, const char *format, ...) PRINTF_LIKE(2, 3);
/* Ends the stage unless the call succeeded. */
void script_need(struct script *script, const char *call, ncclResult_t result);

void script_describe(struct script *script);
void script_accept_alone(struct script *script);
void script_transfer(struct script *script);
void script_wide(struct script *script, enum abi_stage stage);

#endif
