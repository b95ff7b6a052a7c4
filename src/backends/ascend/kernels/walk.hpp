// Which edges and which elements a core takes, and in what batches. Scalar code, with no stored
// schedule: each core finds its own share in the offsets.
#pragma once

#include "backends/ascend/kernels/scalar.hpp"

namespace ew {

// What one tile holds: several short rows, or a stretch of one long row.
struct Batch {
    int64_t row, begin;   // its first row, and its first position or partial
    int32_t rows, count;  // of rows, and of edges or partials
    int32_t longest;      // the most that one row has of those
    bool opens, closes;   // whether it begins, and ends, its rows or its piece of a hub
    int64_t hub, partial; // of a hub: its first partial, and this piece's
};

enum class Visit {
    kAll,      // every edge
    kWhole,    // the rows that are not hubs
    kPieces,   // the pieces of hubs
    kPartials, // the partials of the hubs whose first piece is this core's
};

// `offsets[r]` is where row r begins, up to r = rows.
template <typename Offsets> class Walk {
  public:
    __aicore__ inline Walk(const Offsets &offsets, const ew_ascend_walk &cuts, Visit visit,
                           int64_t block, int64_t blocks)
        : offsets_(offsets), cuts_(cuts), visit_(visit) {
        int64_t cost = cuts.edges + kRowCost * cuts.rows;
        first_ = at_ = PointAt(Share(cost, block, blocks));
        end_ = PointAt(Share(cost, block + 1, blocks));
    }

    // False after the last batch, and then it starts again.
    __aicore__ inline bool Next(Batch &batch) {
        while (at_.row < end_.row || at_.position < end_.position) {
            int64_t begin = offsets_[at_.row], end = offsets_[at_.row + 1];
            bool hub = end - begin > cuts_.piece;
            if (visit_ != Visit::kAll && hub == (visit_ == Visit::kWhole)) {
                Skip();
            } else if (visit_ == Visit::kPartials && at_.position != begin) {
                at_ = {at_.row + 1, end};
            } else {
                batch = visit_ == Visit::kPartials  ? Partials(begin, end)
                        : end - begin > cuts_.depth ? Stretch(begin, end)
                                                    : ShortRows();
                return true;
            }
        }
        at_ = first_;
        return false;
    }

  private:
    // A row's own cost, mostly that of its few vector instructions, in edges.
    static constexpr int64_t kRowCost = 2;
    // Looking for hubs passes over this many rows at once if they have few edges between them.
    static constexpr int64_t kLeap = 32;

    struct Point {
        int64_t row, position;
    };

    // The last start of a row or piece before which no more than `cost` has been spent.
    __aicore__ inline Point PointAt(int64_t cost) const {
        int64_t low = 0, high = cuts_.rows + 1;
        while (high - low > 1) {
            int64_t middle = (low + high) / 2;
            if (offsets_[middle] + kRowCost * middle <= cost)
                low = middle;
            else
                high = middle;
        }
        int64_t begin = offsets_[low], degree = low < cuts_.rows ? offsets_[low + 1] - begin : 0;
        int64_t into = Most(0, Least(cost - begin - kRowCost * low, degree - 1));
        return {low, begin + into / cuts_.piece * cuts_.piece};
    }

    __aicore__ inline void Skip() {
        bool leap = visit_ != Visit::kWhole && at_.row + kLeap <= end_.row &&
                    offsets_[at_.row + kLeap] - at_.position <= cuts_.piece;
        at_.row += leap ? kLeap : 1;
        at_.position = offsets_[at_.row];
    }

    // A hub of more than k pieces moves the next hub's partials on by at least 2 k, so none
    // collide.
    __aicore__ inline int64_t FirstPartial(int64_t begin) const {
        return 2 * (begin / cuts_.piece);
    }

    __aicore__ inline Batch ShortRows() {
        Batch batch = {at_.row, at_.position, 0, 0, 0, true, true, 0, 0};
        while (at_.row < end_.row && batch.rows < cuts_.depth) {
            int64_t end = offsets_[at_.row + 1];
            if (end - batch.begin > cuts_.depth) break;
            batch.longest = Most(batch.longest, end - at_.position);
            batch.rows++;
            at_ = {at_.row + 1, end};
        }
        batch.count = at_.position - batch.begin;
        return batch;
    }

    __aicore__ inline Batch Stretch(int64_t begin, int64_t end) {
        int64_t piece = (at_.position - begin) / cuts_.piece, hub = FirstPartial(begin);
        int64_t piece_begin = begin + piece * cuts_.piece;
        int64_t left = Least(end, piece_begin + cuts_.piece) - at_.position;
        int32_t count = Least(left, cuts_.depth);
        Batch batch = {at_.row,       at_.position, 1,
                       count,         count,        at_.position == piece_begin,
                       count == left, hub,          hub + piece};
        at_.position += count;
        if (at_.position == end) at_.row++;
        return batch;
    }

    __aicore__ inline Batch Partials(int64_t begin, int64_t end) {
        int64_t left = CeilDiv(end - begin, cuts_.piece) - partials_done_,
                hub = FirstPartial(begin);
        int32_t count = Least(left, cuts_.depth);
        Batch batch = {
            at_.row, hub + partials_done_, 1, count, count, partials_done_ == 0, count == left, hub,
            hub};
        partials_done_ = batch.closes ? 0 : partials_done_ + count;
        if (batch.closes) at_ = {at_.row + 1, end};
        return batch;
    }

    const Offsets &offsets_;
    ew_ascend_walk cuts_;
    Visit visit_;
    Point first_, at_, end_;
    int64_t partials_done_ = 0;
};

constexpr int kRunDim = EW_ASCEND_DIMS - 2, kTermDim = EW_ASCEND_DIMS - 1;

struct Panel {
    int32_t outer;       // counts through all dimensions but the last two
    int32_t run, runs;   // the first, and how many
    int32_t term, terms; // likewise
};

__aicore__ inline int32_t TermPanels(const ew_ascend_panels &p) {
    return Most(1, CeilDiv(p.shape[kTermDim], p.terms));
}

__aicore__ inline int64_t PanelCount(const ew_ascend_panels &p) {
    int64_t count = CeilDiv(p.shape[kRunDim], p.runs) * TermPanels(p);
    for (int d = 0; d < kRunDim; d++) count *= p.shape[d];
    return count;
}

__aicore__ inline Panel PanelAt(const ew_ascend_panels &p, int64_t index) {
    int64_t line = index / TermPanels(p), lines = CeilDiv(p.shape[kRunDim], p.runs);
    int32_t run = line % lines * p.runs, term = index % TermPanels(p) * p.terms;
    return {static_cast<int32_t>(line / lines), run,
            static_cast<int32_t>(Least(p.runs, p.shape[kRunDim] - run)), term,
            static_cast<int32_t>(Least(p.terms, p.shape[kTermDim] - term))};
}

// Where a panel starts in a row of an array.
__aicore__ inline int64_t Start(const ew_ascend_panels &p, const Panel &panel,
                                const ew_ascend_array &array) {
    int64_t start = panel.run * array.steps[kRunDim] + panel.term * array.steps[kTermDim];
    for (int32_t d = kRunDim - 1, rest = panel.outer; rest > 0; rest /= p.shape[d--])
        start += rest % p.shape[d] * array.steps[d];
    return start;
}

// How many elements of a row lie from the panel's first to its last.
__aicore__ inline int32_t Extent(int32_t runs, int32_t terms, const ew_ascend_array &array) {
    return (runs - 1) * array.steps[kRunDim] + (terms - 1) * array.steps[kTermDim] + 1;
}

} // namespace ew
