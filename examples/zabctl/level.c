/* `level`: shows the level at which the ensemble writes, or raises it. */
#include "client.h"
#include "output.h"

#include <stdlib.h>
#include <string.h>

static void show_levels(const zab_result *result)
{
    char text[32];
    snprintf(text, sizeof text, "%.*s", (int)result->size,
             result->size > 0 ? (const char *)result->data : "");
    char *rest;
    begin_record(NULL);
    field_number("level", strtoll(text, &rest, 10));
    field_number("possible", strtoll(rest, NULL, 10));
    end_record();
}

int run_level(const request *asked)
{
    const char *level = asked->count > 0 ? asked->words[0] : "";
    if (asked->count > 0 && *level == '\0') {
        return complain(EXIT_USAGE, "the level is empty");
    }
    zab_op op = {.type = ZAB_ADMIN, .path = "level", .data = level, .size = strlen(level)};
    return call_once(asked, op, show_levels);
}
