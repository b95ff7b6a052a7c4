#include "base/library.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

ew_status ew_library_bind(const char *variable, const char *const *files, const ew_symbol *symbols,
                          int count) {
    const char *chosen[] = {getenv(variable), NULL}, *file = NULL;
    if (chosen[0] && *chosen[0]) files = chosen;
    void *library = NULL;
    for (int loaded = 1; loaded >= 0; loaded--)
        for (int f = 0; !library && files[f]; f++)
            library = dlopen(file = files[f], RTLD_LAZY | RTLD_LOCAL | (loaded ? RTLD_NOLOAD : 0));
    if (!library && files == chosen)
        return EW_FAIL(EW_ERROR_UNSUPPORTED, "%s cannot be loaded, though %s names it: %s", file,
                       variable, dlerror());
    if (!library)
        return EW_FAIL(EW_ERROR_UNSUPPORTED,
                       "%s cannot be loaded: install it, or set %s to its path", files[0],
                       variable);
    for (int s = 0; s < count; s++) {
        void *address = dlsym(library, symbols[s].name);
        if (!address && !symbols[s].optional)
            return EW_FAIL(EW_ERROR_UNSUPPORTED, "%s has no %s: it is too old, or another library",
                           file, symbols[s].name);
        memcpy(symbols[s].function, &address, sizeof address);
    }
    return EW_OK;
}

/* pthread_once passes no argument. A mutex would, but a fork can leave one locked. */
static _Thread_local ew_loader *wanted;

static void load_wanted(void) {
    ew_loader *loader = wanted;
    ew_first_error_offer(&loader->outcome, loader->load());
}

ew_status ew_load_once(ew_loader *loader) {
    wanted = loader;
    pthread_once(&loader->once, load_wanted);
    return ew_first_error_raise(&loader->outcome);
}
