// What the kernels that walk rows share: the unified buffer, and moving a batch's rows of any
// array in and out of it as a tile of floats.
#pragma once

#include "backends/ascend/kernels/basics.hpp"
#include "backends/ascend/kernels/walk.hpp"

namespace ew {

// A row's edges within its batch.
struct Span {
    int32_t at, count;
};

class Tiles {
  public:
    // The tiles beside the queues' four. Reading, writing and scanning spoil `spare` and `index`.
    Floats message, operand, extra, spare;
    Ints index, self, first, last;
    Floats carry, carry_ids; // single rows, which outlive a batch
    Mask mask;

    const Args &args;
    const ew_ascend_rows_tiling &t;
    const int32_t pitch;
    const Table offsets;
    Panel panel;
    Batch batch;

    __aicore__ inline Tiles(TPipe &pipe, const Args &arguments, const ew_ascend_rows_tiling &tiling,
                            Visit visit)
        : mask(pipe, tiling.tile), args(arguments), t(tiling), pitch(tiling.panels.pitch),
          offsets(arguments.at[EW_ASCEND_OFFSETS], tiling.walk.degree),
          walk_(offsets, tiling.walk, visit, GetBlockIdx(), GetBlockNum()) {
        pipe.InitBuffer(in_, kDoubleBuffer, t.tile * sizeof(float));
        pipe.InitBuffer(out_, kDoubleBuffer, t.tile * sizeof(float));
        Floats *floats[] = {&message, &operand, &extra, &spare};
        Ints *ints[] = {&index, &self, &first, &last};
        static_assert(2 * kDoubleBuffer + 8 == EW_ASCEND_ROW_TILES, "the tiling's budget");
        for (int i = 0; i < 4; i++) {
            *floats[i] = float_tiles_[i].Init(pipe, t.tile);
            *ints[i] = int_tiles_[i].Init(pipe, t.tile);
        }
        carry = carries_[0].Init(pipe, EW_ASCEND_MAX_PITCH);
        carry_ids = carries_[1].Init(pipe, EW_ASCEND_MAX_PITCH);
        lanes_ = lane_maps_.Init(pipe, EW_ASCEND_OPERANDS * EW_ASCEND_MAX_PITCH);
        for (int i = 0; i < EW_ASCEND_OPERANDS; i++)
            if (args.at[EW_ASCEND_OPERAND + i] != nullptr) MapLanes(i);
    }

    __aicore__ inline bool NextBatch() { return walk_.Next(batch); }
    __aicore__ inline int32_t Size() const { return batch.count * pitch; }

    __aicore__ inline Span SpanOf(int32_t row) const {
        if (batch.rows == 1) return {0, batch.count};
        int64_t begin = offsets[batch.row + row];
        return {static_cast<int32_t>(begin - batch.begin),
                static_cast<int32_t>(offsets[batch.row + row + 1] - begin)};
    }

    // The row of an array for each edge of the batch. It lasts until the next look, read or write.
    __aicore__ inline const int32_t *LookUp(int32_t by) {
        if (by == EW_ASCEND_BY_ROW) {
            Table row_ids(args.at[EW_ASCEND_ROW_IDS]);
            for (int32_t r = 0; r < batch.rows; r++) {
                Span span = SpanOf(r);
                int32_t id = row_ids[batch.row + r];
                for (int32_t i = 0; i < span.count; i++) ids_[span.at + i] = id;
            }
        } else if (by <= EW_ASCEND_BY_POSITION) {
            GM_ADDR table = nullptr;
            if (by == EW_ASCEND_BY_COLUMN) table = args.at[EW_ASCEND_COLUMNS];
            if (by == EW_ASCEND_BY_EDGE) table = args.at[EW_ASCEND_EDGE_IDS];
            Table ids(table);
            for (int32_t i = 0; i < batch.count; i++) ids_[i] = ids[batch.begin + i];
        } else {
            int32_t id = by == EW_ASCEND_BY_HUB ? batch.hub : 0;
            for (int32_t i = 0; i < batch.count; i++) ids_[i] = id;
        }
        return ids_;
    }

    // Sets every lane of some edges, or rows, of a tile.
    template <typename T>
    __aicore__ inline void Fill(const LocalTensor<T> &tile, Span span, T value) const {
        if (pitch == 1) {
            for (int32_t i = 0; i < span.count; i++) tile.SetValue(span.at + i, value);
        } else if (span.count > 0) {
            Duplicate(tile[span.at * pitch], value, span.count * pitch);
        }
    }

    __aicore__ inline void FillEdgeIds(const Floats &tile) {
        const int32_t *ids = LookUp(EW_ASCEND_BY_EDGE);
        for (int32_t i = 0; i < batch.count; i++) Fill(As<int32_t>(tile), {i, 1}, ids[i]);
    }

    // Adds `lanes` to each edge's row of a tile of byte offsets. Lane 0 is 0.
    __aicore__ inline void AddLanes(const Ints &tile, const Ints &lanes) const {
        uint8_t blocks = pitch / kFloatsPerBlock;
        BinaryRepeatParams strides(1, 1, 1, blocks, blocks, 0);
        for (int32_t lane = 0; pitch > 1 && lane < pitch; lane += EW_ASCEND_REPEAT)
            for (int32_t i = 0; i < batch.count; i += kMaxRepeats)
                Add(tile[i * pitch + lane], tile[i * pitch + lane], lanes[lane],
                    static_cast<uint64_t>(Least(pitch - lane, EW_ASCEND_REPEAT)),
                    static_cast<uint8_t>(Least(batch.count - i, kMaxRepeats)), strides);
    }

    // A row of `to` for each row of the batch: its first edge's in `from`, or else `none`.
    template <typename T>
    __aicore__ inline void Collect(const Floats &to, const Floats &from, T none) const {
        for (int32_t r = 0; r < batch.rows; r++) {
            Span span = SpanOf(r);
            if (span.count == 0)
                Fill(As<T>(to), {r, 1}, none);
            else if (pitch == 1)
                to.SetValue(r, from.GetValue(span.at));
            else
                Move(to[r * pitch], from[span.at * pitch], pitch);
        }
    }

    // The panel of operand `which`, from `shift` elements on, for a batch that has edges.
    //
    // The chip cannot gather from global memory. If the rows that the batch names lie close
    // together, as those of one small graph do in any order, one copy brings them all and Gather
    // picks among them. If not, each run of consecutive rows is a copy.
    __aicore__ inline void Read(const Floats &to, int32_t which, int64_t shift = 0) {
        const ew_ascend_array &array = t.operands[which];
        int64_t size = SizeOf(array.dtype), stride = array.stride * size;
        GM_ADDR from =
            args.at[EW_ASCEND_OPERAND + which] + (Start(t.panels, panel, array) + shift) * size;
        int64_t bytes = Extent(panel.runs, panel.terms, array) * size;
        bool plain = Plain(array);
        int64_t widest = plain ? pitch : Extent(t.panels.runs, t.panels.terms, array);
        int64_t cell = RoundUp(widest * size, EW_ASCEND_BLOCK);
        int64_t window_cell = pitch == 1 && stride == size ? size : cell;

        LookUp(array.stride == 0 ? EW_ASCEND_BY_NOTHING : array.by);
        int64_t low = ids_[0], high = low;
        for (int32_t i = 1; i < batch.count; i++) {
            low = Least(low, ids_[i]);
            high = Most(high, ids_[i]);
        }
        bool consecutive = RunFrom(0, batch.count, 1) == batch.count;
        bool window =
            (high - low + 1) * window_cell <= t.tile * static_cast<int64_t>(sizeof(float));

        Bytes raw = in_.AllocTensor<uint8_t>();
        if (window) {
            cell = window_cell;
            CopyIn(raw, from + low * stride, {high - low + 1, bytes, stride, cell});
        } else {
            for (int32_t i = 0, run = 0; i < batch.count; i += run) {
                run = RunFrom(i, batch.count, 1);
                CopyIn(raw[i * cell], from + ids_[i] * stride, {run, bytes, stride, cell});
            }
        }
        raw = Pass(in_, raw);
        if (plain && cell == pitch * size && (consecutive || !window)) {
            Widen(to, raw, array.dtype, Size());
        } else {
            if (window && !consecutive)
                IndexWindow(low, cell);
            else
                IndexInOrder(cell);
            AddLanes(index, lanes_[which * EW_ASCEND_MAX_PITCH]);
            Pick(to, raw, array.dtype);
        }
        in_.FreeTensor(raw);
    }

    // A tile with a row for each edge of the batch, to target `which`.
    __aicore__ inline void WriteEdges(int32_t which, const Floats &from) {
        LookUp(t.targets[which].by);
        Write(which, from, batch.count, 0);
    }

    // A tile with a row for each row of the batch.
    __aicore__ inline void WriteRows(int32_t which, const Floats &from, int64_t shift = 0) {
        Table row_ids(args.at[EW_ASCEND_ROW_IDS]);
        for (int32_t r = 0; r < batch.rows; r++)
            ids_[r] = t.targets[which].by == EW_ASCEND_BY_PARTIAL ? batch.partial
                                                                  : row_ids[batch.row + r];
        Write(which, from, batch.rows, shift);
    }

    __aicore__ inline bool Wanted(int32_t target) const {
        return args.at[EW_ASCEND_TARGET + target] != nullptr;
    }

  private:
    // Whether a panel of the array is laid out as a row of a tile is.
    __aicore__ inline bool Plain(const ew_ascend_array &array) const {
        return (t.panels.terms == 1 || array.steps[kTermDim] == 1) &&
               (t.panels.runs == 1 || array.steps[kRunDim] == t.panels.run_pitch);
    }

    // For each lane, its byte in a panel of the operand. That is the same for all panels.
    __aicore__ inline void MapLanes(int32_t which) {
        const ew_ascend_array &array = t.operands[which];
        Ints lanes = lanes_[which * EW_ASCEND_MAX_PITCH];
        Duplicate(lanes, 0, EW_ASCEND_MAX_PITCH);
        for (int32_t r = 0; r < t.panels.runs; r++)
            for (int32_t k = 0; k < t.panels.terms; k++)
                lanes.SetValue(r * t.panels.run_pitch + k,
                               (r * array.steps[kRunDim] + k * array.steps[kTermDim]) *
                                   SizeOf(array.dtype));
    }

    // How many ids from `at` on go up by `step`.
    __aicore__ inline int32_t RunFrom(int32_t at, int32_t count, int32_t step) const {
        int32_t end = at + 1;
        while (end < count && ids_[end] - ids_[end - 1] == step) end++;
        return end - at;
    }

    __aicore__ inline void IndexWindow(int64_t low, int64_t cell) const {
        for (int32_t i = 0, run = 0; i < batch.count; i += run) {
            run = RunFrom(i, batch.count, 0);
            Fill(index, {i, run}, static_cast<int32_t>((ids_[i] - low) * cell));
        }
    }

    __aicore__ inline void IndexInOrder(int32_t cell) const {
        int32_t done = pitch == 1 ? Least(batch.count, kFloatsPerBlock) : 1;
        for (int32_t i = 0; i < done; i++) Fill(index, {i, 1}, i * cell);
        for (; done < batch.count; done *= 2)
            Adds(index[done * pitch], index, done * cell, Least(done, batch.count - done) * pitch);
    }

    __aicore__ inline void Pick(const Floats &to, const Bytes &raw, int32_t dtype) const {
        if (SizeOf(dtype) == 4) {
            Gather(to, As<float>(raw), As<uint32_t>(index), 0, Size());
        } else {
            Gather(As<uint16_t>(spare), As<uint16_t>(raw), As<uint32_t>(index), 0, Size());
            Widen(to, As<uint8_t>(spare), dtype, Size());
        }
    }

    // The chip has no scatter either: each run of consecutive rows is a copy.
    __aicore__ inline void Write(int32_t which, const Floats &from, int32_t count, int64_t shift) {
        const ew_ascend_array &array = t.targets[which];
        int64_t size = SizeOf(array.dtype), stride = array.stride * size;
        GM_ADDR to =
            args.at[EW_ASCEND_TARGET + which] + (Start(t.panels, panel, array) + shift) * size;
        int64_t bytes = Extent(panel.runs, panel.terms, array) * size;
        int64_t cell = t.panels.out_pitch * size;
        Bytes raw = out_.AllocTensor<uint8_t>();
        if (cell >= EW_ASCEND_BLOCK || (stride == size && RunFrom(0, count, 1) == count)) {
            Narrow(raw, from, array.dtype, count * t.panels.out_pitch);
        } else {
            // A copy starts on a block, so packed numbers that part ways get one each.
            cell = EW_ASCEND_BLOCK;
            Narrow(As<uint8_t>(spare), from, array.dtype, count);
            uint8_t repeats = CeilDiv(count, 8);
            if (size == 4)
                Brcb(As<uint32_t>(raw), As<uint32_t>(spare), repeats, BrcbRepeatParams(1, 8));
            else
                Brcb(As<uint16_t>(raw), As<uint16_t>(spare), repeats, BrcbRepeatParams(1, 8));
        }
        raw = Pass(out_, raw);
        for (int32_t i = 0, run = 0; i < count; i += run) {
            run = RunFrom(i, count, 1);
            CopyOut(to + ids_[i] * stride, raw[i * cell], {run, bytes, stride, cell});
        }
        out_.FreeTensor(raw);
    }

    Walk<Table> walk_;
    InQueue in_;
    OutQueue out_;
    Scratch<float> float_tiles_[4], carries_[2];
    Scratch<int32_t> int_tiles_[4], lane_maps_;
    Ints lanes_;
    int32_t ids_[EW_ASCEND_MAX_DEPTH];
};

} // namespace ew
