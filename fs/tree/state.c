#include "fs/tree/state.h"

#include <assert.h>

/* A name can also be dropped, in any state. */
static const NameState name_table[NAME_STATES][NAME_EVENTS] = {
    [NAME_STORED] = {[ON_MOVE] = NAME_CHANGED,
                     [ON_REMOVE] = NAME_REMOVED,
                     [ON_VACATE] = NAME_VACATED,
                     [ON_PARK] = NAME_PARKED},
    [NAME_CHANGED] = {[ON_MOVE] = NAME_CHANGED,
                      [ON_REMOVE] = NAME_REMOVED,
                      [ON_VACATE] = NAME_VACATED,
                      [ON_PARK] = NAME_PARKED,
                      [ON_MATCH] = NAME_STORED},
    [NAME_NEW] =
        {[ON_MOVE] = NAME_NEW, [ON_MOVE_TO_SCRATCH] = NAME_SCRATCH, [ON_MATCH] = NAME_STORED},
    [NAME_SCRATCH] = {[ON_MOVE] = NAME_NEW, [ON_MOVE_TO_SCRATCH] = NAME_SCRATCH},
    [NAME_REMOVED] =
        {[ON_VACATE] = NAME_VACATED, [ON_PARK] = NAME_PARKED, [ON_REFILL] = NAME_CHANGED},
    [NAME_VACATED] = {[ON_PARK] = NAME_PARKED, [ON_REFILL] = NAME_CHANGED},
    [NAME_PARKED] = {[ON_REMOVE] = NAME_REMOVED,
                     [ON_VACATE] = NAME_VACATED,
                     [ON_PARK] = NAME_PARKED,
                     [ON_REFILL] = NAME_CHANGED},
};

static const ContentState content_table[CONTENT_STATES][CONTENT_EVENTS] = {
    [CONTENT_STORED] = {[ON_ADJUST] = CONTENT_CHANGED, [ON_REPLACE] = CONTENT_CHANGED},
    [CONTENT_WRITING] = {[ON_WRITE] = CONTENT_WRITING,
                         [ON_MAPPED_WRITE] = CONTENT_MAPPED,
                         [ON_FAILED_WRITE] = CONTENT_TORN,
                         [ON_FLUSH] = CONTENT_CHANGED,
                         [ON_ADJUST] = CONTENT_WRITING,
                         [ON_REPLACE] = CONTENT_WRITING,
                         [ON_IMPORT] = CONTENT_IMPORTED,
                         [ON_DISCARD] = CONTENT_STORED},
    [CONTENT_MAPPED] = {[ON_WRITE] = CONTENT_MAPPED,
                        [ON_MAPPED_WRITE] = CONTENT_MAPPED,
                        [ON_FAILED_WRITE] = CONTENT_TORN,
                        [ON_FLUSH] = CONTENT_CHANGED,
                        [ON_ADJUST] = CONTENT_MAPPED,
                        [ON_REPLACE] = CONTENT_MAPPED,
                        [ON_IMPORT] = CONTENT_IMPORTED,
                        [ON_DISCARD] = CONTENT_STORED},
    [CONTENT_CHANGED] = {[ON_WRITE] = CONTENT_WRITING,
                         [ON_MAPPED_WRITE] = CONTENT_MAPPED,
                         [ON_FAILED_WRITE] = CONTENT_TORN,
                         [ON_FLUSH] = CONTENT_CHANGED,
                         [ON_ADJUST] = CONTENT_CHANGED,
                         [ON_REPLACE] = CONTENT_CHANGED,
                         [ON_IMPORT] = CONTENT_IMPORTED,
                         [ON_COMMIT] = CONTENT_STORED,
                         [ON_DISCARD] = CONTENT_STORED},
    [CONTENT_TORN] = {[ON_WRITE] = CONTENT_TORN,
                      [ON_MAPPED_WRITE] = CONTENT_TORN,
                      [ON_FAILED_WRITE] = CONTENT_TORN,
                      [ON_FLUSH] = CONTENT_TORN,
                      [ON_ADJUST] = CONTENT_TORN,
                      [ON_REPLACE] = CONTENT_CHANGED,
                      [ON_DISCARD] = CONTENT_STORED},
    [CONTENT_IMPORTED] = {[ON_WRITE] = CONTENT_WRITING,
                          [ON_MAPPED_WRITE] = CONTENT_MAPPED,
                          [ON_FAILED_WRITE] = CONTENT_TORN,
                          [ON_FLUSH] = CONTENT_IMPORTED,
                          [ON_ADJUST] = CONTENT_CHANGED,
                          [ON_REPLACE] = CONTENT_CHANGED,
                          [ON_IMPORT] = CONTENT_IMPORTED,
                          [ON_DISCARD] = CONTENT_STORED},
};

NameState name_after(NameState state, NameEvent event)
{
    assert(name_table[state][event]);
    return name_table[state][event];
}

ContentState content_after(ContentState state, ContentEvent event)
{
    assert(content_table[state][event]);
    return content_table[state][event];
}
