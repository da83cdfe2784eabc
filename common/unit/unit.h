/* A unit test file lists its CUnit cases with UNIT_TESTS; main.c runs them. */
#ifndef RAILYARD_COMMON_UNIT_H
#define RAILYARD_COMMON_UNIT_H

#include <CUnit/CUnit.h>

extern CU_TestInfo unit_tests[];

// clang-format off
#define UNIT(function) {#function, function}
// clang-format on
#define UNIT_TESTS(...) CU_TestInfo unit_tests[] = {__VA_ARGS__, CU_TEST_INFO_NULL}

#endif
