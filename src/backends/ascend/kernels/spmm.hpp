// SpMM: whole rows, the pieces of hubs into their slots, and those slots into the hubs' rows.
// The targets are the result and the winners. Slots are read as operands in that order too.
#pragma once

#include "backends/ascend/kernels/message.hpp"
#include "backends/ascend/kernels/scan.hpp"

namespace ew {

class Spmm {
  public:
    __aicore__ inline Spmm(TPipe &pipe, const Args &args, const ew_ascend_rows_tiling &t,
                           Visit visit)
        : b_(pipe, args, t, visit), scan_(b_), visit_(visit) {}

    __aicore__ inline void Run() {
        for (int64_t p = 0, panels = PanelCount(b_.t.panels); p < panels; p++) {
            b_.panel = PanelAt(b_.t.panels, p);
            while (b_.NextBatch()) {
                if (b_.batch.count > 0) {
                    Evaluate(b_);
                    if (b_.t.mode >= EW_REDUCE_MAX)
                        FindWinners();
                    else
                        AddUp();
                }
                if (b_.batch.closes) Finish();
            }
        }
    }

  private:
    // Each row is folded in half until one edge is left. A long row goes on in `carry`.
    __aicore__ inline void AddUp() {
        for (int32_t r = 0; r < b_.batch.rows; r++) {
            Span span = b_.SpanOf(r);
            for (int32_t left = span.count; left > 1; left -= left / 2) {
                Floats row = b_.message[span.at * b_.pitch];
                Add(row, row, row[(left - left / 2) * b_.pitch], left / 2 * b_.pitch);
            }
        }
        if (!b_.batch.opens)
            Add(b_.carry, b_.carry, b_.message, b_.pitch);
        else if (!b_.batch.closes)
            Move(b_.carry, b_.message, b_.pitch);
    }

    __aicore__ inline void FindWinners() {
        CMPMODE holds = b_.t.mode == EW_REDUCE_MAX ? CMPMODE::GE : CMPMODE::LE;
        if (visit_ == Visit::kSlots)
            b_.Read(b_.extra, 1);
        else
            b_.FillEdgeIds(b_.extra);
        scan_.Begin();
        scan_.Winners(b_.message, b_.extra, holds);
        if (!b_.batch.opens) {
            scan_.Contest(b_.carry, b_.carry_ids, b_.message, b_.extra, holds, b_.pitch);
        } else if (!b_.batch.closes) {
            Move(b_.carry, b_.message, b_.pitch);
            Move(b_.carry_ids, b_.extra, b_.pitch);
        }
    }

    __aicore__ inline void Finish() {
        b_.Collect(b_.operand, b_.batch.opens ? b_.message : b_.carry, 0.0f);
        if (b_.t.mode == EW_REDUCE_MEAN && visit_ != Visit::kPieces) {
            for (int32_t r = 0; r < b_.batch.rows; r++) {
                int64_t degree = b_.offsets[b_.batch.row + r + 1] - b_.offsets[b_.batch.row + r];
                b_.Fill(b_.spare, {r, 1},
                        static_cast<float>(static_cast<int32_t>(Most(1, degree))));
            }
            Div(b_.operand, b_.operand, b_.spare, b_.batch.rows * b_.pitch);
        }
        b_.WriteRows(0, b_.operand);
        if (!b_.Wanted(1)) return;
        b_.Collect(b_.operand, b_.batch.opens ? b_.extra : b_.carry_ids, static_cast<int32_t>(-1));
        b_.WriteRows(1, b_.operand);
    }

    Bench b_;
    Scan scan_;
    Visit visit_;
};

} // namespace ew
