/* The launch context: where an operator declares its workspace and launches.
 *
 * Declaring touches no tensor. Arguments are symbolic, and get their addresses when the context
 * runs. The first refused request is remembered and fails the whole call before anything is
 * launched, so code that declares needs no error handling of its own. */
#ifndef EW_OPS_CONTEXT_H
#define EW_OPS_CONTEXT_H

#include "device/backend.h"

typedef enum ew_space {
    EW_SPACE_NONE, /* an absent argument; all zeros */
    EW_SPACE_INPUT,
    EW_SPACE_OUTPUT,
    EW_SPACE_CONSTANT,
    EW_SPACE_WORKSPACE,
    EW_SPACES
} ew_space;

typedef struct ew_ref {
    uint8_t space, slot;
} ew_ref;

typedef struct ew_launch {
    const ew_kernel *kernel;
    int32_t blocks;
    int64_t scratch_bytes; /* private to each running block */
    const void *tiling;    /* plain data, with no address in it */
    size_t tiling_bytes;
    const ew_ref *args;
    int32_t arg_count;
} ew_launch;

enum { EW_MAX_SLOTS = 24, EW_MAX_LAUNCHES = 32, EW_CONTEXT_BYTES = 8 << 10 };

typedef struct ew_context {
    const char *name; /* the operator's, for messages */
    const ew_runtime *runtime;
    const ew_backend *backend;
    ew_capabilities capabilities;
    ew_status status;

    ew_buffer buffers[EW_SPACES][EW_MAX_SLOTS];
    int32_t slots[EW_SPACES];
    int64_t workspace_bytes, scratch_bytes;

    ew_launch launches[EW_MAX_LAUNCHES];
    int32_t launch_count;
    size_t copied_bytes;
    _Alignas(max_align_t) char copies[EW_CONTEXT_BYTES]; /* of tilings and argument lists */
} ew_context;

ew_status ew_context_begin(ew_context *context, const ew_runtime *runtime, const char *name);

/* Gives a buffer that outlives the call the next slot of `space`. */
ew_ref ew_context_bind(ew_context *context, ew_space space, ew_buffer buffer);

/* Uninitialised memory, aligned to a cache line, that lasts until the last launch ends. */
ew_ref ew_context_workspace(ew_context *context, int64_t bytes);

/* Copies the launch, with its tiling and arguments. It runs after those added before it. */
void ew_context_add(ew_context *context, const ew_launch *launch);

/* Gets the workspace in one piece, and runs the launches. */
ew_status ew_context_run(ew_context *context);

static inline bool ew_ref_present(ew_ref ref) { return ref.space != EW_SPACE_NONE; }

#endif
