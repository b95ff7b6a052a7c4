/* The launch context, and the cpu back end's way of sharing out rows. */
#include "backends/cpu/walk.h"
#include "harness.h"

static ew_status append(const void *tiling, void *const *args, ew_block block, void *scratch) {
    (void)block, (void)scratch;
    CHECK((uintptr_t)args[1] % EW_CACHE_LINE == 0 && !args[2]);
    *(int *)args[0] = *(int *)args[0] * 10 + *(const int *)tiling;
    return EW_OK;
}

static const ew_kernel kernel = {"append", append};

/* Two good launches, which write 12, and then `last` if there is one. */
static ew_status run_with(const ew_launch *last, int *log) {
    ew_context context;
    CHECK_OK(ew_context_begin(&context, NULL, "sample"));
    ew_ref args[] = {ew_context_bind(&context, EW_SPACE_OUTPUT, (ew_buffer){log, 0}),
                     ew_context_workspace(&context, 1 << 20),
                     {0}};
    for (int digit = 1; digit <= 2; digit++)
        ew_context_add(&context, &(ew_launch){&kernel, 1, EW_TILING(digit), EW_ARGS(args)});
    if (last) ew_context_add(&context, last);
    CHECK(*log == 0);
    return ew_context_run(&context);
}

static void launches(void) {
    int log = 0;
    const ew_ref foreign[] = {{EW_SPACE_INPUT, 0}};
    const ew_launch bad[] = {{NULL, 1}, {&kernel, 0}, {&kernel, 1, EW_ARGS(foreign)}};
    const char *const why[] = {"no kernel", "no blocks", "not its own"};
    for (int i = 0; i < EW_COUNT_OF(bad); i++) {
        CHECK(run_with(&bad[i], &log) == EW_ERROR_ARGUMENT && log == 0);
        CHECK(strstr(ew_last_error(), "operator sample") && strstr(ew_last_error(), why[i]));
    }
    CHECK_OK(run_with(NULL, &log));
    CHECK(log == 12);
}

/* For any number of blocks: every row once, in order, in the same pieces, each with its own slot,
 * and no block far above its share. */
static void walk_covers(const int32_t *offsets, const ew_rows *rows, int32_t blocks) {
    char *taken = calloc((size_t)ew_slot_count(rows) + 1, 1);
    CHECK(taken);
    int64_t row = 0, position = 0, share = (rows->edges + EW_ROW_COST * rows->rows) / blocks;
    for (int32_t b = 0; b < blocks; b++) {
        ew_walk walk = ew_walk_of(offsets, rows, (ew_block){b, blocks, 0});
        int64_t first = position;
        for (ew_piece piece; ew_walk_next(&walk, &piece);) {
            CHECK(piece.row == row && piece.begin == position &&
                  (position - offsets[row]) % EW_PIECE == 0);
            CHECK(piece.end == ew_min(position + EW_PIECE, offsets[row + 1]));
            CHECK((piece.slot >= 0) == (ew_degree(offsets, row) > EW_PIECE));
            CHECK(piece.slot < 0 || (piece.slot < ew_slot_count(rows) && !taken[piece.slot]++));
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
    launches();
    walks();
    return 0;
}
