/* Stacks that take turns on one operating-system thread, and that AddressSanitizer can follow. */
#ifndef RAILYARD_SIM_FIBER_H
#define RAILYARD_SIM_FIBER_H

#include <stdbool.h>

/* So many bytes above the stack pointer can be read, however shallow the stack is. */
#define FIBER_HEADROOM 128

struct fiber {
    void *context;
    char *stack;
    void (*body)(void);
};

/* The body must not return: it ends with a last fiber_suspend. */
void fiber_init(struct fiber *fiber, void (*body)(void));
void fiber_release(struct fiber *fiber);

/* Runs the fiber until it suspends. Fibers do not resume each other. */
void fiber_resume(struct fiber *fiber);
void fiber_suspend(bool last);

#endif
