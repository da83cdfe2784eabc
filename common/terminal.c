#include "common/terminal.h"

#include "common/units.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static bool progress_visible;

static bool is_terminal(FILE *stream)
{
    const char *kind = getenv("TERM");
    /* mpirun gives its tasks a terminal even when its own output goes to a file. */
    return isatty(fileno(stream)) && !getenv("PMIX_NAMESPACE") &&
           !(kind && strcmp(kind, "dumb") == 0);
}

const char *colour(FILE *stream, enum colour which)
{
    static const char *const codes[] = {
        [COLOUR_OFF] = "\033[0m",  [COLOUR_BOLD] = "\033[1m",   [COLOUR_DIM] = "\033[2m",
        [COLOUR_RED] = "\033[31m", [COLOUR_GREEN] = "\033[32m", [COLOUR_YELLOW] = "\033[33m",
    };
    const char *refusal = getenv("NO_COLOR");
    return is_terminal(stream) && !(refusal && *refusal) ? codes[which] : "";
}

void progress_show(uint64_t done, uint64_t total, const char *format, ...)
{
    static uint64_t next_ns;
    uint64_t now = monotonic_ns();
    if (now < next_ns)
        return;
    next_ns = now + SECOND / 10;
    if (!is_terminal(stderr))
        return;

    char line[256];
    int used = total ? snprintf(line, sizeof line, "[%" PRIu64 "/%" PRIu64 "] ", done, total) : 0;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + used, sizeof line - used, format, arguments);
    va_end(arguments);

    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    fprintf(stderr, "\r%.*s\033[K", window.ws_col ? window.ws_col - 1 : 79, line);
    progress_visible = true;
}

void progress_clear(void)
{
    if (progress_visible)
        fputs("\r\033[K", stderr);
    progress_visible = false;
}
