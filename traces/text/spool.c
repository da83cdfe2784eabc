#include "traces/text/spool.h"

#include "common/output.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

FILE *spool_open(const char *output, struct error *error)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s.XXXXXX", output);
    int fd = strncmp(output, "/dev/", 5) == 0 ? -1 : mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        unlink(path);
    struct temporary elsewhere = {fd};
    if (fd < 0 && !temporary_open(&elsewhere, error))
        return NULL;
    return fdopen(elsewhere.fd, "w+");
}

bool spool_rewind(FILE *spool, struct error *error)
{
    return (fflush(spool) == 0 && !ferror(spool) && fseek(spool, 0, SEEK_SET) == 0) ||
           error_set(error, "cannot write a temporary file: %m");
}
