/* An allocator that keeps count, and fails when it is told to. */
#ifndef EW_TEST_LEDGER_H
#define EW_TEST_LEDGER_H

#include "harness.h"

typedef struct ledger {
    int64_t live, until_failure; /* negative: never */
    int64_t failures;
} ledger;

extern ledger books;

ew_runtime *audited_runtime(const char *backend, int32_t threads);

/* After a call for which `until_failure` was set: true if it met the failure, and said so. */
bool settle(ew_status status);

#endif
