/* The command line. Only "--" starts an option, so "-3" can be a value or a member to remove. */
#include "ctl.h"
#include "output.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    enum { FLAG, TEXT, NUMBER } kind;
    uint64_t least;
    uint64_t most;
} options[OPTIONS] = {
    [OPTION_SERVER] = {"--server", .kind = TEXT},
    [OPTION_JSON] = {"--json", .kind = FLAG},
    [OPTION_AUTH_FILE] = {"--auth-file", .kind = TEXT},
    [OPTION_SASL] = {"--sasl", .kind = FLAG},
    [OPTION_TIMEOUT] = {"--timeout", NUMBER, 100, 86400000},
    [OPTION_TLS] = {"--tls", .kind = FLAG},
    [OPTION_TRUST_STORE] = {"--trust-store", .kind = TEXT},
    [OPTION_KEY_STORE] = {"--key-store", .kind = TEXT},
    [OPTION_HELP] = {"--help", .kind = FLAG},
    [OPTION_VERSION] = {"--version", .kind = FLAG},
    [OPTION_RECURSIVE] = {"--recursive", .kind = FLAG},
    [OPTION_IF_VERSION] = {"--if-version", NUMBER, 0, INT32_MAX},
    [OPTION_SEQUENTIAL] = {"--sequential", .kind = FLAG},
    [OPTION_PARENTS] = {"--parents", .kind = FLAG},
    [OPTION_CONTAINER] = {"--container", .kind = FLAG},
    [OPTION_TTL] = {"--ttl", NUMBER, 1, ZAB_TTL_MAX_MS},
    [OPTION_ACL] = {"--acl", .kind = TEXT},
    [OPTION_ALGORITHM] = {"--algorithm", .kind = TEXT},
    [OPTION_FROM] = {"--from", NUMBER, 0, UINT64_MAX},
    [OPTION_COUNT] = {"--count", NUMBER, 1, UINT64_MAX},
    [OPTION_WAIT] = {"--wait", NUMBER, 1, UINT32_MAX},
    [OPTION_LOG] = {"--log", .kind = FLAG},
    [OPTION_SNAPSHOT] = {"--snapshot", .kind = FLAG},
    [OPTION_YES] = {"--yes", .kind = FLAG},
    [OPTION_UNTIL] = {"--until", NUMBER, 1, UINT64_MAX},
    [OPTION_LOG_DIR] = {"--log-dir", .kind = TEXT},
    [OPTION_AFTER] = {"--after", .kind = TEXT},
};

bool parse_number(const char *text, uint64_t least, uint64_t most, uint64_t *number)
{
    bool hex = strncmp(text, "0x", 2) == 0;
    const char *digits = hex ? text + 2 : text;
    size_t length = strspn(digits, hex ? "0123456789abcdefABCDEF" : "0123456789");
    errno = 0;
    *number = strtoull(digits, NULL, hex ? 16 : 10);
    return length > 0 && digits[length] == '\0' && errno == 0 && *number >= least &&
           *number <= most;
}

/* Takes the option at `**at`, and leaves `*at` on its last word. */
static int take_option(request *asked, char ***at)
{
    char *word = **at;
    size_t length = strcspn(word, "=");
    size_t i = 0;
    while (i < OPTIONS &&
           (strlen(options[i].name) != length || strncmp(options[i].name, word, length) != 0)) {
        i++;
    }
    if (i == OPTIONS) {
        return complain(EXIT_USAGE, "no such option: %.*s; see zabctl --help", (int)length, word);
    }
    char *value = word[length] == '=' ? word + length + 1 : NULL;
    if (options[i].kind == FLAG) {
        asked->text[i] = word;
        return value == NULL ? 0 : complain(EXIT_USAGE, "%s takes no value", options[i].name);
    }
    if (value == NULL && (value = *++*at) == NULL) {
        return complain(EXIT_USAGE, "%s needs a value", word);
    }
    if (options[i].kind == NUMBER &&
        !parse_number(value, options[i].least, options[i].most, &asked->number[i])) {
        return complain(EXIT_USAGE,
                        "%s takes a number from %" PRIu64 " to %" PRIu64
                        ", in decimal or after 0x, not \"%s\"",
                        options[i].name, options[i].least, options[i].most, value);
    }
    asked->text[i] = value;
    return 0;
}

int parse_arguments(request *asked, char **argv)
{
    *asked = (request){.number[OPTION_TIMEOUT] = 10000, .words = argv};
    bool plain = true;
    for (char **at = argv; *at != NULL; at++) {
        if (!plain || strncmp(*at, "--", 2) != 0) {
            asked->words[asked->count++] = *at;
            asked->plain_count += plain;
        } else if (strcmp(*at, "--") == 0) {
            plain = false;
        } else if (take_option(asked, &at) != 0) {
            return EXIT_USAGE;
        }
    }
    asked->words[asked->count] = NULL;
    return 0;
}

int check_options(const request *asked, const char *command, const char *synopsis)
{
    for (option i = OPTION_VERSION + 1; i < OPTIONS; i++) {
        const char *named = strstr(synopsis, options[i].name);
        if (given(asked, i) && (named == NULL || named[strlen(options[i].name)] == '-')) {
            return complain(EXIT_USAGE, "%s does not take %s", command, options[i].name);
        }
    }
    return 0;
}

int check_path(const request *asked)
{
    const char *path = asked->words[0];
    if (*path != '/') {
        return complain(EXIT_USAGE, "\"%s\" is not an absolute path", path);
    }
    bool ends_in_slash = path[1] != '\0' && strrchr(path, '/')[1] == '\0';
    if (strstr(path, "//") != NULL || (ends_in_slash && !given(asked, OPTION_SEQUENTIAL))) {
        return complain(EXIT_USAGE, "\"%s\" has an empty name; remove a slash", path);
    }
    return 0;
}
