/* The simulated world: the harness's backend, linked into the simulator's library. */
#include "harness/backend.h"

#include "harness/sim/mail.h"
#include "harness/sim/report.h"
#include "sim/engine/events.h"
#include "sim/engine/lookahead.h"
#include "sim/engine/thread.h"
#include "sim/face.h"
#include "sim/faults/inject.h"
#include "sim/faults/spec.h"
#include "sim/gpu/cuda.h"
#include "sim/gpu/memory.h"
#include "sim/gpu/model.h"
#include "sim/guest/guest.h"
#include "sim/net/net.h"
#include "sim/nic/counters.h"
#include "sim/nic/registration.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define WATCH_PERIOD (5 * SIM_MS)

enum {
    MOST_RANKS = 4096 /* each takes about ten of Linux's 65,530 mappings a process */
};

static const struct world_host *host;
static struct sim_config config;
static struct sim_timer watchdog;
static bool started;

static void run_rank(int rank)
{
    host->run_rank(rank, sim_host_of(rank), rank % config.ranks_per_host);
}

static void report(enum sim_report_kind kind, int rank, uint64_t value, const char *text)
{
    static const enum world_entry_kind kinds[] = {[SIM_REPORT_MISUSE] = WORLD_MISUSE,
                                                  [SIM_REPORT_FAULT] = WORLD_FAULT,
                                                  [SIM_REPORT_STRIKE] = WORLD_STRIKE,
                                                  [SIM_REPORT_COUNTER] = WORLD_COUNTER,
                                                  [SIM_REPORT_SETTING] = WORLD_SETTING};
    host->entry(kinds[kind], rank, value, text);
}

static void transferred(const struct sim_transfer *transfer)
{
    struct world_event event = {.start_ns = transfer->started,
                                .end_ns = transfer->due,
                                .bytes = transfer->bytes,
                                .rank = transfer->rank,
                                .peer = transfer->peer,
                                .rail = transfer->from->index};
    snprintf(event.what, sizeof event.what, "%s", transfer->what ? transfer->what : "packet");
    host->event(&event);
}

__attribute__((noreturn)) static void end(enum sim_outcome outcome, int rank, const char *text)
{
    static const enum world_verdict verdicts[] = {[SIM_HANG] = WORLD_HUNG,
                                                  [SIM_MISUSE] = WORLD_MISUSED,
                                                  [SIM_CRASH] = WORLD_CRASHED,
                                                  [SIM_UNSUPPORTED] = WORLD_UNSUPPORTED,
                                                  [SIM_BAD_INPUT] = WORLD_UNSUPPORTED};
    char line[1200];
    if (outcome == SIM_UNSUPPORTED) {
        snprintf(line, sizeof line,
                 "the simulator cannot carry this code: %s. Run it with --on live", text);
        text = line;
    }
    host->end(verdicts[outcome], rank, text, outcome == SIM_HANG ? hang_report(host) : NULL);
}

static void watch(struct sim_timer *timer)
{
    static bool marked;
    uint64_t quiet = host->quiet_ns(sim_now());
    if (quiet >= host->options->stall_ns)
        end(SIM_HANG, -1, NULL);
    if (quiet && !marked)
        events_mark();
    marked = quiet;
    sim_timer_start(timer, WATCH_PERIOD, watch);
}

/* A platform lends its hosts and speeds to whatever kind of NIC the code under test needs. */
static void choose_profile(const char *provider)
{
    static const char *const usual[] = {
        [SIM_LIBFABRIC] = "efa-direct", [SIM_VERBS] = "ib", [SIM_SOCKETS] = "sockets"};
    char *own = config.platform.profile;
    if (config.interface != (platform_has_verbs(&config.platform) ? SIM_VERBS : SIM_LIBFABRIC))
        snprintf(own, sizeof config.platform.profile, "%s", usual[config.interface]);
    config.profile = provider ?: config.libfabric ? "" : own;
}

static bool configure(const struct world_host *given, struct error *error)
{
    static const char *const no_faults[] = {NULL};
    static char libraries[PATH_MAX];
    const struct world_options *options = given->options;
    snprintf(libraries, sizeof libraries, "%s/..", given->library_folder);
    config = (struct sim_config){.faults = options->faults ? options->faults : no_faults,
                                 .libraries = libraries,
                                 .seed = options->seed,
                                 .ranks = options->ranks,
                                 .ranks_per_host = options->ranks_per_node ?: 1,
                                 .pairs = options->pairs,
                                 .pair_count = options->pair_count,
                                 .longest_loop = options->spin_ns / 2,
                                 .debug = options->debug,
                                 .idle_kernels = options->idle_kernels,
                                 .run_rank = run_rank,
                                 .rank_ended = mail_rank_ended,
                                 .report = report,
                                 .transferred = options->record_events ? transferred : NULL,
                                 .end = end};
    if (config.ranks > MOST_RANKS)
        return error_set(error, "%d ranks are more than the simulator's limit of %d", config.ranks,
                         MOST_RANKS);
    if (!platform_load(&config.platform, options->platform ?: WORLD_DEFAULT_PLATFORM, error->text,
                       sizeof error->text))
        return false;
    config.libfabric = options->libfabric;
    sim_cover_into(options->coverage);
    config.interface = options->interface;
    choose_profile(options->provider);
    return sim_check(&config, error->text, sizeof error->text);
}

static void report_setting(const char *name, const char *value)
{
    char text[128];
    snprintf(text, sizeof text, "%s=%s", name, value);
    host->entry(WORLD_SETTING, -1, 0, text);
}

static void report_settings(void)
{
    char rails[16];
    snprintf(rails, sizeof rails, "%d", faults_rail_count());
    report_setting("platform", config.platform.name);
    if (!config.libfabric) /* which tells what it really opens */
        report_setting("profile", config.profile);
    report_setting("rails", rails);
}

/* As rail2=rdmap18s0 eth2 ...: what a log may call the NICs that a fault of that rail strikes. */
static void report_nic_names(void)
{
    int nics = config.platform.nics, rails = faults_rail_count();
    for (int rail = 0; rail < rails; rail++) {
        char text[PLATFORM_MAX_NICS * 40];
        char *end = text + sprintf(text, "rail%d=", rail);
        for (int index = rail; index < nics; index += rails)
            end += sprintf(end, "%s eth%d cxi%d ", sim_nic(0, index)->name, index, index);
        end[-1] = '\0';
        host->entry(WORLD_SETTING, -1, 0, text);
    }
}

static bool run(const struct world_host *given, struct error *error)
{
    host = given;
    if (!configure(host, error))
        return false;
    sim_start(&config);
    started = true;
    report_settings();
    report_nic_names();
    mail_start();
    sim_timer_start(&watchdog, 0, watch);
    sim_run();
    return true;
}

static void conclude(void)
{
    if (!started)
        return;
    counters_report();
    net_report();
    host->entry(WORLD_COUNTER, -1, events_count(), "events");
    host->entry(WORLD_COUNTER, -1, lookahead_total(), "lookahead_ns");
    uint64_t peak = 0;
    for (int rank = 0; rank < config.ranks; rank++)
        peak = guest_peak_memory(rank) > peak ? guest_peak_memory(rank) : peak;
    /* The provider's own pools are not the plugin's to answer for. */
    host->entry(WORLD_COUNTER, -1, peak,
                config.libfabric ? "peak_memory_with_libfabric_bytes" : "peak_memory_bytes");
}

static void idle_until(uint64_t deadline)
{
    sim_await(deadline > sim_now() ? deadline - sim_now() : 0);
}

struct simulated_task {
    void (*function)(void *);
    void *argument;
};

static void *run_task(void *argument)
{
    struct simulated_task task = *(struct simulated_task *)argument;
    free(argument);
    task.function(task.argument);
    return NULL;
}

static void *start_thread(void (*function)(void *), void *argument)
{
    struct simulated_task *task = sim_alloc(sizeof *task);
    *task = (struct simulated_task){function, argument};
    return guest_thread_start(run_task, task);
}

static void join_thread(void *thread)
{
    thread_join(thread);
}

static void *open_library(const char *path, struct error *error)
{
    void *library = guest_dlopen(path, 0);
    if (!library)
        error_set(error, "%s", guest_error());
    return library;
}

static void close_library(void *library)
{
    guest_dlclose(library);
}

static bool has_device(void)
{
    return config.platform.gpus > 0;
}

static void *device_alloc(size_t size)
{
    return sim_device_alloc(sim_rank(), cuda_current_gpu(), size);
}

static void require_device(bool accessed, size_t size)
{
    if (!accessed && size)
        sim_fail(SIM_CRASH, "used device memory that is not allocated");
}

static void device_free(void *buffer)
{
    require_device(sim_device_free(buffer), buffer != NULL);
}

static void device_write(void *to, const void *from, size_t size)
{
    const struct sim_allocation *allocation = sim_device_find(to, size);
    if (allocation)
        sim_device_flush(allocation->rank, allocation->gpu);
    require_device(sim_device_poke(to, from, size), size);
}

static void device_read(void *to, const void *from, size_t size)
{
    require_device(sim_device_nic_read(SIM_EVERY_NIC, to, from, size), size);
}

static void device_peek(void *to, const void *from, size_t size)
{
    require_device(sim_device_peek(to, from, size), size);
}

static int device_export(void *buffer, size_t size)
{
    return sim_device_export(buffer, size);
}

static void die(void)
{
    sim_kill(sim_rank());
}

static void pause_rank(uint64_t ns)
{
    if (ns)
        sim_stall(sim_rank(), ns);
}

static bool inject(const char *fault, struct error *error)
{
    char reason[FAULT_ERROR_MAX];
    return faults_inject((const char *[]){fault, NULL}, reason) || error_set(error, "%s", reason);
}

static bool counter(const char *name, uint64_t *value)
{
    if (!strcmp(name, "threads"))
        *value = guest_threads_alive(sim_rank());
    else if (!strcmp(name, "kernel_blocks"))
        *value = gpu_kernel_blocks();
    else if (!strcmp(name, "leaked_objects"))
        *value = face_of_run()->report_leaks ? face_of_run()->report_leaks(sim_rank()) : 0;
    else
        return counter_named(sim_rank(), name, value) ||
               net_counter(sim_host_of(sim_rank()), name, value);
    return true;
}

static void watch_effects(sim_effect_watcher *watcher)
{
    sim_effects_go_to = watcher;
}

static bool is_stopped(int rank)
{
    return process_of(rank)->ended || process_of(rank)->stalled_until > sim_now();
}

__attribute__((visibility("default"))) const struct world_backend railyard_sim_backend = {
    .prepare = configure,
    .run = run,
    .conclude = conclude,
    .current_rank = sim_rank,
    .now_ns = sim_now,
    .digest = events_digest,
    .sleep = sim_sleep,
    .idle = thread_rest,
    .idle_until = idle_until,
    .wake = sim_wake,
    .send = mail_send,
    .receive = mail_receive,
    .thread_start = start_thread,
    .thread_join = join_thread,
    .library_open = open_library,
    .library_symbol = guest_dlsym,
    .library_close = close_library,
    .has_device = has_device,
    .is_device = sim_is_device,
    .device_alloc = device_alloc,
    .device_free = device_free,
    .device_write = device_write,
    .device_read = device_read,
    .device_peek = device_peek,
    .device_export = device_export,
    .die = die,
    .pause = pause_rank,
    .inject = inject,
    .stop_faults = faults_stop,
    .counter = counter,
    .watch_effects = watch_effects,
    .is_stopped = is_stopped,
    .lending_call = buffer_in_use,
};
