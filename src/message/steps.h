/* Reading and checking a message's program. */
#ifndef EW_MESSAGE_STEPS_H
#define EW_MESSAGE_STEPS_H

#include "base/status.h"
#include "edgewise/message.h"

/* What a checked program has. Its last step is not counted. */
typedef struct ew_step_summary {
    int32_t count, inputs, outputs, seeds;
    int32_t widths[EW_MAX_STEPS];
} ew_step_summary;

ew_status ew_steps_check(const ew_step *steps, ew_step_summary *summary);

/* Its enumerator's, in lower case. */
const char *ew_step_name(int32_t op);

/* The width of a step whose operands' widths are known. */
int64_t ew_step_width(const ew_step *step, const int32_t *widths);

/* Copies the steps that are `kept`, and all that they need, with their widths filled in. It marks
 * those too, and returns how many there are. `into` may be `steps`. */
int32_t ew_steps_prune(const ew_step *steps, const ew_step_summary *summary, bool *kept,
                       ew_step *into);

/* Of a checked program, without its last step. */
static inline int64_t ew_steps_bytes(const ew_step *steps) {
    int64_t count = 0;
    while (steps[count].op != EW_STEP_END) count++;
    return count * (int64_t)sizeof *steps;
}

static inline int ew_step_arity(int32_t op) {
    switch (op) {
    case EW_STEP_INPUT:
    case EW_STEP_CONSTANT:
    case EW_STEP_DROPOUT: return 0;
    case EW_STEP_WHERE: return 3;
    default: return op >= EW_STEP_CONCAT || (op >= EW_STEP_ADD && op < EW_STEP_WHERE) ? 2 : 1;
    }
}

static inline bool ew_step_is_output(int32_t op) {
    return op == EW_STEP_OUTPUT || op == EW_STEP_TIES;
}

static inline bool ew_step_is_elementwise(int32_t op) {
    return op >= EW_STEP_DETACH && op <= EW_STEP_WHERE;
}

static inline bool ew_step_is_linear(int32_t op) {
    return op == EW_STEP_LINEAR || op == EW_STEP_LINEAR_TRANSPOSED;
}

/* The operands whose values it reads. A matrix is read where it lies, and ties are not a value. */
static inline int ew_step_reads(int32_t op) {
    return ew_step_is_linear(op) ? 1 : op == EW_STEP_TIES ? 0 : ew_step_arity(op);
}

static inline int64_t ew_step_size(const ew_step *step, int d) { return ew_max(step->sizes[d], 1); }

/* How many places a step's map has. */
static inline int64_t ew_map_places(const ew_step *step) {
    int64_t places = 1;
    for (int d = 0; d < EW_STEP_RANK; d++) places = ew_size_product(places, ew_step_size(step, d));
    return places;
}

/* The dimensions of a map that move its column, from the largest stride down. Returns how many. */
int ew_map_dimensions(const ew_step *step, int order[EW_STEP_RANK]);

#endif
