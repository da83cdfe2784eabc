#include "traces/import/console.h"

#include "common/units.h"
#include "traces/import/log_facts.h"
#include "traces/import/log_line.h"
#include "traces/import/names.h"

#include <ctype.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

/* The last place before `end` where the label stands. */
static const char *last_before(const char *line, const char *end, const char *label)
{
    const char *last = NULL;
    for (const char *at = line; (at = strstr(at, label)) && at < end; at++)
        last = at;
    return last;
}

/* From "[rank3]:", which PyTorch puts before its lines since 2.2. */
static int64_t job_rank(const char *line, const char *message)
{
    const char *prefix = last_before(line, message, "[rank");
    return prefix ? number_after(prefix, "[rank") : TRACE_NONE;
}

/* "[Rank 3]", "[PG 1 Rank 3]", "[PG 1 (tp) Rank 3]" or "[PG ID 1 PG GUID 7(tp) Rank 3]". A GUID is
 * the same on every rank; the other numbers count each rank's own groups. */
static bool read_heading(struct facts *facts, const char *line, const char *message,
                         struct trace_event *fact)
{
    const char *rank = last_before(line, message, "Rank ");
    const char *start = rank ? last_before(line, rank, "[") : NULL;
    if (!start || (fact->position = number_after(rank, "Rank")) < 0 ||
        fact->position >= TRACE_MAX_RANKS)
        return false;
    fact->text = start;
    facts->ranks = fact->position < facts->ranks ? facts->ranks : fact->position + 1;
    fact->rank = job_rank(line, start);
    const char *guid = last_before(start, rank, "GUID "), *own = last_before(start, rank, "[PG ");
    int64_t number = own ? number_after(own, strncmp(own, "[PG ID", 6) == 0 ? "ID" : "PG") : -1;
    char name[32];
    snprintf(name, sizeof name, number ? "#%lld" : "%lld", (long long)number);
    if (guid || number >= 0)
        fact->value = facts_word(facts, guid ? guid + 5 : name, "( ");
    if (fact->rank < 0 && fact->value && strcmp(fact->value, "0") == 0)
        fact->rank = fact->position;
    return true;
}

/* TRACE_NONE unless the number is whole: a terminal or another process may have broken the line. */
static int64_t field_of(const char *work, const char *label)
{
    const char *digits = text_after(work, label);
    int64_t number = digits && digits[strspn(digits, "0123456789")] == ','
                         ? number_after(digits, "")
                         : TRACE_NONE;
    return number < TRACE_MAX_BYTES ? number : TRACE_NONE;
}

/* "WorkNCCL(SeqNum=731, OpType=ALLREDUCE, NumelIn=4, NumelOut=4, Timeout(ms)=600000) ran for" */
static bool read_work(struct facts *facts, const char *line, const char *message)
{
    struct trace_event fact = fact_of(FACT_TIMEOUT);
    char work[256];
    snprintf(work, sizeof work, "%.*s", (int)strcspn(message, "["), message);
    if (!read_heading(facts, line, message, &fact))
        return false;
    if (strstr(work, "async exception"))
        fact.state = TRACE_FAILED;
    else if (!last_before(fact.text, message, "operation timeout") && !strstr(work, "timing out"))
        return false;
    const char *op = text_after(work, "OpType=");
    fact.value = NULL;
    fact.seq = field_of(work, "SeqNum=");
    fact.op = op && strchr(op, ',') ? op_within(op, strcspn(op, ",")) : TRACE_OP_UNKNOWN;
    int64_t in = field_of(work, "NumelIn="), out = field_of(work, "NumelOut=");
    if (in >= 0 && out >= 0)
        fact.count = in > out ? in : out;
    int64_t share = in < out ? in : out;
    if ((fact.op == TRACE_ALL_GATHER || fact.op == TRACE_REDUCE_SCATTER) && share > 0 &&
        fact.count > share && fact.count % share == 0)
        fact.size = fact.count / share;
    facts_add(facts, &fact);
    return true;
}

/* "last enqueued NCCL work: 731, last completed NCCL work: 730", with or without "NCCL". */
static bool read_status(struct facts *facts, const char *line, const char *enqueued)
{
    struct trace_event fact = fact_of(FACT_WORK);
    const char *completed = strstr(enqueued, "ast completed");
    if (!completed || !strstr(completed, "work: ") || !read_heading(facts, line, enqueued, &fact))
        return false;
    fact.seq = number_after(enqueued, "work:");
    fact.count = number_after(completed, "work:");
    char text[500];
    const char *end = strstr(completed, "work: ") + 6;
    snprintf(text, sizeof text, "%.*s", (int)(end + strspn(end, "-0123456789") - fact.text),
             fact.text);
    fact.text = text;
    facts_add(facts, &fact);
    return true;
}

/* "Rank 1 is running collective: CollectiveFingerPrint(SequenceNumber=4, OpType=ALLREDUCE,
 * TensorShape=[20, 10], ..." */
static struct trace_event read_fingerprint(const char *line, const char *at)
{
    struct trace_event fact = fact_of(FACT_TIMEOUT);
    char call[256];
    snprintf(call, sizeof call, "%s", at);
    *(strstr(call, "TensorDeviceTypes") ?: strchr(call, '\0')) = '\0';
    const char *op = text_after(call, "OpType="), *shape = text_after(call, "TensorShape=[");
    fact.text = last_before(line, at, "Rank ");
    fact.position = fact.text ? number_after(fact.text, "Rank") : TRACE_NONE;
    fact.state = TRACE_FAILED;
    fact.seq = number_after(call, "SequenceNumber=");
    fact.op = op ? op_within(op, strcspn(op, ",)")) : TRACE_OP_UNKNOWN;
    for (fact.count = shape ? 1 : TRACE_NONE; shape && number_after(shape, "") >= 0;) {
        fact.count = size_product(fact.count, number_after(shape, ""));
        shape += strcspn(shape, ",]");
        shape += *shape == ',';
    }
    return fact;
}

/* Under TORCH_DISTRIBUTED_DEBUG=DETAIL, each rank gives its own call and one that differs. */
static bool read_fingerprints(struct facts *facts, const char *line, const char *message)
{
    struct trace_event fact = fact_of(FACT_TRUNCATED);
    fact.value = "PyTorch";
    fact.text = message;
    facts_add(facts, &fact);
    int64_t rank = job_rank(line, message);
    for (const char *at = message; (at = strstr(at, "FingerPrint(")); at++, rank = TRACE_NONE) {
        fact = read_fingerprint(message, at);
        fact.rank = rank;
        if (fact.position < 0 || fact.position >= TRACE_MAX_RANKS)
            continue;
        facts->ranks = fact.position < facts->ranks ? facts->ranks : fact.position + 1;
        facts_add(facts, &fact);
    }
    return true;
}

/* "[rank2]: torch.OutOfMemoryError: CUDA out of memory". Only an exception that ends a process gets
 * that prefix, from PyTorch 2.3 on. Before that, only CUDA's are known to be a rank's. */
static bool read_exception(struct facts *facts, const char *line, const char *colon)
{
    static const char *const echoes[] = {"NCCL", "nccl",   "gloo",    "distributed", "onnection",
                                         "Pipe", "Socket", "timeout", "imed out",    "Timeout"};
    const char *type = colon;
    while (type > line && (isalnum((unsigned char)type[-1]) || strchr("._", type[-1])))
        type--;
    struct trace_event fact = fact_of(FACT_EXCEPTION);
    fact.rank = job_rank(line, type);
    bool prefixed = fact.rank >= 0 && type - line >= 3 && strncmp(type - 3, "]: ", 3) == 0;
    if (!prefixed && strncmp(colon, ": CUDA out of", 13) != 0 &&
        strncmp(colon, ": CUDA error", 12) != 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(echoes); i++)
        if (strstr(type, echoes[i]))
            return false;
    fact.text = type;
    fact.value =
        strncmp(colon, ": CUDA error", 12) == 0 ? "a CUDA error" : facts_word(facts, type, ":");
    facts_add(facts, &fact);
    return true;
}

/* Launchers end the survivors with SIGTERM, and PyTorch's watchdog ends them with SIGABRT. */
static void add_exit(struct facts *facts, struct trace_event *fact, int signal, long status)
{
    char how[64];
    if (signal == SIGTERM || signal == SIGINT || signal == SIGHUP)
        return;
    if (signal)
        snprintf(how, sizeof how, "SIG%s", sigabbrev_np(signal) ?: "NAL");
    else
        snprintf(how, sizeof how, "status %ld", status);
    fact->value = how;
    facts_add(facts, fact);
    fact->value = NULL;
}

/* torchrun lists each failure as lines of "host : H", "rank : 2 (local_rank: 2)", "exitcode : -9".
 */
static bool read_torchrun(struct console *console, const char *line)
{
    const char *rest;
    if ((rest = text_after(line, "host      : "))) {
        console->host = facts_word(console->facts, rest, " ");
    } else if (strstr(line, "rank      : ")) {
        console->rank = number_after(line, "rank      :");
        console->has_rank = true;
    } else if ((rest = text_after(line, "exitcode  : ")) && console->has_rank) {
        struct trace_event fact = fact_of(FACT_EXIT);
        char text[200];
        long code = strtol(rest, NULL, 10) % 1000;
        snprintf(text, sizeof text, "torchrun: rank %lld, exitcode %.40s", (long long)console->rank,
                 rest);
        fact.text = text;
        fact.rank = console->rank;
        fact.host = console->host && strcmp(console->host, "localhost") != 0 ? console->host : NULL;
        add_exit(console->facts, &fact, code < 0 ? -code : 0, code);
        console->has_rank = false;
    } else {
        return false;
    }
    return true;
}

/* Open MPI's "process rank 3 with PID 0 on node H exited on signal 9 (Killed).", or Cray's
 * "H: rank 3 died from signal 9". */
static bool read_mpirun(struct facts *facts, const char *message)
{
    struct trace_event fact = fact_of(FACT_EXIT);
    int64_t signal = number_after(message, " signal");
    const char *host = text_after(message, "on node ");
    fact.text = message;
    fact.rank = number_after(message, " rank");
    fact.host = host ? facts_word(facts, host, " ") : facts_word(facts, message, ".: ");
    if (signal > 0 && signal < NSIG)
        add_exit(facts, &fact, signal, 0);
    return true;
}

/* "srun: error: H: task 3: Killed". A task need not be a rank. */
static bool read_srun(struct facts *facts, const char *message)
{
    struct trace_event fact = fact_of(FACT_EXIT);
    int signal = strstr(message, ": Segmentation fault") ? SIGSEGV
                 : strstr(message, ": Bus error")        ? SIGBUS
                 : strstr(message, ": Out Of Memory")    ? SIGKILL
                                                         : 0;
    fact.text = message;
    fact.host = facts_word(facts, text_after(message, "error: "), ":");
    const char *failed = text_after(message, "Node failure on ");
    if (failed) {
        fact.host = facts_word(facts, failed, " ");
        fact.value = EXIT_WITH_HOST;
        facts_add(facts, &fact);
    } else if (signal) {
        add_exit(facts, &fact, signal, 0);
    }
    return failed || signal;
}

static bool add_failure(struct facts *facts, const char *line, const char *message)
{
    struct trace_event fact = fact_of(FACT_FAILURE);
    fact.rank = job_rank(line, message);
    fact.position = number_after(line, "[Rank ");
    fact.text = message;
    facts_add(facts, &fact);
    return true;
}

/* PyTorch repeats NCCL's last warning, without its heading, even when NCCL's own log is off. */
static bool read_last_error(struct console *console, const char *line)
{
    struct trace_event writer = fact_of(FACT_WARNING);
    const char *prefix = text_after(line, "]: ");
    writer.rank = job_rank(line, strchr(line, '\0'));
    writer.text = prefix ? prefix : line;
    console->last_error_follows = false;
    if (log_facts_warning(console->facts, &writer, line))
        return true;
    /* The line is empty, or PyTorch's next, where NCCL had nothing to say. */
    if (strstr(line, "Exception raised") || strstr(line, "Traceback") ||
        strstr(line, "ProcessGroup") || !writer.text[strspn(writer.text, " ")] ||
        writer.text[strlen(writer.text) - 1] == ':')
        return false;
    writer.name = fact_name(FACT_FAILURE);
    writer.value = FAILURE_AFTER_WARNING;
    facts_add(console->facts, &writer);
    return false;
}

static bool read_pytorch(struct console *console, const char *line)
{
    const char *at;
    bool known = false;
    /* Ranks that share a pipe write into each other's lines. */
    for (at = line; (at = strstr(at, "WorkNCCL(")); at++)
        known |= read_work(console->facts, line, at);
    for (at = line; (at = strstr(at, "ast enqueued")); at++)
        known |= read_status(console->facts, line, at);
    static const char *const failures[] = {"NCCL error",
                                           "NCCL Error",
                                           "Some NCCL operations have failed",
                                           "ProcessGroupNCCL's watchdog got stuck",
                                           "Heartbeat monitor timed out",
                                           "is setting up NCCL communicator and retrieving"};
    for (size_t i = 0; !known && i < COUNT_OF(failures); i++)
        if ((at = strstr(line, failures[i])))
            known = add_failure(console->facts, line, at);
    return known;
}

bool console_line(struct console *console, const char *line)
{
    const char *at;
    if (console->last_error_follows && line[strspn(line, " ")] && !strstr(line, "NCCL WARN") &&
        read_last_error(console, line))
        return true;
    if (strstr(line, "NCCL") && read_pytorch(console, line))
        return true;
    if ((at = strstr(line, "Detected mismatch between collectives")))
        return read_fingerprints(console->facts, line, at);
    if ((at = strstr(line, "Error: ") ?: strstr(line, "exception: CUDA error")) &&
        read_exception(console->facts, line, strchr(at, ':')))
        return true;
    if (strstr(line, "Got completion from peer")) {
        struct trace_event writer = fact_of(FACT_WARNING);
        writer.text = line;
        return log_facts_warning(console->facts, &writer, line);
    }
    if (strstr(line, "Last error:"))
        return console->last_error_follows = true;
    if (strstr(line, "  : "))
        return read_torchrun(console, line);
    if ((at = strstr(line, "noticed that process rank")))
        return read_mpirun(console->facts, at);
    if (strstr(line, ": rank ") && strstr(line, " died from signal "))
        return read_mpirun(console->facts, line);
    return (at = strstr(line, "srun: error: ")) && read_srun(console->facts, at);
}
