// Reducing all the rows of a batch at once. At each step every edge takes in the edge 1, 2, 4, ...
// places on in its row, so the first ends with a pairwise total, in an order that depends only on
// the row's degree. However short the rows are, every instruction covers the whole tile.
#pragma once

#include "backends/ascend/kernels/bench.hpp"

namespace ew {

class Scan {
  public:
    __aicore__ inline explicit Scan(Bench &bench) : b_(bench) {}

    // Finds, for each lane of a batch that has edges, that lane of its row's first and last edge.
    __aicore__ inline void Begin() {
        if (b_.Size() > numbered_) {
            numbered_ = Least(2 * b_.Size(), b_.t.tile);
            CreateVecIndex(b_.self, 0, numbered_);
            Muls(b_.self, b_.self, static_cast<int32_t>(sizeof(float)), numbered_);
        }
        for (int32_t r = 0; r < b_.batch.rows; r++) {
            Span span = b_.SpanOf(r);
            b_.Fill(b_.first, span, span.at * EdgeBytes());
            b_.Fill(b_.last, span, (span.at + span.count - 1) * EdgeBytes());
        }
        b_.AddLanes(b_.first, b_.self);
        b_.AddLanes(b_.last, b_.self);
    }

    // These two give every edge its row's result. They spoil `operand`, and `to` may be `from`.
    __aicore__ inline void Largest(const Floats &to, const Floats &from) {
        Move(b_.operand, from, b_.Size());
        for (int32_t step = 1; step < b_.batch.longest; step *= 2) {
            Aim(step);
            Fetch(b_.spare, b_.operand, b_.index);
            Max(b_.operand, b_.operand, b_.spare, b_.Size());
        }
        Fetch(to, b_.operand, b_.first);
    }

    __aicore__ inline void Sum(const Floats &to, const Floats &from) {
        Move(b_.operand, from, b_.Size());
        for (int32_t step = 1; step < b_.batch.longest; step *= 2) {
            Aim(step);
            b_.mask.Test(b_.index, CMPMODE::EQ, As<int32_t>(b_.spare), b_.Size());
            Fetch(b_.spare, b_.operand, b_.index);
            // Adding -0 changes no bit, so a longer row in the batch does not either.
            b_.mask.Choose(b_.spare, b_.spare, -0.0f, b_.Size());
            Add(b_.operand, b_.operand, b_.spare, b_.Size());
        }
        Fetch(to, b_.operand, b_.first);
    }

    // Leaves each row's winner, and its id, at the row's first edge. It spoils `operand`.
    __aicore__ inline void Winners(const Floats &values, const Floats &ids, CMPMODE holds) {
        for (int32_t step = 1; step < b_.batch.longest; step *= 2) {
            Aim(step);
            Fetch(b_.spare, values, b_.index);
            Fetch(b_.operand, ids, b_.index);
            Contest(values, ids, b_.spare, b_.operand, holds, b_.Size());
        }
    }

    // The holder is the earlier edge. It stays if it is NaN, or if `holder holds challenger`.
    __aicore__ inline void Contest(const Floats &holder, const Floats &holder_ids,
                                   const Floats &challenger, const Floats &challenger_ids,
                                   CMPMODE holds, int32_t count) {
        b_.mask.Test(holder, holds, challenger, count);
        b_.mask.Choose(challenger, holder, challenger, count);
        b_.mask.Choose(challenger_ids, holder_ids, challenger_ids, count);
        b_.mask.Test(holder, CMPMODE::EQ, holder, count);
        b_.mask.Choose(holder, challenger, holder, count);
        b_.mask.Choose(holder_ids, challenger_ids, holder_ids, count);
    }

  private:
    __aicore__ inline int32_t EdgeBytes() const { return b_.pitch * sizeof(float); }

    // `spare` points `step` edges on, and `index` does too, but no further than the row's end.
    __aicore__ inline void Aim(int32_t step) {
        Adds(As<int32_t>(b_.spare), b_.self, step * EdgeBytes(), b_.Size());
        Min(b_.index, As<int32_t>(b_.spare), b_.last, b_.Size());
    }

    __aicore__ inline void Fetch(const Floats &to, const Floats &from, const Ints &at) const {
        Gather(to, from, As<uint32_t>(at), 0, b_.Size());
    }

    Bench &b_;
    int32_t numbered_ = 0; // lanes of `self` that hold their own byte offset
};

} // namespace ew
