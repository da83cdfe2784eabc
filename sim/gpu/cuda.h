/* The fake CUDA runtime and driver. Both are thin layers over the calls declared here, which
 * return the status codes that the two have in common. */
#ifndef RAILYARD_SIM_GPU_CUDA_H
#define RAILYARD_SIM_GPU_CUDA_H

#include "sim/sim.h"

extern const struct sim_symbol cuda_runtime_symbols[], cuda_driver_symbols[];

/* The loader's answer for a CUDA name. */
void *cuda_entry_point(const char *name);

enum {
    CUDA_VERSION = 13000
};

enum cuda_status {
    CUDA_OK = 0,
    CUDA_INVALID_VALUE = 1,
    CUDA_OUT_OF_MEMORY = 2,
    CUDA_NO_DEVICE = 100,
    CUDA_INVALID_DEVICE = 101,
    CUDA_INVALID_HANDLE = 400,
    CUDA_NOT_FOUND = 500,
    CUDA_NOT_READY = 600,
    CUDA_ALREADY_REGISTERED = 712,
    CUDA_NOT_REGISTERED = 713,
    CUDA_NOT_SUPPORTED = 801,
};

/* device.c */

int cuda_current_gpu(void);
int cuda_device_count(int *count);
int cuda_get_device(int *gpu);
int cuda_set_device(int gpu);
int cuda_device_attribute(int *value, int attribute, int gpu);
int cuda_bus_id(char *text, int size, int gpu);
int cuda_version(int *version);
int cuda_flush_writes(void);
const char *cuda_status_text(int status);
int cuda_lookup(const char *name, void **function, int *found);

int cuda_malloc(void **device, size_t size);
int cuda_free(void *device);
int cuda_host_alloc(void **host, size_t size);
int cuda_host_free(void *host);
int cuda_host_register(void *host, size_t size);
int cuda_host_unregister(void *host);
int cuda_host_device_pointer(void **device, void *host);
bool cuda_is_pinned(const void *host);

/* stream.c: a null stream, or CUDA's handle 1 or 2, is the rank's default stream. */

struct stream;
struct gpu_event;

int cuda_stream_create(struct stream **stream, unsigned flags);
int cuda_stream_destroy(struct stream *stream);
int cuda_stream_query(struct stream *stream);
int cuda_stream_synchronize(struct stream *stream);
int cuda_stream_wait_event(struct stream *stream, struct gpu_event *event);
int cuda_stream_is_capturing(struct stream *stream, int *capturing);
int cuda_synchronize(void);

int cuda_copy(void *to, const void *from, size_t size);
int cuda_copy_async(void *to, const void *from, size_t size, struct stream *stream);
int cuda_fill(void *to, int byte, size_t size);
int cuda_fill_async(void *to, int byte, size_t size, struct stream *stream);
int cuda_host_function(struct stream *stream, void (*function)(void *), void *argument);
int cuda_wait_value(struct stream *stream, void *address, uint64_t value, size_t size, int test);
int cuda_write_value(struct stream *stream, void *address, uint64_t value, size_t size);

int cuda_event_create(struct gpu_event **event);
int cuda_event_destroy(struct gpu_event *event);
int cuda_event_record(struct gpu_event *event, struct stream *stream);
int cuda_event_query(struct gpu_event *event);
int cuda_event_synchronize(struct gpu_event *event);

#endif
