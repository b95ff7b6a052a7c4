#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local char message[512];

void ew_set_error(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
}

const char *ew_last_error(void) { return message; }

const char *ew_version(void) { return EW_VERSION; }

ew_status ew_check_count(const char *name, int64_t count) {
    if (count < 0)
        return EW_FAIL(EW_ERROR_ARGUMENT, "%s must not be negative, got %" PRId64, name, count);
    if (count > EW_MAX_COUNT)
        return EW_FAIL(EW_ERROR_LIMIT, "%s must be at most %d, got %" PRId64, name, EW_MAX_COUNT,
                       count);
    return EW_OK;
}
