// Softmax over each row's edges, for [edges][heads]: y = exp(x - max x) / sum(exp(x - max x)), and
// backward, dx = y (g - sum(y g)).
//
// Whole rows are loaded once (full load). A hub's pieces leave their statistics in partials, those
// are merged, and the pieces are loaded again to be finished (row split). With one head the pitch
// is 1 and a repeat covers 64 edges (AR); with several, each edge is a row of the tile (ARA).
#pragma once

#include "backends/ascend/kernels/scan.hpp"

namespace ew {

enum class Stage { kWhole, kSplit, kMerge, kApply };

class Softmax {
  public:
    __aicore__ inline Softmax(TPipe &pipe, const Args &args, const ew_ascend_rows_tiling &t,
                              Stage stage)
        : tiles_(pipe, args, t,
                 stage == Stage::kWhole   ? Visit::kWhole
                 : stage == Stage::kMerge ? Visit::kPartials
                                          : Visit::kPieces),
          scan_(tiles_), stage_(stage), width_(t.panels.shape[kTermDim]) {}

    __aicore__ inline void Run() {
        for (int64_t p = 0, panels = PanelCount(tiles_.t.panels); p < panels; p++) {
            tiles_.panel = PanelAt(tiles_.t.panels, p);
            while (tiles_.NextBatch()) {
                size_ = tiles_.Size();
                if (size_ == 0) {
                    Report(tiles_.message, 0);
                    Report(tiles_.message, 1);
                    continue;
                }
                if (stage_ != Stage::kApply) scan_.Begin();
                if (stage_ == Stage::kMerge)
                    Merge();
                else if (tiles_.t.mode == EW_ASCEND_FORWARD)
                    Forward();
                else
                    Backward();
            }
        }
    }

  private:
    // Writes one of the two statistics, if they are wanted. A hub's are written once.
    __aicore__ inline void Report(const Floats &from, int32_t which) {
        if (!tiles_.Wanted(EW_ASCEND_SOFTMAX_STATS)) return;
        if (stage_ == Stage::kApply && tiles_.batch.partial != tiles_.batch.hub) return;
        tiles_.Collect(tiles_.operand, from, 0.0f);
        tiles_.WriteRows(EW_ASCEND_SOFTMAX_STATS, tiles_.operand, which * width_);
    }

    // A row of nothing but -inf is shifted by 0, and so sums to 0 rather than NaN.
    __aicore__ inline void Unmask(const Floats &largest, int32_t count) {
        tiles_.mask.Test(largest, CMPMODE::GT, -kInfinity, count);
        tiles_.mask.Choose(largest, largest, 0.0f, count);
    }

    __aicore__ inline void Forward() {
        const Floats &x = tiles_.message, &total = tiles_.extra;
        tiles_.Read(x, EW_ASCEND_SOFTMAX_IN);
        if (stage_ == Stage::kApply)
            tiles_.Read(total, EW_ASCEND_SOFTMAX_PARTS);
        else
            scan_.Largest(total, x);
        if (stage_ == Stage::kSplit) Report(total, 0);
        Unmask(total, size_);
        if (stage_ != Stage::kSplit) Report(total, 0);
        Sub(x, x, total, size_);
        Exp(x, x, size_);
        if (stage_ == Stage::kApply)
            tiles_.Read(total, EW_ASCEND_SOFTMAX_PARTS, width_);
        else
            scan_.Sum(total, x);
        if (stage_ != Stage::kSplit) {
            tiles_.mask.Test(total, CMPMODE::EQ, 0.0f, size_);
            Duplicate(tiles_.operand, 1.0f, size_);
            Div(tiles_.operand, tiles_.operand, total, size_);
            tiles_.mask.Choose(total, total, tiles_.operand, size_);
            Mul(x, x, total, size_);
            tiles_.WriteEdges(EW_ASCEND_SOFTMAX_OUT, x);
        }
        Report(total, 1);
    }

    __aicore__ inline void Backward() {
        // The total takes the place of `last`, which the scan has done with by then.
        const Floats &out = tiles_.message, &grad = tiles_.extra, total = As<float>(tiles_.last);
        bool sds = tiles_.t.mode == EW_ASCEND_BACKWARD_SDS;
        tiles_.Read(out, EW_ASCEND_SOFTMAX_IN);
        tiles_.Read(grad, EW_ASCEND_SOFTMAX_GRAD);
        if (stage_ == Stage::kApply) {
            tiles_.Read(total, EW_ASCEND_SOFTMAX_PARTS, width_);
        } else {
            if (!sds) Mul(tiles_.spare, out, grad, size_);
            scan_.Sum(total, sds ? grad : tiles_.spare);
        }
        if (stage_ == Stage::kSplit) {
            Report(total, 1);
            return;
        }
        if (sds) Mul(total, total, out, size_);
        Sub(grad, grad, total, size_);
        if (!sds) Mul(grad, grad, out, size_);
        tiles_.WriteEdges(EW_ASCEND_SOFTMAX_OUT, grad);
    }

    // Rescales sums that were taken under their own largest logits to a common one.
    __aicore__ inline void Rescale(const Floats &sums, const Floats &own, const Floats &common,
                                   int32_t count) {
        Move(tiles_.spare, common, count);
        Unmask(tiles_.spare, count);
        Sub(tiles_.spare, own, tiles_.spare, count);
        Exp(tiles_.spare, tiles_.spare, count);
        Mul(sums, sums, tiles_.spare, count);
    }

    // A batch of a hub's partials joins the running largest logit and sum.
    __aicore__ inline void Merge() {
        const Floats &sums = tiles_.message, &own = tiles_.extra, &largest = tiles_.carry_ids,
                     &sum = tiles_.carry;
        bool forward = tiles_.t.mode == EW_ASCEND_FORWARD;
        if (tiles_.batch.opens) {
            Duplicate(largest, -kInfinity, tiles_.pitch);
            Duplicate(sum, 0.0f, tiles_.pitch);
        }
        tiles_.Read(sums, EW_ASCEND_SOFTMAX_PARTS, width_);
        if (forward) {
            tiles_.Read(own, EW_ASCEND_SOFTMAX_PARTS);
            Floats common = As<float>(tiles_.index);
            scan_.Largest(common, own);
            Rescale(sums, own, common, size_);
            Move(own, common, tiles_.pitch);
        }
        scan_.Sum(sums, sums);
        if (forward) {
            Max(tiles_.operand, largest, own, tiles_.pitch);
            Rescale(sum, largest, tiles_.operand, tiles_.pitch);
            Rescale(sums, own, tiles_.operand, tiles_.pitch);
            Move(largest, tiles_.operand, tiles_.pitch);
        }
        Add(sum, sum, sums, tiles_.pitch);
        if (!tiles_.batch.closes) return;
        if (forward) Report(largest, 0);
        Report(sum, 1);
    }

    Tiles tiles_;
    Scan scan_;
    Stage stage_;
    int64_t width_;
    int32_t size_ = 0;
};

} // namespace ew
