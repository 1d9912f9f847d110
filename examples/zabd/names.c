/* A new pod's name may not resolve for a while, or may still give the address of the pod before it.
 * Both pass, so zabd waits rather than exit and be restarted with ever longer pauses. */
#include "names.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { RETRY_NS = 250000000, RETRIES_PER_LINE = 120 };

/* Any other failure is left for the real listener to report. */
static bool is_elsewhere(const struct addrinfo *address)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        return errno == EAFNOSUPPORT;
    }
    bool elsewhere = bind(fd, address->ai_addr, address->ai_addrlen) != 0 && errno == EADDRNOTAVAIL;
    close(fd);
    return elsewhere;
}

/* Why nothing can listen on `host` yet, or NULL. */
static const char *find_obstacle(const char *host)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST};
    struct addrinfo *found;
    if (getaddrinfo(host, "0", &hints, &found) == 0) {
        freeaddrinfo(found);
        return NULL;
    }
    hints.ai_flags = 0;
    int status = getaddrinfo(host, "0", &hints, &found);
    if (status != 0) {
        return gai_strerror(status);
    }
    const struct addrinfo *at = found;
    while (at != NULL && is_elsewhere(at)) {
        at = at->ai_next;
    }
    const char *obstacle = at == NULL ? "it has only addresses of other machines" : NULL;
    freeaddrinfo(found);
    return obstacle;
}

bool await_name(const char *host, const sigset_t *stop, const zab_env *env)
{
    const char *obstacle;
    for (unsigned tries = 0; host != NULL && (obstacle = find_obstacle(host)) != NULL; tries++) {
        if (tries % RETRIES_PER_LINE == 0) {
            char line[2 * ZAB_ADDRESS_MAX];
            snprintf(line, sizeof line, "waiting for the name %s, to listen on it: %s", host,
                     obstacle);
            env->log(env->arg, ZAB_LOG_WARNING, line);
        }
        if (sigtimedwait(stop, NULL, &(struct timespec){.tv_nsec = RETRY_NS}) > 0) {
            return false;
        }
    }
    return true;
}
