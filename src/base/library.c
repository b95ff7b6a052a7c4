#include "base/library.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

void *ew_library_loaded(const char *file) { return dlopen(file, RTLD_LAZY | RTLD_NOLOAD); }
void *ew_library_open(const char *file) { return dlopen(file, RTLD_LAZY | RTLD_LOCAL); }

ew_status ew_library_open_plugin(const char *path, void **library) {
    /* Python loads its extensions with their symbols kept local, where a plugin cannot find them.
     */
    static const char anchor;
    Dl_info self;
    if (dladdr(&anchor, &self)) (void)dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
    if (*path && (*library = dlopen(path, RTLD_NOW | RTLD_LOCAL))) return EW_OK;
    return EW_FAIL(EW_ERROR_FILE, "cannot load operators: %s",
                   *path ? dlerror() : "the path is empty");
}

bool ew_library_find(void *library, const char *name, void *function) {
    void *address = library ? dlsym(library, name) : NULL;
    memcpy(function, &address, sizeof address);
    return address != NULL;
}

ew_status ew_library_bind(const char *variable, const char *const *files, const ew_symbol *symbols,
                          int count) {
    const char *chosen[] = {getenv(variable), NULL}, *file = NULL;
    if (chosen[0] && *chosen[0]) files = chosen;
    void *library = NULL;
    for (int loaded = 1; loaded >= 0; loaded--)
        for (int f = 0; !library && files[f]; f++)
            library = (loaded ? ew_library_loaded : ew_library_open)(file = files[f]);
    if (!library && files == chosen)
        return EW_FAIL(EW_ERROR_UNSUPPORTED, "%s cannot be loaded, though %s names it: %s", file,
                       variable, dlerror());
    if (!library)
        return EW_FAIL(EW_ERROR_UNSUPPORTED,
                       "%s cannot be loaded: install it, or set %s to its path", files[0],
                       variable);
    for (int s = 0; s < count; s++)
        if (!ew_library_find(library, symbols[s].name, symbols[s].function) && !symbols[s].optional)
            return EW_FAIL(EW_ERROR_UNSUPPORTED, "%s has no %s: it is too old, or another library",
                           file, symbols[s].name);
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
