/* Work on files that nobody need wait for. One thread does it, from a queue of bounded length. */
#ifndef CKPTFS_BACKGROUND_H
#define CKPTFS_BACKGROUND_H

#include <stdint.h>

/* Brings a range of a file into the page cache, unless the queue is full. Borrows `fd`. */
void background_fetch(int fd, uint64_t off, uint64_t len);
/* Closes `fd` if it is not negative. A large file that has lost its name is closed on the thread,
 * as freeing its blocks can take as long as writing them did. */
void background_close(int fd);
/* Waits for the work queued so far, after which the room of the closed files is free. */
void background_wait(void);

#endif
