#include "common/secret.h"

#include "common/units.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#define DIGITS "0123456789"
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum {
    LONGEST_WORD = 16,
    LONGEST_NUMBER = 13,
    SHORTEST_MASKED = 6, /* anything shorter would match by chance all over a log */
    MOST_ADDED = 256
};

static const char *added[MOST_ADDED + 1];

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static bool name_suggests_a_secret(const char *setting)
{
    static const char *const parts[] = {
        "TOKEN",  "SECRET",  "PASSW",  "PASSPHRASE", "PASSCODE", "CREDEN", "AUTH",  "COOKIE",
        "BEARER", "PRIVATE", "LICEN",  "SIGNAT",     "WEBHOOK",  "KEY_",   "KEYS_", "_PASS_",
        "_PWD_",  "_PW_",    "_PSK_",  "_PIN_",      "_PAT_",    "_JWT_",  "_DSN_", "_SALT_",
        "_CRED_", "_CREDS_", "_CERT_", "_LOGIN_",    "_HMAC_",   "_OTP_"};
    /* The shell's folder, and InfiniBand's partition and queue keys, which are public. */
    if (starts_with(setting, "PWD=") || starts_with(setting, "NCCL_IB_PKEY=") ||
        starts_with(setting, "FI_MR_KEY_"))
        return false;
    char name[256];
    snprintf(name, sizeof name, "_%.*s_", (int)strcspn(setting, "="), setting);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (strcasestr(name, parts[i]))
            return true;
    return false;
}

/* Such as tcp, Simple, 65536, 0xff, 10ms, LL128 and enp12s0f1. */
static bool is_plain_word(const char *word, size_t length)
{
    if (starts_with(word, "0x") && strspn(word + 2, DIGITS "abcdefABCDEF") == length - 2)
        return length <= 10;
    if (strspn(word, DIGITS) == length)
        return length <= LONGEST_NUMBER;
    int changes = 0; /* between digits, lower case and upper case */
    for (size_t i = 1; i < length; i++)
        changes += !isdigit(word[i]) != !isdigit(word[i - 1]) ||
                   (isupper(word[i]) && islower(word[i - 1]));
    bool is_interface =
        starts_with(word, "en") || starts_with(word, "ib") || starts_with(word, "rdmap");
    return length <= LONGEST_WORD && changes <= (is_interface ? 7 : 2);
}

static bool is_plain_text(const char *value)
{
    if (strchr(value, '@') || strchr(value, '?')) /* a URL's password or query */
        return false;
    for (const char *at = value; *at;) {
        size_t length = strspn(at, DIGITS LOWER UPPER);
        if (length ? !is_plain_word(at, length) : !strchr(" ,.:;/_-^=%+*<>&()[]'\"", *at))
            return false;
        at += length ?: 1;
    }
    return true;
}

/* A file need not exist yet, but its folder does. */
static bool is_a_path(const char *value)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s", (int)strcspn(value, ": "), value);
    char *slash = strrchr(folder, '/');
    if (!slash || slash == folder)
        return false;
    *slash = '\0';
    return access(folder, F_OK) == 0;
}

static const char *value_of(const char *setting)
{
    const char *equals = strchr(setting, '=');
    return equals ? equals + 1 : "";
}

bool may_be_secret(const char *setting)
{
    const char *value = value_of(setting);
    if (!*value || starts_with(setting, "LD_"))
        return false;
    return name_suggests_a_secret(setting) || !(is_plain_text(value) || is_a_path(value));
}

void secrets_add(const char *setting)
{
    size_t at = 0;
    while (added[at] && added[at] != setting)
        at++;
    if (at < MOST_ADDED && may_be_secret(setting))
        added[at] = setting;
}

static void mask(char *text, const char *setting)
{
    const char *value = value_of(setting);
    size_t length = strlen(value);
    for (char *at = text; length >= SHORTEST_MASKED && (at = strstr(at, value)); at += length)
        memset(at, '*', length);
}

/* An odd value alone, such as a container's host name, is masked only in a plugin's variables. */
static bool is_masked(const char *setting)
{
    bool is_for_plugins = strstr(setting, "NCCL_") || starts_with(setting, "FI_");
    bool is_url = strstr(value_of(setting), "://");
    return is_for_plugins || is_url ? may_be_secret(setting) : name_suggests_a_secret(setting);
}

void secrets_mask(char *text)
{
    for (char **setting = environ; text && setting && *setting; setting++)
        if (strlen(value_of(*setting)) >= SHORTEST_MASKED && strstr(text, value_of(*setting)) &&
            is_masked(*setting))
            mask(text, *setting);
    for (const char **setting = added; text && *setting; setting++)
        mask(text, *setting);
}
