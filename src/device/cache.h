/* Small things that are slow to work out, kept on disk between processes: compiled kernels, and the
 * readbacks of checks. An entry appears whole or not at all, and a damaged one counts as absent. */
#ifndef EW_DEVICE_CACHE_H
#define EW_DEVICE_CACHE_H

#include "base/status.h"

/* The key is a list of texts that ends with NULL. The result is for free(), or NULL. */
void *ew_cache_get(const char *const *key, size_t *bytes);

/* Where the folder cannot be written, nothing is kept. */
void ew_cache_put(const char *const *key, const void *data, size_t bytes);

#endif
