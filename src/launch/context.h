/* The launch context: where an operator declares its workspace, streams and launches.
 *
 * Declaring touches no tensor, and fills the lists below. An eager call then runs them in order,
 * which on the host is a right order for any streams, or queues them on a device. A plan copies
 * them out instead. */
#ifndef EW_LAUNCH_CONTEXT_H
#define EW_LAUNCH_CONTEXT_H

#include "base/list.h"
#include "device/backend.h"

typedef enum ew_space {
    EW_SPACE_NONE, /* number 0, the absent argument */
    EW_SPACE_INPUT,
    EW_SPACE_OUTPUT,
    EW_SPACE_GRAPH,
    EW_SPACE_WORKSPACE,
    EW_SPACE_VALUE,
} ew_space;

/* What a reference stands for. Offsets of workspace and values count from the start of all the
 * call's workspace, and of its copies. */
typedef struct ew_referent {
    ew_space space;
    int32_t
        owner; /* a tensor's device index, by which a plan knows it; a workspace's first referent */
    bool part; /* if not, a launch may touch all that the owner has */
    ew_buffer buffer;
    int64_t bytes;
} ew_referent;

/* An ew_launch, with places among the copies for its pointers. Its `after` are tokens. */
typedef struct ew_declared {
    const ew_kernel *kernel;
    int32_t blocks, stream, arg_count, after_count;
    int64_t scratch_bytes, tiling, tiling_bytes, args, after;
} ew_declared;

struct ew_context {
    const ew_call *call;
    const ew_runtime *runtime;
    const ew_allocator *allocator;
    const ew_backend *backend;
    ew_capabilities capabilities;
    ew_status status;
    bool recording; /* tensors have no addresses, and outputs never overlap inputs */

    bool dry_run;        /* nothing will run, so a graph is not put on the device */
    bool readbacks_last; /* no launch relies on checked ids, so one wait serves all their checks */
    bool trusts_ids;     /* they are known to be in range, so nothing is read back */
    struct ew_survey *survey; /* if set, the next check of ids also fills this in */

    EW_LIST(ew_referent) referents;
    EW_LIST(ew_declared) launches;
    ew_numbers keys; /* of streams 1, 2, ..., as places among the copies */
    ew_bytes copies;
    int64_t workspace_bytes, scratch_bytes;

    /* A custom operator's own launches, whose tokens count from `body_begin`, lie between copies of
     * the tensors that are not dense. Its streams fork after the first and join before the last. */
    int64_t body_begin, body_end;
    const ew_ref *inputs[EW_MAX_INPUTS];
    bool custom; /* that operator is declaring now */

    ew_ref outputs[EW_MAX_OUTPUTS]; /* those that have been staged */

    /* Enough for most calls, so that they do not allocate. */
    ew_referent few_referents[48];
    ew_declared few_launches[16];
    _Alignas(max_align_t) char few_copies[6 << 10];
};

/* A context that has begun must be ended, whatever its status. */
void ew_context_begin(ew_context *context, const ew_runtime *runtime, const ew_backend *backend,
                      const ew_call *call);
void ew_context_end(ew_context *context);

/* Remembers the first failure. True if `status` is none. */
bool ew_context_note(ew_context *context, ew_status status);

/* The same for a request that makes no sense: "operator NAME declared ...". */
void ew_context_refuse(ew_context *context, const char *format, ...)
    __attribute__((format(printf, 2, 3), cold));

void ew_context_lacks_solver(ew_context *context);

ew_ref ew_context_bind(ew_context *context, ew_referent referent);

/* A launch with the addresses of this workspace and these copies. It fills `args`. */
ew_bound_launch ew_context_resolve(const ew_context *context, int64_t launch, ew_buffer workspace,
                                   ew_buffer copies, ew_buffer *args);

/* Gets the workspace in one piece, and runs the launches. */
ew_status ew_context_run(const ew_context *context);

static inline bool ew_ref_present(ew_ref ref) { return ref.slot != 0; }

static inline const void *ew_context_copy_at(const ew_context *context, int64_t place) {
    return context->copies.at + place;
}

#endif
