#include "core/ip/machine.h"

#include "core/base/first_line.h"
#include "core/base/hash.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static uint64_t hash_boot(void)
{
    char id[40];
    first_line(id, sizeof id, "/proc/sys/kernel/random/boot_id");
    return hash_add(HASH_START, id, strlen(id));
}

uint64_t machine_host_id(void)
{
    char name[HOST_NAME_MAX + 1] = "";
    gethostname(name, sizeof name - 1);
    return hash_add(hash_boot(), name, sizeof name);
}

uint64_t machine_network_id(void)
{
    struct stat space;
    if (stat("/proc/self/ns/net", &space) != 0)
        return machine_host_id();
    return hash_add(hash_boot(), &space.st_ino, sizeof space.st_ino);
}
