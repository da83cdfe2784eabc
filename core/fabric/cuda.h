/* The CUDA runtime, opened on first use so that the core loads on a machine without it. */
#ifndef RAILYARD_CORE_FABRIC_CUDA_H
#define RAILYARD_CORE_FABRIC_CUDA_H

#include "core/base/cause.h"

#include <stdbool.h>
#include <stddef.h>

/* A function of the runtime, or NULL. */
void *cuda_symbol(const char *name);
/* Turns a cudaError_t into 0 or -EIO. */
int cuda_check(int status, const char *call, struct cause *cause);

/* 0 without a runtime, a driver or a GPU. */
int cuda_device_count(void);
/* The GPU that holds this memory, or -1 for host memory. */
int cuda_device_of(const void *pointer);
/* False for host memory too. */
bool cuda_is_one_allocation(const void *start, size_t size);
/* Copies in any direction and waits for it, without waiting for the application's streams. */
int cuda_copy(void *to, const void *from, size_t size, struct cause *cause);

#endif
