// The tiling functions and the kernels' own walk, with no kernel running: every row, edge and
// element is covered once, and every budget is kept, for graphs of up to 100 million nodes.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#define __aicore__
#include "backends/ascend/kernels/walk.hpp"
#include "backends/ascend/tiling.h"

namespace {

int trial;
#define CHECK(condition)                                                                           \
    ((condition)                                                                                   \
         ? void()                                                                                  \
         : (std::printf("trial %d, line %d: %s\n", trial, __LINE__, #condition), std::exit(1)))

std::mt19937_64 dice;
int64_t Below(int64_t bound) { return dice() % bound; }
// From 1 to `most`, with small numbers as likely as large ones.
int64_t AnyScale(int64_t most) {
    return 1 + Below(std::max<int64_t>(1, most >> Below(64 - __builtin_clzll(most))));
}

ew_ascend_chip AnyChip() {
    if (Below(2)) return {Below(2) ? 48 : 40, 192 << 10};
    return {int32_t(AnyScale(EW_ASCEND_MEASURES)),
            int32_t(EW_ASCEND_LEAST_BUFFER + Below(160 << 10))};
}

int64_t Budget(ew_ascend_chip chip) { return chip.buffer_bytes - (8 << 10); }
int64_t Blocks(int64_t bytes) { return ew::RoundUp(bytes, 32); }
void CheckBlocks(ew_ascend_chip chip, int32_t blocks) {
    CHECK(blocks >= 1 && blocks <= chip.cores);
}

// Offsets by formula: a short pattern of degrees, repeated, and a few rows with many more.
struct Offsets {
    static constexpr int kPeriod = 64, kHubs = 3;
    int64_t pattern[kPeriod + 1] = {0}, hub_row[kHubs], hub_edges[kHubs];

    int64_t operator[](int64_t row) const {
        int64_t offset = (row >> 6) * pattern[kPeriod] + pattern[row & 63];
        for (int h = 0; h < kHubs; h++) offset += row > hub_row[h] ? hub_edges[h] : 0;
        return offset;
    }
};

Offsets AnyGraph(int64_t rows, int64_t most_edges, const ew_ascend_walk &cuts) {
    Offsets offsets;
    const int64_t edge_cases[] = {
        0, 1, cuts.depth, cuts.depth + 1, cuts.piece, cuts.piece + 1, 2 * cuts.piece};
    int64_t most = most_edges / 2 / std::max<int64_t>(rows, 1),
            scale = AnyScale(std::min<int64_t>(most, 3000));
    for (int r = 0; r < Offsets::kPeriod; r++) {
        int64_t degree = Below(4) ? Below(scale + 1) : std::min(most, edge_cases[Below(7)]);
        offsets.pattern[r + 1] = offsets.pattern[r] + degree;
    }
    const int64_t places[] = {0, Below(rows + 1), rows - 1};
    for (int h = 0; h < Offsets::kHubs; h++) {
        offsets.hub_row[h] = places[h];
        offsets.hub_edges[h] = rows && Below(2) ? AnyScale(most_edges / 2 / Offsets::kHubs) : 0;
    }
    return offsets;
}

// The blocks' batches, in order, must follow each other with no gap but for what `visit` leaves
// out.
void CheckWalk(const Offsets &offsets, const ew_ascend_walk &cuts, int32_t blocks,
               ew::Visit visit) {
    int64_t row = 0, position = 0, next_partial = 0,
            partials = ew_ascend_partials(&cuts, cuts.edges);
    auto is_hub = [&](int64_t r) { return offsets[r + 1] - offsets[r] > cuts.piece; };
    auto pass_over = [&] {
        while (visit != ew::Visit::kAll && row < cuts.rows &&
               is_hub(row) == (visit == ew::Visit::kWhole))
            position = offsets[++row];
    };
    for (int32_t block = 0; block < blocks; block++) {
        ew::Walk<Offsets> walk(offsets, cuts, visit, block, blocks);
        int64_t cost = 0;
        for (ew::Batch batch; walk.Next(batch);) {
            pass_over();
            CHECK(batch.row == row && batch.rows >= 1 && batch.rows <= cuts.depth &&
                  batch.count <= cuts.depth);
            int64_t begin = offsets[row], end = offsets[row + batch.rows], into = position - begin;
            if (visit == ew::Visit::kPartials) {
                CHECK(batch.hub == 2 * (begin / cuts.piece) && batch.partial == batch.hub);
                CHECK(batch.begin == batch.hub + into / cuts.piece && batch.opens == (into == 0));
                CHECK(position + int64_t(batch.count - 1) * cuts.piece < end);
                position = std::min(end, position + int64_t(batch.count) * cuts.piece);
                CHECK(batch.closes == (position == end));
            } else {
                // A row's cuts count from its own start.
                CHECK(batch.begin == position && into % cuts.depth == 0);
                CHECK(batch.opens == (into % cuts.piece == 0));
                position += batch.count;
                CHECK(position == end ||
                      (batch.rows == 1 && batch.count == cuts.depth && position < end));
                CHECK(batch.closes == (position == end || (position - begin) % cuts.piece == 0));
            }
            if (visit == ew::Visit::kPieces) {
                CHECK(batch.hub == 2 * (begin / cuts.piece) &&
                      batch.partial == batch.hub + into / cuts.piece);
                CHECK(batch.partial >= next_partial && batch.partial < partials);
                next_partial = batch.partial + batch.closes;
            }
            int64_t longest = batch.rows == 1 ? batch.count : 0;
            for (int32_t r = 0; batch.rows > 1 && r < batch.rows; r++)
                longest = std::max(longest, offsets[row + r + 1] - offsets[row + r]);
            CHECK(batch.longest == longest);
            cost += batch.count + (position == end ? 2 * batch.rows : 0);
            if (position == end) row += batch.rows;
        }
        // No core has more than its share of edges and rows, give or take a piece. Partials are
        // few.
        CHECK(visit == ew::Visit::kPartials ||
              cost <= (cuts.edges + 2 * cuts.rows) / blocks + cuts.piece + 4);
    }
    pass_over();
    CHECK(row == cuts.rows && position == cuts.edges);
}

ew_ascend_rows_tiling AnyMessage(ew_ascend_family family) {
    ew_ascend_rows_tiling t = {};
    std::fill_n(t.panels.shape, EW_ASCEND_DIMS, 1);
    t.panels.shape[ew::kTermDim] = AnyScale(700);
    if (family != EW_ASCEND_SOFTMAX) {
        t.panels.shape[ew::kRunDim] = AnyScale(40);
        for (int d = 0; d < ew::kRunDim; d++) t.panels.shape[d] = Below(5) ? 1 : 2;
    }
    (Below(2) ? t.operands[Below(EW_ASCEND_OPERANDS)] : t.targets[0]).dtype =
        Below(2) ? EW_FLOAT32 : EW_FLOAT16;
    return t;
}

void CheckPanels(ew_ascend_chip chip, ew_ascend_family family, const ew_ascend_rows_tiling &t) {
    const ew_ascend_panels &p = t.panels;
    CHECK(EW_ASCEND_ROW_TILES * 4 * t.tile + Blocks(t.tile / 8) +
              EW_ASCEND_SINGLE_ROWS * 4 * EW_ASCEND_MAX_PITCH <=
          Budget(chip));
    CHECK(t.tile % 64 == 0 && t.tile / 64 <= 255);
    CHECK(t.walk.depth >= 1 && t.walk.depth <= EW_ASCEND_MAX_DEPTH && t.walk.piece >= 1 &&
          t.walk.piece % t.walk.depth == 0);
    CHECK(family == EW_ASCEND_SPMM || t.walk.piece == t.walk.depth);
    CHECK(t.walk.depth * std::max(p.pitch, 8) <= t.tile && p.out_pitch <= p.pitch &&
          p.pitch <= EW_ASCEND_MAX_PITCH);
    CHECK(p.terms <= p.run_pitch && p.runs * p.run_pitch <= p.pitch);
    if (family == EW_ASCEND_DOT)
        CHECK(p.terms <= 64 && p.run_pitch % 8 == 0 && p.runs <= p.out_pitch);
    if (family == EW_ASCEND_SOFTMAX) CHECK((p.pitch == 1) == (p.shape[ew::kTermDim] == 1)); // AR
    int32_t size = ew::SizeOf(t.targets[0].dtype);
    for (const ew_ascend_array &array : t.operands) size = std::min(size, ew::SizeOf(array.dtype));
    for (int32_t pitch : {p.pitch, p.out_pitch})
        CHECK(pitch * size % 32 == 0 || (pitch == 1 && family != EW_ASCEND_SPMM));

    ew_ascend_array dense = {};
    int32_t width = 1;
    for (int d = ew::kTermDim; d >= 0; width *= p.shape[d--]) dense.steps[d] = width;
    int64_t covered = 0;
    for (int64_t i = 0; i < ew::PanelCount(p); i++) {
        ew::Panel panel = ew::PanelAt(p, i);
        CHECK(panel.runs >= 1 && panel.runs <= p.runs && panel.terms >= 1 &&
              panel.terms <= p.terms);
        CHECK(ew::Start(p, panel, dense) == covered &&
              ew::Extent(panel.runs, panel.terms, dense) == panel.runs * panel.terms);
        covered += panel.runs * panel.terms;
    }
    CHECK(covered == width);
}

void CheckRows(ew_ascend_chip chip, ew_ascend_family family, ew_ascend_rows_tiling t, int64_t rows,
               int64_t most_edges) {
    ew_ascend_rows_tiling alone = t;
    ew_ascend_tile_rows({1, chip.buffer_bytes}, family, &alone);
    Offsets offsets = AnyGraph(rows, most_edges, alone.walk);
    t.walk = {rows, offsets[rows]};
    int32_t blocks = ew_ascend_tile_rows(chip, family, &t);
    CheckBlocks(chip, blocks);
    CHECK(blocks == chip.cores || int64_t(blocks) * t.walk.depth >= t.walk.edges);
    // Neither the graph nor the cores change the cuts, or the buffer's use.
    CHECK(t.tile == alone.tile && t.walk.depth == alone.walk.depth &&
          t.walk.piece == alone.walk.piece);
    CheckPanels(chip, family, t);
    if (family == EW_ASCEND_SDDMM || family == EW_ASCEND_DOT)
        return CheckWalk(offsets, t.walk, blocks, ew::Visit::kAll);
    for (ew::Visit visit : {ew::Visit::kWhole, ew::Visit::kPieces, ew::Visit::kPartials})
        CheckWalk(offsets, t.walk, blocks, visit);
}

void CheckCopy(ew_ascend_chip chip) {
    int32_t rank = 1 + Below(EW_MAX_RANK), size = 2 << Below(3);
    int64_t shape[EW_MAX_RANK], from[EW_MAX_RANK], to[EW_MAX_RANK], bytes = size;
    for (int d = rank - 1; d >= 0; bytes *= shape[d--]) {
        shape[d] = AnyScale(d == 0 ? 100000000 : d == rank - 1 ? 20000 : 3);
        from[d] = Below(4) ? bytes : Below(1000) - 500;
        to[d] = bytes;
    }
    ew_ascend_copy_tiling t;
    CheckBlocks(chip, ew_ascend_tile_copy(chip, rank, size, shape, from, to, &t));
    CHECK(t.units >= 1 && t.units <= 4095 && t.part >= 1 &&
          2 * t.units * Blocks(t.part) <= Budget(chip));
    int64_t lines = 1, last = t.shape[EW_MAX_RANK - 1];
    for (int d = 0; d < EW_MAX_RANK - 1; d++) lines *= t.shape[d];
    CHECK(lines * last * t.unit == bytes);
    CHECK(t.moves == lines * ew::CeilDiv(last, t.units) * ew::CeilDiv(t.unit, t.part));
}

void CheckLists(ew_ascend_chip chip, int64_t count) {
    ew_ascend_activation_tiling activation = {count};
    CheckBlocks(chip, ew_ascend_tile_activation(chip, &activation));
    CHECK(activation.tile > 0 && activation.tile % 64 == 0);
    CHECK(EW_ASCEND_ACTIVATION_TILES * 4 * activation.tile + Blocks(activation.tile / 8) <=
          Budget(chip));

    ew_ascend_ids_tiling ids = {count};
    int32_t blocks = ew_ascend_tile_ids(chip, &ids);
    CheckBlocks(chip, blocks);
    CHECK(blocks <= EW_ASCEND_MOST_FINDINGS && ids.tile > 0 && ids.tile <= 4095);
    CHECK(2 * (32 * ids.tile + Blocks(4 * ids.tile)) <= Budget(chip));

    ew_ascend_group_tiling group = {count, AnyScale(100000000)};
    CheckBlocks(chip, ew_ascend_tile_group(chip, &group));
    CHECK(group.burst > 0 && group.burst % 8 == 0 &&
          (2 * group.burst + 4) * 4 * EW_ASCEND_BUCKETS <= Budget(chip));
}

} // namespace

int main() {
    for (; trial < 3000; trial++) {
        dice.seed(trial);
        ew_ascend_chip chip = AnyChip();
        auto family = ew_ascend_family(trial % 4);
        CheckRows(chip, family, AnyMessage(family), AnyScale(100000) - 1, 1000000);
        CheckCopy(chip);
        CheckLists(chip, AnyScale(INT32_MAX) - 1);
    }
    // At full size, with up to as many edges as a graph may have.
    for (ew_ascend_family family : {EW_ASCEND_SPMM, EW_ASCEND_SDDMM}) {
        dice.seed(++trial);
        ew_ascend_rows_tiling t = {};
        std::fill_n(t.panels.shape, EW_ASCEND_DIMS, 1);
        t.panels.shape[ew::kTermDim] = 8;
        CheckRows({family == EW_ASCEND_SPMM ? 48 : 40, 192 << 10}, family, t, 100000000, INT32_MAX);
    }
    return 0;
}
