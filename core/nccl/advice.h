/* What the plugin can tell NCCL only through its variables. None that the user has set is changed,
 * and each that is set gets a line in the log: "sets NAME=value: why". */
#ifndef RAILYARD_CORE_NCCL_ADVICE_H
#define RAILYARD_CORE_NCCL_ADVICE_H

#include "core/endpoint/network.h"

/* Returns the descriptor of the topology file, for advice_withdraw; or -1 if there is none. */
int advice_give(const struct network *network);
void advice_withdraw(int topology);

#endif
