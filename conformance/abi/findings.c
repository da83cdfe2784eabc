/* What the ABI does not explain: versions that disagree, and values that no version may give. */
#include "conformance/abi/abi.h"

#include <stdlib.h>
#include <string.h>

/* A row that was never reached says nothing: the row that stopped the script is the finding. */
static const char *measured(json_t *survey, const char *version, const struct abi_row *row)
{
    const char *value = abi_value(survey, version, row->id);
    return value && strcmp(value, ABI_NOT_REACHED) != 0 ? value : NULL;
}

static const char *kind_of_finding(json_t *survey, const struct abi_row *row)
{
    const char *version, *kind = NULL, *first[2] = {0};
    json_t *answers;
    json_object_foreach (survey, version, answers) {
        const char *value = measured(survey, version, row);
        if (!value)
            continue;
        if (strncmp(value, ABI_BROKEN, strlen(ABI_BROKEN)) == 0)
            return "broken";
        const char **reference = &first[strtol(version, NULL, 10) >= row->changes_at];
        *reference = *reference ?: value;
        if (strcmp(*reference, value) != 0)
            kind = "differs";
    }
    return kind;
}

/* "1 in v6 to v8; 8 in v9" */
static json_t *spell_out(json_t *survey, const struct abi_row *row)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    const char *version, *previous = NULL, *run_end = NULL;
    json_t *answers;
    json_object_foreach (survey, version, answers) {
        const char *value = measured(survey, version, row);
        if (value && previous && strcmp(value, previous) == 0) {
            run_end = version;
        } else if (value) {
            if (run_end)
                fprintf(out, " to v%s", run_end);
            fprintf(out, "%s%s in v%s", previous ? "; " : "", value, version);
            previous = value;
            run_end = NULL;
        }
    }
    if (run_end)
        fprintf(out, " to v%s", run_end);
    fclose(out);
    json_t *result = json_string(text);
    free(text);
    return result;
}

json_t *abi_findings(json_t *survey)
{
    json_t *findings = json_array();
    for (const struct abi_row *row = abi_rows; row->id; row++) {
        const char *kind = row->stage == ABI_LAYOUT ? NULL : kind_of_finding(survey, row);
        if (kind)
            json_array_append_new(findings, json_pack("{ss ss so}", "row", row->id, "kind", kind,
                                                      "text", spell_out(survey, row)));
    }
    return findings;
}
