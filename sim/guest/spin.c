/* A real thread that spins on memory is interrupted, so that another can release it. A simulated
 * one only yields in a call, so a spin has to be found. A thread that has made no call for a while
 * is stepped; if it comes back to the very same state, it will loop until memory changes. Resting
 * it there is what any interruption would have led to, so the run stays repeatable. */
#include "common/random.h"
#include "sim/engine/fiber.h"
#include "sim/guest/internal.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#define TICK (2 * SIM_MS)

enum {
    SHORT_LOOP = 64, /* instructions */
    LONGEST_LOOP = 4096,
    TRAP_FLAG = 0x100,
    RED_ZONE = 128,
    BREAKPOINT = 0xcc
};

static const uint8_t pause_instruction[] = {0xf3, 0x90};

static struct {
    uint64_t state;
    uint8_t *instruction;
    uintptr_t stack;
} seen[LONGEST_LOOP];
static int seen_count, most_seen;

/* A breakpoint in a loop that has no pause. A thread rests there if nothing has changed since its
 * last round. */
static struct loop {
    uint8_t *instruction, first_byte;
    uint64_t state, calls;
} * loops, *stepping_over;
static size_t loop_count;

static uint8_t *instruction_of(const mcontext_t *machine)
{
    return (uint8_t *)machine->gregs[REG_RIP];
}

__attribute__((no_sanitize_address)) static uint64_t mix(uint64_t hash, const void *bytes,
                                                         size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = random_scramble(hash + ((const uint8_t *)bytes)[i]);
    return hash;
}

/* Unoptimised code counts in its stack frame. */
static uint64_t state_of(const mcontext_t *machine)
{
    const char *stack = (const char *)machine->gregs[REG_RSP];
    uint64_t hash = mix(0, machine->gregs, (REG_RIP + 1) * sizeof *machine->gregs);
    hash = mix(hash, machine->fpregs->_xmm, sizeof machine->fpregs->_xmm);
    return mix(hash, stack - RED_ZONE, RED_ZONE + FIBER_HEADROOM);
}

static bool set_breakpoint(uint8_t *instruction)
{
    void *page = instruction - (uintptr_t)instruction % getpagesize();
    if (mprotect(page, getpagesize(), PROT_READ | PROT_WRITE | PROT_EXEC))
        return false;
    *instruction = BREAKPOINT;
    return true;
}

/* A breakpoint takes its place, and later waits at this lock need neither a tick nor steps. */
static bool mark_pause(uint8_t *instruction)
{
    return instruction[0] == pause_instruction[0] && instruction[1] == pause_instruction[1] &&
           set_breakpoint(instruction);
}

/* At the first instruction of its outermost function, wherever the tick found it. */
static bool mark_loop(int first)
{
    int best = first;
    for (int i = first; i < seen_count; i++)
        if (seen[i].stack > seen[best].stack ||
            (seen[i].stack == seen[best].stack && seen[i].instruction < seen[best].instruction))
            best = i;
    struct loop loop = {seen[best].instruction, *seen[best].instruction};
    if (!set_breakpoint(loop.instruction))
        return false;
    loops = sim_resize(loops, (loop_count + 1) * sizeof *loops);
    loops[loop_count++] = loop;
    return true;
}

/* False for any other trap. The instruction is put back for one step. */
static bool pass_loop(mcontext_t *machine, bool at_breakpoint)
{
    if (stepping_over && !at_breakpoint) {
        *stepping_over->instruction = BREAKPOINT;
        stepping_over = NULL;
        machine->gregs[REG_EFL] &= ~TRAP_FLAG;
        return true;
    }
    size_t place = at_breakpoint ? loop_count : 0;
    while (place && loops[place - 1].instruction != instruction_of(machine) - 1)
        place--;
    if (!place--)
        return false;
    machine->gregs[REG_RIP]--;
    uint64_t state = state_of(machine);
    if (loops[place].state == state && loops[place].calls == thread_calls)
        thread_rest();
    stepping_over = &loops[place];
    stepping_over->state = state;
    stepping_over->calls = thread_calls;
    *stepping_over->instruction = stepping_over->first_byte;
    machine->gregs[REG_EFL] |= TRAP_FLAG;
    seen_count = 0;
    return true;
}

/* Whether to go on stepping. */
static bool observe(const mcontext_t *machine)
{
    if (!library_holding(instruction_of(machine)) || seen_count >= most_seen) {
        seen_count = 0;
        return false;
    }
    uint64_t state = state_of(machine);
    int first = 0;
    while (first < seen_count && seen[first].state != state)
        first++;
    if (first == seen_count) {
        seen[seen_count].state = state;
        seen[seen_count].stack = machine->gregs[REG_RSP];
        seen[seen_count++].instruction = instruction_of(machine);
        return true;
    }
    bool marked = false;
    for (int i = first; i < seen_count && !sim_config()->debug; i++)
        marked |= mark_pause(seen[i].instruction);
    marked = marked || (!sim_config()->debug && mark_loop(first));
    seen_count = 0;
    if (!marked)
        thread_rest();
    seen_count = 0;
    return !marked;
}

static void on_trap(int number, siginfo_t *information, void *context)
{
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    if (pass_loop(machine, information->si_code == SI_KERNEL))
        return;
    if (information->si_code == SI_KERNEL &&
        library_pass_breakpoint((char *)instruction_of(machine) - 1)) {
        machine->gregs[REG_RIP]--;
        return;
    }
    bool marked = information->si_code == SI_KERNEL &&
                  *instruction_of(machine) == pause_instruction[1] &&
                  library_holding(instruction_of(machine));
    if (!marked && information->si_code != TRAP_TRACE) {
        signal(number, SIG_DFL);
        raise(number);
    }
    if (marked) {
        seen_count = 0;
        thread_rest();
    }
    bool go_on = !marked && observe(machine);
    machine->gregs[REG_EFL] = (machine->gregs[REG_EFL] & ~TRAP_FLAG) | (go_on ? TRAP_FLAG : 0);
}

/* Alone, an endless loop is the guest's own fault, which the harness reports. */
static void refuse_if_others_wait(const char *library)
{
    const struct sim_thread *self = thread_current;
    for (const struct sim_thread *other = self->process->threads; other; other = other->next)
        if (other != self && other->state != THREAD_BLOCKED)
            sim_fail(SIM_UNSUPPORTED,
                     "a thread in %s loops without any call, so the rank's other threads never run",
                     library);
}

static void on_tick(int number, siginfo_t *information, void *context)
{
    (void)number, (void)information;
    static uint64_t calls, ticks;
    static clock_t since;
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    if (calls != thread_calls) {
        calls = thread_calls;
        since = clock();
        ticks = 0;
        seen_count = sim_config()->debug ? 0 : seen_count;
        return;
    }
    const char *library = library_holding(instruction_of(machine));
    if (!library || machine->gregs[REG_EFL] & TRAP_FLAG)
        return;
    /* Steps are slow, so code that only computes is given few long looks. */
    ticks++;
    most_seen =
        sim_config()->debug || (ticks > 2 && !(ticks & (ticks - 1))) ? LONGEST_LOOP : SHORT_LOOP;
    if (sim_config()->debug) {
        observe(machine); /* a debugger would stop at every step */
        return;
    }
    if ((sim_time)(clock() - since) * (SIM_SECOND / CLOCKS_PER_SEC) > sim_config()->longest_loop)
        refuse_if_others_wait(library);
    machine->gregs[REG_EFL] |= TRAP_FLAG;
}

void spins_start(void)
{
    /* A handler may rest its thread, and others must be able to get the signal meanwhile. */
    struct sigaction action = {.sa_sigaction = on_tick,
                               .sa_flags = SA_SIGINFO | SA_RESTART | SA_NODEFER};
    sigaction(SIGVTALRM, &action, NULL);
    action.sa_sigaction = on_trap;
    if (!sim_config()->debug)
        sigaction(SIGTRAP, &action, NULL);
    struct timeval period = {.tv_usec = TICK / SIM_US};
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){period, period}, NULL);
}
