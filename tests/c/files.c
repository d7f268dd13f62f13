#include "tests/c/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

const char *folder_temporary(Arena *arena)
{
    char *folder = arena_printf(arena, "%s/ckptfs-test-XXXXXX",
                                access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp");
    if (!mkdtemp(folder))
        abort();
    return folder;
}

void file_copy(const char *from, const char *to)
{
    char chunk[1 << 16];
    int in = open(from, O_RDONLY), out = open(to, O_WRONLY | O_CREAT, 0644);
    for (ssize_t n; (n = read(in, chunk, sizeof chunk)) > 0;)
        if (write(out, chunk, (size_t)n) != n)
            abort();
    close(in);
    close(out);
}

/* Removes each file of `from`, or with `to`, copies it there. */
static bool each_file(const char *from, const char *to)
{
    char a[4096], b[4096];
    DIR *dir = opendir(from);
    if (!dir)
        return false;
    for (const struct dirent *entry; (entry = readdir(dir));) {
        snprintf(a, sizeof a, "%s/%s", from, entry->d_name);
        snprintf(b, sizeof b, "%s/%s", to ? to : "", entry->d_name);
        if (entry->d_type != DT_DIR && to)
            file_copy(a, b);
        else if (entry->d_type != DT_DIR)
            unlink(a);
    }
    closedir(dir);
    return true;
}

bool folder_copy(const char *from, const char *to)
{
    return each_file(from, to);
}

void folder_empty(const char *folder)
{
    each_file(folder, NULL);
}

uint64_t folder_digest(const char *folder)
{
    char chunk[1 << 16];
    uint64_t sum = 0;
    struct stat st;
    DIR *dir = opendir(folder);
    if (!dir)
        abort();
    for (const struct dirent *entry; (entry = readdir(dir));) {
        int fd = openat(dirfd(dir), entry->d_name, O_RDONLY);
        if (fstat(fd, &st) == 0 && S_ISREG(st.st_mode)) {
            uint64_t hash = XXH3_64bits_withSeed(entry->d_name, strlen(entry->d_name), st.st_mode);
            for (ssize_t n; (n = read(fd, chunk, sizeof chunk)) > 0;)
                hash = XXH3_64bits_withSeed(chunk, (size_t)n, hash);
            sum += hash;
        }
        close(fd);
    }
    closedir(dir);
    return sum;
}
