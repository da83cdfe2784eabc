#include "harness/stack.h"

#include "common/units.h"
#include "harness/backend.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <errno.h>
#include <execinfo.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define THIS_PROGRAM "/proc/self/exe"

enum {
    MOST_FRAMES = 40,
    MOST_FILES = 32
};

static void *instruction_of(const ucontext_t *context)
{
#ifdef __x86_64__
    return (void *)context->uc_mcontext.gregs[REG_RIP];
#else
    return (void *)context->uc_mcontext.pc;
#endif
}

void stack_capture(char stack[STACK_TEXT_MAX], const ucontext_t *interrupted)
{
    void *frames[MOST_FRAMES];
    int count = backtrace(frames, MOST_FRAMES), first = 0;
    while (interrupted && first < count && frames[first] != instruction_of(interrupted))
        first++;

    Dl_info harness, file;
#ifdef __x86_64__
    /* After a call through a bad pointer nothing can be unwound, but the caller is on the stack. */
    if (interrupted && !dladdr(instruction_of(interrupted), &file)) {
        frames[0] = *(char **)interrupted->uc_mcontext.gregs[REG_RSP] - 1;
        first = 0;
        count = 1;
    }
#endif
    dladdr((void *)stack_capture, &harness);
    bool left_harness = false;
    size_t used = 0;
    *stack = '\0';
    for (int i = first; i < count && used < STACK_TEXT_MAX; i++) {
        /* A return address may lie on the line after the call's. */
        char *address = (char *)frames[i] - !(interrupted && i == first);
        if (!dladdr(address, &file) || !file.dli_fname)
            continue;
        bool in_harness = file.dli_fbase == harness.dli_fbase;
        if (!in_harness || left_harness || interrupted)
            used += snprintf(stack + used, STACK_TEXT_MAX - used, "%s+%#tx\n",
                             in_harness ? THIS_PROGRAM : file.dli_fname,
                             address - (char *)file.dli_fbase);
        if (in_harness && left_harness)
            break;
        left_harness |= !in_harness;
    }
}

bool code_is_under_test(const char *path)
{
    static const char *const others[] = {
        WORLD_SIM_LIBRARY, "libc.so",          "libm.so",     "libpthread.so", "libdl.so",
        "ld-linux",        "libstdc++.so",     "libgcc_s.",   "libasan.",      "libubsan.",
        "libfabric.",      "libhwloc.",        "libsimgrid.", "libboost_c",    "libnuma.",
        "linux-vdso",      WORLD_FLOWS_LIBRARY};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (strncmp(basename(path), others[i], strlen(others[i])) == 0)
            return false;
    return strcmp(path, THIS_PROGRAM) != 0 && strcmp(path, program_invocation_name) != 0;
}

/* Reading a file's debugging data is slow, so each stays open. */
static Dwfl_Module *module_of(const char *path)
{
    /* The standard search may ask a server. */
    static const Dwfl_Callbacks on_this_host = {.find_elf = dwfl_build_id_find_elf,
                                                .find_debuginfo = dwfl_build_id_find_debuginfo};
    static struct {
        char *path;
        Dwfl *session;
        Dwfl_Module *module;
    } files[MOST_FILES];
    for (size_t i = 0; i < MOST_FILES; i++) {
        if (!files[i].path && (files[i].path = strdup(path)) &&
            (files[i].session = dwfl_begin(&on_this_host))) {
            files[i].module = dwfl_report_elf(files[i].session, path, path, -1, 0, false);
            dwfl_report_end(files[i].session, NULL, NULL);
        }
        if (files[i].path && strcmp(files[i].path, path) == 0)
            return files[i].module;
    }
    return NULL;
}

/* Without C++'s types and parameters, or the suffix that the compiler gives to a part of a
 * function. */
static void name_function(struct code_place *place, const char *symbol)
{
    void *runtime = strncmp(symbol, "_Z", 2) == 0 ? dlopen("libstdc++.so.6", RTLD_LAZY) : NULL;
    char *(*demangle)(const char *, char *, size_t *, int *) =
        runtime ? dlsym(runtime, "__cxa_demangle") : NULL;
    char *plain = demangle ? demangle(symbol, NULL, NULL, NULL) : NULL;
    const char *anonymous = "(anonymous namespace)::";
    size_t length = 0, depth = 0;
    for (const char *at = plain ?: symbol; *at && length + 1 < sizeof place->function; at++) {
        if (strncmp(at, anonymous, strlen(anonymous)) == 0)
            at += strlen(anonymous);
        if (!depth && (*at == '(' || *at == '.'))
            break;
        depth += *at == '<';
        if (!depth)
            place->function[length++] = *at;
        length = !depth && *at == ' ' ? 0 : length;
        depth -= depth && *at == '>';
    }
    place->function[length] = '\0';
    free(plain);
}

static const char *function_of(Dwarf_Die *scope)
{
    Dwarf_Attribute name;
    return dwarf_formstring(dwarf_attr_integrate(scope, DW_AT_linkage_name, &name))
               ?: dwarf_diename(scope);
}

static Dwarf_Word number_of(Dwarf_Die *scope, unsigned attribute)
{
    Dwarf_Attribute found;
    Dwarf_Word value = 0;
    dwarf_formudata(dwarf_attr(scope, attribute, &found), &value);
    return value;
}

bool is_system_header(const char *source)
{
    return strncmp(source, "/usr/include/", 13) == 0 || strncmp(source, "/usr/lib/", 9) == 0 ||
           strstr(source, "/include/rdma/");
}

/* Passes over what was inlined from system headers. False if the whole function comes from one. */
static bool read_source(Dwarf_Die *unit, Dwarf_Addr address, struct code_place *place)
{
    Dwarf_Line *row = dwarf_getsrc_die(unit, address);
    const char *source = dwarf_linesrc(row, NULL, NULL);
    Dwarf_Die *innermost = NULL, *scopes = NULL;
    Dwarf_Files *files = NULL;
    int line = 0;
    dwarf_lineno(row, &line);
    dwarf_getsrcfiles(unit, &files, NULL);
    int count = dwarf_getscopes(unit, address, &innermost) > 0
                    ? dwarf_getscopes_die(innermost, &scopes)
                    : 0;
    for (int i = 0; source && i < count; i++) {
        if (dwarf_tag(&scopes[i]) != DW_TAG_inlined_subroutine)
            continue;
        if (!is_system_header(source)) {
            name_function(place, function_of(&scopes[i]) ?: "");
            break;
        }
        source = dwarf_filesrc(files, number_of(&scopes[i], DW_AT_call_file), NULL, NULL);
        line = (int)number_of(&scopes[i], DW_AT_call_line);
    }
    free(innermost);
    free(scopes);
    if (source)
        snprintf(place->source, sizeof place->source, "%s:%d", basename(source), line);
    return !source || !is_system_header(source);
}

/* Takes one frame from the stack, and says whether it is of the code under test. */
static bool take_frame(const char **stack, struct code_place *place, bool only_under_test)
{
    char path[PATH_MAX];
    size_t length = strcspn(*stack, "\n");
    snprintf(path, sizeof path, "%.*s", (int)length, *stack);
    *stack += length + ((*stack)[length] == '\n');
    *place = (struct code_place){""};
    char *plus = strrchr(path, '+');
    if (!plus)
        return false;
    *plus = '\0';
    Dwarf_Addr address = strtoull(plus + 1, NULL, 16), bias;
    snprintf(place->binary, sizeof place->binary, "%.70s+%#lx",
             strcmp(path, THIS_PROGRAM) == 0 ? program_invocation_short_name : basename(path),
             address);
    bool under_test = code_is_under_test(path);
    Dwfl_Module *module = under_test || !only_under_test ? module_of(path) : NULL;
    if (!module)
        return under_test;
    GElf_Sym symbol;
    GElf_Off offset;
    const char *name = dwfl_module_addrinfo(module, address, &offset, &symbol, NULL, NULL, NULL);
    name_function(place, name && offset < symbol.st_size ? name : "");
    /* A deleter or an assertion serves many callers, so the caller tells more. */
    under_test &= !strstr(place->function, "::operator") && !strstr(place->function, "assert");
    /* By each unit's own ranges, since clang writes no index of them. */
    for (Dwarf_Die *unit = NULL; under_test && (unit = dwfl_module_nextcu(module, unit, &bias));)
        if (dwarf_haspc(unit, address - bias) > 0)
            return read_source(unit, address - bias, place);
    return under_test && strncmp(place->function, "std::", 5) != 0;
}

bool stack_culprit(const char *stack, struct code_place *place)
{
    while (*stack)
        if (take_frame(&stack, place, true))
            return true;
    *place = (struct code_place){""};
    return false;
}

void code_place_print(FILE *out, const struct code_place *place)
{
    if (*place->function)
        fprintf(out, "%s (%s)", place->function, *place->source ? place->source : place->binary);
    else
        fputs(place->binary, out);
}

void stack_print(FILE *out, const char *stack)
{
    while (*stack) {
        struct code_place place;
        take_frame(&stack, &place, false);
        fputs("at ", out);
        code_place_print(out, &place);
        fputc('\n', out);
    }
}
