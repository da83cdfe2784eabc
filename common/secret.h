/* Reports, traces and pages get published, so a value that may be a secret stays out of them. */
#ifndef RAILYARD_COMMON_SECRET_H
#define RAILYARD_COMMON_SECRET_H

#include <stdbool.h>

/* Of "NAME=value": the name suggests a secret, or the value is not plain words, numbers or paths.
 */
bool may_be_secret(const char *setting);

/* Overwrites with '*' each secret of the environment in text that others wrote, such as a log. */
void secrets_mask(char *text);
/* Makes secrets_mask look for this "NAME=value" too, if it may be a secret. Keeps the pointer. */
void secrets_add(const char *setting);

#endif
