#include "tests/c/simulator.h"

#include "core/base/file.h"
#include "core/base/path.h"

#include <assert.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST = 128, MOST_WRITES = 512, NAME = 128, FOLDER_FD = -1 };

typedef struct {
    int inode; /* 0 once a sync has settled it */
    uint64_t off;
    Buf bytes;
} Write;

/* A creation has no `from`, and a removal no `to`. */
typedef struct {
    char from[NAME], to[NAME];
    int inode;
} Change;

typedef struct {
    struct {
        char name[NAME];
        int inode;
    } at[MOST];
    int n;
} Names;

static struct {
    const char *folder;
    Fault fault;
    int calls, syncs;
    struct {
        Buf durable;
        struct timespec mtime;
    } inodes[MOST];
    int inode_count, inode_of[1024];
    Write writes[MOST_WRITES];
    Change changes[MOST];
    int write_count, change_count;
    Names durable, current;
} sim;

static int *entry(Names *names, const char *name)
{
    for (int i = 0; i < names->n; i++)
        if (strcmp(names->at[i].name, name) == 0)
            return &names->at[i].inode;
    assert(names->n < MOST);
    snprintf(names->at[names->n].name, NAME, "%.*s", NAME - 1, name);
    names->at[names->n].inode = 0;
    return &names->at[names->n++].inode;
}

static void apply_change(Names *names, const Change *change)
{
    if (change->from[0] && *entry(names, change->from) == change->inode)
        *entry(names, change->from) = 0;
    if (change->to[0])
        *entry(names, change->to) = change->inode;
}

static void change_name(const char *from, const char *to, int inode)
{
    assert(sim.change_count < MOST);
    Change *change = &sim.changes[sim.change_count++];
    snprintf(change->from, NAME, "%s", path_name(from));
    snprintf(change->to, NAME, "%s", path_name(to));
    change->inode = inode;
    apply_change(&sim.current, change);
}

static void apply_write(const Write *w, size_t start, size_t end)
{
    Buf *file = &sim.inodes[w->inode].durable;
    if (file->n < w->off + end)
        buf_fill(file, 0, w->off + end - file->n);
    if (start < end)
        memcpy(file->at + w->off + start, w->bytes.at + start, end - start);
}

static bool fails(void)
{
    sim.calls++;
    errno = sim.fault.error;
    return sim.fault.at &&
           (sim.fault.lasting ? sim.calls >= sim.fault.at : sim.calls == sim.fault.at);
}

static int sim_open(const char *path, int flags, mode_t mode)
{
    int fd = fails() ? -1 : open(path, flags, mode);
    if (fd < 0)
        return -1;
    if (flags & O_CREAT)
        change_name("", path, ++sim.inode_count);
    assert(sim.inode_count < MOST && (size_t)fd < COUNT(sim.inode_of));
    sim.inode_of[fd] = flags & O_DIRECTORY ? FOLDER_FD : *entry(&sim.current, path_name(path));
    return fd;
}

static int sim_close(int fd)
{
    close(fd);
    return fails() ? -1 : 0;
}

/* A write that fails may have done half of its work. */
static ssize_t sim_pwrite(int fd, const void *bytes, size_t len, off_t off)
{
    bool failed = fails();
    struct stat st;
    len = !failed ? len : sim.calls == sim.fault.at ? len / 2 : 0;
    assert(sim.write_count < MOST_WRITES);
    Write *w = &sim.writes[sim.write_count++];
    *w = (Write){.inode = sim.inode_of[fd], .off = (uint64_t)off};
    buf_add(&w->bytes, bytes, len);
    if (write_fully(fd, bytes, len, (uint64_t)off) < 0 || fstat(fd, &st) < 0)
        abort();
    sim.inodes[w->inode].mtime = st.st_mtim;
    errno = sim.fault.error;
    return failed ? -1 : (ssize_t)len;
}

static ssize_t sim_copy(int from, off_t *from_off, int to, off_t *to_off, size_t len,
                        unsigned flags)
{
    char chunk[1 << 16];
    len = MIN(len, sizeof chunk);
    return read_fully(from, chunk, len, (uint64_t)*from_off) < 0
               ? -1
               : sim_pwrite(to, chunk, len, *to_off);
}

/* After a sync that fails, the data reads back from the cache and yet may never reach the disk. */
static int sim_fsync(int fd)
{
    bool failed = fails(), forgets = failed && sim.calls == sim.fault.at && !sim.fault.lasting;
    if (++sim.syncs == sim.fault.idle_sync)
        return failed ? -1 : 0;
    for (int i = 0; i < sim.write_count && (!failed || forgets); i++) {
        if (sim.writes[i].inode != sim.inode_of[fd])
            continue;
        if (!failed)
            apply_write(&sim.writes[i], 0, sim.writes[i].bytes.n);
        sim.writes[i].inode = 0;
    }
    if (!failed && sim.inode_of[fd] == FOLDER_FD) {
        sim.durable = sim.current;
        sim.change_count = 0;
    }
    return failed ? -1 : 0;
}

static int sim_rename(const char *from, const char *to)
{
    if (fails() || rename(from, to) < 0)
        return -1;
    change_name(from, to, *entry(&sim.current, path_name(from)));
    return 0;
}

static int sim_unlink(const char *path)
{
    if (fails() || unlink(path) < 0)
        return -1;
    change_name(path, "", *entry(&sim.current, path_name(path)));
    return 0;
}

const Io simulator_io = {sim_open,  sim_close,  sim_pwrite, sim_copy,
                         sim_fsync, sim_rename, sim_unlink, mkdir};

void simulator_arm(Fault fault)
{
    sim.fault = fault;
    sim.calls = sim.syncs = 0;
}

void simulator_start(const char *folder, Fault fault)
{
    for (int i = 0; i <= sim.inode_count; i++)
        buf_free(&sim.inodes[i].durable);
    while (sim.write_count)
        buf_free(&sim.writes[--sim.write_count].bytes);
    sim.inode_count = sim.change_count = sim.current.n = 0;
    sim.folder = folder;
    DIR *dir = opendir(folder);
    assert(dir);
    for (const struct dirent *found; (found = readdir(dir));) {
        struct stat st;
        int fd = openat(dirfd(dir), found->d_name, O_RDONLY);
        if (fstat(fd, &st) == 0 && S_ISREG(st.st_mode)) {
            int inode = *entry(&sim.current, found->d_name) = ++sim.inode_count;
            sim.inodes[inode].mtime = st.st_mtim;
            buf_fill(&sim.inodes[inode].durable, 0, (size_t)st.st_size);
            read_fully(fd, sim.inodes[inode].durable.at, (size_t)st.st_size, 0);
        }
        close(fd);
    }
    closedir(dir);
    sim.durable = sim.current;
    simulator_arm(fault);
}

int simulator_calls(void)
{
    return sim.calls;
}

int simulator_syncs(void)
{
    return sim.syncs;
}

void simulator_cut(unsigned seed)
{
    unsigned state = seed * 2654435761U + (unsigned)sim.fault.at;
    for (int i = 0; i < sim.write_count; i++) {
        const Write *w = &sim.writes[i];
        size_t tear = (size_t)rand_r(&state) % (w->bytes.n + 1);
        int fate = seed < 2 ? (int)seed : rand_r(&state) % 4;
        if (w->inode && fate)
            apply_write(w, fate == 3 ? tear : 0, fate == 2 ? tear : w->bytes.n);
    }
    for (int i = 0; i < sim.change_count; i++)
        if (seed < 2 ? seed : rand_r(&state) % 2U)
            apply_change(&sim.durable, &sim.changes[i]);
    int dir = open(sim.folder, O_RDONLY | O_DIRECTORY);
    for (int i = 0; i < sim.current.n; i++)
        unlinkat(dir, sim.current.at[i].name, 0);
    for (int i = 0; i < sim.durable.n; i++) {
        int inode = sim.durable.at[i].inode;
        int fd = inode ? openat(dir, sim.durable.at[i].name, O_WRONLY | O_CREAT, 0644) : -1;
        if (fd < 0)
            continue;
        write_fully(fd, sim.inodes[inode].durable.at, sim.inodes[inode].durable.n, 0);
        futimens(fd, (struct timespec[]){sim.inodes[inode].mtime, sim.inodes[inode].mtime});
        close(fd);
    }
    close(dir);
    simulator_start(sim.folder, (Fault){0});
}
