#include "core/native/base/unheard.h"

#include "core/native/context.h"

#include <stdarg.h>
#include <stdio.h>

void unheard_keep(ry_comm *comm, ry_result result, bool of_access, const char *format, ...)
{
    struct unheard *unheard = &comm->unheard;
    if (unheard->result) {
        unheard->later++;
        unheard->only_accesses &= of_access;
        return;
    }
    *unheard = (struct unheard){.result = result, .only_accesses = of_access};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(unheard->why.text, sizeof unheard->why.text, format, arguments);
    va_end(arguments);
    log_line(&comm->context->network.logger, LOG_WARNING, "%s", unheard->why.text);
}

void unheard_forget_accesses(ry_comm *comm)
{
    struct unheard *kept[] = {&comm->unheard, &comm->context->comms.shared.unheard};
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (kept[i]->only_accesses)
            kept[i]->result = RY_OK;
}

ry_result unheard_take(ry_comm *comm)
{
    struct unheard *unheard = &comm->unheard;
    ry_result result = unheard->result;
    unheard->result = RY_OK;
    if (result && unheard->later)
        return report(result, "%s (and %zu more failed since)", unheard->why.text, unheard->later);
    return result ? report(result, "%s", unheard->why.text) : RY_OK;
}
