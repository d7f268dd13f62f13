/* A disk that fails, behind the commit engine's seam.
 *
 * Calls go through to a real folder and those below it, and are recorded beside what is known to be
 * durable there. A power cut rebuilds the folder from that: each write and each change of a name
 * since its last sync is kept, dropped or torn. */
#ifndef CKPTFS_SIMULATOR_H
#define CKPTFS_SIMULATOR_H

#include "core/commit/io.h"

typedef struct {
    int at; /* the call that fails, counted from 1; 0 for none */
    int error;
    bool lasting;  /* every later call fails too */
    int idle_sync; /* the sync that does nothing, as if it were not in the code; 0 for none */
} Fault;

extern const Io simulator_io;

/* Takes what the folder holds as durable, and begins counting calls. */
void simulator_start(const char *folder, Fault fault);
/* Sets a new fault and begins counting again. Nothing becomes durable by this. */
void simulator_arm(Fault fault);
int simulator_calls(void);
int simulator_syncs(void);
int simulator_renames(void);
/* Cuts the power. Seed 0 drops all that is not durable, seed 1 keeps it all, and other seeds choose
 * at random. */
void simulator_cut(unsigned seed);

#endif
