/* What a shared library's symbol table says of it, read without loading it. */
#ifndef RAILYARD_HARNESS_EXPORTS_H
#define RAILYARD_HARNESS_EXPORTS_H

#include "harness/plugin.h"

/* Fills in the versions that the file defines, and the name that the newest known table starts
 * with. Whatever a damaged or stripped file does not yield is left alone. */
void exports_read(const char *bytes, size_t size, struct plugin_file *file);

#endif
