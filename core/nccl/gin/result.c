#include "core/nccl/gin/group.h"
#include "core/nccl/report.h"

static ncclResult_t translate(ry_result result)
{
    switch (result) {
    case RY_OK:
        return ncclSuccess;
    case RY_PEER_LOST:
    case RY_CLOSED:
    case RY_TIMED_OUT:
        return ncclRemoteError;
    case RY_INVALID:
    case RY_OUT_OF_RANGE:
    case RY_MISMATCH:
        return ncclInvalidUsage;
    default:
        return ncclSystemError;
    }
}

ncclResult_t gin_result(ry_result result, const char *doing)
{
    if (result)
        log_line(&nccl_logger, LOG_WARNING, "GIN: %s: %s", doing, ry_last_error());
    return translate(result);
}

ncclResult_t gin_access_result(struct gin_group *group, ry_result result)
{
    ncclResult_t none = ncclSuccess;
    if (result && atomic_compare_exchange_strong(&group->failure, &none, translate(result)))
        return gin_result(result, "cannot finish an access");
    return translate(result);
}
