/* Writing a file that appears whole or not at all. */
#ifndef EW_BASE_FILE_H
#define EW_BASE_FILE_H

#include <stdio.h>

#include "base/status.h"

/* `fill` writes a draft beside the file that `path` leads to. Once that is on disk it takes the
 * file's place and permissions. On failure errno says why. */
bool ew_file_replace(const char *path, bool (*fill)(FILE *file, const void *user),
                     const void *user);

#endif
