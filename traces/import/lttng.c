/* Tracepoints become the records that the recorder would have written. */
#include "traces/import/lttng.h"

#include "common/locate.h"
#include "traces/ctf/event.h"
#include "traces/import/recordings.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

bool lttng_is_recording(const char *folder)
{
    char path[PATH_MAX], start[8] = "";
    snprintf(path, sizeof path, "%s/metadata", folder);
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    bool has_start = fd >= 0 && read(fd, start, sizeof start) == sizeof start;
    if (fd >= 0)
        close(fd);
    return has_start && (!memcmp(start, "\x57\x1d\xd1\x75", 4) || !memcmp(start, "/* CTF", 6));
}

static struct record record_of(const struct ctf_event *event)
{
    struct record record = {.kind = RECORD_CALL, .time_ns = event->time_ns, .peer = -1};
    if (strcmp(event->name, "connect") == 0) {
        record.kind = event->is_send ? RECORD_CONNECT : RECORD_ACCEPT;
        record.link.object = event->conn;
        record.link.handle = event->link;
        record.link.device = event->device;
        return record;
    }
    record.op = strcmp(event->name, "post_send") == 0    ? TRACE_SEND
                : strcmp(event->name, "post_recv") == 0  ? TRACE_RECV
                : strcmp(event->name, "post_flush") == 0 ? TRACE_FLUSH
                                                         : TRACE_OP_UNKNOWN;
    if (strcmp(event->name, "complete") == 0) {
        record.kind = RECORD_DONE;
        record.op = event->status ? TRACE_FAILED : TRACE_FINISHED;
    } else if (!record.op) {
        record.kind = RECORD_MARK;
        record.peer = event->rail;
        record.mark.object = event->conn;
        record.mark.bytes = event->size;
        memcpy(record.mark.name, event->name, sizeof record.mark.name);
        return record;
    }
    record.flags = event->tag < 0 ? RECORD_UNTAGGED : 0;
    record.call.object = event->conn;
    record.call.request = event->request;
    record.call.bytes = event->size;
    record.call.tag = event->tag;
    return record;
}

static enum reading read_events(struct importer *importer, const char *folder, FILE *events)
{
    long long taken = 0, lost = 0;
    for (struct ctf_event event; fread_unlocked(&event, sizeof event, 1, events) == 1;) {
        if (strcmp(event.name, CTF_FAILED) == 0) {
            char cause[400] = "";
            error_set(importer->error, "%s: cannot decode the LTTng recording: %s", folder,
                      fgets(cause, sizeof cause, events) ? cause : "no cause given");
            return READ_FAILED;
        }
        if (strcmp(event.name, CTF_DISCARDED) == 0) {
            lost += event.size & INT32_MAX;
            continue;
        }
        if (event.pid < 0) {
            error_set(importer->error,
                      "%s: the events do not name their process: record after "
                      "`lttng add-context --userspace --type vpid`",
                      folder);
            return READ_FAILED;
        }
        struct record record = record_of(&event);
        if (!recordings_add_record(importer->recordings, event.host, event.pid, &record))
            return READ_FAILED;
        taken++;
    }
    if (lost)
        importer_note(importer,
                      "LTTng discarded at least %lld events, so the trace has gaps: give "
                      "its channel a larger --subbuf-size.",
                      lost);
    if (!taken)
        error_set(importer->error, "%s: the LTTng recording has no railyard:* events", folder);
    return taken ? READ_TAKEN : READ_FOREIGN;
}

static FILE *start_decoder(const char *folder, pid_t *child, struct error *error)
{
    char program[PATH_MAX];
    int ends[2];
    if (!locate_library(CTF_PROGRAM, program, error))
        return NULL;
    if (pipe2(ends, O_CLOEXEC) == 0) {
        posix_spawn_file_actions_t actions;
        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
        int failure = posix_spawn(child, program, &actions, NULL,
                                  (char *[]){program, (char *)folder, NULL}, environ);
        posix_spawn_file_actions_destroy(&actions);
        close(ends[1]);
        if (!failure)
            return must_have(fdopen(ends[0], "r"));
        close(ends[0]);
        errno = failure;
    }
    error_set(error, "cannot start %s: %m", program);
    return NULL;
}

enum reading lttng_read(struct importer *importer, const char *folder)
{
    pid_t child;
    FILE *events = start_decoder(folder, &child, importer->error);
    if (!events)
        return READ_FAILED;
    enum reading reading = read_events(importer, folder, events);
    fclose(events);
    int status = 0;
    waitpid(child, &status, 0);
    if (reading != READ_FAILED && status) {
        error_set(importer->error, "%s: cannot decode the LTTng recording: %s", folder,
                  WIFSIGNALED(status) ? "it is damaged" : "libbabeltrace2 is needed");
        return READ_FAILED;
    }
    if (reading == READ_TAKEN)
        importer->report->source = "lttng";
    return reading;
}
