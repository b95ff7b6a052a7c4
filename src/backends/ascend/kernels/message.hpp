// Working out a batch's messages, and SDDMM, which writes them.
#pragma once

#include "backends/ascend/kernels/bench.hpp"
#include "ops/dropout.h"

namespace ew {

// The mask of ops/dropout.h. The vector unit has no exclusive or, so the scalar unit draws it.
__aicore__ inline void DrawMask(Bench &b, const Floats &to, GM_ADDR seed_address) {
    uint64_t seed = InGlobal<uint64_t>(seed_address).GetValue(0);
    uint32_t edge_key = seed, head_key = seed >> 32;
    EW_DROPOUT_MIX(edge_key);
    head_key += edge_key;
    EW_DROPOUT_MIX(head_key);
    const int32_t *ids = b.LookUp(EW_ASCEND_BY_EDGE);
    for (int32_t i = 0; i < b.batch.count; i++) {
        uint32_t edge = static_cast<uint32_t>(ids[i]) + edge_key;
        EW_DROPOUT_MIX(edge);
        for (int32_t h = 0; h < b.panel.terms; h++) {
            uint32_t draw =
                edge ^ (head_key + static_cast<uint32_t>(b.panel.term + h) * 0x9e3779b9U);
            EW_DROPOUT_MIX(draw);
            bool kept = static_cast<int32_t>(draw >> 8) >= b.t.keep_threshold;
            to.SetValue(i * b.pitch + h, kept ? b.t.keep_scale : 0.0f);
        }
    }
}

// Runs the tiling's steps into `message`, for a batch that has edges. Only a stash spoils `extra`.
__aicore__ inline void Evaluate(Bench &b) {
    const Floats &m = b.message, &x = b.operand;
    int32_t size = b.Size(), next = 0;
    for (int32_t s = 0; s < EW_ASCEND_STEPS && b.t.steps[s] != EW_ASCEND_END; s++) {
        int32_t step = b.t.steps[s];
        if (step == EW_ASCEND_DROPOUT)
            DrawMask(b, x, b.args.at[EW_ASCEND_OPERAND + next++]);
        else if (step >= EW_ASCEND_LOAD)
            b.Read(step == EW_ASCEND_LOAD ? m : x, next++);
        switch (step) {
        case EW_ASCEND_SCALE: Muls(m, m, b.t.factor, size); break;
        case EW_ASCEND_LEAKY: b.mask.Leaky(m, b.t.factor, x, size); break;
        case EW_ASCEND_SLOPE:
            b.mask.Test(m, CMPMODE::GT, 0.0f, size);
            Duplicate(x, 1.0f, size);
            b.mask.Choose(m, x, b.t.factor, size);
            break;
        case EW_ASCEND_STASH: Move(b.extra, m, size); break;
        case EW_ASCEND_ADD_STASH: Add(m, m, b.extra, size); break;
        case EW_ASCEND_ADD: Add(m, m, x, size); break;
        case EW_ASCEND_SUB: Sub(m, m, x, size); break;
        case EW_ASCEND_DROPOUT:
        case EW_ASCEND_MUL: Mul(m, m, x, size); break;
        case EW_ASCEND_DIV: Div(m, m, x, size); break;
        case EW_ASCEND_BIAS:
            Add(m, m, x, size);
            b.mask.Test(x, CMPMODE::EQ, -kInfinity, size);
            b.mask.Choose(m, x, m, size);
            break;
        case EW_ASCEND_SELECT:
            b.FillEdgeIds(b.spare);
            b.mask.Test(As<int32_t>(x), CMPMODE::EQ, As<int32_t>(b.spare), size);
            b.mask.Choose(m, m, 0.0f, size);
            break;
        default: break;
        }
    }
}

__aicore__ inline void Sddmm(TPipe &pipe, const Args &args, const ew_ascend_rows_tiling &t) {
    Bench b(pipe, args, t, Visit::kAll);
    for (int64_t p = 0, panels = PanelCount(t.panels); p < panels; p++) {
        b.panel = PanelAt(t.panels, p);
        while (b.NextBatch()) {
            if (b.batch.count == 0) continue;
            Evaluate(b);
            b.WriteEdges(0, b.message);
        }
    }
}

// Sums each run of `message` into a lane of `to`. A repeat takes one edge.
__aicore__ inline void SumRuns(const Bench &b, const Floats &to) {
    const ew_ascend_panels &p = b.t.panels;
    for (int32_t r = 0; r < b.panel.runs; r++)
        for (int32_t i = 0; i < b.batch.count; i += kMaxRepeats)
            WholeReduceSum(to[i * p.out_pitch + r], b.message[i * p.pitch + r * p.run_pitch],
                           b.panel.terms,
                           static_cast<int32_t>(Least(b.batch.count - i, kMaxRepeats)), p.out_pitch,
                           1, p.pitch / kFloatsPerBlock);
}

__aicore__ inline void SddmmDot(TPipe &pipe, const Args &args, const ew_ascend_rows_tiling &t) {
    Bench b(pipe, args, t, Visit::kAll);
    int32_t parts = TermPanels(t.panels);
    for (int64_t p = 0, panels = PanelCount(t.panels); p < panels; p += parts) {
        while (b.NextBatch()) {
            if (b.batch.count == 0) continue;
            int32_t size = b.batch.count * t.panels.out_pitch;
            Duplicate(b.extra, 0.0f, size);
            for (int32_t part = 0; part < parts; part++) {
                b.panel = PanelAt(t.panels, p + part);
                if (b.panel.terms == 0) break;
                Evaluate(b);
                SumRuns(b, b.operand);
                Add(b.extra, b.extra, b.operand, size);
            }
            b.WriteEdges(0, b.extra);
        }
    }
}

} // namespace ew
