/* What the ABI does not explain: versions that disagree, and values that no version may give. */
#include "conformance/abi/abi.h"

#include <stdlib.h>
#include <string.h>

/* A row that was never tried says nothing: the row that kept it from that is the finding. */
static const char *measured(json_t *survey, const char *version, const char *id)
{
    const char *value = abi_value(survey, version, id);
    bool untried = value && abi_row_find(id)->flags & ROW_SINCE_FORMAT_2 &&
                   (strcmp(value, ABI_NO_GROUPS) == 0 || strcmp(value, ABI_NOT_OFFERED) == 0);
    return value && !untried && strcmp(value, ABI_NOT_REACHED) != 0 ? value : NULL;
}

static const char *kind_of_finding(json_t *survey, const struct abi_row *row, const char *id)
{
    const char *version, *kind = NULL, *first[2] = {0};
    json_t *answers;
    json_object_foreach (survey, version, answers) {
        const char *value = measured(survey, version, id);
        if (!value)
            continue;
        if (abi_value_is(value, ABI_BROKEN) || abi_value_is(value, ABI_UNSTABLE))
            return abi_value_is(value, ABI_BROKEN) ? "broken" : "unstable";
        const char **reference = &first[strtol(version, NULL, 10) >= row->changes_at];
        *reference = *reference ?: value;
        if (strcmp(*reference, value) != 0)
            kind = "differs";
    }
    return kind;
}

/* "1 in v6 to v8; 8 in v9" */
static json_t *spell_out(json_t *survey, const char *id)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    const char *version, *previous = NULL, *run_end = NULL;
    json_t *answers;
    json_object_foreach (survey, version, answers) {
        const char *value = measured(survey, version, id);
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
        const char *kind = NULL;
        int devices = row->flags & ROW_EACH_DEVICE ? ABI_MOST_DEVICES : !(row->flags & ROW_LAYOUT);
        /* The first device to show something stands for the rest. */
        for (int device = 0; device < devices && !kind; device++) {
            struct phrase id = abi_device_row(row->id, device);
            if ((kind = kind_of_finding(survey, row, id.text)))
                json_array_append_new(findings,
                                      json_pack("{ss ss so}", "row", id.text, "kind", kind, "text",
                                                spell_out(survey, id.text)));
        }
    }
    return findings;
}
