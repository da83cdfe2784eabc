/* Tells machines apart, where their names do not. */
#ifndef RAILYARD_CORE_IP_MACHINE_H
#define RAILYARD_CORE_IP_MACHINE_H

#include <stdint.h>

/* Equal for the processes of one host, as NCCL judges that: by its name and its boot. */
uint64_t machine_host_id(void);
/* Equal for processes that share their interfaces. */
uint64_t machine_network_id(void);

#endif
