#include "common/unit/unit.h"
#include "core/base/settings.h"

#include <stdlib.h>
#include <string.h>

static int read_with(const char *name, const char *value, struct settings *settings,
                     struct cause *cause)
{
    setenv(name, value, 1);
    int error = settings_read(settings, cause);
    unsetenv(name);
    return error;
}

static void blanks_and_line_endings_do_not_count(void)
{
    struct settings settings;
    struct cause cause;
    CU_ASSERT(read_with("RAILYARD_RAILS", " 3\r", &settings, &cause) == 0 && settings.rails == 3);
    CU_ASSERT(read_with("RAILYARD_LINGER_MS", "", &settings, &cause) == 0 &&
              settings.linger_ms == 5000);
    CU_ASSERT(read_with("RAILYARD_PROVIDER", "tcp\r\n", &settings, &cause) == 0);
    CU_ASSERT_STRING_EQUAL(settings.provider, "tcp");
}

static void a_bad_value_is_named_with_its_range(void)
{
    const char *const values[] = {"5", "-1", "two", "2x", "1.5", "18446744073709551617"};
    for (size_t i = 0; i < sizeof values / sizeof *values; i++) {
        struct settings settings;
        struct cause cause = {""};
        CU_ASSERT_EQUAL(read_with("RAILYARD_RAILS", values[i], &settings, &cause), -EINVAL);
        CU_ASSERT(strstr(cause.text, "RAILYARD_RAILS") && strstr(cause.text, values[i]) &&
                  strstr(cause.text, "0 to 4"));
    }
}

UNIT_TESTS(UNIT(blanks_and_line_endings_do_not_count), UNIT(a_bad_value_is_named_with_its_range));
