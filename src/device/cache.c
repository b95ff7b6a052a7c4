#include "device/cache.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checksum.h"

/* A file's name is one hash of the key. It starts with the CRC of the key and the contents. */
typedef struct entry {
    char path[PATH_MAX];
    uint32_t key_crc;
} entry;

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool locate(const char *const *key, entry *e) {
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (e->key_crc = 0; *key; key++) {
        size_t bytes = strlen(*key) + 1;
        e->key_crc = ew_crc32(e->key_crc, *key, bytes);
        for (size_t i = 0; i < bytes; i++)
            hash = (hash ^ (unsigned char)(*key)[i]) * UINT64_C(0x100000001b3);
    }
    const char *root = variable("EDGEWISE_CACHE"), *below = "";
    if (!root) root = variable("XDG_CACHE_HOME"), below = "/edgewise/kernels";
    if (!root) root = variable("HOME"), below = "/.cache/edgewise/kernels";
    return root &&
           snprintf(e->path, sizeof e->path, "%s%s/%016" PRIx64, root, below, hash) < PATH_MAX - 16;
}

void *ew_cache_get(const char *const *key, size_t *bytes) {
    entry e;
    FILE *file = locate(key, &e) ? fopen(e.path, "rbe") : NULL;
    if (!file) return NULL;
    struct stat about;
    uint32_t crc = 0;
    char *data = NULL;
    if (fstat(fileno(file), &about) == 0 && fread(&crc, sizeof crc, 1, file) == 1 &&
        about.st_size > 4) {
        *bytes = (size_t)about.st_size - sizeof crc;
        data = malloc(*bytes);
    }
    bool whole =
        data && fread(data, 1, *bytes, file) == *bytes && ew_crc32(e.key_crc, data, *bytes) == crc;
    (void)fclose(file);
    if (whole) return data;
    free(data);
    return NULL;
}

void ew_cache_put(const char *const *key, const void *data, size_t bytes) {
    entry e;
    if (!locate(key, &e)) return;
    char draft[PATH_MAX + 8];
    (void)snprintf(draft, sizeof draft, "%s.XXXXXX", e.path);
    for (char *slash = draft; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        (void)mkdir(draft, 0700);
    }
    int descriptor = mkstemp(draft);
    if (descriptor < 0) return;
    uint32_t crc = ew_crc32(e.key_crc, data, bytes);
    bool written = write(descriptor, &crc, sizeof crc) == sizeof crc &&
                   write(descriptor, data, bytes) == (ssize_t)bytes;
    if (close(descriptor) != 0 || !written || rename(draft, e.path) != 0) unlink(draft);
}
