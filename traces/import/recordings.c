#include "traces/import/process.h"

#include "traces/import/names.h"
#include "traces/text/spool.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    RESIDENT_RECORDS = 1 << 18,
    NAMES = 256
};

struct recordings {
    struct importer *importer;
    struct roster *roster;
    struct table processes;
    VECTOR(struct process_end *) ends;
    bool cut_short; /* some process's last collectives are not known */
    /* Of the process being scanned: */
    struct table listeners; /* of record numbers, by address */
    struct table counts;    /* of int64_t */
    char names[NAMES][sizeof(((struct record *)0)->name) + 1];
};

struct recordings *recordings_create(struct importer *importer)
{
    struct recordings *recordings = must_have(calloc(1, sizeof *recordings));
    recordings->importer = importer;
    recordings->roster = &importer->rosters[SOURCE_RECORDING];
    recordings->processes = TABLE_OF(struct process);
    recordings->listeners = TABLE_OF(uint32_t);
    recordings->counts = TABLE_OF(int64_t);
    return recordings;
}

void recordings_destroy(struct recordings *recordings)
{
    for (size_t i = 0; i < table_count(&recordings->processes); i++) {
        struct process *process = table_value(&recordings->processes, i);
        if (process->spool)
            fclose(process->spool);
        table_free(&process->seats);
        table_free(&process->ends);
        free(process->collectives.items);
    }
    table_free(&recordings->processes);
    free(recordings->ends.items);
    free(recordings);
}

static struct process *process_for(struct recordings *recordings, const char *path,
                                   const char *host, int64_t pid)
{
    host = roster_text(recordings->roster, host);
    bool added;
    struct process *process =
        table_get(&recordings->processes, KEY((intptr_t)path, (intptr_t)host, pid), &added);
    if (added)
        *process = (struct process){
            .path = path,
            .identity = {TRACE_NONE, TRACE_NONE, pid, TRACE_NONE, .host = *host ? host : NULL},
            .seats = TABLE_OF(struct seat),
            .ends = TABLE_OF(struct process_end),
        };
    return process;
}

enum reading recordings_add_file(struct recordings *recordings, const char *path)
{
    struct importer *importer = recordings->importer;
    struct part_header header = {0};
    struct stat status;
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    bool whole = fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
                 read(fd, &header, sizeof header) == sizeof header;
    if (fd >= 0)
        close(fd);
    if (!whole || memcmp(header.magic, RECORD_MAGIC, sizeof header.magic) != 0) {
        error_set(importer->error, "%s: the recorder's file is cut short, packed or piped", path);
        return READ_CUT;
    }
    if (header.version != RECORD_VERSION) {
        error_set(importer->error, "%s: record version %u is too new: this Railyard reads %d", path,
                  header.version, RECORD_VERSION);
        return READ_FAILED;
    }
    header.host[sizeof header.host - 1] = '\0';
    if (header.stopped)
        importer_note(importer, "Process %lld on %s stopped recording early: %s.",
                      (long long)header.pid, header.host, strerror(header.stopped));
    recordings->cut_short |= header.stopped != 0;
    struct process *process =
        process_for(recordings, roster_text(recordings->roster, path), header.host, header.pid);
    process->identity.hint = header.hint;
    process->count = status.st_size / sizeof(struct record);
    return READ_TAKEN;
}

bool recordings_add_record(struct recordings *recordings, const char *host, int64_t pid,
                           const struct record *record)
{
    struct process *process = process_for(recordings, NULL, host, pid);
    if (!process->spool) {
        process->spool = spool_open(recordings->importer->output, recordings->importer->error);
        if (!process->spool)
            return false;
        process->count = RECORD_FIRST;
        fseek(process->spool, sizeof(struct part_header), SEEK_SET);
    }
    fwrite_unlocked(record, sizeof *record, 1, process->spool);
    process->count++;
    return true;
}

bool process_scan(struct process *process, struct error *error, void *context,
                  void (*visit)(void *context, struct process *process, uint32_t number))
{
    if (process->spool && !spool_rewind(process->spool, error))
        return false;
    size_t size = process->count * sizeof(struct record);
    int fd = process->spool ? dup(fileno(process->spool)) : open(process->path, O_RDONLY);
    void *map = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    if (map == MAP_FAILED)
        error_set(error, "cannot read %s: %m", process->path ? process->path : "a temporary file");
    if (fd >= 0)
        close(fd);
    if (map == MAP_FAILED)
        return false;
    process->records = map;
    for (size_t number = RECORD_FIRST; number < process->count && number < UINT32_MAX; number++) {
        if (process->records[number].kind != RECORD_EMPTY)
            visit(context, process, number);
        if (number % RESIDENT_RECORDS == 0)
            madvise(map, size, MADV_DONTNEED);
    }
    munmap(map, size);
    return true;
}

const struct record *process_record(const struct process *process, uint32_t number,
                                    enum record_kind kind)
{
    bool exists = number >= RECORD_FIRST && number < process->count;
    return exists && process->records[number].kind == kind ? &process->records[number] : NULL;
}

static struct actor *actor_for(struct recordings *recordings, struct process *process,
                               int64_t device)
{
    struct actor *actor = roster_actor(recordings->roster, KEY((intptr_t)process, device));
    *actor = process->identity;
    actor->device = device < 0 ? TRACE_NONE : device;
    process->has_several |= process->actor && process->actor != actor;
    process->actor = process->actor ? process->actor : actor;
    return actor;
}

static int64_t count_up(struct recordings *recordings, const void *key, size_t length)
{
    return (*(int64_t *)table_get(&recordings->counts, key, length, NULL))++;
}

static void take_seat(struct recordings *recordings, struct process *process, uint32_t number)
{
    const struct record *record = &process->records[number];
    if (record->peer < 0 || record->peer >= TRACE_MAX_RANKS || record->comm.size > TRACE_MAX_RANKS)
        return;
    bool native = record->flags & RECORD_NATIVE;
    int64_t id = native ? count_up(recordings, KEY(record->comm.size)) : (int64_t)record->comm.id;
    struct seat *seat = table_get(&process->seats, KEY(number), NULL);
    seat->actor = actor_for(recordings, process, record->comm.device);
    struct group *group = seat->group =
        roster_group(recordings->roster, KEY(native, id, record->comm.size));
    *vector_push(&group->seen) = (struct member){seat->actor, record->peer};
    /* Before version 4, the profiler is not told the size. */
    int64_t size = record->comm.size > record->peer ? record->comm.size : record->peer + 1;
    group->size = size > group->size ? size : group->size;
    char name[32];
    snprintf(name, sizeof name, native ? "context %llx" : "0x%llx", (unsigned long long)id);
    group->name = roster_text(recordings->roster, name);
}

static void survey_links(void *context, struct process *process, uint32_t number)
{
    struct recordings *recordings = context;
    const struct record *record = &process->records[number], *made_by = record;
    if (record->kind == RECORD_COMM)
        take_seat(recordings, process, number);
    if (record->kind == RECORD_LISTEN)
        *(uint32_t *)table_get(&recordings->listeners, KEY(record->link.object), NULL) = number;
    if (record->kind != RECORD_ACCEPT && record->kind != RECORD_CONNECT)
        return;
    const uint32_t *listener = table_find(&recordings->listeners, KEY(record->link.parent));
    if (record->kind == RECORD_ACCEPT && listener)
        made_by = &process->records[*listener];
    struct process_end *end = table_get(&process->ends, KEY(number), NULL);
    *end = (struct process_end){process,         made_by->link.handle,
                                record->time_ns, made_by->link.device,
                                TRACE_NONE,      .sends = record->kind == RECORD_CONNECT};
    *vector_push(&recordings->ends) = end;
}

static enum trace_state state_of(const struct record *record, enum trace_op op)
{
    if (record->collective.open)
        return record->flags & RECORD_STARTED ? TRACE_STARTED : TRACE_SCHEDULED;
    /* NCCL reports no kernel for an empty transfer, or one to oneself. */
    bool awaited = record->flags & RECORD_WATCHED && !op_is_transfer(op);
    return awaited && !record->collective.end_ns ? TRACE_SCHEDULED : TRACE_FINISHED;
}

static void add_collective(struct recordings *recordings, struct process *process, uint32_t number)
{
    const struct record *record = &process->records[number];
    struct seat *seat = table_find(&process->seats, KEY(record->collective.comm));
    const char *function = recordings->names[record->collective.function];
    if (!seat)
        return;
    struct roster_operation operation =
        operation_of(seat->actor, seat->group, op_within(function, strlen(function)));
    if (op_is_transfer(operation.op)) {
        operation.peer = record->peer;
        operation.seq = count_up(recordings, KEY((intptr_t)seat, operation.op, record->peer));
        operation.batch = (int64_t)seat->group->index << 32 | record->collective.batch;
    } else {
        operation.root = op_has_root(operation.op) ? record->peer : TRACE_NONE;
        operation.seq = seat->collectives++;
        *vector_push(&process->collectives) = number;
        *vector_push(&process->collectives) = operation.seq;
    }
    const char *name = recordings->names[record->collective.datatype];
    const struct datatype *type = isdigit((unsigned char)*name)
                                      ? datatype_numbered(strtol(name, NULL, 10))
                                      : datatype_named(name);
    operation.bytes = nccl_bytes(operation.op, record->collective.count, type, seat->group->size);
    operation.datatype = type ? type->name : NULL;
    name = recordings->names[record->collective.algorithm];
    operation.algorithm = nccl_algorithm(name, strlen(name));
    name = recordings->names[record->collective.protocol];
    operation.protocol = nccl_protocol(name, strlen(name));
    operation.channels = record->collective.channels ? record->collective.channels : TRACE_NONE;
    enum trace_state state = state_of(record, operation.op);
    operation.state = recordings->cut_short ? TRACE_FINISHED : state;
    operation.time_ns = record->time_ns;
    if (state == TRACE_FINISHED && record->time_ns > 0 &&
        record->collective.end_ns > record->time_ns)
        operation.duration_ns = record->collective.end_ns - record->time_ns;
    roster_add(recordings->roster, &operation);
}

static void survey_collectives(void *context, struct process *process, uint32_t number)
{
    struct recordings *recordings = context;
    const struct record *record = &process->records[number];
    if (record->kind == RECORD_COLLECTIVE)
        add_collective(recordings, process, number);
}

/* A name is recorded while its first collective is being written, and so comes after it. */
static void survey_names(void *context, struct process *process, uint32_t number)
{
    struct recordings *recordings = context;
    const struct record *record = &process->records[number];
    if (record->kind == RECORD_NAME && record->op)
        memcpy(recordings->names[record->op], record->name, sizeof record->name);
}

static int by_handle_side_and_time(const void *left, const void *right)
{
    const struct process_end *a = *(struct process_end *const *)left,
                             *b = *(struct process_end *const *)right;
    if (a->handle != b->handle)
        return a->handle < b->handle ? -1 : 1;
    if (a->sends != b->sends)
        return a->sends - b->sends;
    return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

/* A plugin may give out the same handle again; its uses then pair up in order. */
static void pair_ends(struct recordings *recordings)
{
    struct process_end **ends = recordings->ends.items;
    size_t count = recordings->ends.count;
    if (count)
        qsort(ends, count, sizeof *ends, by_handle_side_and_time);
    int64_t links = 0;
    for (size_t i = 0, receiver = 0; i < count; i++) {
        if (ends[i]->handle != ends[receiver]->handle)
            receiver = i;
        if (!ends[i]->sends || ends[receiver]->sends)
            continue;
        ends[i]->link = ends[receiver]->link = links++;
        ends[i]->other = ends[receiver];
        ends[receiver++]->other = ends[i];
    }
}

bool recordings_survey(struct recordings *recordings)
{
    struct error *error = recordings->importer->error;
    bool fine = true;
    for (size_t i = 0; fine && i < table_count(&recordings->processes); i++) {
        struct process *process = table_value(&recordings->processes, i);
        fine = process_scan(process, error, recordings, survey_links);
        if (!process->actor)
            actor_for(recordings, process, TRACE_NONE);
        table_free(&recordings->listeners);
        table_free(&recordings->counts);
    }
    pair_ends(recordings);
    for (size_t i = 0; fine && i < table_count(&recordings->processes); i++) {
        struct process *process = table_value(&recordings->processes, i);
        memset(recordings->names, 0, sizeof recordings->names);
        fine = !table_count(&process->seats) ||
               (process_scan(process, error, recordings, survey_names) &&
                process_scan(process, error, recordings, survey_collectives));
        table_free(&recordings->counts);
    }
    return fine;
}

bool recordings_write_calls(struct recordings *recordings, struct trace_writer *writer)
{
    for (size_t i = 0; i < table_count(&recordings->processes); i++) {
        int64_t calls = process_write_calls(table_value(&recordings->processes, i), writer,
                                            recordings->importer->error);
        if (calls < 0)
            return false;
        recordings->importer->report->calls += calls;
    }
    return true;
}
