#include "traces/record/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    STEP_RECORDS = 4096, /* a whole number of pages of any size up to 64 KiB */
    STEP_BYTES = STEP_RECORDS * sizeof(struct record),
    STEPS_AHEAD = 4,
    RESIDENT_STEPS = 12,
    PREFETCH_RECORDS = 8,
    MAX_NAMES = 255
};

static const uint64_t DEFAULT_LIMIT = UINT64_C(4) << 30, MAX_LIMIT = UINT64_C(128) << 30;

static struct journal {
    pthread_mutex_t lock;
    struct record *records; /* the whole limit is mapped; the file grows into it */
    _Atomic uint64_t next, ready;
    atomic_bool stopped;
    uint64_t limit;
    int fd;
    sem_t wanted; /* wakes the thread that grows the file */
    char names[MAX_NAMES][sizeof(((struct record *)0)->name)];
    _Atomic uint8_t name_count;
} journal = {.lock = PTHREAD_MUTEX_INITIALIZER, .next = RECORD_FIRST};

/* A child starts a file of its own. The parent's stays mapped, since handles point into it. */
static void forget_in_child(void)
{
    journal = (struct journal){.lock = PTHREAD_MUTEX_INITIALIZER, .next = RECORD_FIRST};
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

static int64_t launcher_rank(void)
{
    static const char *const names[] = {RECORD_RANK_VARIABLES};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const char *value = getenv(names[i]);
        if (value && *value)
            return strtoll(value, NULL, 10);
    }
    return -1;
}

static uint64_t byte_limit(void)
{
    const char *text = getenv(RECORD_LIMIT_VARIABLE);
    uint64_t limit = text ? strtoull(text, NULL, 10) : DEFAULT_LIMIT;
    limit = limit < STEP_BYTES ? STEP_BYTES : limit > MAX_LIMIT ? MAX_LIMIT : limit;
    /* Passing `ulimit -f` would kill the job. */
    struct rlimit size;
    return getrlimit(RLIMIT_FSIZE, &size) == 0 && size.rlim_cur < limit ? size.rlim_cur : limit;
}

static int create_file(const char *folder)
{
    struct part_header header = {
        .version = RECORD_VERSION, .pid = getpid(), .hint = launcher_rank()};
    memcpy(header.magic, RECORD_MAGIC, sizeof header.magic);
    gethostname(header.host, sizeof header.host - 1);
    if ((journal.limit = byte_limit()) < STEP_BYTES)
        return EFBIG;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s.%lld.%llx" RECORD_SUFFIX, folder, header.host,
             (long long)header.pid, (unsigned long long)journal_now());
    journal.fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (journal.fd < 0)
        return errno;
    fcntl(journal.fd, F_SETLK, &(struct flock){.l_type = F_WRLCK});
    ssize_t written = write(journal.fd, &header, sizeof header);
    if (written != sizeof header)
        return written < 0 ? errno : ENOSPC;
    void *map = mmap(NULL, journal.limit, PROT_READ | PROT_WRITE, MAP_SHARED, journal.fd, 0);
    if (map == MAP_FAILED)
        return errno;
    madvise(map, journal.limit, MADV_DONTDUMP);
    journal.records = map;
    sem_init(&journal.wanted, 0, 0);
    return 0;
}

/* Disk space is claimed first: a store to a page that the disk cannot hold would be SIGBUS. */
static int grow_file(void)
{
    uint64_t size = journal.ready * sizeof(struct record);
    int failure =
        size + STEP_BYTES > journal.limit ? EFBIG : posix_fallocate(journal.fd, size, STEP_BYTES);
    if (failure)
        return failure;
    char *step = (char *)journal.records + size;
    madvise(step, STEP_BYTES, MADV_POPULATE_WRITE);
    if (size >= RESIDENT_STEPS * STEP_BYTES)
        madvise(step - RESIDENT_STEPS * STEP_BYTES, STEP_BYTES, MADV_DONTNEED);
    journal.ready += STEP_RECORDS;
    return 0;
}

/* Fresh pages cost more than all the rest of recording, so a thread keeps some ready. If it falls
 * behind or fails, the job's own threads grow the file, and report the failure. */
static void *grow_ahead(void *unused)
{
    pthread_setname_np(pthread_self(), "railyard-record");
    for (int failure = 0; !failure;) {
        sem_wait(&journal.wanted);
        pthread_mutex_lock(&journal.lock);
        while (!failure && journal.ready < journal.next + STEPS_AHEAD * STEP_RECORDS)
            failure = journal.stopped ? ECANCELED : grow_file();
        pthread_mutex_unlock(&journal.lock);
    }
    return unused;
}

static void start_growing_ahead(void)
{
    sigset_t all, original;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &original);
    if (pthread_create(&thread, NULL, grow_ahead, NULL) == 0)
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &original, NULL);
}

static bool make_room(uint64_t end)
{
    int saved = errno, failure = 0;
    const char *folder = getenv(RECORD_FOLDER_VARIABLE);
    pthread_mutex_lock(&journal.lock);
    if (!journal.stopped && !journal.records)
        failure = folder ? create_file(folder) : ENOENT;
    /* A process that never fills its first step gets no thread. */
    if (!journal.stopped && journal.ready == STEP_RECORDS && end > STEP_RECORDS)
        start_growing_ahead();
    while (!journal.stopped && !failure && journal.ready < end)
        failure = grow_file();
    if (failure) {
        fprintf(stderr, "railyard record: process %d goes on unrecorded: %s: %s\n", getpid(),
                folder ? folder : RECORD_FOLDER_VARIABLE " is not set", strerror(failure));
        if (journal.records)
            ((struct part_header *)journal.records)->stopped = failure;
        journal.stopped = true;
    }
    pthread_mutex_unlock(&journal.lock);
    errno = saved;
    return journal.ready >= end;
}

struct record *journal_take(size_t count)
{
    uint64_t first = atomic_fetch_add_explicit(&journal.next, count, memory_order_relaxed);
    if (first + count > journal.ready && (journal.stopped || !make_room(first + count)))
        return NULL;
    if (first / STEP_RECORDS != (first + count) / STEP_RECORDS)
        sem_post(&journal.wanted);
    __builtin_prefetch(journal.records + first + PREFETCH_RECORDS, 1);
    return journal.records + first;
}

uint8_t journal_thread(void)
{
    static _Atomic uint8_t threads;
    static _Thread_local uint8_t mine;
    return mine ? mine : (mine = ++threads);
}

struct record *journal_begin(int64_t time_ns)
{
    struct record *record = journal_take(1);
    if (record) {
        record->time_ns = time_ns;
        record->thread = journal_thread();
        record->peer = -1;
    }
    return record;
}

uint32_t journal_number(const struct record *record)
{
    return record ? record - journal.records : 0;
}

struct record *journal_record(uint32_t number)
{
    return number >= RECORD_FIRST && number < journal.ready ? journal.records + number : NULL;
}

static uint8_t find_name(const char *name)
{
    for (uint8_t i = 0, count = journal.name_count; i < count; i++)
        if (strncmp(journal.names[i], name, sizeof *journal.names - 1) == 0)
            return i + 1;
    return 0;
}

uint8_t journal_name(const char *name)
{
    uint8_t index = name ? find_name(name) : 0;
    struct record *record = name && !index ? journal_begin(0) : NULL;
    if (!record)
        return index;
    pthread_mutex_lock(&journal.lock);
    if (journal.name_count < MAX_NAMES) {
        snprintf(record->name, sizeof record->name, "%s", name);
        memcpy(journal.names[journal.name_count], record->name, sizeof record->name);
        record->op = index = journal.name_count + 1;
        journal_publish(record, RECORD_NAME);
        journal.name_count = index;
    }
    pthread_mutex_unlock(&journal.lock);
    return index;
}
