#include "harness/runtime/ledger.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    MAX_PARTS = 5
};

static size_t ledger_bytes(int ranks)
{
    return sizeof(struct ledger) + (size_t)ranks * sizeof(struct ledger_slot);
}

struct ledger *ledger_create(int ranks, struct error *error)
{
    int journal = memfd_create("railyard-journal", MFD_CLOEXEC);
    struct ledger *ledger = MAP_FAILED;
    if (journal >= 0)
        ledger = mmap(NULL, ledger_bytes(ranks), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
                      -1, 0);
    if (ledger == MAP_FAILED) {
        error_set(error, "cannot share memory with the ranks: %m");
        if (journal >= 0)
            close(journal);
        return NULL;
    }
    ledger->journal = journal;
    ledger->ranks = ranks;
    for (int rank = 0; rank < ranks; rank++)
        ledger->slots[rank].awaited_since = UINT64_MAX;
    return ledger;
}

void ledger_destroy(struct ledger *ledger)
{
    close(ledger->journal);
    munmap(ledger, ledger_bytes(ledger->ranks));
}

/* Space is reserved first, so a writer that is killed spoils no other's record. */
static void append(struct ledger *ledger, size_t span, struct iovec *parts, int count)
{
    off_t offset = (off_t)atomic_fetch_add(&ledger->journal_bytes, span);
    while (count > 0) {
        ssize_t written = pwritev(ledger->journal, parts, count, offset);
        if (written < 0)
            abort();
        offset += written;
        for (; count > 0 && (size_t)written >= parts->iov_len; parts++, count--)
            written -= (ssize_t)parts->iov_len;
        if (count > 0)
            *parts = (struct iovec){(char *)parts->iov_base + written, parts->iov_len - written};
    }
}

void ledger_write(struct ledger *ledger, struct ledger_record record, const void *data)
{
    struct iovec parts[] = {{&record, sizeof record}, {(void *)data, record.size}};
    append(ledger, record_span(&record), parts, 2);
}

void ledger_write_text(struct ledger *ledger, struct ledger_record record, const char *text)
{
    record.size = strlen(text);
    ledger_write(ledger, record, text);
}

void ledger_write_verdict(struct ledger *ledger, const struct verdict *verdict)
{
    struct ledger_record record = {RECORD_VERDICT, verdict->verdict, verdict->rank,
                                   verdict->time_ns, .value = verdict->signal};
    const char *label = ledger->slots[verdict->rank < 0 ? 0 : verdict->rank].label;
    const char *texts[MAX_PARTS] = {label, verdict->expected, verdict->observed, verdict->detail,
                                    verdict->call};
    struct iovec parts[1 + MAX_PARTS] = {{&record, sizeof record}};
    for (int i = 0; i < MAX_PARTS; i++) {
        const char *text = texts[i] ? texts[i] : "";
        parts[1 + i] = (struct iovec){(void *)text, strlen(text) + 1};
        record.size += parts[1 + i].iov_len;
    }
    append(ledger, record_span(&record), parts, 1 + MAX_PARTS);
}

void ledger_merge(struct ledger *ledger, const void *journal, size_t size)
{
    append(ledger, size, &(struct iovec){(void *)journal, size}, 1);
}

void *ledger_read(struct ledger *ledger, size_t *size)
{
    *size = ledger->journal_bytes;
    char *journal = calloc(1, *size + 1);
    ssize_t got = 1;
    for (size_t at = 0; journal && at < *size && got > 0; at += got)
        got = pread(ledger->journal, journal + at, *size - at, (off_t)at);
    return journal;
}
