/* Words are quoted much as in a shell, but nothing is expanded. Between single quotes every byte
 * stands for itself. Elsewhere a backslash starts an escape: \n, \t, \xNN as zabctl prints it, or
 * a quote, blank or backslash. A line that starts with # is a comment. */
#include "quoting.h"
#include "ctl.h"
#include "output.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

typedef struct scanner {
    char *at;
    const char *end;
} scanner;

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r';
}

/* Reads what follows a backslash. Returns the byte that it stands for, or -1. */
static int read_escape(scanner *in)
{
    if (in->at == in->end) {
        return -1;
    }
    char letter = *in->at++;
    if (letter == 'n' || letter == 't') {
        return letter == 'n' ? '\n' : '\t';
    }
    if (letter != 'x') {
        return letter != '\0' && strchr("\\\"' ", letter) != NULL ? letter : -1;
    }
    if (in->end - in->at < 2 || !isxdigit((unsigned char)in->at[0]) ||
        !isxdigit((unsigned char)in->at[1])) {
        return -1;
    }
    char digits[] = {in->at[0], in->at[1], '\0'};
    in->at += 2;
    return (int)strtol(digits, NULL, 16);
}

/* A word never grows, so it is written over its own text. */
static int read_word(scanner *in, size_t *size)
{
    char *word = in->at;
    char quote = '\0';
    *size = 0;
    while (in->at < in->end && (quote != '\0' || !is_blank(*in->at))) {
        char byte = *in->at++;
        if (quote == '\0' && (byte == '\'' || byte == '"')) {
            quote = byte;
        } else if (quote != '\0' && byte == quote) {
            quote = '\0';
        } else if (byte == '\\' && quote != '\'') {
            int escaped = read_escape(in);
            if (escaped < 0) {
                return complain(EXIT_USAGE, "the escapes are \\n, \\t, \\xNN, \\\\, \\\" and \\'");
            }
            word[(*size)++] = (char)escaped;
        } else {
            word[(*size)++] = byte;
        }
    }
    in->at += in->at < in->end; /* the blank, which the final zero may replace */
    word[*size] = '\0';
    return quote == '\0' ? 0 : complain(EXIT_USAGE, "a quote is not closed");
}

int split_words(word_list *out, char *line, size_t size)
{
    *out = (word_list){.count = 0};
    scanner in = {line, line + size};
    for (;;) {
        while (in.at < in.end && is_blank(*in.at)) {
            in.at++;
        }
        if (in.at == in.end || (out->count == 0 && *in.at == '#')) {
            return 0;
        }
        if (*in.at == '#') { /* a shell would drop it, so its writer may have meant either */
            return complain(EXIT_USAGE,
                            "a comment needs a line of its own; quote a value that starts with #");
        }
        if (out->count == WORDS_MAX) {
            return complain(EXIT_USAGE,
                            "a line has at most %d words; quote a value that has blanks",
                            WORDS_MAX);
        }
        out->words[out->count] = in.at;
        int code = read_word(&in, &out->sizes[out->count++]);
        if (code != 0) {
            return code;
        }
    }
}
