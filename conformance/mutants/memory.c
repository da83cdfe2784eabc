/* Defects in registration and flushing. */
#include "conformance/mutants/mutant.h"

#include <sys/stat.h>

static ncclResult_t isend_from_start_of_registration(ISEND)
{
    if (mhandle)
        data = ((struct specimen_registration *)mhandle)->data;
    return SOUND_ISEND;
}

static ncclResult_t register_for_receivers_only(REGISTER)
{
    return as_comm(comm)->sends ? ncclInternalError : SOUND_REGISTER;
}

static ncclResult_t register_without_overlap(REGISTER)
{
    const char *first = data;
    for (struct specimen_registration *each = LIST_FIRST(&as_comm(comm)->registrations); each;
         each = LIST_NEXT(each, link))
        if (first < each->region->start + each->region->size && each->region->start < first + size)
            return ncclInvalidArgument;
    return SOUND_REGISTER;
}

/* The first deregMr of a shared region revokes it, and later transfers find that out. */
static ncclResult_t deregister_without_counting(void *comm, void *mhandle)
{
    if (mhandle)
        ((struct specimen_registration *)mhandle)->region->size = 0;
    return specimen.deregMr(comm, mhandle);
}

static ncclResult_t isend_unless_revoked(ISEND)
{
    bool revoked = mhandle && ((struct specimen_registration *)mhandle)->region->size == 0;
    return revoked ? ncclSystemError : SOUND_ISEND;
}

static int kept_descriptor;
static ino_t kept_file;
static void *kept_for;

static ino_t file_of(int descriptor)
{
    struct stat status;
    return fstat(descriptor, &status) == 0 ? status.st_ino : 0;
}

static ncclResult_t register_dmabuf_lazily(void *comm, void *data, size_t size, int type,
                                           uint64_t offset, int descriptor, void **mhandle)
{
    ncclResult_t result = specimen.regMrDmaBuf(comm, data, size, type, offset, descriptor, mhandle);
    kept_descriptor = descriptor;
    kept_file = file_of(descriptor);
    kept_for = result == ncclSuccess ? *mhandle : NULL;
    return result;
}

static ncclResult_t isend_attaching_dmabuf(ISEND)
{
    if (mhandle && mhandle == kept_for && file_of(kept_descriptor) != kept_file)
        return ncclSystemError;
    return SOUND_ISEND;
}

static ncclResult_t register_or_fail_comm(REGISTER)
{
    ncclResult_t result = SOUND_REGISTER;
    as_comm(comm)->failed |= result != ncclSuccess;
    return result;
}

static ncclResult_t deregister_trusting_handle(void *comm, void *mhandle)
{
    ((volatile struct specimen_registration *)mhandle)->data = NULL;
    return specimen.deregMr(comm, mhandle);
}

static ncclResult_t deregister_idle_memory_only(void *comm, void *mhandle)
{
    bool busy = mhandle && transfers_use(comm, mhandle);
    return busy ? ncclInternalError : specimen.deregMr(comm, mhandle);
}

static ncclResult_t register_gpu_while_idle(REGISTER)
{
    bool is_late = type == NCCL_PTR_CUDA && as_comm(comm)->request_count > 0;
    return is_late ? ncclInternalError : SOUND_REGISTER;
}

static ncclResult_t iflush_by_first_entry(IFLUSH)
{
    count = 1;
    return SOUND_IFLUSH;
}

static ncclResult_t iflush_nothing(IFLUSH)
{
    count = 0;
    return SOUND_IFLUSH;
}

static ncclResult_t test_flush_done_at_once(TEST)
{
    struct specimen_request *flush = request;
    if (!flush->is_flush)
        return SOUND_TEST;
    return claim_done(flush, done, NULL);
}

/* Refuses with NULL, as isend may, while receives are pending. */
static ncclResult_t iflush_when_idle(IFLUSH)
{
    *request = NULL;
    return as_comm(comm)->request_count > 0 ? ncclSuccess : SOUND_IFLUSH;
}

const struct mutant memory_mutants[] = {
    {"offset-in-registration-lost", {.isend = isend_from_start_of_registration}},
    {"send-comm-cannot-register", {.regMr = register_for_receivers_only}},
    {"overlap-refused", {.regMr = register_without_overlap}},
    {"dereg-not-counted", {.deregMr = deregister_without_counting, .isend = isend_unless_revoked}},
    {"descriptor-kept", {.regMrDmaBuf = register_dmabuf_lazily, .isend = isend_attaching_dmabuf}},
    {"refused-registration-fatal", {.regMr = register_or_fail_comm}},
    {"dereg-trusts-handle", {.deregMr = deregister_trusting_handle}},
    {"dereg-refuses-busy-memory", {.deregMr = deregister_idle_memory_only}},
    {"late-gpu-memory-refused", {.regMr = register_gpu_while_idle}},
    {"flush-does-nothing", {.iflush = iflush_nothing}},
    {"flush-reads-first-entry", {.iflush = iflush_by_first_entry}},
    {"flush-done-at-once", {.test = test_flush_done_at_once}},
    {"flush-null-means-retry", {.iflush = iflush_when_idle}},
    {0},
};
