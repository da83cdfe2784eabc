/* A host's layout from NCCL's topology XML, as NCCL_TOPO_DUMP_FILE writes it. */
#ifndef RAILYARD_SIM_PLATFORM_NCCL_XML_H
#define RAILYARD_SIM_PLATFORM_NCCL_XML_H

#include "sim/platform/platform.h"

/* Sets what the text tells, and guesses the latency. On failure gives the line and the cause. */
bool nccl_xml_read(struct platform *platform, const char *text, int *line, char *cause,
                   size_t size);

#endif
