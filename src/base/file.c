#include "base/file.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool ew_file_replace(const char *path, bool (*fill)(FILE *file, const void *user),
                     const void *user) {
    static atomic_uint drafts;
    char resolved[PATH_MAX], draft[PATH_MAX + 48];
    const char *target = realpath(path, resolved) ? resolved : path, *slash = strrchr(target, '/');
    int folder = slash ? (int)(slash + 1 - target) : 0;
    FILE *file = NULL;
    do {
        /* Named as python/edgewise/_storage.py names its drafts, which clears away stale ones. */
        (void)snprintf(draft, sizeof draft, "%.*s.%s.partial-%ld-%u", folder, target,
                       target + folder, (long)getpid(), drafts++);
        file = fopen(draft, "wbxe");
    } while (!file && errno == EEXIST);
    if (!file) return false;
    struct stat old;
    if (stat(target, &old) == 0) (void)fchmod(fileno(file), old.st_mode & 0777);
    bool written =
        fill(file, user) && fflush(file) == 0 && !ferror(file) && fsync(fileno(file)) == 0;
    if ((fclose(file) == 0) & written && rename(draft, target) == 0) return true;
    int reason = errno;
    unlink(draft);
    errno = reason;
    return false;
}
