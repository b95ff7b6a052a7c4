#include "device/cache.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/checksum.h"
#include "base/file.h"

/* A file's name is one hash of the key. It starts with the CRC of the key and the contents. */
typedef struct entry {
    char path[PATH_MAX];
    uint32_t key_crc;
    const void *data;
    size_t bytes;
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

static bool write_entry(FILE *file, const void *user) {
    const entry *e = user;
    uint32_t crc = ew_crc32(e->key_crc, e->data, e->bytes);
    return fwrite(&crc, sizeof crc, 1, file) == 1 && fwrite(e->data, 1, e->bytes, file) == e->bytes;
}

void ew_cache_put(const char *const *key, const void *data, size_t bytes) {
    entry e = {.data = data, .bytes = bytes};
    if (!locate(key, &e)) return;
    for (char *slash = e.path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        (void)mkdir(e.path, 0700);
    }
    (void)ew_file_replace(e.path, write_entry, &e);
}
