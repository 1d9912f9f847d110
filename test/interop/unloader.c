/* Loads the shared object that its argument names, closes a node whose look-up is pending, and
 * unloads the object. Only then does the look-up end. */
#include <assert.h>
#include <dlfcn.h>
#include <netdb.h>
#include <pthread.h>
#include <semaphore.h>
#include <zab/zab.h>

static sem_t asked, unloaded, ended;
static pthread_key_t at_thread_end;

/* This stands in for libc's, and asks nobody. */
int getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                struct addrinfo **found)
{
    (void)host, (void)service, (void)found;
    if ((hints->ai_flags & AI_NUMERICHOST) == 0) {
        pthread_setspecific(at_thread_end, &ended);
        sem_post(&asked);
        sem_wait(&unloaded);
    }
    return EAI_NONAME;
}

static void post(void *semaphore)
{
    sem_post(semaphore);
}

int main(int argc, char **argv)
{
    assert(argc == 2);
    sem_init(&asked, 0, 0), sem_init(&unloaded, 0, 0), sem_init(&ended, 0, 0);
    pthread_key_create(&at_thread_end, post);
    void *object = dlopen(argv[1], RTLD_NOW);
    assert(object != NULL);
    int (*open_node)(const zab_options *, zab_node **, zab_reason *);
    int (*open_session)(zab_node *, const zab_session_options *, zab_session **);
    int (*close_node)(zab_node *, uint32_t);
    *(void **)&open_node = dlsym(object, "zab_open");
    *(void **)&open_session = dlsym(object, "zab_session_open");
    *(void **)&close_node = dlsym(object, "zab_close");

    zab_options options = {.size = sizeof options, .servers = "slow.invalid:2181"};
    zab_node *node;
    zab_session *session;
    if (open_node(&options, &node, NULL) != ZAB_OK ||
        open_session(node, NULL, &session) != ZAB_OK) {
        return 1;
    }
    sem_wait(&asked);
    if (close_node(node, 0) != ZAB_OK || dlclose(object) != 0) {
        return 1;
    }
    sem_post(&unloaded);
    return sem_wait(&ended);
}
