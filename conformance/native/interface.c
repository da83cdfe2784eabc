#include "conformance/native/rig.h"

#include "common/locate.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define HEADERS_VARIABLE "RAILYARD_NATIVE_HEADERS"

enum {
    NO_SUCH_PROGRAM = 127
};

/* The compiler's exit status. It is given no folder to search, and lists all that it reads. */
static int compile(const char *compiler, const char *language, const char *header,
                   const char *choice, char *output, size_t capacity)
{
    int ends[2], status = -1;
    if (pipe(ends) != 0)
        return NO_SUCH_PROGRAM;
    pid_t child = fork();
    if (child == 0) {
        dup2(ends[1], STDERR_FILENO);
        execlp(compiler, compiler, "-x", language, "-fsyntax-only", "-H", "-Wall", "-Wextra",
               "-Werror", "-Wno-unused-function", header, choice, NULL);
        _exit(NO_SUCH_PROGRAM);
    }
    close(ends[1]);
    FILE *stream = fdopen(ends[0], "r");
    output[stream ? fread(output, 1, capacity - 1, stream) : 0] = '\0';
    if (stream)
        fclose(stream);
    return child > 0 && waitpid(child, &status, 0) == child ? WEXITSTATUS(status) : NO_SUCH_PROGRAM;
}

static void find_header(struct rank *rank, const char *name, char header[PATH_MAX])
{
    struct error error;
    char relative[64];
    const char *folder = getenv(HEADERS_VARIABLE);
    snprintf(relative, sizeof relative, "../include/%s", name);
    if (folder)
        snprintf(header, PATH_MAX, "%s/%s", folder, name);
    else if (!locate_library(relative, header, &error))
        rank_skip(rank, "%s is not installed", name);
}

static void compile_alone(struct rank *rank, const char *compiler, const char *language,
                          const char *name, const char *choice)
{
    static const char *const foreign[] = {"/rdma/", "/nccl", "/cuda", "/hip"};
    char header[PATH_MAX], output[16384], expected[128];
    find_header(rank, name, header);
    int status = compile(compiler, language, header, choice, output, sizeof output);
    rank_advanced(rank);
    if (status == NO_SUCH_PROGRAM)
        rank_skip(rank, "there is no %s to compile with", compiler);
    snprintf(expected, sizeof expected, "%s compiles alone as %s", name, language);
    const char *complaint = strstr(output, "error");
    if (status)
        rank_fail(rank, expected, "%.*s", (int)strcspn(complaint ?: output, "\n"),
                  complaint ?: output);
    for (size_t i = 0; i < COUNT_OF(foreign); i++)
        if (strstr(output, foreign[i]))
            rank_fail(rank, expected, "it includes a header with %s in its path", foreign[i]);
}

static void headers_alone(struct rank *rank, const struct trial *trial)
{
    (void)trial;
    const char *compiler = rank_index(rank) ? "c++" : "cc",
               *language = rank_index(rank) ? "c++" : "c";
    compile_alone(rank, compiler, language, "railyard.h", NULL);
    compile_alone(rank, compiler, language, "railyard_device.h", "-DRY_DEVICE_C");
    char header[PATH_MAX], output[16384];
    find_header(rank, "railyard_device.h", header);
    if (!compile(compiler, language, header, NULL, output, sizeof output))
        rank_fail(rank, "railyard_device.h refuses to guess a back end", "it compiles without one");
}

NATIVE_CASE(sized_structs)
{
    struct {
        ry_options known;
        uint64_t future;
    } newer = {{.size = sizeof newer, .flags = RY_BLOCKING}, 0};
    MUST(send(rig->comm, NULL, 0, rig->me, 0, &newer.known, NULL));
    newer.future = 1;
    EXPECT(RY_UNSUPPORTED, send(rig->comm, NULL, 0, rig->me, 0, &newer.known, NULL));
    EXPECT(RY_UNSUPPORTED,
           send(rig->comm, NULL, 0, rig->me, 0, RY_OPTIONS(.flags = 1U << 29), NULL));
    EXPECT(RY_INVALID, send(rig->comm, NULL, 0, rig->me, 0, &(ry_options){0}, NULL));
    rig_expect_error(rig, "size");

    /* Older structs end at a guard page. */
    uint32_t *older = rig_zeroed(rig, offsetof(ry_options, callback));
    older[0] = offsetof(ry_options, callback);
    older[1] = RY_BLOCKING;
    MUST(recv(rig->comm, NULL, 0, rig->me, 0, (ry_options *)older, NULL));
    older[1] = 0;
    MUST(context_info(rig->context, (ry_info *)older));
    REQUIRE(older[1] == rig->info.capabilities, "an older ry_info is filled", "it is not");

    ry_context_options options = native_context_options(rig->rank);
    options.size = offsetof(ry_context_options, timeout_ns);
    ry_context *context;
    MUST(context_create(memcpy(rig_zeroed(rig, options.size), &options, options.size), &context));
    MUST(context_destroy(context));
}

struct forgery {
    struct rank *rank;
    const char *from, *to; /* text to replace, or NULL to raise the version after the magic */
};

/* Makes the other rank look as if it ran another build. */
static ry_result gather_forged(void *argument, const void *mine, void *all, size_t length,
                               int64_t timeout_ns)
{
    const struct forgery *forgery = argument;
    ry_context_options usual = native_context_options(forgery->rank);
    ry_result result = usual.allgather(usual.allgather_argument, mine, all, length, timeout_ns);
    char *other = (char *)all + !rank_index(forgery->rank) * length;
    if (result)
        return result;
    char *text =
        forgery->from ? memmem(other, length, forgery->from, strlen(forgery->from) + 1) : NULL;
    if (text)
        memcpy(text, forgery->to, strlen(forgery->to) + 1);
    if (!forgery->from)
        other[sizeof(uint64_t)]++;
    return RY_OK;
}

static void expect_refusal(struct rig *rig, const ry_context_options *options, ry_result wanted,
                           const char *words)
{
    ry_context *context;
    EXPECT(wanted, context_create(options, &context));
    rig_expect_error(rig, words);
}

NATIVE_CASE(mismatches)
{
    REQUIRE(rig->info.provider[0] && rig->info.transport[0] && rig->info.rails,
            "the context says what it runs on", "it does not");
    struct forgery forgery = {rig->rank, rig->info.provider, "other"};
    ry_context_options options = native_context_options(rig->rank), forged = options;
    forged.allgather = gather_forged;
    forged.allgather_argument = &forgery;
    expect_refusal(rig, &forged, RY_MISMATCH, "provider other");
    forgery.from = NULL;
    expect_refusal(rig, &forged, RY_MISMATCH, "wire version");

    options.transport = rig->me ? "sendrecv" : "rdma";
    ry_context *context;
    ry_result result = rig->ry.context_create(&options, &context);
    REQUIRE(result != RY_OK && result != RY_TIMED_OUT, "ranks on two transports fail at once",
            "set-up gives %s", rig->ry.result_name(result));
    if (result == RY_MISMATCH)
        rig_expect_error(rig, "transport");

    options.transport = NULL;
    options.provider = rig->me ? "no-such-provider" : NULL;
    expect_refusal(rig, &options, rig->me ? RY_UNSUPPORTED : RY_PEER_LOST, "no-such-provider");
}

static const struct rule rules[] = {
    {"API-1", RULE_MUST, "the headers stand alone",
     "`railyard.h` and `railyard_device.h` each compile alone, as C and as C++, and read no header "
     "of libfabric, NCCL or a GPU toolkit. The device header demands a choice of back end."},
    {"API-2", RULE_MUST, "structs carry their size",
     "A struct of options starts with its size. A shorter one gets defaults for the rest. A longer "
     "one is refused if it sets anything unknown."},
    {"API-3", RULE_MUST, "mismatched ranks fail by name",
     "Ranks with different providers or wire versions fail their set-up with a message that says "
     "so, and do not hang. What a context can do is asked of it, not guessed from a name."},
    {0},
};

static const struct check_case cases[] = {
    {"API-1", "headers-alone", "Compiles both headers with this host's compilers.", headers_alone,
     .flags = CASE_LIVE | CASE_NO_FAULTS},
    {"API-2", "sized-structs", "Passes shorter and longer structs than this version's.",
     sized_structs, STORMY},
    {"API-3", "mismatched-ranks",
     "Starts up with another provider, version or transport on one rank, and with none.",
     mismatches, STORMY},
    {0},
};

CHECK_TOPIC(.order = 107, .title = "Native API: interface", .native = true, .rules = rules,
            .cases = cases);
