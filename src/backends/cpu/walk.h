/* Sharing rows among blocks by their edges, with no stored schedule.
 *
 * A row of up to EW_PIECE edges is done whole (full load). A longer one, a hub, is cut into pieces
 * of EW_PIECE counted from its own start (row split). Each piece leaves a partial result, a
 * *partial*, in the workspace, and a later launch merges a hub's partials pairwise. None of this
 * depends on where the row is or on the number of blocks, which is what makes results repeatable.
 */
#ifndef EW_CPU_WALK_H
#define EW_CPU_WALK_H

#include "backends/host/host.h"

enum {
    /* A piece's logits fit the level 1 cache, and its partial is small beside what it reads. */
    EW_PIECE = 1024,
    /* Sums start afresh this often within a piece, which bounds their rounding error. */
    EW_SUM_CHUNK = 128,
    /* A row's own cost, mostly that of writing its result, in edges. */
    EW_ROW_COST = 3,
};

typedef struct ew_piece {
    int64_t row, begin, end; /* positions */
    int64_t partial;         /* -1 for a whole row */
} ew_piece;

typedef struct ew_point {
    int64_t row, position;
} ew_point;

typedef struct ew_walk {
    const int32_t *offsets;
    ew_point at, end;
} ew_walk;

static inline bool ew_has_hubs(const ew_rows *rows) { return rows->max_degree > EW_PIECE; }

/* Pieces of one hub start EW_PIECE apart, and so do the first pieces of different hubs. So each
 * stretch of EW_PIECE positions holds the start of at most one first piece and one other. */
static inline int64_t ew_partial_count(const ew_rows *rows) {
    return ew_has_hubs(rows) ? 2 * ew_ceil_div(rows->edges, EW_PIECE) : 0;
}
static inline int64_t ew_partial_of(int64_t row_begin, int64_t piece) {
    return 2 * (row_begin / EW_PIECE + piece) + (piece == 0);
}

static inline int64_t ew_degree(const int32_t *offsets, int64_t row) {
    return offsets[row + 1] - offsets[row];
}

ew_walk ew_walk_of(const int32_t *offsets, const ew_rows *rows, ew_block block);

/* The block's next whole row or piece of a hub. */
static inline bool ew_walk_next(ew_walk *walk, ew_piece *piece) {
    ew_point at = walk->at;
    if (at.row >= walk->end.row && at.position >= walk->end.position) return false;
    int64_t row_begin = walk->offsets[at.row], row_end = walk->offsets[at.row + 1];
    *piece = (ew_piece){at.row, at.position, row_end, -1};
    if (row_end - row_begin > EW_PIECE) {
        piece->end = ew_min(row_end, at.position + EW_PIECE);
        piece->partial = ew_partial_of(row_begin, (at.position - row_begin) / EW_PIECE);
    }
    walk->at = (ew_point){at.row + (piece->end == row_end), piece->end};
    return true;
}

/* The next piece of a hub, passing over whole rows. */
bool ew_walk_next_split(ew_walk *walk, ew_piece *piece);

/* Merges the partials of the next hub that starts in this block into its first, `hub->partial`.
 * `merge` joins a later partial into an earlier one. */
bool ew_walk_merge_next(ew_walk *walk, void (*merge)(const void *job, int64_t into, int64_t from),
                        const void *job, ew_piece *hub);

#endif
