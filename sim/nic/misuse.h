#ifndef RAILYARD_SIM_NIC_MISUSE_H
#define RAILYARD_SIM_NIC_MISUSE_H

#include <stdarg.h>

/* For a face: tells each kind of misuse once for a rank, unless `unchecked` is on. A kind is a call
 * and a format, by their addresses. `page` is the manual's. */
void misuse_tell(int rank, const char *call, const char *page, const char *format,
                 va_list arguments) __attribute__((format(printf, 4, 0)));

#endif
