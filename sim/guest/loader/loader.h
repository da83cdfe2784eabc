/* What a face may ask of the loader. */
#ifndef RAILYARD_SIM_GUEST_LOADER_LOADER_H
#define RAILYARD_SIM_GUEST_LOADER_LOADER_H

#include "sim/sim.h"

/* The first to add a name keeps it. */
void bindings_add(const struct sim_symbol *symbols);
/* Guests do not get these libraries, and a call of theirs that nobody has added ends the run. Both
 * lists have spaces around each word; a prefix is what comes before a name's first underscore. */
void bindings_stand_in(const char *libraries, const char *prefixes);

/* The calling rank's private copy, searched for as the library that holds `caller` would. */
struct library *library_open_from(const char *name, const void *caller, bool only_if_open);
/* A null library means any of the rank's. */
void *library_symbol(struct library *library, const char *name);

/* Whether the instruction held one of a search's breakpoints. It can then be run. */
bool library_pass_breakpoint(char *instruction);

#endif
