#include "core/remote/libraries.h"

#include "core/base/str.h"

#include <dlfcn.h>
#include <pthread.h>

struct CurlTable curl;
struct ExpatTable expat;

typedef struct {
    const char *name;
    void *slot; /* in a table */
} Symbol;

typedef struct {
    const char *file, *package;
    const Symbol *symbols; /* the last has no name */
    bool is_loaded;
} Library;

#define CURL_SYMBOL(name) {"curl_" #name, &curl.name},
#define EXPAT_SYMBOL(name) {"XML_" #name, &expat.name},

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards each library */

static int find_symbols(const Library *library, Err *err)
{
    void *handle = dlopen(library->file, RTLD_NOW), *found = handle;
    for (const Symbol *symbol = library->symbols; found && symbol->name; symbol++) {
        found = dlsym(handle, symbol->name);
        memcpy(symbol->slot, &found, sizeof found);
    }
    return found ? 0
                 : FAIL(err, ELIBACC, "reading an address needs %s, so install it: %s",
                        library->package, dlerror());
}

static int load(Library *library, Err *err)
{
    pthread_mutex_lock(&lock);
    int rc = library->is_loaded ? 0 : find_symbols(library, err);
    library->is_loaded = rc == 0;
    pthread_mutex_unlock(&lock);
    return rc;
}

int curl_load(Err *err)
{
    static const Symbol symbols[] = {CURL_FUNCTIONS(CURL_SYMBOL){0}};
    static Library library = {"libcurl.so.4", "libcurl 7.85 or later (libcurl4)", symbols, false};
    TRY(load(&library, err));
    return curl.global_init(CURL_GLOBAL_DEFAULT) ? FAIL(err, ELIBACC, "libcurl cannot start") : 0;
}

int expat_load(Err *err)
{
    static const Symbol symbols[] = {EXPAT_FUNCTIONS(EXPAT_SYMBOL){0}};
    static Library library = {"libexpat.so.1", "Expat (libexpat1)", symbols, false};
    return load(&library, err);
}
