/* Parses Java's login configuration:
 *
 *     Section { module.Class flag option=value option="value" ...; ... };
 *
 * It has the comments of C++. Beyond Java's syntax, it takes comments that begin with #, and a
 * missing semicolon on either side of a closing brace. */
#include "jaas.h"

#include "properties.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define USER_PREFIX "user_"

/* A token is one of these, or one of the characters { } ; = */
enum { END = '\0', TEXT = 't' };

typedef struct parser {
    jaas *out;
    const char *at;
    unsigned line;
    char *spare; /* the unused part of `strings` */
    char token;
    const char *text;  /* of a TEXT */
    const char *cause; /* of the first fault, after which every token is END */
} parser;

static void fail(parser *in, const char *cause)
{
    in->cause = in->cause != NULL ? in->cause : cause;
    in->token = END;
}

static void skip(parser *in, size_t size)
{
    for (; size > 0; size--, in->at++) {
        in->line += in->at[0] == '\n' || (in->at[0] == '\r' && in->at[1] != '\n');
    }
}

static void skip_blanks_and_comments(parser *in)
{
    while (in->cause == NULL) {
        skip(in, strspn(in->at, " \t\f\r\n"));
        if (*in->at == '#' || strncmp(in->at, "//", 2) == 0) {
            skip(in, strcspn(in->at, "\r\n"));
            continue;
        }
        if (strncmp(in->at, "/*", 2) != 0) {
            return;
        }
        const char *end = strstr(in->at + 2, "*/");
        if (end == NULL) {
            fail(in, "this comment has no end");
            return;
        }
        skip(in, (size_t)(end - in->at) + 2);
    }
}

/* Reads what follows a backslash, as Java's StreamTokenizer does. An octal escape is a character,
 * so above 127 it takes two bytes of UTF-8. */
static void take_escape(parser *in)
{
    static const char letters[] = "abfnrtv";
    const char *letter = strchr(letters, *in->at);
    size_t digits = strspn(in->at, "01234567");
    if (digits == 0) {
        *in->spare++ = *(letter != NULL ? &"\a\b\f\n\r\t\v"[letter - letters] : in->at);
        in->at++;
        return;
    }
    size_t digits_max = *in->at <= '3' ? 3 : 2;
    unsigned code = 0;
    for (size_t i = 0; i < digits && i < digits_max; i++) {
        code = 8 * code + (unsigned)(*in->at++ - '0');
    }
    if (code == 0) {
        fail(in, "a string cannot hold \\0");
    }
    if (code >= 0x80) {
        *in->spare++ = (char)(0xc0 | code >> 6);
        code = 0x80 | (code & 0x3f);
    }
    *in->spare++ = (char)code;
}

static void take_string(parser *in)
{
    for (in->at++; *in->at != '"';) {
        bool is_escape = *in->at == '\\';
        in->at += is_escape;
        if (*in->at == '\0' || *in->at == '\r' || *in->at == '\n') {
            fail(in, "a string has no closing quote on this line");
            return;
        }
        if (is_escape) {
            take_escape(in);
        } else {
            *in->spare++ = *in->at++;
        }
    }
    in->at++;
}

static bool is_in_word(char c)
{
    return isalnum((unsigned char)c) || (unsigned char)c >= 0x80 ||
           (c != '\0' && strchr("_$.-*", c) != NULL);
}

static void advance(parser *in)
{
    skip_blanks_and_comments(in);
    if (in->cause != NULL || *in->at == '\0') {
        in->token = END;
        return;
    }
    if (strchr("{};=", *in->at) != NULL) {
        in->token = *in->at++;
        return;
    }
    in->token = TEXT;
    in->text = in->spare;
    if (*in->at == '"') {
        take_string(in);
    } else if (is_in_word(*in->at)) {
        while (is_in_word(*in->at)) {
            *in->spare++ = *in->at++;
        }
    } else {
        fail(in, "a name or value with such characters needs double quotes");
    }
    *in->spare++ = '\0';
}

/* The present token's text. After a fault it is empty. */
static const char *expect(parser *in, char token, const char *cause)
{
    if (in->token != token) {
        fail(in, cause);
    }
    return in->token == TEXT ? in->text : "";
}

static void add_user(parser *in, const char *name, const char *password)
{
    if (name[0] == '\0' || password[0] == '\0' || strlen(name) >= ZAB_ID_MAX ||
        strlen(password) >= ZAB_ID_MAX) {
        fail(in, "a user needs a name and a password, each of 1 to 1,023 bytes");
    } else if (strstr(password, "${") != NULL) {
        fail(in, "zabd has no Java properties to put in for ${...}; write the password itself");
    } else {
        in->out->users[in->out->count++] = (jaas_user){name, password};
    }
}

static bool is_flag(const char *word)
{
    return strcasecmp(word, "required") == 0 || strcasecmp(word, "requisite") == 0 ||
           strcasecmp(word, "sufficient") == 0 || strcasecmp(word, "optional") == 0;
}

static void take_module(parser *in, bool is_wanted)
{
    if (is_wanted && strcasestr(in->text, "Krb5") != NULL) {
        fail(in, "Kerberos (Krb5LoginModule, GSSAPI) is not supported; zabd has only DIGEST-MD5, "
                 "with DigestLoginModule");
    }
    advance(in);
    if (in->token != TEXT || !is_flag(in->text)) {
        fail(in, "expected required, requisite, sufficient or optional after the module's name");
    }
    for (advance(in); in->token == TEXT; advance(in)) {
        const char *option = in->text;
        advance(in);
        expect(in, '=', "expected = after an option's name; is a quote or a semicolon missing?");
        advance(in);
        const char *value = expect(in, TEXT, "expected a value in double quotes after =");
        if (is_wanted && strncmp(option, USER_PREFIX, strlen(USER_PREFIX)) == 0) {
            add_user(in, option + strlen(USER_PREFIX), value);
        }
    }
    if (in->token != '}') {
        expect(in, ';', "expected a semicolon after the module's last option");
        advance(in);
    }
}

static void take_section(parser *in, const char *wanted)
{
    bool is_wanted = strcmp(expect(in, TEXT, "expected the name of a section"), wanted) == 0;
    if (is_wanted && in->out->has_section) {
        fail(in, "the server's section is there twice");
    }
    in->out->has_section |= is_wanted;
    advance(in);
    expect(in, '{', "expected { after the name of a section");
    for (advance(in); in->token == TEXT;) {
        take_module(in, is_wanted);
    }
    expect(in, '}', "expected a module's name or }");
    advance(in);
    if (in->token == ';') {
        advance(in);
    }
}

void jaas_read(jaas *out, const char *path, const char *section, report *faults)
{
    *out = (jaas){0};
    const char *cause;
    char *text = text_read(path, &cause);
    if (text == NULL) {
        fault(faults, path, 0, "%s", cause);
        return;
    }
    /* No token grows by more than its NUL, and no user takes less than the prefix. */
    out->strings = malloc(2 * strlen(text) + 1);
    out->users = calloc(strlen(text) / strlen(USER_PREFIX) + 1, sizeof *out->users);
    parser in = {.out = out, .at = text, .line = 1, .spare = out->strings};
    if (out->strings == NULL || out->users == NULL) {
        fault(faults, path, 0, "out of memory");
    } else {
        for (advance(&in); in.token != END;) {
            take_section(&in, section);
        }
    }
    if (in.cause != NULL) {
        fault(faults, path, in.line, "%s", in.cause);
    }
    free(text);
}

void jaas_free(jaas *accounts)
{
    free(accounts->strings);
    free(accounts->users);
}

/* It looks at every user, so that its time tells little of who exists. */
jaas_user *jaas_find(const jaas *accounts, const char *name)
{
    jaas_user *found = NULL;
    for (size_t i = 0; i < accounts->count; i++) {
        found = strcmp(accounts->users[i].name, name) == 0 ? &accounts->users[i] : found;
    }
    return found;
}
