/* Graph capture, as far as it constrains everybody else. What is captured is dropped: the fake GPU
 * launches no graph. */
#include "sim/engine/thread.h"
#include "sim/gpu/cuda.h"

#include <stdlib.h>

enum capture_mode {
    GLOBAL,
    THREAD_LOCAL,
    RELAXED,
};

struct capture {
    struct capture *next;
    const struct stream *stream;
    const struct sim_thread *thread;
    enum capture_mode mode;
    int blocking_on; /* the GPU whose default stream it would join, or -1 */
    bool spoilt;
};

static struct capture **own_captures(void)
{
    static struct capture **by_rank;
    if (!by_rank)
        by_rank = sim_alloc(sim_config()->ranks * sizeof *by_rank);
    return &by_rank[sim_rank()];
}

static struct capture **link_to(const struct stream *stream)
{
    struct capture **link = own_captures();
    while (*link && (*link)->stream != stream)
        link = &(*link)->next;
    return link;
}

int capture_begin(const struct stream *stream, int blocking_on, int mode)
{
    if (*link_to(stream) || mode < GLOBAL || mode > RELAXED)
        return CUDA_INVALID_VALUE;
    struct capture *capture = sim_alloc(sizeof *capture);
    *capture = (struct capture){*own_captures(), stream, thread_current, mode, blocking_on, false};
    *own_captures() = capture;
    return CUDA_OK;
}

int capture_end(const struct stream *stream)
{
    struct capture **link = link_to(stream), *capture = *link;
    if (!capture)
        return CUDA_INVALID_VALUE;
    bool spoilt = capture->spoilt;
    *link = capture->next;
    free(capture);
    return spoilt ? CUDA_CAPTURE_SPOILT : CUDA_OK;
}

bool capture_holds(const struct stream *stream)
{
    return *link_to(stream);
}

int capture_check_default_stream(int gpu, bool spoil)
{
    int status = CUDA_OK;
    for (struct capture *capture = *own_captures(); capture; capture = capture->next) {
        if (capture->blocking_on == gpu) {
            capture->spoilt |= spoil;
            status = CUDA_CAPTURE_IMPLICIT;
        }
    }
    return status;
}

int capture_check_unsafe_call(const struct stream *about)
{
    int status = CUDA_OK;
    enum capture_mode own_mode = thread_current->gpu.capture_mode;
    for (struct capture *capture = *own_captures(); capture; capture = capture->next) {
        bool forbidden = capture->thread == thread_current
                             ? own_mode != RELAXED && capture->mode != RELAXED
                             : own_mode == GLOBAL && capture->mode == GLOBAL;
        if (forbidden || capture->stream == about) {
            capture->spoilt = true;
            status = CUDA_CAPTURE_FORBIDS;
        }
    }
    return status;
}

int cuda_exchange_capture_mode(int *mode)
{
    int before = thread_current->gpu.capture_mode;
    thread_current->gpu.capture_mode = *mode;
    *mode = before;
    return CUDA_OK;
}
