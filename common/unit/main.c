#include "common/unit/unit.h"

#include <CUnit/Basic.h>
#include <stdio.h>
#include <stdlib.h>

/* Defining this has the transport audit itself. */
__attribute__((visibility("default"))) void railyard_invariant_broken(const char *invariant);

void railyard_invariant_broken(const char *invariant)
{
    fprintf(stderr, "an invariant of the transport does not hold: %s\n", invariant);
    abort();
}

int main(int argc, char **argv)
{
    (void)argc;
    CU_SuiteInfo suites[] = {{.pName = argv[0], .pTests = unit_tests}, CU_SUITE_INFO_NULL};
    if (CU_initialize_registry() != CUE_SUCCESS || CU_register_suites(suites) != CUE_SUCCESS)
        return 2;
    CU_basic_set_mode(CU_BRM_VERBOSE);
    CU_basic_run_tests();
    int failed = CU_get_number_of_failures() > 0 || CU_get_number_of_asserts() == 0;
    CU_cleanup_registry();
    return failed;
}
