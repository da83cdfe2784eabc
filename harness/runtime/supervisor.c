#include "harness/runtime/supervisor.h"

#include "common/units.h"
#include "harness/runtime/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define TICK_NS (20 * MILLISECOND)
#define REAP_WAIT_NS (100 * MICROSECOND)
#define STATUS_EVERY_NS (100 * MILLISECOND)

enum {
    OUTPUT_KEPT = 16 * 1024,
    /* However starved the ranks are, this part of real time counts, so that a hang is found. */
    LEAST_COUNTED_DIVISOR = 10,
};

static uint64_t now_ns(const struct supervisor *supervisor)
{
    return monotonic_ns() - supervisor->ledger->start_ns;
}

/* The supervisor cannot read the simulator's clock. */
static uint64_t world_time_ns(const struct supervisor *supervisor)
{
    return supervisor->options->on == WORLD_SIM ? 0 : now_ns(supervisor);
}

static void place_rank(const struct supervisor *supervisor, int rank)
{
    const struct cluster *cluster = supervisor->cluster;
    child.rank = rank;
    child.node = cluster->nodes[cluster->task];
    child.local_index = 0;
    for (int lower = 0; lower < rank; lower++)
        child.local_index += cluster->nodes[relay_task_of(supervisor, lower)] == child.node;
}

static _Noreturn void become_child(struct supervisor *supervisor, pid_t parent, int rank,
                                   int socket)
{
    /* However the parent ends, no rank outlives it. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(1);
    for (int i = 0; i < supervisor->process_count; i++)
        frame_socket_close(&supervisor->processes[i].link);
    for (int task = 0; task < supervisor->cluster->size; task++)
        frame_socket_close(&supervisor->cluster->links[task]);

    if (!supervisor->options->inherit_output) {
        if (!supervisor->options->verbose)
            dup2(supervisor->output, STDERR_FILENO);
        dup2(STDERR_FILENO, STDOUT_FILENO);
    }
    child.supervisor = socket;
    place_rank(supervisor, rank);
    child_main();
}

static bool start_process(struct supervisor *supervisor, int rank)
{
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
        return false;
    struct supervised_process *process = &supervisor->processes[supervisor->process_count++];
    *process = (struct supervised_process){.rank = rank, .link.fd = sockets[0]};
    pid_t parent = getpid(), id = fork();
    if (id == 0)
        become_child(supervisor, parent, rank, sockets[1]);
    process->id = MAX(id, 0);
    close(sockets[1]);
    return id > 0;
}

static void start_processes(struct supervisor *supervisor)
{
    bool started = true;
    fflush(NULL);
    supervisor->ledger->start_ns = monotonic_ns();
    if (supervisor->options->on == WORLD_SIM)
        started = start_process(supervisor, -1);
    else
        for (int rank = 0; started && rank < supervisor->options->ranks; rank++)
            if (relay_task_of(supervisor, rank) == supervisor->cluster->task)
                started = start_process(supervisor, rank);
    if (started)
        return;
    struct error error;
    error_set(&error, "cannot start a process for every rank: %m");
    ledger_write_text(supervisor->ledger, (struct ledger_record){RECORD_REFUSAL, .rank = -1},
                      error.text);
    supervisor->ledger->decided = true;
}

/* The end of what the ranks have printed. Gives its length. */
static size_t read_output(const struct supervisor *supervisor, char text[OUTPUT_KEPT + 1])
{
    off_t size = lseek(supervisor->output, 0, SEEK_END);
    ssize_t got = pread(supervisor->output, text, OUTPUT_KEPT, MAX(size - OUTPUT_KEPT, 0));
    text[MAX(got, 0)] = '\0';
    return MAX(got, 0);
}

/* For an end that the process could not report itself: _exit, a sanitizer, or SIGKILL. */
static void report_death(struct supervisor *supervisor, int rank, int status)
{
    char who[32] = "a simulated rank", observed[320];
    if (rank >= 0)
        snprintf(who, sizeof who, "rank %d", rank);
    int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    /* Simulated ranks cannot send signals, so such an end came from outside. */
    bool from_outside = rank < 0 && (signal == SIGKILL || signal == SIGTERM || signal == SIGXCPU);
    if (from_outside)
        snprintf(who, sizeof who, "the simulator");
    char output[OUTPUT_KEPT + 1];
    read_output(supervisor, output);
    const char *summary = strstr(output, "SUMMARY: ");
    if (summary)
        snprintf(observed, sizeof observed, "%s was stopped by %.*s", who,
                 (int)strcspn(summary + 9, "\n"), summary + 9);
    else if (signal)
        snprintf(observed, sizeof observed, "%s was ended by signal %d (%s)", who, signal,
                 signal == SIGKILL ? "killed, perhaps for lack of memory" : strsignal(signal));
    else
        snprintf(observed, sizeof observed, "%s exited with status %d", who, WEXITSTATUS(status));
    ledger_write_verdict(supervisor->ledger,
                         &(struct verdict){from_outside ? WORLD_UNSUPPORTED : WORLD_CRASHED, rank,
                                           signal, world_time_ns(supervisor),
                                           "no rank crashes or exits", observed, NULL});
    supervisor->ledger->decided = true;
}

/* True while a process has closed its socket and is about to be reaped. */
static bool reap(struct supervisor *supervisor, bool all)
{
    bool dying = false;
    for (int i = 0; i < supervisor->process_count; i++) {
        struct supervised_process *process = &supervisor->processes[i];
        int status = 0;
        if (!process->id || (!all && process->link.fd >= 0))
            continue;
        if (waitpid(process->id, &status, WNOHANG) == 0) {
            dying |= process->link.fd < 0;
            continue;
        }
        process->id = 0;
        if (supervisor->ledger->decided)
            continue;
        if (process->rank >= 0 && supervisor->ledger->slots[process->rank].state == RANK_DIED)
            relay_departure(supervisor, process);
        else
            report_death(supervisor, process->rank, status);
    }
    return dying;
}

static void continue_paused(struct supervisor *supervisor, uint64_t now)
{
    for (int i = 0; i < supervisor->process_count; i++) {
        const struct supervised_process *process = &supervisor->processes[i];
        const struct ledger_slot *slot = &supervisor->ledger->slots[MAX(process->rank, 0)];
        if (process->id && process->rank >= 0 && slot->state == RANK_PAUSED &&
            now >= slot->rest_until_ns)
            kill(process->id, SIGCONT);
    }
}

/* The part of the last tick in which the ranks could not have advanced, through no fault of theirs:
 * they waited for a CPU, or the whole job was suspended. */
static uint64_t excusable_ns(struct supervisor *supervisor, uint64_t elapsed)
{
    uint64_t longest = elapsed > 2 * TICK_NS ? elapsed - 2 * TICK_NS : 0;
    uint64_t most = MIN(elapsed, SECOND) / LEAST_COUNTED_DIVISOR;
    for (int i = 0; i < supervisor->process_count; i++) {
        struct supervised_process *process = &supervisor->processes[i];
        uint64_t starved = process->id ? watchdog_starved_ns(process->id) : 0;
        if (starved > process->starved_ns)
            longest = MAX(longest, starved - process->starved_ns);
        process->starved_ns = starved;
    }
    /* The simulator is one thread, so all of its waiting counts, though it is reported in lumps. */
    return supervisor->options->on == WORLD_SIM ? longest : MIN(longest, elapsed - most);
}

static void declare_hang(struct supervisor *supervisor, const char *cause, uint64_t limit_ns)
{
    char text[128];
    snprintf(text, sizeof text, "%s %s", cause, duration_text((double)limit_ns).text);
    watchdog_report(supervisor->ledger, world_time_ns(supervisor), limit_ns, text, NULL);
    supervisor->ledger->decided = true;
}

static void look_for_hang(struct supervisor *supervisor, uint64_t now)
{
    const struct world_options *options = supervisor->options;
    bool simulated = options->on == WORLD_SIM;
    /* Simulated rests are on another clock, and a time past all of them leaves them out. */
    uint64_t offset = simulated ? UINT64_MAX / 2 : 0;
    if (supervisor->heartbeat != supervisor->ledger->heartbeat || !supervisor->ticked_ns)
        supervisor->watchdog.moved_ns = now + offset;
    supervisor->heartbeat = supervisor->ledger->heartbeat;

    uint64_t quiet = watchdog_quiet_ns(&supervisor->watchdog, supervisor->ledger, now + offset);
    supervisor->excused_ns =
        quiet ? supervisor->excused_ns + excusable_ns(supervisor, now - supervisor->ticked_ns) : 0;
    uint64_t limit = simulated ? options->spin_ns : options->stall_ns;
    if (quiet >= limit + supervisor->excused_ns)
        declare_hang(supervisor,
                     simulated ? "a rank held the simulator, spinning or blocked, for"
                               : "nothing advanced for",
                     limit);
    else if (options->wall_ns && now >= options->wall_ns)
        declare_hang(supervisor, "the run passed its limit of", options->wall_ns);
}

static void tick(struct supervisor *supervisor, uint64_t now)
{
    continue_paused(supervisor, now);
    if (supervisor->cluster->task == 0) {
        if (!supervisor->options->debug || supervisor->options->on == WORLD_SIM)
            look_for_hang(supervisor, now);
    } else if (now - supervisor->status_sent_ns >= STATUS_EVERY_NS) {
        relay_status(supervisor);
        supervisor->status_sent_ns = now;
    }
    supervisor->ticked_ns = now;
}

static bool is_over(const struct supervisor *supervisor)
{
    return supervisor->ledger->decided || supervisor->stopped ||
           supervisor->ranks_gone == supervisor->options->ranks;
}

static void watch(struct supervisor *supervisor, struct pollfd *interests)
{
    bool dying = false;
    while (!is_over(supervisor)) {
        relay_frames(supervisor, interests, dying ? REAP_WAIT_NS : TICK_NS);
        uint64_t now = now_ns(supervisor);
        bool due = now - supervisor->ticked_ns >= TICK_NS;
        dying = reap(supervisor, due);
        if (due && !is_over(supervisor))
            tick(supervisor, now);
    }
    ledger_write(
        supervisor->ledger,
        (struct ledger_record){RECORD_ENDED, .rank = -1, .time_ns = world_time_ns(supervisor)},
        NULL);
}

static void end_processes(struct supervisor *supervisor)
{
    /* All are stopped first, or the last would report the death of the first. */
    static const int signals[] = {SIGSTOP, SIGKILL};
    for (size_t step = 0; step < COUNT_OF(signals); step++)
        for (int i = 0; i < supervisor->process_count; i++)
            if (supervisor->processes[i].id)
                kill(supervisor->processes[i].id, signals[step]);
    for (int i = 0; i < supervisor->process_count; i++) {
        struct supervised_process *process = &supervisor->processes[i];
        while (process->id && waitpid(process->id, NULL, 0) < 0 && errno == EINTR)
            continue;
        frame_socket_close(&process->link);
    }
}

static void keep_output(struct supervisor *supervisor)
{
    char text[OUTPUT_KEPT + 1];
    size_t got = read_output(supervisor, text);
    if (got > 0)
        ledger_write(supervisor->ledger,
                     (struct ledger_record){RECORD_OUTPUT, .rank = -1, .size = got}, text);
}

void *supervise(struct cluster *cluster, size_t *journal_size, struct error *error)
{
    int ranks = child.ledger->ranks;
    struct supervisor supervisor = {
        .options = child.host.options,
        .ledger = child.ledger,
        .cluster = cluster,
        .processes = calloc(ranks, sizeof *supervisor.processes),
        .gone = calloc(ranks, sizeof *supervisor.gone),
        .reported = calloc(cluster->size, sizeof *supervisor.reported),
        .output = memfd_create("railyard-output", MFD_CLOEXEC),
    };
    struct pollfd *interests = calloc(ranks + cluster->size, sizeof *interests);
    void *journal = NULL;
    if (!supervisor.processes || !supervisor.gone || !supervisor.reported || !interests ||
        fcntl(supervisor.output, F_SETFL, O_APPEND) != 0) {
        error_set(error, "cannot prepare a run of %d ranks: %m", ranks);
    } else if (relay_start(&supervisor, error)) {
        start_processes(&supervisor);
        watch(&supervisor, interests);
        end_processes(&supervisor);
        keep_output(&supervisor);
        journal = relay_finish(&supervisor, journal_size, error);
    }
    close(supervisor.output);
    free(interests);
    free(supervisor.processes);
    free(supervisor.gone);
    free(supervisor.reported);
    return journal;
}
