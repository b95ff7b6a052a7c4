// SpMM: out[v] = reduce over the edges of row v of their messages, as [rows][width].
//
// The launches take whole rows, the pieces of hubs into their partials, and those partials into the
// hubs' rows. The targets are the result and the winners. Partials are read as operands in that
// order too.
#pragma once

#include "backends/ascend/kernels/message.hpp"
#include "backends/ascend/kernels/scan.hpp"

namespace ew {

class Spmm {
  public:
    __aicore__ inline Spmm(TPipe &pipe, const Args &args, const ew_ascend_rows_tiling &t,
                           Visit visit)
        : tiles_(pipe, args, t, visit), scan_(tiles_), visit_(visit) {}

    __aicore__ inline void Run() {
        for (int64_t p = 0, panels = PanelCount(tiles_.t.panels); p < panels; p++) {
            tiles_.panel = PanelAt(tiles_.t.panels, p);
            while (tiles_.NextBatch()) {
                if (tiles_.batch.count > 0) {
                    Evaluate(tiles_);
                    if (tiles_.t.mode >= EW_REDUCE_MAX)
                        FindWinners();
                    else
                        AddUp();
                }
                if (tiles_.batch.closes) Finish();
            }
        }
    }

  private:
    // Each row is folded in half until one edge is left. A long row goes on in `carry`.
    __aicore__ inline void AddUp() {
        for (int32_t r = 0; r < tiles_.batch.rows; r++) {
            Span span = tiles_.SpanOf(r);
            for (int32_t left = span.count; left > 1; left -= left / 2) {
                Floats row = tiles_.message[span.at * tiles_.pitch];
                Add(row, row, row[(left - left / 2) * tiles_.pitch], left / 2 * tiles_.pitch);
            }
        }
        if (!tiles_.batch.opens)
            Add(tiles_.carry, tiles_.carry, tiles_.message, tiles_.pitch);
        else if (!tiles_.batch.closes)
            Move(tiles_.carry, tiles_.message, tiles_.pitch);
    }

    __aicore__ inline void FindWinners() {
        CMPMODE holds = tiles_.t.mode == EW_REDUCE_MAX ? CMPMODE::GE : CMPMODE::LE;
        if (visit_ == Visit::kPartials)
            tiles_.Read(tiles_.extra, 1);
        else
            tiles_.FillEdgeIds(tiles_.extra);
        scan_.Begin();
        scan_.Winners(tiles_.message, tiles_.extra, holds);
        if (!tiles_.batch.opens) {
            scan_.Contest(tiles_.carry, tiles_.carry_ids, tiles_.message, tiles_.extra, holds,
                          tiles_.pitch);
        } else if (!tiles_.batch.closes) {
            Move(tiles_.carry, tiles_.message, tiles_.pitch);
            Move(tiles_.carry_ids, tiles_.extra, tiles_.pitch);
        }
    }

    __aicore__ inline void Finish() {
        tiles_.Collect(tiles_.operand, tiles_.batch.opens ? tiles_.message : tiles_.carry, 0.0f);
        if (tiles_.t.mode == EW_REDUCE_MEAN && visit_ != Visit::kPieces) {
            for (int32_t r = 0; r < tiles_.batch.rows; r++) {
                int64_t degree =
                    tiles_.offsets[tiles_.batch.row + r + 1] - tiles_.offsets[tiles_.batch.row + r];
                tiles_.Fill(tiles_.spare, {r, 1},
                            static_cast<float>(static_cast<int32_t>(Most(1, degree))));
            }
            Div(tiles_.operand, tiles_.operand, tiles_.spare, tiles_.batch.rows * tiles_.pitch);
        }
        tiles_.WriteRows(0, tiles_.operand);
        if (!tiles_.Wanted(1)) return;
        tiles_.Collect(tiles_.operand, tiles_.batch.opens ? tiles_.extra : tiles_.carry_ids,
                       static_cast<int32_t>(-1));
        tiles_.WriteRows(1, tiles_.operand);
    }

    Tiles tiles_;
    Scan scan_;
    Visit visit_;
};

} // namespace ew
