// A batch's messages op(a, b), as a tile of [edges][pitch], and SDDMM, which writes them by edge.
#pragma once

#include "backends/ascend/kernels/tiles.hpp"
#include "launch/dropout.h"

namespace ew {

// The mask of launch/dropout.h. The vector unit has no exclusive or, so the scalar unit draws it.
__aicore__ inline void DrawMask(Tiles &tiles, const Floats &to, GM_ADDR seed_address) {
    uint64_t seed = InGlobal<uint64_t>(seed_address).GetValue(0);
    uint32_t edge_key = seed, head_key = seed >> 32;
    EW_DROPOUT_MIX(edge_key);
    head_key += edge_key;
    EW_DROPOUT_MIX(head_key);
    const int32_t *ids = tiles.LookUp(EW_ASCEND_BY_EDGE);
    for (int32_t i = 0; i < tiles.batch.count; i++) {
        uint32_t edge = static_cast<uint32_t>(ids[i]) + edge_key;
        EW_DROPOUT_MIX(edge);
        for (int32_t h = 0; h < tiles.panel.terms; h++) {
            uint32_t draw =
                edge ^ (head_key + static_cast<uint32_t>(tiles.panel.term + h) * 0x9e3779b9U);
            EW_DROPOUT_MIX(draw);
            bool kept = static_cast<int32_t>(draw >> 8) >= tiles.t.keep_threshold;
            to.SetValue(i * tiles.pitch + h, kept ? tiles.t.keep_scale : 0.0f);
        }
    }
}

// Runs the tiling's steps into `message`, for a batch that has edges. Only a stash spoils `extra`.
__aicore__ inline void Evaluate(Tiles &tiles) {
    const Floats &m = tiles.message, &x = tiles.operand;
    int32_t size = tiles.Size(), next = 0;
    for (int32_t s = 0; s < EW_ASCEND_STEPS && tiles.t.steps[s] != EW_ASCEND_END; s++) {
        int32_t step = tiles.t.steps[s];
        if (step == EW_ASCEND_DROPOUT)
            DrawMask(tiles, x, tiles.args.at[EW_ASCEND_OPERAND + next++]);
        else if (step >= EW_ASCEND_LOAD)
            tiles.Read(step == EW_ASCEND_LOAD ? m : x, next++);
        switch (step) {
        case EW_ASCEND_SCALE: Muls(m, m, tiles.t.factor, size); break;
        case EW_ASCEND_LEAKY: tiles.mask.Leaky(m, tiles.t.factor, x, size); break;
        case EW_ASCEND_SLOPE:
            tiles.mask.Test(m, CMPMODE::GT, 0.0f, size);
            Duplicate(x, 1.0f, size);
            tiles.mask.Choose(m, x, tiles.t.factor, size);
            break;
        case EW_ASCEND_STASH: Move(tiles.extra, m, size); break;
        case EW_ASCEND_ADD_STASH: Add(m, m, tiles.extra, size); break;
        case EW_ASCEND_ADD: Add(m, m, x, size); break;
        case EW_ASCEND_SUB: Sub(m, m, x, size); break;
        case EW_ASCEND_DROPOUT:
        case EW_ASCEND_MUL: Mul(m, m, x, size); break;
        case EW_ASCEND_DIV: Div(m, m, x, size); break;
        case EW_ASCEND_BIAS:
            Add(m, m, x, size);
            tiles.mask.Test(x, CMPMODE::EQ, -kInfinity, size);
            tiles.mask.Choose(m, x, m, size);
            break;
        case EW_ASCEND_SELECT:
            tiles.FillEdgeIds(tiles.spare);
            tiles.mask.Test(As<int32_t>(x), CMPMODE::EQ, As<int32_t>(tiles.spare), size);
            tiles.mask.Choose(m, m, 0.0f, size);
            break;
        default: break;
        }
    }
}

__aicore__ inline void Sddmm(TPipe &pipe, const Args &args, const ew_ascend_rows_tiling &t) {
    Tiles tiles(pipe, args, t, Visit::kAll);
    for (int64_t p = 0, panels = PanelCount(t.panels); p < panels; p++) {
        tiles.panel = PanelAt(t.panels, p);
        while (tiles.NextBatch()) {
            if (tiles.batch.count == 0) continue;
            Evaluate(tiles);
            tiles.WriteEdges(0, tiles.message);
        }
    }
}

// Sums each run of `message` into a lane of `to`. A repeat takes one edge.
__aicore__ inline void SumRuns(const Tiles &tiles, const Floats &to) {
    const ew_ascend_panels &p = tiles.t.panels;
    for (int32_t r = 0; r < tiles.panel.runs; r++)
        for (int32_t i = 0; i < tiles.batch.count; i += kMaxRepeats)
            WholeReduceSum(to[i * p.out_pitch + r], tiles.message[i * p.pitch + r * p.run_pitch],
                           tiles.panel.terms,
                           static_cast<int32_t>(Least(tiles.batch.count - i, kMaxRepeats)),
                           p.out_pitch, 1, p.pitch / kFloatsPerBlock);
}

__aicore__ inline void SddmmDot(TPipe &pipe, const Args &args, const ew_ascend_rows_tiling &t) {
    Tiles tiles(pipe, args, t, Visit::kAll);
    int32_t parts = TermPanels(t.panels);
    for (int64_t p = 0, panels = PanelCount(t.panels); p < panels; p += parts) {
        while (tiles.NextBatch()) {
            if (tiles.batch.count == 0) continue;
            int32_t size = tiles.batch.count * t.panels.out_pitch;
            Duplicate(tiles.extra, 0.0f, size);
            for (int32_t part = 0; part < parts; part++) {
                tiles.panel = PanelAt(t.panels, p + part);
                if (tiles.panel.terms == 0) break;
                Evaluate(tiles);
                SumRuns(tiles, tiles.operand);
                Add(tiles.extra, tiles.extra, tiles.operand, size);
            }
            tiles.WriteEdges(0, tiles.extra);
        }
    }
}

} // namespace ew
