/* What zabctl prints, as text or as JSON. Commands name records, lists and fields, and the form and
 * the escaping are chosen here, so no command can forget them. */
#include "output.h"
#include "ctl.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MESSAGE_BYTES = ZAB_PATH_MAX + 2048, PROGRESS_US = 1000000 };

bool output_json;
static unsigned depth;   /* of open records and lists */
static bool needs_comma; /* the innermost has an item */

/* The length of the UTF-8 character at `at`, or 0 if there is none. */
static size_t decode(const uint8_t *at, size_t left, uint32_t *character)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    *character = *at;
    if (*at < 0x80) {
        return 1;
    }
    size_t length = 2U + (*at >= 0xe0) + (*at >= 0xf0);
    if (*at < 0xc0 || *at >= 0xf8 || length > left) {
        return 0;
    }
    uint32_t value = *at & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80) {
            return 0;
        }
        value = value << 6 | (at[i] & 0x3fU);
    }
    *character = value;
    bool surrogate = value >= 0xd800 && value <= 0xdfff;
    return value >= least[length] && value <= 0x10ffff && !surrogate ? length : 0;
}

/* With Unicode's line separators, and the marks that reorder a line. */
static bool is_control(uint32_t character)
{
    return character < 0x20 || (character >= 0x7f && character <= 0x9f) || character == 0x61c ||
           character == 0x200e || character == 0x200f ||
           (character >= 0x2028 && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

void put_escaped(FILE *to, const void *data, size_t size, const char *kept)
{
    const uint8_t *bytes = data;
    size_t written = 0;
    for (size_t i = 0; i < size;) {
        uint32_t character;
        size_t length = decode(bytes + i, size - i, &character);
        if (length > 0 && (!is_control(character) || (bytes[i] != 0 && strchr(kept, bytes[i])))) {
            i += length;
            continue;
        }
        fwrite(bytes + written, 1, i - written, to);
        fprintf(to, "\\x%02x", bytes[i]);
        written = ++i;
    }
    if (written < size) {
        fwrite(bytes + written, 1, size - written, to);
    }
}

void put_text(const char *text)
{
    put_escaped(stdout, text, strlen(text), "");
}

size_t text_width(const char *text)
{
    const uint8_t *bytes = (const uint8_t *)text;
    size_t size = strlen(text);
    size_t width = 0;
    for (size_t i = 0; i < size;) {
        uint32_t character;
        size_t length = decode(bytes + i, size - i, &character);
        bool is_plain = length > 0 && !is_control(character);
        width += is_plain ? 1 : strlen("\\xNN");
        i += is_plain ? length : 1;
    }
    return width;
}

int flush_output(void)
{
    return fflush(stdout) == 0 && !ferror(stdout) ? 0 : fail_system("write", "standard output");
}

static void put_json_string(const void *data, size_t size)
{
    const uint8_t *bytes = data;
    size_t written = 0;
    putchar('"');
    for (size_t i = 0; i < size;) {
        uint32_t character;
        size_t length = decode(bytes + i, size - i, &character);
        bool needs_code = length == 0 || is_control(character);
        if (!needs_code && character != '"' && character != '\\') {
            i += length;
            continue;
        }
        fwrite(bytes + written, 1, i - written, stdout);
        if (needs_code) {
            printf("\\u%04" PRIx32, length == 0 ? 0xfffd : character);
        } else {
            printf("\\%c", bytes[i]);
        }
        written = i += length > 0 ? length : 1;
    }
    if (written < size) {
        fwrite(bytes + written, 1, size - written, stdout);
    }
    putchar('"');
}

static void begin_field(const char *name)
{
    if (output_json && needs_comma) {
        putchar(',');
    }
    if (name != NULL) {
        printf(output_json ? "\"%s\":" : "%s: ", name);
    }
}

static void end_field(void)
{
    needs_comma = depth > 0;
    if (!output_json || depth == 0) {
        putchar('\n');
    }
}

static void open_bracket(const char *name, char bracket)
{
    if (output_json) {
        begin_field(name);
        putchar(bracket);
        depth++;
        needs_comma = false;
    }
}

static void close_bracket(char bracket)
{
    if (output_json) {
        putchar(bracket);
        depth--;
        end_field();
    }
}

void begin_record(const char *name)
{
    open_bracket(name, '{');
}

void end_record(void)
{
    close_bracket('}');
}

void begin_list(const char *name)
{
    open_bracket(name, '[');
}

void end_list(void)
{
    close_bracket(']');
}

void field_text(const char *name, const char *text)
{
    begin_field(name);
    if (text == NULL) {
        fputs(output_json ? "null" : "-", stdout);
    } else if (output_json) {
        put_json_string(text, strlen(text));
    } else {
        put_text(text);
    }
    end_field();
}

void field_number(const char *name, int64_t number)
{
    begin_field(name);
    printf("%" PRId64, number);
    end_field();
}

void field_digits(const char *name, const char *digits)
{
    if (*digits != '\0') {
        field_number(name, strtoll(digits, NULL, 10));
    } else {
        field_text(name, NULL);
    }
}

void field_hex(const char *name, uint64_t number)
{
    begin_field(name);
    printf(output_json ? "\"0x%" PRIx64 "\"" : "0x%" PRIx64, number);
    end_field();
}

void field_flag(const char *name, bool flag)
{
    begin_field(name);
    fputs(flag ? "true" : "false", stdout);
    end_field();
}

static bool is_utf8(const uint8_t *bytes, size_t size)
{
    uint32_t character;
    size_t length = 1;
    for (size_t i = 0; i < size && length > 0; i += length) {
        length = decode(bytes + i, size - i, &character);
    }
    return length > 0;
}

static void put_base64(const uint8_t *bytes, size_t size)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    putchar('"');
    for (size_t i = 0; i < size; i += 3) {
        uint32_t group = 0;
        for (size_t k = 0; k < 3; k++) {
            group = group << 8 | (i + k < size ? bytes[i + k] : 0U);
        }
        for (size_t k = 0; k < 4; k++) {
            putchar(i + k <= size ? digits[group >> (18 - 6 * k) & 63] : '=');
        }
    }
    putchar('"');
}

void field_value(const void *data, size_t size)
{
    if (data == NULL) {
        field_text("value", NULL);
        return;
    }
    if (is_utf8(data, size)) {
        begin_field("value");
        put_json_string(data, size);
    } else {
        begin_field("value_base64");
        put_base64(data, size);
    }
    end_field();
}

__attribute__((format(printf, 1, 0))) static void say(const char *format, va_list arguments)
{
    char text[MESSAGE_BYTES];
    vsnprintf(text, sizeof text, format, arguments);
    flockfile(stderr);
    fputs("zabctl: ", stderr);
    put_escaped(stderr, text, strlen(text), "");
    fputc('\n', stderr);
    funlockfile(stderr);
}

void note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

int complain(int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    return code;
}

static int exit_code(int error)
{
    switch (error) {
    case ZAB_EINVAL:
    case ZAB_EBADACL:
        return EXIT_USAGE;
    case ZAB_ENONODE:
        return EXIT_NO_NODE;
    case ZAB_EEXISTS:
    case ZAB_EBADVERSION:
    case ZAB_ENOTEMPTY:
    case ZAB_ECHANGING:
    case ZAB_EINUSE:
        return EXIT_CONFLICT;
    case ZAB_ENOAUTH:
    case ZAB_EAUTHFAILED:
        return EXIT_FORBIDDEN;
    case ZAB_EUNAVAILABLE:
    case ZAB_ENOQUORUM:
    case ZAB_EEXPIRED:
        return EXIT_UNREACHABLE;
    case ZAB_EUNKNOWN:
        return EXIT_UNKNOWN;
    case ZAB_EUNSUPPORTED:
        return EXIT_UNSUPPORTED;
    case ZAB_ECORRUPT:
        return EXIT_DAMAGED;
    case ZAB_ECOMPACTED:
        return EXIT_COMPACTED;
    case ZAB_ETIMEDOUT:
        return EXIT_TIMED_OUT;
    default:
        return EXIT_FAILURE;
    }
}

int fail(int error, const char *subject, const char *reason)
{
    return complain(exit_code(error), "%s: %s", subject,
                    reason != NULL && *reason != '\0' ? reason : zab_error_text(error));
}

int fail_system(const char *action, const char *subject)
{
    return complain(EXIT_FAILURE, "cannot %s %s: %s", action, subject, strerror(errno));
}

uint64_t now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

void show_progress(uint64_t done, uint64_t total, const char *unit)
{
    static uint64_t next_us;
    uint64_t now = now_us();
    if (now < next_us) {
        return;
    }
    if (next_us != 0 && total != 0) {
        note("%" PRIu64 " of %" PRIu64 " %s", done, total, unit);
    } else if (next_us != 0) {
        note("%" PRIu64 " %s", done, unit);
    }
    next_us = now + PROGRESS_US;
}
