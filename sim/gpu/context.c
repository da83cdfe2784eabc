/* Each GPU has one context in a rank, its primary one. A handle is the GPU's number plus one. */
#include "common/units.h"
#include "sim/engine/thread.h"
#include "sim/gpu/cuda.h"

struct gpu_context {
    bool active;
    unsigned flags;
};

static struct gpu_context *context_on(int gpu)
{
    static struct gpu_context *by_rank;
    size_t gpus = sim_config()->platform.gpus;
    if (!by_rank)
        by_rank = sim_alloc(sim_config()->ranks * gpus * sizeof *by_rank);
    return &by_rank[sim_rank() * gpus + gpu];
}

int cuda_check_gpu(int gpu)
{
    int gpus = sim_config()->platform.gpus;
    return !gpus ? CUDA_NO_DEVICE : gpu < 0 || gpu >= gpus ? CUDA_INVALID_DEVICE : CUDA_OK;
}

/* Until it chooses, a thread has its rank's own GPU, as a launcher would have arranged. */
int cuda_current_gpu(void)
{
    int gpus = sim_config()->platform.gpus;
    if (thread_current->gpu.context)
        return thread_current->gpu.context - 1;
    return gpus ? sim_rank() % sim_config()->ranks_per_host % gpus : 0;
}

int cuda_get_device(int *gpu)
{
    *gpu = cuda_current_gpu();
    return cuda_check_gpu(*gpu);
}

int cuda_context_retain(uintptr_t *context, int gpu)
{
    *context = gpu + 1;
    if (!cuda_check_gpu(gpu))
        context_on(gpu)->active = true;
    return cuda_check_gpu(gpu);
}

int cuda_set_device(int gpu)
{
    int status = cuda_context_retain(&(uintptr_t){0}, gpu);
    if (!status)
        thread_current->gpu.context = gpu + 1;
    return status;
}

int cuda_context_push(uintptr_t context)
{
    struct thread_gpu *own = &thread_current->gpu;
    if (own->depth == COUNT_OF(own->below))
        sim_fail(SIM_UNSUPPORTED, "it pushes more CUDA contexts than the fake GPU holds");
    int before = own->context, status = cuda_set_device((int)context - 1);
    if (!status)
        own->below[own->depth++] = before;
    return status;
}

int cuda_context_pop(uintptr_t *context)
{
    struct thread_gpu *own = &thread_current->gpu;
    if (context)
        *context = cuda_current_gpu() + 1;
    own->context = own->depth ? own->below[--own->depth] : 0;
    return cuda_check_gpu(0);
}

int cuda_context_state(int gpu, unsigned *flags, int *active)
{
    if (!cuda_check_gpu(gpu)) {
        *flags = context_on(gpu)->flags;
        *active = context_on(gpu)->active;
    }
    return cuda_check_gpu(gpu);
}

int cuda_context_get_flags(unsigned *flags)
{
    return cuda_context_state(cuda_current_gpu(), flags, &(int){0});
}

int cuda_context_set_flags(unsigned flags)
{
    if (!cuda_check_gpu(0))
        context_on(cuda_current_gpu())->flags = flags;
    return cuda_check_gpu(0);
}
