/* Does one work on an embedded tree, at one size, and prints a line of JSON. */
#include "test/bench/embedded/rig.h"

#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc != 4 + RIG_PORTS) {
        errx(2, "usage: embedded WORK SIZE FOLDER PORT PORT PORT PORT");
    }
    const work *lists[] = {turn_works,   cost_works,  read_works, recipe_works,
                           holder_works, crowd_works, NULL};
    for (const work **list = lists; *list != NULL; list++) {
        for (const work *at = *list; at->name != NULL; at++) {
            if (strcmp(at->name, argv[1]) == 0) {
                rig_open(at->shape, argv[3], argv + 4);
                rig_report(at->run((uint32_t)strtoul(argv[2], NULL, 10)));
                _exit(0); /* the members' threads still run */
            }
        }
    }
    errx(2, "no such work: %s", argv[1]);
}
