#include "traces/import/log_line.h"

#include "traces/import/names.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NO_BREAK_SPACE "\xc2\xa0"

enum {
    MAX_HOST = 255,
    MAX_HEADING = 512 /* from the host to "NCCL", with a warning's file and line */
};

/* The start of the digits that end at `end`, if a colon comes before them. */
static char *colon_and_digits(const char *from, char *end)
{
    char *at = end;
    while (at > from && isdigit((unsigned char)at[-1]))
        at--;
    return at < end && at > from && at[-1] == ':' ? at : NULL;
}

static bool in_host_name(char letter)
{
    return isalnum((unsigned char)letter) || letter == '-' || letter == '.' || letter == '_';
}

static void find_writer(char *from, char *level, struct log_message *message)
{
    for (char *end = level; end > from && level - end < MAX_HEADING; end--) {
        char *thread = *end == ' ' ? colon_and_digits(from, end) : NULL;
        char *pid = thread ? colon_and_digits(from, thread - 1) : NULL;
        if (!pid)
            continue;
        char *host = pid - 1;
        while (host > from && pid - host <= MAX_HOST && in_host_name(host[-1]))
            host--;
        message->start = host;
        message->host_length = pid - 1 - host;
        message->pid = strtoll(pid, NULL, 10);
        end += strspn(end, " ");
        if (*end == '[' && isdigit((unsigned char)end[1]))
            message->device = strtol(end + 1, NULL, 10) % INT32_MAX;
        return;
    }
}

bool log_message_find(char *from, struct log_message *message)
{
    for (char *at = from; (at = strstr(at, "NCCL ")); at += 5) {
        bool is_info = strncmp(at + 5, "INFO ", 5) == 0;
        if (!is_info && strncmp(at + 5, "WARN ", 5) != 0 && strncmp(at + 5, "CALL ", 5) != 0 &&
            strncmp(at + 5, "TRACE ", 6) != 0 && strncmp(at + 5, "version ", 8) != 0)
            continue;
        *message = (struct log_message){at, 0, -1, -1, at + (is_info ? 10 : 5), is_info};
        find_writer(from, at, message);
        return true;
    }
    return false;
}

const char *text_after(const char *text, const char *label)
{
    const char *at = strstr(text, label);
    return at ? at + strlen(label) : NULL;
}

int64_t log_prefix_task(const char *line)
{
    line += strspn(line, " ");
    size_t digits = strspn(line, "0123456789");
    if (digits && line[digits] == ':' && !isdigit((unsigned char)line[digits + 1]))
        return strtoll(line, NULL, 10);
    char tag[64];
    snprintf(tag, sizeof tag, "%.*s", (int)strcspn(line, "]"), line);
    if (*tag != '[')
        return -1;
    if (strncmp(tag, "[rank", 5) == 0)
        return number_after(tag, "rank");
    return strstr(line, "]<std") ? number_after(tag, ",") : -1;
}

void log_line_clean(char *line, size_t length)
{
    char *to = line + strcspn(line, "\033\t\xc2");
    for (const char *at = to; at < line + length; at++) {
        if (at[0] == '\033' && at[1] == '[')
            at += 2 + strspn(at + 2, "0123456789;");
        else if (strncmp(at, NO_BREAK_SPACE, 2) == 0)
            *to++ = ' ', at++;
        else
            *to++ = *at == '\t' || !*at ? ' ' : *at;
    }
    *to = '\0';
}
