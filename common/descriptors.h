#ifndef RAILYARD_COMMON_DESCRIPTORS_H
#define RAILYARD_COMMON_DESCRIPTORS_H

#include <dirent.h>

/* This process's open descriptors, plus a constant: compare two counts. */
static inline int count_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (folder && readdir(folder))
        count++;
    if (folder)
        closedir(folder);
    return count;
}

#endif
