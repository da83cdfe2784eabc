#include "bench/instructions.h"

#include "harness/backend.h"

#include <link.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/time.h>

static volatile uint64_t counted;

uint64_t instructions_so_far(void)
{
    return counted;
}

#ifdef __x86_64__

enum {
    TRAP_FLAG = 0x100,
    MAX_DETOURS = 8, /* one for each rank that is inside the simulator */
};

struct range {
    uintptr_t start, size;
};

/* A call into the simulator runs at full speed, and returns to a breakpoint. */
struct stepping_detour {
    greg_t *return_slot;
    greg_t return_address;
};

static struct range simulator, tool;
static struct stepping_detour detours[MAX_DETOURS];
static const struct bench_driver *plain;

void start_stepping(void);
void stop_stepping(void);
void detour_end(void);

__asm__(".pushsection .text\n"
        "start_stepping: pushfq; orq $0x100, (%rsp); popfq; ret\n"
        "stop_stepping: pushfq; andq $~0x100, (%rsp); popfq; ret\n"
        "detour_end: int3\n"
        ".popsection\n");

static bool is_within(struct range range, uintptr_t address)
{
    return address - range.start < range.size;
}

static struct stepping_detour *find_detour(const greg_t *return_slot)
{
    for (struct stepping_detour *detour = detours; detour < detours + MAX_DETOURS; detour++)
        if (detour->return_slot == return_slot)
            return detour;
    abort();
}

static void on_trap(int signal, siginfo_t *info, void *context)
{
    (void)signal;
    (void)info;
    static uintptr_t previous;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    greg_t *stack = (greg_t *)registers[REG_RSP];
    if ((uintptr_t)registers[REG_RIP] == (uintptr_t)detour_end + 1) {
        struct stepping_detour *detour = find_detour(stack - 1);
        registers[REG_RIP] = detour->return_address;
        registers[REG_EFL] |= TRAP_FLAG;
        detour->return_slot = NULL;
    }
    uintptr_t next = registers[REG_RIP];
    if (is_within(simulator, next)) {
        *find_detour(NULL) = (struct stepping_detour){stack, *stack};
        *stack = (greg_t)detour_end;
        registers[REG_EFL] &= ~TRAP_FLAG;
    } else if (!is_within(tool, next) && next != previous) { /* a string copy traps for each byte */
        counted++;
    }
    previous = next;
}

static int find_ranges(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size;
    (void)unused;
    struct range *range = (uintptr_t)object->dlpi_phdr == getauxval(AT_PHDR) ? &tool
                          : strstr(object->dlpi_name, WORLD_SIM_LIBRARY)     ? &simulator
                                                                             : NULL;
    for (int i = 0; range && i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X))
            *range = (struct range){object->dlpi_addr + segment->p_vaddr, segment->p_memsz};
    }
    return 0;
}

static bool counted_post(void *channel, int slot, void *data, size_t size)
{
    start_stepping();
    bool posted = plain->post(channel, slot, data, size);
    stop_stepping();
    return posted;
}

static bool counted_test(void *channel, int slot)
{
    start_stepping();
    bool done = plain->test(channel, slot);
    stop_stepping();
    return done;
}

const struct bench_driver *instructions_counted(const struct bench_driver *driver)
{
    static struct bench_driver wrapped;
    struct sigaction action = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigfillset(&action.sa_mask);
    sigaction(SIGTRAP, &action, NULL);
    /* The simulator steps a rank too, on this timer, to find spin locks. */
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){0}, NULL);
    dl_iterate_phdr(find_ranges, NULL);
    plain = driver;
    wrapped = *driver;
    wrapped.post = counted_post;
    wrapped.test = counted_test;
    return &wrapped;
}

#else

const struct bench_driver *instructions_counted(const struct bench_driver *driver)
{
    (void)driver;
    return NULL;
}

#endif
