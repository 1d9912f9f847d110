/* Uses ZooKeeper's own C library. Usage: c_client HOSTS PATH, where PATH is an empty znode.
 * Halfway it prints "connected to PORT" and waits for a line, so that its server can be killed. */
#define THREADED
#include <zookeeper/zookeeper.h>

#include <netinet/in.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) require(condition, #condition, __LINE__)

static sem_t connected;
static sem_t changed;

static void require(bool holds, const char *condition, int line)
{
    if (!holds) {
        fprintf(stderr, "line %d: not true: %s\n", line, condition);
        exit(EXIT_FAILURE);
    }
}

static void on_event(zhandle_t *zk, int type, int state, const char *path, void *arg)
{
    (void)zk, (void)path, (void)arg;
    if (type == ZOO_SESSION_EVENT && state == ZOO_CONNECTED_STATE) {
        sem_post(&connected);
    } else if (type == ZOO_CHANGED_EVENT) {
        sem_post(&changed);
    }
}

static void use_znodes(zhandle_t *zk)
{
    char text[64];
    struct Stat stat;
    REQUIRE(zoo_create2(zk, "/a", "one", 3, &ZOO_OPEN_ACL_UNSAFE, ZOO_PERSISTENT, text, sizeof text,
                        &stat) == ZOK);
    REQUIRE(strcmp(text, "/a") == 0 && stat.dataLength == 3);
    REQUIRE(zoo_set(zk, "/a", "two", 3, 5) == ZBADVERSION);
    REQUIRE(zoo_set(zk, "/a", "three", 5, 0) == ZOK);
    int size = sizeof text;
    REQUIRE(zoo_get(zk, "/a", 0, text, &size, &stat) == ZOK);
    REQUIRE(size == 5 && memcmp(text, "three", 5) == 0 && stat.version == 1);

    zoo_op_t ops[2];
    zoo_op_result_t results[2];
    zoo_check_op_init(&ops[0], "/a", 1);
    zoo_create_op_init(&ops[1], "/a/s-", NULL, -1, &ZOO_OPEN_ACL_UNSAFE, ZOO_EPHEMERAL_SEQUENTIAL,
                       text, sizeof text);
    REQUIRE(zoo_multi(zk, 2, ops, results) == ZOK);
    zoo_check_op_init(&ops[0], "/a", 0);
    REQUIRE(zoo_multi(zk, 2, ops, results) == ZBADVERSION);

    struct String_vector children;
    REQUIRE(zoo_get_children2(zk, "/a", 0, &children, &stat) == ZOK);
    REQUIRE(children.count == 1 && strcmp(children.data[0], "s-0000000000") == 0);
    deallocate_String_vector(&children);
    REQUIRE(zoo_delete(zk, "/a", -1) == ZNOTEMPTY);

    REQUIRE(zoo_add_auth(zk, "digest", "super:test", 10, NULL, NULL) == ZOK);
    REQUIRE(zoo_create(zk, "/b", "", 0, &ZOO_CREATOR_ALL_ACL, ZOO_PERSISTENT, NULL, 0) == ZOK);
    struct ACL_vector acl;
    REQUIRE(zoo_get_acl(zk, "/b", &acl, &stat) == ZOK);
    REQUIRE(acl.count == 1 && strcmp(acl.data[0].id.id, "super:D/InIHSb7yEEbrWz8b9l71RjZJU=") == 0);
    deallocate_ACL_vector(&acl);
}

/* The library sends its credentials and watches again by itself. */
static void move_to_another_server(zhandle_t *zk)
{
    struct Stat stat;
    REQUIRE(zoo_exists(zk, "/b", 1, &stat) == ZOK);
    struct sockaddr_in server = {0};
    socklen_t size = sizeof server;
    REQUIRE(zookeeper_get_connected_host(zk, (struct sockaddr *)&server, &size) != NULL);
    printf("connected to %d\n", ntohs(server.sin_port));
    fflush(stdout);
    REQUIRE(getchar() == '\n');

    sem_wait(&connected);
    REQUIRE(zoo_exists(zk, "/a/s-0000000000", 0, &stat) == ZOK);
    REQUIRE(stat.ephemeralOwner == zoo_client_id(zk)->client_id);
    REQUIRE(sem_trywait(&changed) != 0);
    REQUIRE(zoo_set(zk, "/b", "moved", 5, 0) == ZOK);
    sem_wait(&changed);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 3);
    char hosts[256];
    snprintf(hosts, sizeof hosts, "%s%s", argv[1], argv[2]);
    sem_init(&connected, 0, 0);
    sem_init(&changed, 0, 0);
    zoo_set_debug_level(ZOO_LOG_LEVEL_ERROR);
    zhandle_t *zk = zookeeper_init(hosts, on_event, 30000, NULL, NULL, 0);
    REQUIRE(zk != NULL);
    sem_wait(&connected);
    use_znodes(zk);
    move_to_another_server(zk);
    REQUIRE(zookeeper_close(zk) == ZOK);
    return EXIT_SUCCESS;
}
