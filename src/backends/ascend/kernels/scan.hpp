// Reducing all the rows of a batch at once. At each step every edge takes in the edge 1, 2, 4, ...
// places on in its row, so the first ends with a pairwise total, in an order that depends only on
// the row's degree. However short the rows are, every instruction covers the whole tile.
#pragma once

#include "backends/ascend/kernels/tiles.hpp"

namespace ew {

class Scan {
  public:
    __aicore__ inline explicit Scan(Tiles &tiles) : tiles_(tiles) {}

    // Finds, for each lane of a batch that has edges, that lane of its row's first and last edge.
    __aicore__ inline void Begin() {
        if (tiles_.Size() > numbered_) {
            numbered_ = Least(2 * tiles_.Size(), tiles_.t.tile);
            CreateVecIndex(tiles_.self, 0, numbered_);
            Muls(tiles_.self, tiles_.self, static_cast<int32_t>(sizeof(float)), numbered_);
        }
        for (int32_t r = 0; r < tiles_.batch.rows; r++) {
            Span span = tiles_.SpanOf(r);
            tiles_.Fill(tiles_.first, span, span.at * EdgeBytes());
            tiles_.Fill(tiles_.last, span, (span.at + span.count - 1) * EdgeBytes());
        }
        tiles_.AddLanes(tiles_.first, tiles_.self);
        tiles_.AddLanes(tiles_.last, tiles_.self);
    }

    // These two give every edge its row's result. They spoil `operand`, and `to` may be `from`.
    __aicore__ inline void Largest(const Floats &to, const Floats &from) {
        Move(tiles_.operand, from, tiles_.Size());
        for (int32_t step = 1; step < tiles_.batch.longest; step *= 2) {
            Aim(step);
            Fetch(tiles_.spare, tiles_.operand, tiles_.index);
            Max(tiles_.operand, tiles_.operand, tiles_.spare, tiles_.Size());
        }
        Fetch(to, tiles_.operand, tiles_.first);
    }

    __aicore__ inline void Sum(const Floats &to, const Floats &from) {
        Move(tiles_.operand, from, tiles_.Size());
        for (int32_t step = 1; step < tiles_.batch.longest; step *= 2) {
            Aim(step);
            tiles_.mask.Test(tiles_.index, CMPMODE::EQ, As<int32_t>(tiles_.spare), tiles_.Size());
            Fetch(tiles_.spare, tiles_.operand, tiles_.index);
            // Adding -0 changes no bit, so a longer row in the batch does not either.
            tiles_.mask.Choose(tiles_.spare, tiles_.spare, -0.0f, tiles_.Size());
            Add(tiles_.operand, tiles_.operand, tiles_.spare, tiles_.Size());
        }
        Fetch(to, tiles_.operand, tiles_.first);
    }

    // Leaves each row's winner, and its id, at the row's first edge. It spoils `operand`.
    __aicore__ inline void Winners(const Floats &values, const Floats &ids, CMPMODE holds) {
        for (int32_t step = 1; step < tiles_.batch.longest; step *= 2) {
            Aim(step);
            Fetch(tiles_.spare, values, tiles_.index);
            Fetch(tiles_.operand, ids, tiles_.index);
            Contest(values, ids, tiles_.spare, tiles_.operand, holds, tiles_.Size());
        }
    }

    // The holder is the earlier edge. It stays if it is NaN, or if `holder holds challenger`.
    __aicore__ inline void Contest(const Floats &holder, const Floats &holder_ids,
                                   const Floats &challenger, const Floats &challenger_ids,
                                   CMPMODE holds, int32_t count) {
        tiles_.mask.Test(holder, holds, challenger, count);
        tiles_.mask.Choose(challenger, holder, challenger, count);
        tiles_.mask.Choose(challenger_ids, holder_ids, challenger_ids, count);
        tiles_.mask.Test(holder, CMPMODE::EQ, holder, count);
        tiles_.mask.Choose(holder, challenger, holder, count);
        tiles_.mask.Choose(holder_ids, challenger_ids, holder_ids, count);
    }

  private:
    __aicore__ inline int32_t EdgeBytes() const { return tiles_.pitch * sizeof(float); }

    // `spare` points `step` edges on, and `index` does too, but no further than the row's end.
    __aicore__ inline void Aim(int32_t step) {
        Adds(As<int32_t>(tiles_.spare), tiles_.self, step * EdgeBytes(), tiles_.Size());
        Min(tiles_.index, As<int32_t>(tiles_.spare), tiles_.last, tiles_.Size());
    }

    __aicore__ inline void Fetch(const Floats &to, const Floats &from, const Ints &at) const {
        Gather(to, from, As<uint32_t>(at), 0, tiles_.Size());
    }

    Tiles &tiles_;
    int32_t numbered_ = 0; // lanes of `self` that hold their own byte offset
};

} // namespace ew
