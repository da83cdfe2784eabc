#include "traces/text/spool.h"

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
    FILE *spool = fd >= 0 ? fdopen(fd, "w+") : tmpfile();
    if (!spool)
        error_set(error, "cannot make a temporary file for %s: %m", output);
    return spool;
}

bool spool_rewind(FILE *spool, struct error *error)
{
    return (fflush(spool) == 0 && !ferror(spool) && fseek(spool, 0, SEEK_SET) == 0) ||
           error_set(error, "cannot write a temporary file: %m");
}
