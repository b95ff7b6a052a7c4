/* The cpu back end's way of sharing out rows. */
#include "backends/cpu/walk.h"
#include "harness.h"

/* For any number of blocks: every row once, in order, in the same pieces, each with its own
 * partial, and no block far above its share. */
static void walk_covers(const int32_t *offsets, const ew_rows *rows, int32_t blocks) {
    char *taken = calloc((size_t)ew_partial_count(rows) + 1, 1);
    CHECK(taken);
    int64_t row = 0, position = 0, share = (rows->edges + EW_ROW_COST * rows->rows) / blocks;
    for (int32_t b = 0; b < blocks; b++) {
        ew_walk walk = ew_walk_of(offsets, rows, (ew_block){b, blocks, 0});
        int64_t first = position;
        for (ew_piece piece; ew_walk_next(&walk, &piece);) {
            CHECK(piece.row == row && piece.begin == position &&
                  (position - offsets[row]) % EW_PIECE == 0);
            CHECK(piece.end == ew_min(position + EW_PIECE, offsets[row + 1]));
            CHECK((piece.partial >= 0) == (ew_degree(offsets, row) > EW_PIECE));
            CHECK(piece.partial < 0 ||
                  (piece.partial < ew_partial_count(rows) && !taken[piece.partial]++));
            position = piece.end;
            row += position == offsets[row + 1];
        }
        CHECK(position - first <= share + EW_PIECE + 1);
    }
    CHECK(row == rows->rows && position == rows->edges);
    free(taken);
}

static void walks(void) {
    static const int32_t degrees[] = {0, 0, 1, 5, 300, 1023, 1024, 1025, 2048, 2049, 7000};
    int32_t offsets[41] = {0};
    for (uint64_t seed = 0; seed < 2000; seed++) {
        CONTEXT("walk %" PRIu64, seed);
        seed_random(seed);
        ew_rows rows = {.rows = random_below(EW_COUNT_OF(offsets))};
        for (int64_t r = 0; r < rows.rows; r++) {
            int32_t degree = degrees[random_below(EW_COUNT_OF(degrees))];
            offsets[r + 1] = offsets[r] + degree;
            rows.max_degree = ew_max(rows.max_degree, degree);
        }
        rows.edges = offsets[rows.rows];
        walk_covers(offsets, &rows, 1 + (int32_t)random_below(200));
    }
}

int main(void) {

    walks();
    return 0;
}
