#include "sim/platform/builtin.h"

#include "sim/platform/platform.h"

#include <strings.h>

#define PLATFORMS(X) X(p3dn) X(p4d) X(p4de) X(p5) X(p5en) X(p6) X(ib) X(roce) X(tcp) X(loopback)

#define EMBED(name)                                                                                \
    __asm__(".pushsection .rodata\n"                                                               \
            "platform_" #name ": .incbin \"sim/platform/builtin/" #name ".platform\"\n"            \
            ".byte 0\n"                                                                            \
            ".popsection");                                                                        \
    extern const char platform_##name[] __attribute__((visibility("hidden")));
#define ROW(name) {#name, platform_##name},
#define LISTED_AFTER_COMMA(name) ", " #name

PLATFORMS(EMBED)

static const struct {
    const char *name, *text;
} builtins[] = {PLATFORMS(ROW){NULL, NULL}};

const char *builtin_platform(const char *name)
{
    size_t i = 0;
    while (builtins[i].name && strcasecmp(builtins[i].name, name) != 0)
        i++;
    return builtins[i].text;
}

const char *platform_builtin_name(size_t index)
{
    return index < sizeof builtins / sizeof *builtins ? builtins[index].name : NULL;
}

const char *builtin_platform_names(void)
{
    static const char names[] = PLATFORMS(LISTED_AFTER_COMMA);
    return names + 2;
}
