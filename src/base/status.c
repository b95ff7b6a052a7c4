#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "edgewise/operator.h"

static _Thread_local char message[EW_MESSAGE_BYTES];
static _Thread_local uint32_t error_count;

/* Through a copy, for an argument may be the old message. */
static void write_message(const char *format, va_list arguments, const char *rest) {
    char text[sizeof message];
    int length = vsnprintf(text, sizeof text, format, arguments);
    if (rest && length >= 0 && (size_t)length + 3 < sizeof text)
        (void)snprintf(text + length, sizeof text - (size_t)length, ": %.*s",
                       (int)sizeof text - length - 3, rest);
    memcpy(message, text, sizeof text);
    error_count++;
}

void ew_set_error(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_message(format, arguments, NULL);
    va_end(arguments);
}

void ew_prefix_error(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_message(format, arguments, message);
    va_end(arguments);
}

ew_status ew_fail(ew_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_message(format ? format : "", arguments, NULL);
    va_end(arguments);
    return status;
}

uint32_t ew_error_count(void) { return error_count; }

ew_status ew_blame(ew_status status, uint32_t errors, const char *kind, const char *name) {
    if (status == EW_OK) return EW_OK;
    if (errors == error_count) ew_set_error("failed with status %d", (int)status);
    ew_prefix_error("%s %s", kind, name);
    return status;
}

void ew_first_error_offer(ew_first_error *error, ew_status status) {
    int none = EW_OK;
    if (status != EW_OK && atomic_compare_exchange_strong(&error->status, &none, (int)status))
        memcpy(error->message, message, sizeof message);
}

ew_status ew_first_error_raise(ew_first_error *error) {
    ew_status status = (ew_status)error->status;
    return status == EW_OK ? EW_OK : EW_FAIL(status, "%s", error->message);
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
