/* All that zabctl prints. Users' bytes never reach a terminal or JSON unescaped. */
#ifndef ZABCTL_OUTPUT_H
#define ZABCTL_OUTPUT_H

#include <zab/common.h>

#include <stdio.h>

extern bool output_json;

/* With \xNN for each byte of a control character or of bad UTF-8, except those in `kept`. */
void put_escaped(FILE *to, const void *data, size_t size, const char *kept);
void put_text(const char *text);
/* How many characters put_text prints. */
size_t text_width(const char *text);
int flush_output(void);

/* A record is a JSON object on one line, or else lines of "name: value". A list is a JSON array, or
 * else its items, one a line. Items have no name. */
void begin_record(const char *name);
void end_record(void);
void begin_list(const char *name);
void end_list(void);
void field_text(const char *name, const char *text); /* NULL is null, or "-" */
void field_number(const char *name, int64_t number);
void field_digits(const char *name, const char *digits); /* none are null */
void field_hex(const char *name, uint64_t number); /* in JSON a string, as doubles would round it */
void field_flag(const char *name, bool flag);
/* Only for JSON: "value" if it is null or UTF-8, else "value_base64". */
void field_value(const void *data, size_t size);

/* Each prints a line on standard error. `complain` returns `code`; `fail` returns the exit code for
 * a zab_error; `fail_system` adds errno's text. */
__attribute__((format(printf, 1, 2))) void note(const char *format, ...);
__attribute__((format(printf, 2, 3))) int complain(int code, const char *format, ...);
int fail(int error, const char *subject, const char *reason);
int fail_system(const char *action, const char *subject);

/* Says how far long work has come: after its first second, at most once a second. */
void show_progress(uint64_t done, uint64_t total, const char *unit);

/* On the clock of the library's default environment. */
uint64_t now_us(void);

#endif
