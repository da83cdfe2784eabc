#include "core/ip/machine.h"

#include "core/base/hash.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static uint64_t hash_boot(void)
{
    char id[40] = "";
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    size_t size = file ? fread(id, 1, sizeof id, file) : 0;
    if (file)
        fclose(file);
    return hash_add(HASH_START, id, size);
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
