/* Prints what ZooKeeper's C library makes of a full tree: a create, a multi, and then a read. */
#define THREADED
#include <stdio.h>
#include <zookeeper/zookeeper.h>

int main(int argc, char **argv)
{
    static const char value[1000];
    zhandle_t *zk = argc == 2 ? zookeeper_init(argv[1], NULL, 30000, NULL, NULL, 0) : NULL;
    if (zk == NULL) {
        return 1;
    }
    zoo_op_t create;
    zoo_op_result_t result;
    struct Stat stat;
    zoo_create_op_init(&create, "/a", value, sizeof value, &ZOO_OPEN_ACL_UNSAFE, 0, NULL, 0);
    puts(zerror(zoo_create(zk, "/a", value, sizeof value, &ZOO_OPEN_ACL_UNSAFE, 0, NULL, 0)));
    puts(zerror(zoo_multi(zk, 1, &create, &result)));
    puts(zerror(zoo_exists(zk, "/", 0, &stat)));
    return zookeeper_close(zk);
}
