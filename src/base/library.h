/* Vendors' libraries, which are found at run time so that nothing of theirs is needed to build. */
#ifndef EW_BASE_LIBRARY_H
#define EW_BASE_LIBRARY_H

#include <pthread.h>

#include "base/status.h"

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
