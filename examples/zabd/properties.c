/* Reads small text files, and parses Java's properties syntax, in which zoo.cfg is written. */
#include "properties.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\f"
#define NO_BREAK_SPACE "\xc2\xa0"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

char *text_trim(char *text)
{
    size_t size = strlen(text);
    while (size > 0 && isspace((unsigned char)text[size - 1])) {
        text[--size] = '\0';
    }
    return text + strspn(text, BLANKS "\r\n");
}

char *text_read(const char *path, const char **cause)
{
    FILE *file = fopen(path, "re");
    char *text = file != NULL ? calloc(TEXT_BYTES_MAX + 1, 1) : NULL;
    size_t size = text != NULL ? fread(text, 1, TEXT_BYTES_MAX + 1, file) : 0;
    *cause = NULL;
    if (text == NULL || ferror(file)) {
        *cause = strerror(errno);
    } else if (size > TEXT_BYTES_MAX) {
        *cause = "the file is larger than 1 MiB";
    } else if (strlen(text) < size) {
        *cause = "the file is UTF-16 or binary; save it as UTF-8";
    }
    if (file != NULL) {
        fclose(file);
    }
    if (text == NULL || *cause != NULL) {
        free(text);
        return NULL;
    }
    size_t mark = strlen(BYTE_ORDER_MARK);
    return strncmp(text, BYTE_ORDER_MARK, mark) == 0 ? memmove(text, text + mark, size - mark + 1)
                                                     : text;
}

typedef struct scanner {
    char *at;
    unsigned line;
} scanner;

/* Cuts out the next line, less its indentation. It may end in LF, CRLF or CR. */
static char *next_line(scanner *scan)
{
    char *start = scan->at + strspn(scan->at, BLANKS);
    char *end = start + strcspn(start, "\r\n");
    scan->at = end + (strncmp(end, "\r\n", 2) == 0 ? 2 : *end != '\0');
    scan->line++;
    *end = '\0';
    return start;
}

/* Joins to `line` those that continue it, after an odd number of backslashes. */
static void join_lines(scanner *scan, char *line)
{
    for (char *part = line;;) {
        size_t size = strlen(part);
        size_t backslashes = 0;
        while (backslashes < size && part[size - backslashes - 1] == '\\') {
            backslashes++;
        }
        if (backslashes % 2 == 0) {
            return;
        }
        const char *more = next_line(scan);
        part = memmove(part + size - 1, more, strlen(more) + 1);
    }
}

/* Writes the four hex digits at `digits` as UTF-8. NULL if they are not a character. */
static char *put_character(char *out, const char *digits)
{
    char hex[5] = {0};
    memcpy(hex, digits, strnlen(digits, 4));
    unsigned long code = strspn(hex, "0123456789abcdefABCDEF") == 4 ? strtoul(hex, NULL, 16) : 0;
    if (code == 0 || (code >= 0xd800 && code <= 0xdfff)) {
        return NULL;
    }
    static const unsigned char leads[] = {0, 0xc0, 0xe0};
    int tail = (code >= 0x80) + (code >= 0x800);
    *out++ = (char)(leads[tail] | code >> 6 * tail);
    while (tail-- > 0) {
        *out++ = (char)(0x80 | (code >> 6 * tail & 0x3f));
    }
    return out;
}

static bool unescape(char *text)
{
    static const char letters[] = "tnrf";
    char *out = text;
    for (const char *at = text; *at != '\0'; at++) {
        if (*at != '\\' || at[1] == '\0') {
            *out++ = *at;
        } else if (*++at == 'u') {
            out = put_character(out, at + 1);
            if (out == NULL) {
                return false;
            }
            at += 4;
        } else {
            const char *letter = strchr(letters, *at);
            *out++ = *(letter != NULL ? &"\t\n\r\f"[letter - letters] : at);
        }
    }
    *out = '\0';
    return true;
}

/* Ends the key at the first separator that is not escaped, and returns the value. */
static char *split(char *line)
{
    char *end = line;
    while (*end != '\0' && strchr("=:" BLANKS, *end) == NULL) {
        end += *end == '\\' && end[1] != '\0' ? 2 : 1;
    }
    char *value = end + strspn(end, BLANKS);
    value += *value == '=' || *value == ':';
    *end = '\0';
    return value;
}

/* Java takes such a comment for a part of the value, which is never what was meant. */
static bool cut_comment(char *value)
{
    for (char *at = value; *at != '\0'; at++) {
        if (strchr(BLANKS, *at) != NULL && at[1] == '#') {
            *at = '\0';
            return true;
        }
    }
    return false;
}

bool properties_read(const char *path, properties *file, report *faults)
{
    const char *cause;
    file->count = 0;
    file->text = text_read(path, &cause);
    if (file->text == NULL) {
        fault(faults, path, 0, "%s", cause);
        return false;
    }
    for (scanner scan = {.at = file->text}; *scan.at != '\0';) {
        char *key = next_line(&scan);
        unsigned line = scan.line;
        if (*key == '\0' || *key == '#' || *key == '!') {
            continue;
        }
        join_lines(&scan, key);
        if (strstr(key, NO_BREAK_SPACE) != NULL) {
            fault(faults, path, line, "the line has a no-break space; type a plain one");
        }
        char *value = split(key);
        if (cut_comment(value)) {
            fault(faults, path, line, "a comment needs a line of its own");
        }
        if (!unescape(key) || !unescape(value)) {
            fault(faults, path, line,
                  "\\u must be followed by the four hex digits of a character; write a "
                  "backslash as \\\\");
            continue;
        }
        if (file->count == PROPERTIES_MAX) {
            fault(faults, path, line, "more than %d keys", PROPERTIES_MAX);
            return false;
        }
        file->list[file->count++] = (property){.key = key, .value = text_trim(value), .line = line};
    }
    return true;
}
