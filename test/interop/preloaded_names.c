/* A getaddrinfo to preload, which never asks a resolver. The file that ZAB_TEST_NAMES names says
 * how every name is answered: with numeric addresses that have commas between them, or "fail", or
 * "hang" until the file changes. A second word is a delay in milliseconds. */
#include <dlfcn.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { WORD_SIZE = 64 };

typedef int getaddrinfo_fn(const char *, const char *, const struct addrinfo *, struct addrinfo **);

static void read_rule(char answer[WORD_SIZE], char delay_ms[WORD_SIZE])
{
    const char *path = secure_getenv("ZAB_TEST_NAMES");
    FILE *file = path != NULL ? fopen(path, "re") : NULL;
    answer[0] = delay_ms[0] = '\0';
    if (file != NULL) {
        (void)fscanf(file, "%63s %63s", answer, delay_ms);
        (void)fclose(file);
    }
}

int getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
                struct addrinfo **pai)
{
    getaddrinfo_fn *real;
    *(void **)&real = dlsym(RTLD_NEXT, "getaddrinfo");
    struct addrinfo numeric = *req;
    numeric.ai_flags |= AI_NUMERICHOST;
    int status = real(name, service, &numeric, pai);
    if (status == 0 || (req->ai_flags & AI_NUMERICHOST) != 0) {
        return status;
    }
    char answer[WORD_SIZE];
    char delay_ms[WORD_SIZE];
    read_rule(answer, delay_ms);
    while (strcmp(answer, "hang") == 0) {
        usleep(20000);
        read_rule(answer, delay_ms);
    }
    usleep((useconds_t)(1000 * strtoul(delay_ms, NULL, 10)));
    struct addrinfo **end = pai;
    char *rest = answer;
    for (const char *address; (address = strsep(&rest, ",")) != NULL; end = &(*end)->ai_next) {
        if (real(address, service, &numeric, end) != 0) {
            return EAI_AGAIN;
        }
    }
    return 0;
}
