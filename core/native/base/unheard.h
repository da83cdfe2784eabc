/* Failures that no request, callback or counter tells of. A communicator keeps the first, logs it,
 * and gives it to the next call that drives or closes it. */
#ifndef RAILYARD_CORE_NATIVE_BASE_UNHEARD_H
#define RAILYARD_CORE_NATIVE_BASE_UNHEARD_H

#include "core/native/base/report.h"

#include <stdbool.h>

struct unheard {
    ry_result result;
    bool only_accesses; /* which a flush reports too */
    size_t later;       /* failures that came after it */
    struct report_text why;
};

void unheard_keep(ry_comm *comm, ry_result result, bool of_access, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
/* A flush has reported a failure. */
void unheard_forget_accesses(ry_comm *comm);
/* What is kept, as the last error, or RY_OK. It is then forgotten. */
ry_result unheard_take(ry_comm *comm);

#endif
