/* Shared libraries. Vendors' are found at run time, so that nothing of theirs is needed to build.
 */
#ifndef EW_BASE_LIBRARY_H
#define EW_BASE_LIBRARY_H

#include <pthread.h>

#include "base/status.h"

/* These give NULL for a library that cannot be had. The first takes only one that is loaded. */
void *ew_library_loaded(const char *file);
void *ew_library_open(const char *file);

/* A user's library of operators, which may call this copy of edgewise without linking it. */
ew_status ew_library_open_plugin(const char *path, void **library);

/* Sets the function pointer at `function`, to NULL if there is no library or no such symbol. */
bool ew_library_find(void *library, const char *name, void *function);

typedef struct ew_symbol {
    const char *name;
    void *function; /* the address of a function pointer */
    bool optional;
} ew_symbol;

/* Opens the library that the environment variable names, if that is set. Otherwise it is the first
 * of `files` (which ends with NULL) that the process already has, or failing that, that can be
 * found. */
ew_status ew_library_bind(const char *variable, const char *const *files, const ew_symbol *symbols,
                          int count);

/* Make it static, and fill the first two fields. */
typedef struct ew_loader {
    ew_status (*load)(void);
    pthread_once_t once;
    ew_first_error outcome;
} ew_loader;

/* The first call runs `load`. Every call, from any thread, gives its status and its message. */
ew_status ew_load_once(ew_loader *loader);

#endif
