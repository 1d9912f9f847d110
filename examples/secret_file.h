/* Judges the permissions of a file that holds a secret, a password or a private key, for every
 * program that reads one. Whoever can write such a file chooses the secret, so the program must
 * stop. A file that anyone can read is worth a warning only, since containers often get no other.
 */
#ifndef EXAMPLES_SECRET_FILE_H
#define EXAMPLES_SECRET_FILE_H

#include <libgen.h>
#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/stat.h>

typedef struct secret_file_risk {
    const char *text; /* to follow the file's name and a colon, or NULL if there is no risk */
    bool is_fatal;
} secret_file_risk;

/* Follows symbolic links. A file that is missing has no risk: reading it will tell the cause. */
static inline secret_file_risk secret_file_check(const char *path)
{
    char real[PATH_MAX];
    struct stat file;
    if (realpath(path, real) == NULL || stat(real, &file) != 0 ||
        !(S_ISREG(file.st_mode) || S_ISFIFO(file.st_mode))) {
        return (secret_file_risk){NULL, false};
    }
    if ((file.st_mode & S_IWOTH) != 0) {
        return (secret_file_risk){"anyone can write this secret file; run chmod o-rw on it", true};
    }
    struct stat folder;
    if (stat(dirname(real), &folder) == 0 && (folder.st_mode & (S_IWOTH | S_ISVTX)) == S_IWOTH) {
        return (secret_file_risk){
            "anyone can replace this secret file; run chmod o-w on its folder", true};
    }
    if ((file.st_mode & S_IROTH) != 0) {
        return (secret_file_risk){"anyone can read this secret file; run chmod o-r on it", false};
    }
    return (secret_file_risk){NULL, false};
}

#endif
