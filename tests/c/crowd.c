/* Eight readers and four writers on one mount, whose params/ has the tensors t0 to t11 of 256 KiB.
 *
 * Each 8-byte word holds the number of the edit that wrote it, and a hash of that and its place. So
 * a reader can tell any word that nobody wrote there, or that is older than the last edit to be
 * acknowledged before it opened the file. Usage: crowd PARAMS SECONDS */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Each writer has two tensors to itself, and nobody writes the last four. */
enum { READERS = 8, WRITERS = 4, TENSORS = 12, WORDS = 1 << 15, BYTES = 8 * WORDS };
typedef enum { IN_PLACE, TRUNCATING, BY_RENAME, MAPPED, NEW_NAME, WAYS } Way;

static int params;
static atomic_bool done, writing = true;
static atomic_uint begun[TENSORS], acknowledged[TENSORS];
static atomic_ulong reads, edits, renames;

typedef struct {
    char at[8];
} Name;

static Name name_of(char letter, unsigned tensor)
{
    Name name;
    snprintf(name.at, sizeof name.at, "%s%c%u", letter == 'n' ? "." : "", letter, tensor % 100);
    return name;
}

static void need(bool holds, const char *what, unsigned tensor)
{
    if (holds)
        return;
    fprintf(stderr, "tensor %u: %s (%s)\n", tensor, what, strerror(errno));
    _exit(1);
}

static unsigned roll(uint64_t *dice, unsigned sides)
{
    *dice = *dice * 6364136223846793005ULL + 1442695040888963407ULL;
    return (unsigned)(*dice >> 33) % sides;
}

static uint64_t word(unsigned tensor, size_t index, uint64_t edit)
{
    return edit << 32 | (((edit * TENSORS + tensor) * WORDS + index) * 0x9e3779b97f4a7c15ULL) >> 32;
}

static void write_tensor(unsigned tensor, char letter, Way way)
{
    uint64_t words[WORDS];
    unsigned edit = ++begun[tensor];
    for (size_t i = 0; i < WORDS; i++)
        words[i] = word(tensor, i, edit);
    Name name = name_of(letter, tensor), scratch = name_of('n', tensor);
    int fd = way == BY_RENAME ? openat(params, scratch.at, O_RDWR | O_CREAT, 0644)
                              : openat(params, name.at, O_RDWR | (way == TRUNCATING ? O_TRUNC : 0));
    need(fd >= 0, "cannot open for writing", tensor);
    if (way == MAPPED) {
        void *map = mmap(NULL, BYTES, PROT_WRITE, MAP_SHARED, fd, 0);
        need(map != MAP_FAILED, "cannot map", tensor);
        need(munmap(memcpy(map, words, BYTES), BYTES) == 0, "cannot unmap", tensor);
    }
    for (size_t at = 0; way != MAPPED && at < BYTES; at += BYTES / 4)
        need(write(fd, (char *)words + at, BYTES / 4) == BYTES / 4, "cannot write", tensor);
    need(close(fd) == 0, "cannot close", tensor);
    need(way != BY_RENAME || renameat(params, scratch.at, params, name.at) == 0, "cannot replace",
         tensor);
    acknowledged[tensor] = edit;
    edits++;
}

static void rename_tensor(unsigned tensor, char *letter)
{
    char from = *letter;
    *letter = from == 't' ? 'u' : 't';
    need(renameat(params, name_of(from, tensor).at, params, name_of(*letter, tensor).at) == 0 &&
             fsync(params) == 0,
         "cannot rename", tensor);
    renames++;
}

static void *writer(void *number)
{
    unsigned first = 2 * *(unsigned *)number;
    uint64_t dice = first;
    char letters[2] = {'t', 't'};
    while (!done) {
        unsigned which = roll(&dice, 2);
        Way way = roll(&dice, WAYS);
        if (way == NEW_NAME)
            rename_tensor(first + which, &letters[which]);
        else
            write_tensor(first + which, letters[which], way);
    }
    for (unsigned which = 0; which < 2; which++)
        if (letters[which] != 't')
            rename_tensor(first + which, &letters[which]);
    return NULL;
}

/* While a tensor has a writer, it may read short, and for a moment neither of its two names may be
 * found. */
static void read_tensor(unsigned tensor, int flags)
{
    _Alignas(4096) uint64_t words[WORDS];
    unsigned oldest = acknowledged[tensor];
    bool still = !writing || tensor >= 2 * WRITERS;
    int fd = openat(params, name_of('t', tensor).at, flags);
    if (fd < 0 && errno == ENOENT)
        fd = openat(params, name_of('u', tensor).at, flags);
    need(fd >= 0 || (errno == ENOENT && !still), "cannot open for reading", tensor);
    if (fd < 0)
        return;
    ssize_t n = read(fd, words, BYTES);
    need(n == BYTES || (n >= 0 && !still), "cannot read", tensor);
    close(fd);
    for (size_t i = 0; i < (size_t)n / 8; i++) {
        uint64_t edit = words[i] >> 32;
        need(words[i] == word(tensor, i, edit) && edit <= begun[tensor], "a word is wrong", tensor);
        need(edit >= oldest, "a word is older than an acknowledged edit", tensor);
    }
    reads++;
}

static void *reader(void *number)
{
    for (uint64_t dice = 100 + *(unsigned *)number; !done;)
        read_tensor(roll(&dice, TENSORS), *(unsigned *)number % 2 ? O_DIRECT : 0);
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[WRITERS + READERS];
    unsigned numbers[WRITERS + READERS];
    need(argc == 3 && (params = open(argv[1], O_DIRECTORY)) >= 0, "usage: crowd PARAMS SECONDS", 0);
    for (unsigned tensor = 0; tensor < TENSORS; tensor++)
        write_tensor(tensor, 't', IN_PLACE);
    for (unsigned i = 0; i < WRITERS + READERS; i++) {
        numbers[i] = i;
        need(pthread_create(&threads[i], NULL, i < WRITERS ? writer : reader, &numbers[i]) == 0,
             "cannot start a thread", 0);
    }
    sleep((unsigned)strtoul(argv[2], NULL, 10));
    done = true;
    for (unsigned i = 0; i < WRITERS + READERS; i++)
        pthread_join(threads[i], NULL);
    writing = false;
    for (unsigned tensor = 0; tensor < TENSORS; tensor++)
        read_tensor(tensor, O_DIRECT);
    printf("%lu reads, %lu edits, %lu renames\n", reads, edits, renames);
    return 0;
}
