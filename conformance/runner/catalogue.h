/* All rules and cases, in the order of the reports. */
#ifndef RAILYARD_CONFORMANCE_CATALOGUE_H
#define RAILYARD_CONFORMANCE_CATALOGUE_H

#include "conformance/case.h"

/* Each gives NULL past the end. */
const struct topic *topic_at(size_t index);
const struct rule *rule_at(size_t index);
const struct check_case *case_at(size_t index);

size_t rule_count(void);
size_t rule_index(const struct rule *rule);
const struct topic *rule_topic(const struct rule *rule);

/* In any letter case. NULL for an unknown name. */
const struct rule *rule_find(const char *id);
const struct check_case *case_find(const char *name);
/* The same, but an unknown name is an error that suggests a known one. */
const struct rule *rule_lookup(const char *id, struct error *error);
const struct check_case *case_lookup(const char *name, struct error *error);

/* A whole id selects that rule alone, so CONN-1 leaves out CONN-10; anything else is a prefix. */
bool rule_matches(const struct rule *rule, const char *selector);
/* Whether the case of any other rule can break it, since the driver checks it all the time. */
bool rule_holds_everywhere(const struct rule *rule);
const char *rule_level_name(enum rule_level level);
/* The kind of table that the case drives. A job's and a result's `abi` are versions of it. */
enum plugin_interface case_interface(const struct check_case *check);
bool case_applies(const struct check_case *check, int abi);

#endif
