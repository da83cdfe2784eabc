/*
 * What the script's calls did on the simulator, in words that no seed or harmless change of the
 * plugin alters. Simulated ranks share one process, so either rank may ask. Live, all are "ok".
 */
#ifndef RAILYARD_CONFORMANCE_ABI_EFFECTS_H
#define RAILYARD_CONFORMANCE_ABI_EFFECTS_H

#include "conformance/abi/script.h"

void effects_watch(struct rank *rank);

/* Forgets the bytes carried and the reads so far. */
void effects_forget_traffic(void);
uint64_t effects_bytes_sent(void);
/* "0-3, 8": those that carried more than control messages from rank 0 to rank 1. */
struct phrase effects_nics(bool receiving);
/* Which of the buffers, or what else, has been read back from the GPU. */
struct phrase effects_flush(int count, const struct script_buffer *buffers);

/* What is or was registered over the buffer: its kind, and its extent in whole pages. */
struct phrase effects_registered(const struct script_buffer *buffer);
bool effects_still_registered(const struct script_buffer *buffer);

/* Sets `*freed` when the plugin frees the block that holds the object. NULL stops that. */
void effects_watch_object(const void *object, bool *freed);

#endif
