#include "tests/c/simulator.h"

#include "core/base/file.h"
#include "core/base/path.h"

#include <assert.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST = 128, MOST_WRITES = 512, NAME = 256, FOLDER_FD = -1 };

typedef struct {
    int inode; /* 0 once a sync has kept or lost the write */
    uint64_t off;
    Buf bytes;
    bool truncates; /* it has no bytes, and ends the file at `off` */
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
    char open_folder[NAME]; /* the folder that was opened last, with a slash at its end */
    Fault fault;
    int calls, syncs, renames;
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
    snprintf(change->from, NAME, "%s", from);
    snprintf(change->to, NAME, "%s", to);
    change->inode = inode;
    apply_change(&sim.current, change);
}

static void apply_write(const Write *w, size_t start, size_t end)
{
    Buf *file = &sim.inodes[w->inode].durable;
    if (file->n < w->off + end)
        buf_fill(file, 0, w->off + end - file->n);
    if (w->truncates)
        buf_cut(file, w->off);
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
    sim.inode_of[fd] = flags & O_DIRECTORY ? FOLDER_FD : *entry(&sim.current, path);
    if (flags & O_DIRECTORY)
        snprintf(sim.open_folder, NAME, "%s/", path);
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

static int sim_ftruncate(int fd, off_t size)
{
    struct stat st;
    if (fails() || ftruncate(fd, size) < 0 || fstat(fd, &st) < 0)
        return -1;
    assert(sim.write_count < MOST_WRITES);
    sim.writes[sim.write_count++] =
        (Write){.inode = sim.inode_of[fd], .off = (uint64_t)size, .truncates = true};
    sim.inodes[sim.inode_of[fd]].mtime = st.st_mtim;
    return 0;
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

static void sync_names(void)
{
    int left = 0;
    for (const Change *change = sim.changes; change < sim.changes + sim.change_count; change++) {
        const char *path = change->to[0] ? change->to : change->from;
        if (str_eq((Str){path, (size_t)(path_name(path) - path)}, str(sim.open_folder)))
            apply_change(&sim.durable, change);
        else
            sim.changes[left++] = *change;
    }
    sim.change_count = left;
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
    if (!failed && sim.inode_of[fd] == FOLDER_FD)
        sync_names();
    return failed ? -1 : 0;
}

static int sim_rename(const char *from, const char *to)
{
    if (fails() || rename(from, to) < 0)
        return -1;
    sim.renames++;
    change_name(from, to, *entry(&sim.current, from));
    return 0;
}

static int sim_unlink(const char *path)
{
    if (fails() || unlink(path) < 0)
        return -1;
    change_name(path, "", *entry(&sim.current, path));
    return 0;
}

const Io simulator_io = {sim_open,  sim_close,  sim_pwrite, sim_copy, sim_ftruncate,
                         sim_fsync, sim_rename, sim_unlink, mkdir};

void simulator_arm(Fault fault)
{
    sim.fault = fault;
    sim.calls = sim.syncs = sim.renames = 0;
}

static Buf read_file(const char *path)
{
    Buf bytes = {0};
    struct stat st;
    int fd = open(path, O_RDONLY);
    if (fstat(fd, &st) < 0)
        abort();
    buf_fill(&bytes, 0, (size_t)st.st_size);
    read_fully(fd, bytes.at, bytes.n, 0);
    close(fd);
    return bytes;
}

static int take_file(const char *path, const struct stat *st, int kind, struct FTW *walk)
{
    if (kind != FTW_F)
        return 0;
    int inode = *entry(&sim.current, path) = ++sim.inode_count;
    sim.inodes[inode].mtime = st->st_mtim;
    sim.inodes[inode].durable = read_file(path);
    return 0;
}

void simulator_start(const char *folder, Fault fault)
{
    for (int i = 0; i <= sim.inode_count; i++)
        buf_free(&sim.inodes[i].durable);
    while (sim.write_count)
        buf_free(&sim.writes[--sim.write_count].bytes);
    sim.inode_count = sim.change_count = sim.current.n = 0;
    sim.folder = folder;
    nftw(folder, take_file, 8, FTW_PHYS);
    sim.durable = sim.current;
    simulator_arm(fault);
}

int simulator_calls(void)
{
    return sim.calls;
}

int simulator_renames(void)
{
    return sim.renames;
}

int simulator_syncs(void)
{
    return sim.syncs;
}

/* A file that the cut does not change is left alone, and so keeps its ctime. */
static void rebuild(const char *path, int found, int inode)
{
    const Buf *durable = &sim.inodes[inode].durable;
    Buf bytes = found && found == inode && access(path, F_OK) == 0 ? read_file(path)
                                                                   : (Buf){.failed = true};
    bool same = !bytes.failed && str_eq(buf_view(&bytes), buf_view(durable));
    buf_free(&bytes);
    if (same)
        return;
    unlink(path);
    int fd = inode ? open(path, O_WRONLY | O_CREAT, 0644) : -1;
    if (fd < 0)
        return;
    write_fully(fd, durable->at, durable->n, 0);
    futimens(fd, (struct timespec[]){sim.inodes[inode].mtime, sim.inodes[inode].mtime});
    close(fd);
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
    for (int i = 0; i < sim.current.n; i++)
        rebuild(sim.current.at[i].name, sim.current.at[i].inode,
                *entry(&sim.durable, sim.current.at[i].name));
    simulator_start(sim.folder, (Fault){0});
}
