/* The tiling functions: from a problem and a chip to a tiling and a count of blocks. They are pure,
 * and never see a graph's arrays, so nothing of a graph has to be on the host. */
#ifndef EW_ASCEND_TILING_H
#define EW_ASCEND_TILING_H

#include "backends/ascend/kernels/abi.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ew_ascend_chip {
    int32_t cores;        /* at most EW_ASCEND_MEASURES */
    int32_t buffer_bytes; /* a core's whole unified buffer: at least EW_ASCEND_LEAST_BUFFER */
} ew_ascend_chip;

enum {
    EW_ASCEND_LEAST_BUFFER = 32 << 10,
    EW_ASCEND_RESERVED_BUFFER = 8 << 10, /* the vendor's Select works there */
};

typedef enum ew_ascend_family {
    EW_ASCEND_SPMM,
    EW_ASCEND_SDDMM,
    EW_ASCEND_DOT,
    EW_ASCEND_SOFTMAX
} ew_ascend_family;

/* Each returns the blocks to launch, from 1 to the chip's cores. */

/* Completes a tiling whose arrays, shape, rows and edges are set. The cuts depend on neither the
 * graph nor the cores nor the strides, and so the bits of a result do not either. */
int32_t ew_ascend_tile_rows(ew_ascend_chip chip, ew_ascend_family family, ew_ascend_rows_tiling *t);

/* Hub partials that the walk may use; 0 if no row can be a hub. */
int64_t ew_ascend_partials(const ew_ascend_walk *walk, int64_t max_degree);

/* These complete a tiling whose sizes are set. */
int32_t ew_ascend_tile_activation(ew_ascend_chip chip, ew_ascend_activation_tiling *t);
int32_t ew_ascend_tile_ids(ew_ascend_chip chip, ew_ascend_ids_tiling *t);
int32_t ew_ascend_tile_group(ew_ascend_chip chip, ew_ascend_group_tiling *t);

/* For a copy with at least one element. Strides are in bytes. */
int32_t ew_ascend_tile_copy(ew_ascend_chip chip, int32_t rank, int32_t element_bytes,
                            const int64_t *shape, const int64_t *from_strides,
                            const int64_t *to_strides, ew_ascend_copy_tiling *t);

#ifdef __cplusplus
}
#endif
#endif
