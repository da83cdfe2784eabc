#include "conformance/runner/variations.h"

#include "common/secret.h"
#include "common/units.h"

#include <ctype.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_WORDS = 8 /* of one variable */
};

/* NULL if there is no room. One that is there already is given again. */
static struct variation *add(struct variations *variations, const char *text)
{
    /* Runs point into the list, so it never moves. */
    if (!variations->each &&
        !(variations->each = calloc(MOST_VARIATIONS, sizeof *variations->each)))
        err(2, "no memory for the settings to try");
    for (size_t i = 0; i < variations->count; i++)
        if (strcmp(variations->each[i].text, text) == 0)
            return &variations->each[i];
    if (variations->count == MOST_VARIATIONS || strlen(text) >= sizeof variations->each->text)
        return NULL;
    struct variation *variation = &variations->each[variations->count++];
    snprintf(variation->text, sizeof variation->text, "%s", text);
    return variation;
}

static const char *value_if(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0 ? text + strlen(start) : NULL;
}

static bool add_chosen(struct variations *variations, const char *text,
                       const struct platform *hardware, struct error *error)
{
    struct variation *variation = add(variations, text);
    if (!variation)
        return error_set(error, "--vary takes up to %d settings of up to %zu bytes",
                         MOST_VARIATIONS, sizeof variation->text - 1);
    variation->platform = value_if(variation->text, "platform=");
    variation->provider = value_if(variation->text, "provider=");
    if (!variation->platform && may_be_secret(text))
        return error_set(error, "--vary would write %.*s, which may be a secret, into reports",
                         (int)strcspn(text, "="), text);
    if (!hardware)
        return !variation->platform || error_set(error, "--vary platform needs the simulator");
    variation->hardware = *hardware;
    if (variation->provider)
        snprintf(variation->hardware.profile, sizeof hardware->profile, "%s", variation->provider);
    return !variation->platform || platform_load(&variation->hardware, variation->platform,
                                                 error->text, sizeof error->text);
}

bool variations_read(struct variations *variations, const char *const *words,
                     const struct platform *hardware, struct error *error)
{
    for (; words && *words; words++) {
        int name = (int)strcspn(*words, "= ,");
        if (name == 0 || (*words)[name] != '=')
            return error_set(error, "--vary takes NAME=VALUE,VALUE; not '%.60s'", *words);
        for (const char *end = *words + name; *end;) {
            const char *value = end + 1 + strspn(end + 1, " ");
            end = value + strcspn(value, ",");
            if (!add_chosen(variations,
                            phrase("%.*s=%.*s", name, *words, (int)(end - value), value).text,
                            hardware, error))
                return false;
        }
    }
    return true;
}

/* Whether the name holds one of the parts, which have spaces between. ^ stands for its start. */
static bool has_any(const char *name, const char *parts)
{
    for (size_t length; *parts; parts += length + (parts[length] == ' ')) {
        length = strcspn(parts, " ");
        if (strstr(phrase("^%s", name).text, phrase("%.*s", (int)length, parts).text))
            return true;
    }
    return false;
}

bool variable_is_worth_guessing(const char *name)
{
    const char *of_others = "^NCCL_ ^FI_ ^CUDA_ ^LD_ ^OMPI_ ^PMI ^SLURM_ ^RAILYARD_TRANSPORT";
    const char *of_files = "PATH FILE DIR DUMP TRACE RECORD OUTPUT LOG HOME";
    const char *of_endings = "ABORT FATAL TIMEOUT";
    return *name && !getenv(name) && !may_be_secret(phrase("%s=word", name).text) &&
           !has_any(name, of_others) && !has_any(name, of_files) && !has_any(name, of_endings);
}

static void guess(struct variations *variations, const char *name, const char *value)
{
    struct variation *variation = add(variations, phrase("%s=%s", name, value).text);
    if (variation)
        variation->guessed = true;
}

static bool is_a_choice(const char *word)
{
    for (const char *at = word; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("-_.", *at))
            return false;
    return *word &&
           !strcasestr(" true false yes no on off 0 1 " SIM_PROBE " ", phrase(" %s ", word).text);
}

void variations_guess(struct variations *variations, const char *name,
                      const struct world_outcome *probed, bool many)
{
    static const char *const sizes[] = {"-1", "8192", "0", "128"};
    static const char *const others[] = {"0", "1", "3", "16"};
    size_t before = variations->count;
    for (size_t i = 0; i < probed->entry_count && variations->count < before + MOST_WORDS; i++) {
        const char *word = value_if(probed->entries[i].text, SIM_CHOICE);
        if (probed->entries[i].kind == WORLD_SETTING && word && is_a_choice(word))
            guess(variations, name, word);
    }
    size_t numbers = variations->count > before ? 0 : many ? COUNT_OF(sizes) : 2;
    for (size_t i = 0; i < numbers; i++)
        guess(variations, name, (has_any(name, "SIZE BYTES THRESHOLD") ? sizes : others)[i]);
}

void setup_add(struct setup *setup, const struct variation *variation)
{
    if (variation->platform || variation->provider) {
        setup->each[0] = variation;
        return;
    }
    size_t at = 1, name = strcspn(variation->text, "=") + 1;
    while (at + 1 < MOST_AT_ONCE && setup->each[at] &&
           strncmp(setup->each[at]->text, variation->text, name) != 0)
        at++;
    for (; at > 1; at--)
        setup->each[at] = setup->each[at - 1];
    setup->each[1] = variation;
}

bool setup_is_guessed(const struct setup *setup)
{
    bool guessed = false;
    for (int i = 0; i < MOST_AT_ONCE; i++)
        guessed |= setup->each[i] && setup->each[i]->guessed;
    return guessed;
}

struct phrase setup_text(const struct setup *setup)
{
    struct phrase text = {""};
    for (int i = 0; i < MOST_AT_ONCE; i++)
        if (setup->each[i])
            text = phrase("%s%s%s", text.text, *text.text ? ", " : "", setup->each[i]->text);
    return text;
}

void setup_apply(const struct setup *setup, struct world_options *world, const char **environment)
{
    const struct variation *machine = setup->each[0];
    world->platform = machine && machine->platform ? machine->platform : world->platform;
    world->provider = machine && machine->provider ? machine->provider : world->provider;
    for (int i = 1; i < MOST_AT_ONCE; i++)
        if (setup->each[i])
            *environment++ = setup->each[i]->text;
    *environment = NULL;
}
