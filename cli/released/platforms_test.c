#include "common/unit/unit.h"
#include "sim/platform/platform.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

static void expect_every_line(const char *path)
{
    struct platform platform;
    char error[256], line[256] = "\n", *again;
    size_t size;
    CU_ASSERT_FATAL(platform_load(&platform, path, error, sizeof error));
    FILE *out = open_memstream(&again, &size), *stored = fopen(path, "re");
    platform_write(&platform, out);
    fclose(out);
    while (fgets(line + 1, sizeof line - 1, stored))
        if (line[1] != '#' && strncmp(line + 1, "version ", strlen("version ")) != 0 &&
            !strstr(again, line)) {
            fprintf(stderr, "%s has lost the line%s", path, line);
            CU_FAIL("a figure is lost");
        }
    fclose(stored);
    free(again);
}

static void a_released_platform_keeps_every_figure(void)
{
    glob_t files;
    CU_ASSERT_FATAL(glob("cli/released/*/*.platform", 0, NULL, &files) == 0);
    for (size_t i = 0; i < files.gl_pathc; i++)
        expect_every_line(files.gl_pathv[i]);
    globfree(&files);
}

UNIT_TESTS(UNIT(a_released_platform_keeps_every_figure));
