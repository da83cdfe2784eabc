/* A live rank's GPU, through the CUDA runtime, which is opened on first use. */
#ifndef RAILYARD_HARNESS_RUNTIME_GPU_H
#define RAILYARD_HARNESS_RUNTIME_GPU_H

#include <stdbool.h>
#include <stddef.h>

bool live_gpu_is_present(void);
void *live_gpu_alloc(size_t size);
void live_gpu_free(void *buffer);
/* Either way. Returns when the bytes are in place. */
void live_gpu_copy(void *to, const void *from, size_t size);
/* A DMA-BUF descriptor, or -1. */
int live_gpu_export(void *buffer, size_t size);

#endif
