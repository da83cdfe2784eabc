#include "harness/native_api.h"

#include "common/locate.h"

#include <stdlib.h>
#include <string.h>

static void *function(struct rank *rank, void *library, const char *name)
{
    void *address = rank_library_symbol(rank, library, name);
    if (!address)
        rank_fail(rank, "the library exports all of railyard.h", "it lacks %s", name);
    return address;
}

void native_api_locate(struct rank *rank, char path[PATH_MAX])
{
    struct error error;
    const char *named = getenv(NATIVE_LIBRARY_VARIABLE);
    if (named)
        snprintf(path, PATH_MAX, "%s", named);
    else if (!locate_library(NATIVE_LIBRARY, path, &error))
        rank_fail(rank, "the native library loads", "%s", error.text);
}

void native_api_open(struct rank *rank, struct native_api *api)
{
    struct error error;
    char path[PATH_MAX];
    native_api_locate(rank, path);
    api->library = rank_library_open(rank, path, &error);
    if (!api->library)
        rank_fail(rank, "the native library loads", "%s", error.text);
#define RESOLVE(name) api->name = function(rank, api->library, "ry_" #name);
    NATIVE_FUNCTIONS(RESOLVE)
}

void native_api_close(struct rank *rank, struct native_api *api)
{
    rank_library_close(rank, api->library);
}

static bool is_zero(const char *bytes, size_t length)
{
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, length - 1) == 0;
}

/* `all` starts zeroed, and so itself records what has been sent and received. */
static ry_result all_gather(void *argument, const void *mine, void *all, size_t length,
                            int64_t timeout_ns)
{
    (void)timeout_ns;
    struct rank *rank = argument;
    int me = rank_index(rank), missing = 0;
    char *own = (char *)all + me * length;
    if (is_zero(own, length)) {
        memcpy(own, mine, length);
        for (int peer = 0; peer < rank_count(rank); peer++)
            if (peer != me)
                rank_send(rank, peer, mine, length);
    }
    for (int peer = 0; peer < rank_count(rank); peer++) {
        char *part = (char *)all + peer * length;
        if (is_zero(part, length))
            missing += rank_try_receive(rank, peer, part, length) < 0;
    }
    return missing ? RY_PENDING : RY_OK;
}

ry_context_options native_context_options(struct rank *rank)
{
    return (ry_context_options){
        .size = sizeof(ry_context_options),
        .rank = rank_index(rank),
        .ranks = rank_count(rank),
        .allgather = all_gather,
        .allgather_argument = rank,
    };
}
