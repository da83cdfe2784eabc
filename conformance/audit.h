/*
 * What must hold in any run, whatever its case is about: the rules LOAD-1 to LOAD-4. The ranks tell
 * the audit what they do, and afterwards it holds that against the run's log, faults and counters.
 * Outside audit_begin and audit_end, the calls that tell it something do nothing.
 */
#ifndef RAILYARD_CONFORMANCE_AUDIT_H
#define RAILYARD_CONFORMANCE_AUDIT_H

#include "harness/world.h"

/* Before world_run. */
void audit_begin(void);
/* Turns an outcome that breaks a rule into a failure with that rule as its label. `only` names the
 * one rule to apply; NULL means all, and also fails a hang that should have been an error. The
 * outcome, which may be NULL, keeps its new texts until the next call. */
void audit_end(struct world_outcome *outcome, const char *only);

/* Whether the plugin offers this rank what it offered the first. `offer` is not 0. */
bool audit_offers_alike(uint64_t offer);
/* That offer, or 0. */
uint64_t audit_offer(void);

/* From inside a rank. A message is named by its connection and its number there. */

void audit_connected(int device);
void audit_send_posted(int connection, uint64_t number, size_t size);
void audit_receive_posted(int connection, uint64_t number, size_t size);
/* For an operation of the native API, whose receive is not followed. */
void audit_payload(size_t size);
void audit_send_done(int connection, uint64_t number);
bool audit_was_send_done(int connection, uint64_t number);
/* A receive failed, although its sends had been reported done. */
void audit_lost(const char *format, ...) PRINTF_LIKE(1, 2);
void audit_flush_failed(void);
/* Memory was taken back from unfinished requests. */
void audit_aborted(void);
/* An end has had an error, and has then been closed. In between its peer cannot know. */
void audit_end_failed(void);
void audit_failed_end_closed(void);
/* Whether this error from closing is the audit's to judge, so that the rank should go on. It is
 * right where the peer is paused and no send to it can complete. */
bool audit_judges_closing_error(const char *text);
/* The rule that the case is about, which is charged first if several are broken. */
void audit_focus(const char *rule);
/* The case makes no mistake on purpose, so only a fault or an abort may cause a warning. */
void audit_expect_no_warning(void);

#endif
