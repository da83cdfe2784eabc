#include "cli/frame/frame.h"

#include "common/spelling.h"
#include "common/units.h"

#include <inttypes.h>
#include <string.h>

static struct {
    const char *on, *provider, *platform, *libfabric, *net, *json;
    uint64_t seed;
    struct cli_list faults;
    bool verbose, debug, help;
} shared = {.seed = 1};

/* In the order of enum cli_shared. */
static const struct cli_option shared_options[] = {
    {"on", "sim|live", "run on the simulator, or on real processes and providers",
     .text = &shared.on},
    {"provider", "NAME", "live, a libfabric provider such as tcp or efa; simulated, a profile",
     .text = &shared.provider},
    {"platform", "NAME|FILE", "the simulated machines, built in or from a file",
     .text = &shared.platform},
    {"libfabric", "PATH", "run this library's real efa provider on the simulated NICs",
     .text = &shared.libfabric},
    {"seed", "N", "decides every random choice of a run (default 1)", .count = &shared.seed},
    {"fault", "SPEC", "break the simulated fabric; may be repeated", .list = &shared.faults},
    {"verbose", NULL, "show the plugin's log as it runs", 'v', .flag = &shared.verbose},
    {"debug", NULL, "for gdb: repeat a simulated failure in this process and stop at it",
     .flag = &shared.debug},
    {"json", "FILE", "also write the results as JSON; - is standard output",
     .output = &shared.json},
    {"net", "IB|Socket", "which of its own transports a libnccl.so stands for; IB by default",
     .text = &shared.net},
};

static const struct cli_option help_option = {"help", NULL, "show this help", 'h',
                                              .flag = &shared.help};

void options_of(const struct cli_command *command, const struct cli_option *all[MAX_OPTIONS + 1])
{
    for (const struct cli_option *own = command->options; own && own->name; own++)
        *all++ = own;
    for (size_t i = 0; i < COUNT_OF(shared_options); i++)
        if (command->shared & 1U << i)
            *all++ = &shared_options[i];
    *all++ = &help_option;
    *all = NULL;
}

/* Capitals stand for any value, as in "N|all". */
bool option_has_choices(const struct cli_option *option)
{
    return option->value && strchr(option->value, '|') &&
           !strpbrk(option->value, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
}

static bool is_a_choice(const char *choices, const char *value)
{
    for (; *choices; choices += *choices == '|') {
        size_t length = strcspn(choices, "|");
        if (length == strlen(value) && strncmp(choices, value, length) == 0)
            return true;
        choices += length;
    }
    return false;
}

static struct unit_text bound_text(const struct cli_option *option, uint64_t bound)
{
    struct unit_text text;
    snprintf(text.text, sizeof text.text, "%" PRIu64, bound);
    return option->bytes      ? size_text(bound)
           : option->duration ? duration_text((double)bound)
                              : text;
}

static bool set_number(const struct cli_option *option, const char *value, struct error *error)
{
    uint64_t *target = option->bytes      ? option->bytes
                       : option->duration ? option->duration
                                          : option->count;
    if (!(option->bytes      ? size_parse
          : option->duration ? duration_parse
                             : count_parse)(value, target, error))
        return false;
    if (*target < option->min)
        return error_set(error, "'%s' is less than %s", value,
                         bound_text(option, option->min).text);
    if (option->max && *target > option->max)
        return error_set(error, "'%s' is more than %s", value,
                         bound_text(option, option->max).text);
    return true;
}

static bool set_value(const struct cli_option *option, const char *value, struct error *error)
{
    if (!value || !*value)
        return error_set(error, "needs a value, %s", option->value);
    if (option_has_choices(option) && !is_a_choice(option->value, value))
        return error_set(error, "'%s' is not one of %s", value, option->value);
    if (option->list && option->list->count == CLI_MAX_REPEATS)
        return error_set(error, "given more than %d times", CLI_MAX_REPEATS);
    if (option->list)
        option->list->items[option->list->count++] = value;
    else if (option->text || option->output)
        *(option->text ?: option->output) = value;
    else
        return set_number(option, value, error);
    return true;
}

/* `*attached` is the value that the word itself holds, as in --seed=7 or -oFILE. */
static const struct cli_option *find_option(const struct cli_command *command, const char *word,
                                            const char **attached, struct error *error)
{
    const struct cli_option *all[MAX_OPTIONS + 1];
    options_of(command, all);
    bool is_long = word[1] == '-';
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word + 1 + is_long, "="), word + 1 + is_long);
    struct spelling spelling = {.typed = name};
    for (const struct cli_option **option = all; *option; option++)
        spelling_offer(&spelling, (*option)->name);
    /* "-on" is a slip for --on, and not -o with the value n. */
    bool is_letter = !is_long && !(spelling.best && strcmp(spelling.best, name) == 0);

    for (const struct cli_option **option = all; *option; option++) {
        if (is_long && strcmp((*option)->name, name) == 0) {
            *attached = strchr(word, '=') ? strchr(word, '=') + 1 : NULL;
            return *option;
        }
        if (is_letter && (*option)->letter == word[1] && (!word[2] || !(*option)->flag)) {
            *attached = word[2] ? word + 2 + (word[2] == '=') : NULL;
            return *option;
        }
    }
    if (spelling.best)
        error_set(error, "no option %s; did you mean --%s?", word, spelling.best);
    else
        error_set(error, "no option %s; 'railyard %s --help' lists them", word, command->name);
    return NULL;
}

static struct {
    const struct cli_option *option;
    int arguments_before;
} typed_outputs[MAX_OPTIONS + 1];

static size_t find_typed(const struct cli_option *output)
{
    size_t at = 0;
    while (typed_outputs[at].option && typed_outputs[at].option != output)
        at++;
    return at;
}

int options_arguments_before(const struct cli_option *output)
{
    return typed_outputs[find_typed(output)].arguments_before;
}

/* Takes the option at **words, and its value. */
static bool take_option(const struct cli_command *command, char ***words, struct cli_call *call,
                        struct error *error)
{
    const char *value;
    const struct cli_option *option = find_option(command, **words, &value, error);
    if (!option)
        return false;
    for (size_t i = 0; i < COUNT_OF(shared_options); i++)
        call->given |= (option == &shared_options[i]) << i;
    if (option->output) {
        size_t at = find_typed(option);
        typed_outputs[at].option = option;
        typed_outputs[at].arguments_before = call->argument_count;
    }
    if (option->flag) {
        *option->flag = true;
        return !value || error_set(error, "--%s takes no value", option->name);
    }
    if (!value && (*words)[1] && strncmp((*words)[1], "--", 2) != 0)
        value = *++*words;
    return set_value(option, value, error) ||
           error_set(error, "--%s: %s", option->name, error->text);
}

static bool shape_world(const struct cli_command *command, struct cli_call *call,
                        struct error *error)
{
    bool needs_simulator = call->given & (CLI_PLATFORM | CLI_LIBFABRIC | CLI_FAULT);
    enum world_kind on = needs_simulator ? WORLD_SIM : command->default_world;
    if (shared.on)
        on = strcmp(shared.on, "sim") == 0 ? WORLD_SIM : WORLD_LIVE;
    if (on != WORLD_SIM && needs_simulator)
        return error_set(error, "--%s needs the simulator, and cannot go with --on live",
                         shared.platform    ? "platform"
                         : shared.libfabric ? "libfabric"
                                            : "fault");
    if (shared.net && strcasecmp(shared.net, "IB") != 0 && strcasecmp(shared.net, "Socket") != 0)
        return error_set(error, "--net takes IB or Socket, not '%.40s'", shared.net);
    if (on == WORLD_LIVE && world_cluster_size() > 0)
        on = WORLD_CLUSTER;
    call->json = shared.json;
    call->world = (struct world_options){
        .on = on,
        .provider = shared.provider,
        .platform = shared.platform,
        .libfabric = shared.libfabric,
        .net = shared.net,
        .seed = shared.seed,
        .faults = shared.faults.count ? shared.faults.items : NULL,
        .verbose = shared.verbose,
        .debug = shared.debug,
    };
    return true;
}

static bool check_arguments(const struct cli_command *command, const struct cli_call *call,
                            struct error *error)
{
    const char *usage = command->arguments ? command->arguments : "";
    if (call->argument_count < command->min_arguments)
        return error_set(error, "too few arguments; usage: railyard %s %s", command->name, usage);
    if (command->max_arguments != CLI_ANY_NUMBER && call->argument_count > command->max_arguments)
        return error_set(error, "unexpected argument '%s'; usage: railyard %s %s",
                         call->arguments[command->max_arguments], command->name, usage);
    return true;
}

bool options_parse(const struct cli_command *command, char **words, struct cli_call *call,
                   bool *wants_help, struct error *error)
{
    *call = (struct cli_call){.arguments = words};
    for (bool options_over = false; *words && !shared.help; words++) {
        if (options_over || (*words)[0] != '-' || !(*words)[1])
            call->arguments[call->argument_count++] = *words;
        else if (strcmp(*words, "--") == 0)
            options_over = true;
        else if (!take_option(command, &words, call, error))
            return false;
    }
    call->arguments[call->argument_count] = NULL;
    *wants_help = shared.help;
    return shared.help ||
           (check_arguments(command, call, error) && shape_world(command, call, error));
}
