/* Which of a provider's interfaces or NICs to use. */
#ifndef RAILYARD_CORE_FABRIC_INTERFACES_H
#define RAILYARD_CORE_FABRIC_INTERFACES_H

#include <stdbool.h>

struct fi_info;

/* Keeps one entry for each chosen interface, and frees the others. `names` is RAILYARD_INTERFACES.
 */
struct fi_info *interfaces_choose(struct fi_info *infos, const char *names);

bool interface_uses_ip(const struct fi_info *info);
/* `list` is as NCCL_SOCKET_IFNAME: prefixes, or whole names after '=', negated by a first '^'. */
bool interface_listed(const char *list, const char *name, bool whole_names);

#endif
