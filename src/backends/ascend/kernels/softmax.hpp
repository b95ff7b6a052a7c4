// Softmax over each row's edges, forward and backward.
//
// Whole rows are loaded once (full load). A hub's pieces leave their statistics in slots, those are
// merged, and the pieces are loaded again to be finished (row split). With one head the pitch is 1
// and a repeat covers 64 edges (AR); with several, each edge is a row of the tile (ARA).
#pragma once

#include "backends/ascend/kernels/scan.hpp"

namespace ew {

enum class Stage { kWhole, kSplit, kMerge, kApply };

class Softmax {
  public:
    __aicore__ inline Softmax(TPipe &pipe, const Args &args, const ew_ascend_rows_tiling &t,
                              Stage stage)
        : b_(pipe, args, t,
             stage == Stage::kWhole   ? Visit::kWhole
             : stage == Stage::kMerge ? Visit::kSlots
                                      : Visit::kPieces),
          scan_(b_), stage_(stage), width_(t.panels.shape[kTermDim]) {}

    __aicore__ inline void Run() {
        for (int64_t p = 0, panels = PanelCount(b_.t.panels); p < panels; p++) {
            b_.panel = PanelAt(b_.t.panels, p);
            while (b_.NextBatch()) {
                size_ = b_.Size();
                if (size_ == 0) {
                    Report(b_.message, 0);
                    Report(b_.message, 1);
                    continue;
                }
                if (stage_ != Stage::kApply) scan_.Begin();
                if (stage_ == Stage::kMerge)
                    Merge();
                else if (b_.t.mode == EW_ASCEND_FORWARD)
                    Forward();
                else
                    Backward();
            }
        }
    }

  private:
    // Writes one of the two statistics, if they are wanted. A hub's are written once.
    __aicore__ inline void Report(const Floats &from, int32_t which) {
        if (!b_.Wanted(EW_ASCEND_SOFTMAX_STATS)) return;
        if (stage_ == Stage::kApply && b_.batch.slot != b_.batch.hub) return;
        b_.Collect(b_.operand, from, 0.0f);
        b_.WriteRows(EW_ASCEND_SOFTMAX_STATS, b_.operand, which * width_);
    }

    // A row of nothing but -inf is shifted by 0, and so sums to 0 rather than NaN.
    __aicore__ inline void Unmask(const Floats &largest, int32_t count) {
        b_.mask.Test(largest, CMPMODE::GT, -kInfinity, count);
        b_.mask.Choose(largest, largest, 0.0f, count);
    }

    __aicore__ inline void Forward() {
        const Floats &x = b_.message, &total = b_.extra;
        b_.Read(x, EW_ASCEND_SOFTMAX_IN);
        if (stage_ == Stage::kApply)
            b_.Read(total, EW_ASCEND_SOFTMAX_PARTS);
        else
            scan_.Largest(total, x);
        if (stage_ == Stage::kSplit) Report(total, 0);
        Unmask(total, size_);
        if (stage_ != Stage::kSplit) Report(total, 0);
        Sub(x, x, total, size_);
        Exp(x, x, size_);
        if (stage_ == Stage::kApply)
            b_.Read(total, EW_ASCEND_SOFTMAX_PARTS, width_);
        else
            scan_.Sum(total, x);
        if (stage_ != Stage::kSplit) {
            b_.mask.Test(total, CMPMODE::EQ, 0.0f, size_);
            Duplicate(b_.operand, 1.0f, size_);
            Div(b_.operand, b_.operand, total, size_);
            b_.mask.Choose(total, total, b_.operand, size_);
            Mul(x, x, total, size_);
            b_.WriteEdges(EW_ASCEND_SOFTMAX_OUT, x);
        }
        Report(total, 1);
    }

    __aicore__ inline void Backward() {
        // The total takes the place of `last`, which the scan has done with by then.
        const Floats &out = b_.message, &grad = b_.extra, total = As<float>(b_.last);
        bool sds = b_.t.mode == EW_ASCEND_BACKWARD_SDS;
        b_.Read(out, EW_ASCEND_SOFTMAX_IN);
        b_.Read(grad, EW_ASCEND_SOFTMAX_GRAD);
        if (stage_ == Stage::kApply) {
            b_.Read(total, EW_ASCEND_SOFTMAX_PARTS, width_);
        } else {
            if (!sds) Mul(b_.spare, out, grad, size_);
            scan_.Sum(total, sds ? grad : b_.spare);
        }
        if (stage_ == Stage::kSplit) {
            Report(total, 1);
            return;
        }
        if (sds) Mul(total, total, out, size_);
        Sub(grad, grad, total, size_);
        if (!sds) Mul(grad, grad, out, size_);
        b_.WriteEdges(EW_ASCEND_SOFTMAX_OUT, grad);
    }

    // Rescales sums that were taken under their own largest logits to a common one.
    __aicore__ inline void Rescale(const Floats &sums, const Floats &own, const Floats &common,
                                   int32_t count) {
        Move(b_.spare, common, count);
        Unmask(b_.spare, count);
        Sub(b_.spare, own, b_.spare, count);
        Exp(b_.spare, b_.spare, count);
        Mul(sums, sums, b_.spare, count);
    }

    // A batch of a hub's slots joins the running largest logit and sum.
    __aicore__ inline void Merge() {
        const Floats &sums = b_.message, &own = b_.extra, &largest = b_.carry_ids, &sum = b_.carry;
        bool forward = b_.t.mode == EW_ASCEND_FORWARD;
        if (b_.batch.opens) {
            Duplicate(largest, -kInfinity, b_.pitch);
            Duplicate(sum, 0.0f, b_.pitch);
        }
        b_.Read(sums, EW_ASCEND_SOFTMAX_PARTS, width_);
        if (forward) {
            b_.Read(own, EW_ASCEND_SOFTMAX_PARTS);
            Floats common = As<float>(b_.index);
            scan_.Largest(common, own);
            Rescale(sums, own, common, size_);
            Move(own, common, b_.pitch);
        }
        scan_.Sum(sums, sums);
        if (forward) {
            Max(b_.operand, largest, own, b_.pitch);
            Rescale(sum, largest, b_.operand, b_.pitch);
            Rescale(sums, own, b_.operand, b_.pitch);
            Move(largest, b_.operand, b_.pitch);
        }
        Add(sum, sum, sums, b_.pitch);
        if (!b_.batch.closes) return;
        if (forward) Report(largest, 0);
        Report(sum, 1);
    }

    Bench b_;
    Scan scan_;
    Stage stage_;
    int64_t width_;
    int32_t size_ = 0;
};

} // namespace ew
