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
    CUDA_CAPTURE_FORBIDS = 900,
    CUDA_CAPTURE_SPOILT = 901,
    CUDA_CAPTURE_IMPLICIT = 906,
};

struct stream;
struct gpu_event;

/* context.c */

enum {
    CUDA_CONTEXT_SYNC_MEMOPS = 0x80
};

int cuda_check_gpu(int gpu);
int cuda_current_gpu(void);
int cuda_get_device(int *gpu);
int cuda_set_device(int gpu);
int cuda_context_retain(uintptr_t *context, int gpu);
int cuda_context_push(uintptr_t context);
int cuda_context_pop(uintptr_t *context);
int cuda_context_state(int gpu, unsigned *flags, int *active);
int cuda_context_get_flags(unsigned *flags);
int cuda_context_set_flags(unsigned flags);

/* capture.c */

/* `blocking_on` is the GPU of a stream that joins its default stream, or -1. */
int capture_begin(const struct stream *stream, int blocking_on, int mode);
int capture_end(const struct stream *stream);
bool capture_holds(const struct stream *stream);
/* Both give the error of a call that a capture forbids, and spoil that capture. */
int capture_check_default_stream(int gpu, bool spoil);
/* For a call that waits, queries or allocates. `about` is its stream, or NULL. */
int capture_check_unsafe_call(const struct stream *about);
int cuda_exchange_capture_mode(int *mode);

/* device.c */

int cuda_device_count(int *count);
int cuda_device_attribute(int *value, int attribute, int gpu);
int cuda_bus_id(char *text, int size, int gpu);
int cuda_version(int *version);
/* Whether a fault makes the present call fail. */
bool cuda_is_struck(void);
int cuda_flush_writes(void);
const char *cuda_status_text(int status);
int cuda_lookup(const char *name, void **function, int *found);
/* cudaGetDriverEntryPoint then had no argument for what was found. */
int cuda_lookup_before_12(const char *name, void **function);

int cuda_malloc(void **device, size_t size);
int cuda_malloc_pooled(void **device, size_t size);
int cuda_free(void *device);
int cuda_host_alloc(void **host, size_t size);
int cuda_host_free(void *host);
int cuda_host_register(void *host, size_t size);
int cuda_host_unregister(void *host);
int cuda_host_device_pointer(void **device, void *host);
bool cuda_is_pinned(const void *host);

/* Managed memory is host memory here, which the CPU may touch and no NIC takes for a GPU's. */
struct host_allocation {
    struct host_allocation *next;
    char *start;
    size_t size;
    bool allocated, managed;
    bool synchronous; /* CU_POINTER_ATTRIBUTE_SYNC_MEMOPS */
    int gpu;
    uint64_t id;
};

int cuda_malloc_managed(void **memory, size_t size);
/* The managed allocation that holds the address, or NULL. */
struct host_allocation *cuda_find_managed(const void *address);

/* driver.c */

int cuda_can_access_peer(int *can, int gpu, int peer);

/* mappings.c */

struct physical;
struct physical_properties;

struct ipc_handle {
    void *device;
    char unused[56];
};

int cuda_granularity(size_t *size);
int cuda_physical_create(struct physical **handle, size_t size,
                         const struct physical_properties *properties);
int cuda_multicast_create(struct physical **handle);
int cuda_physical_map(char *start, size_t size, size_t offset, struct physical *handle);
int cuda_physical_at(struct physical **handle, const void *address);
int cuda_physical_describe(struct physical_properties *properties, const struct physical *handle);
int cuda_physical_export(int *descriptor, struct physical *handle);
int cuda_physical_import(struct physical **handle, int descriptor);
int cuda_ipc_export(struct ipc_handle *handle, void *device);
int cuda_ipc_open(void **device, struct ipc_handle handle);

/* stream.c: a null stream, or CUDA's handle 1 or 2, is the default stream of the current GPU. */

int cuda_priority_range(int *least, int *greatest);
int cuda_stream_create(struct stream **stream, unsigned flags);
int cuda_stream_destroy(struct stream *stream);
int cuda_stream_query(struct stream *stream);
int cuda_stream_synchronize(struct stream *stream);
int cuda_stream_wait_event(struct stream *stream, struct gpu_event *event);
int cuda_stream_is_capturing(struct stream *stream, int *capturing);
int cuda_stream_begin_capture(struct stream *stream, int mode);
int cuda_stream_end_capture(struct stream *stream, void **graph);
int cuda_stream_context(struct stream *stream, uintptr_t *context);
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
