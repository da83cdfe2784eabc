/* Shared by the files of sim/guest. */
#ifndef RAILYARD_SIM_GUEST_INTERNAL_H
#define RAILYARD_SIM_GUEST_INTERNAL_H

#include "sim/engine/thread.h"
#include "sim/faults/spec.h"
#include "sim/guest/guest.h"
#include "sim/guest/loader/loader.h"

#include <stdio.h>
#include <time.h>

/* A row that replaces NAME by fake_NAME. */
// clang-format off
#define FAKE(name) {#name, (void *)fake_##name}
#define FAKE_AS(name, function) {#name, (void *)(function)}
// clang-format on

extern const struct sim_symbol lock_symbols[], thread_symbols[], local_symbols[], clock_symbols[],
    host_symbols[], file_symbols[], descriptor_symbols[], loader_symbols[], heap_symbols[],
    coverage_symbols[], word_symbols[];

/* What a guest gets for the name, or null for the real thing. */
void *binding_for(const char *name);
/* The same for a CUDA call that the fake GPU has; null for any other name. */
void *binding_of_fake_cuda(const char *name);
/* Whether the simulator stands in for the whole library of that file name. */
bool binding_replaces(const char *file);
/* Whether dlopen finds it too, although hosts usually lack it. */
bool binding_opens(const char *file);
/* std::thread and its kin call the C library from inside libstdc++, which ranks share. */
void bind_cxx_runtime(void);
/* Whether some guest can ask a stream for its descriptor. */
bool bindings_have_fileno(void);

void guest_error_set(const char *format, ...) __attribute__((format(printf, 1, 2)));
void libraries_start(void);
bool library_is_shared(const char *file);
void library_close(struct library *library);
bool library_is_private(const void *handle);
/* The dynamic linker's own. */
void *library_handle(const struct library *library);

struct tls_template {
    const void *initial;
    size_t initial_size, size, alignment;
};

extern const struct sim_symbol nccl_host_symbols[];
/* False unless it is a file that only a whole NCCL opens. */
bool nccl_host_open(const char *path, int *descriptor);

/* Whether a fault fails this call of the C library; errno is then `error`. */
bool guest_call_fails(enum fault_call call, int error);

void spins_start(void);

void locals_start(void);
/* A null template forgets the module. */
void locals_register(size_t module, const struct tls_template *template);
/* Runs the calling thread's destructors and frees its storage. */
void locals_release(void);

enum {
    GUEST_PROCESSORS = 2 /* as in the topology */
};

void guest_threads_start(void);
ssize_t guest_getrandom(void *buffer, size_t size);
long guest_futex(uint32_t *word, int operation, uint32_t value, const struct timespec *time);

/* The time left until a reading of the clock; 0 if it is past. */
sim_time clock_until(clockid_t clock, const struct timespec *deadline);
sim_time clock_span(const struct timespec *span);

#endif
