/* A pass of a message's program, compiled for the interpreter in kernels/fused.c.
 *
 * The interpreter takes a *tile* of edges at a time, and keeps each value that is in use as a dense
 * [tile][width] in scratch. Places and sizes are in `real`s. */
#ifndef EW_CPU_FUSED_H
#define EW_CPU_FUSED_H

#include "backends/cpu/tiling.h"
#include "launch/context.h"

enum {
    EW_FUSED_GROUP = 4,     /* vectors in one turn of an elementwise loop */
    EW_FUSED_TILE_ROWS = 4, /* edges in a product's register tile, and so in the smallest tile */
    EW_FUSED_MOST_EDGES = 256,
};

typedef struct ew_instruction {
    int32_t op, width;
    int64_t out, in[3];
    /* An elementwise loop finds each group of an operand's vectors through a list of addresses. So
     * a gathered row can be read where it lies, and one group can stand for all of a constant. */
    int64_t lists[3], list; /* its operands', and its own or -1 */
    bool in_place;          /* an input of which only the list is made, or a constant's one group */
    int32_t in_widths[2];
    /* An output's running results, with a max's or min's ties after them; or a packed matrix. */
    int64_t state;
    int64_t partial; /* where an output's state is in a hub's or a block's partial result */
    int64_t stride;
    int32_t ties;  /* the argument that gets a max's or min's, or 0 */
    int32_t ahead; /* how many of the next tile's edges are to be prefetched by its end */
    ew_step step;
} ew_instruction;

typedef struct ew_fused_tiling {
    ew_cpu_common common;
    ew_rows rows;
    int32_t tile, args;
    int32_t once, count; /* the first `once` instructions give all edges the same value */
    int64_t sums;        /* the size of a block's sums over all its edges */
    ew_instruction code[];
} ew_fused_tiling;

/* After the problem's own arguments: the hubs' partial results, and the blocks' sums. */
enum { EW_FUSED_PARTIALS, EW_FUSED_SUMS, EW_FUSED_CPU_ARGS };

static inline size_t ew_fused_tiling_bytes(int32_t instructions) {
    return sizeof(ew_fused_tiling) + (size_t)instructions * sizeof(ew_instruction);
}

/* `tiling` is zeros, with room for an instruction for each step. */
void ew_tile_fused(const ew_fused_problem *problem, const ew_capabilities *device,
                   ew_fused_tiling *tiling);

#endif
