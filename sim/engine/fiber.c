#include "sim/engine/fiber.h"

#include "sim/engine/engine.h"

#include <sys/mman.h>

#ifndef __has_feature /* clang's way to say it */
#define __has_feature(feature) 0
#endif

#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#define LEAVING __sanitizer_start_switch_fiber
#define ARRIVED __sanitizer_finish_switch_fiber
#define UNPOISON __asan_unpoison_memory_region
#else
#define LEAVING(saved, bottom, size) ((void)(saved), (void)(bottom), (void)(size))
#define ARRIVED(saved, bottom, size) ((void)(saved), (void)(bottom), (void)(size))
#define UNPOISON(address, size) ((void)0)
#endif

/* Boost.Context's primitives have C linkage, but only a C++ header. */
struct jump {
    void *context, *data;
};
struct jump jump_fcontext(void *to, void *data);
void *make_fcontext(void *top, size_t size, void (*entry)(struct jump));

enum {
    STACK_SIZE = 8 << 20, /* as a thread gets; pages are touched only on use */
    GUARD_SIZE = 64 << 10,
    STAGGERS = 61
};

static void *home;
static const void *home_stack;
static size_t home_stack_size;

static void enter(struct jump from)
{
    ARRIVED(NULL, &home_stack, &home_stack_size);
    home = from.context;
    ((struct fiber *)from.data)->body();
}

void fiber_init(struct fiber *fiber, void (*body)(void))
{
    static unsigned made;
    fiber->body = body;
    fiber->stack = mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (fiber->stack == MAP_FAILED || mprotect(fiber->stack, GUARD_SIZE, PROT_NONE))
        sim_fail(SIM_UNSUPPORTED, "the simulator has no room for another thread's stack: %m");
    /* Equally aligned stacks would all compete for the same few cache sets. */
    size_t size = STACK_SIZE - FIBER_HEADROOM - (made++ % STAGGERS) * 1088;
    fiber->context = make_fcontext(fiber->stack + size, size, enter);
}

void fiber_release(struct fiber *fiber)
{
    UNPOISON(fiber->stack + STACK_SIZE - (256 << 10), 256 << 10);
    munmap(fiber->stack, STACK_SIZE);
    fiber->stack = NULL;
}

void fiber_resume(struct fiber *fiber)
{
    void *saved = NULL;
    LEAVING(&saved, fiber->stack, STACK_SIZE);
    fiber->context = jump_fcontext(fiber->context, fiber).context;
    ARRIVED(saved, NULL, NULL);
}

void fiber_suspend(bool last)
{
    void *saved = NULL;
    LEAVING(last ? NULL : &saved, home_stack, home_stack_size);
    home = jump_fcontext(home, NULL).context;
    ARRIVED(saved, NULL, NULL);
}
