#ifndef RAILYARD_CORE_BASE_DESCRIPTORS_H
#define RAILYARD_CORE_BASE_DESCRIPTORS_H

/* Words to end a message with if the process has run out of file descriptors, and else "".
 * libfabric reports that as an input/output error, or not at all. */
const char *descriptor_shortage(void);

#endif
