#include "core/base/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <unistd.h>

enum {
    NEEDED = 8 /* more than a call that failed may have taken and given back */
};

const char *descriptor_shortage(void)
{
    int taken[NEEDED], count = 0;
    while (count < NEEDED && (taken[count] = open("/", O_PATH | O_CLOEXEC)) >= 0)
        count++;
    bool short_of_them = count < NEEDED && (errno == EMFILE || errno == ENFILE);
    while (count > 0)
        close(taken[--count]);
    return short_of_them ? " (this process is out of file descriptors: raise `ulimit -n`)" : "";
}
