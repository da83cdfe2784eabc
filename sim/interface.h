/* How the code under test reaches the simulated NICs. */
#ifndef RAILYARD_SIM_INTERFACE_H
#define RAILYARD_SIM_INTERFACE_H

/* TCP sockets work beside each of them, but use a NIC of the platform only under the last. */
enum sim_interface {
    SIM_LIBFABRIC,
    SIM_VERBS,
    SIM_SOCKETS,
};

#endif
