/* The files of sim/platform/builtin, compiled in. */
#ifndef RAILYARD_SIM_BUILTIN_H
#define RAILYARD_SIM_BUILTIN_H

const char *builtin_platform_names(void);

/* The file's text, or null. */
const char *builtin_platform(const char *name);

#endif
