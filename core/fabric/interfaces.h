/* Which of a provider's NICs, or of the host's interfaces, to use. */
#ifndef RAILYARD_CORE_FABRIC_INTERFACES_H
#define RAILYARD_CORE_FABRIC_INTERFACES_H

#include "core/base/log.h"
#include "core/fabric/provider.h"

/* Whether it carries its traffic in the kernel's sockets. verbs has IP addresses, and does not. */
bool interface_uses_sockets(const struct fi_info *info);

/* Takes `offered`, and sets the provider's infos, spares and interfaces. `names` is
 * RAILYARD_INTERFACES. -ENODEV if the settings leave nothing. */
int interfaces_choose(struct provider *provider, struct fi_info *offered, const char *names,
                      struct cause *cause);

/* Logs what will make a job on these interfaces slower than its user expects. */
void interfaces_warn(const struct provider *provider, const struct settings *settings,
                     const struct logger *logger);

#endif
