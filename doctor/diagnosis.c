#include "doctor/doctor.h"

#include <stdlib.h>

bool diagnosis_add(struct checkup *diagnosis, const struct doctor_finding *finding)
{
    /* The array doubles whenever its length reaches a power of two. */
    if ((diagnosis->count & (diagnosis->count - 1)) == 0) {
        void *grown = reallocarray(diagnosis->findings, 2 * diagnosis->count + 1, sizeof *finding);
        if (!grown)
            return false;
        diagnosis->findings = grown;
    }
    diagnosis->findings[diagnosis->count++] = *finding;
    return true;
}
