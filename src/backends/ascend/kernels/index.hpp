// Checking ids, turning lengths into offsets, and grouping items by a key. Without a scatter or
// 64-bit vectors this is work for the scalar units, all of them at once.
#pragma once

#include "backends/ascend/kernels/basics.hpp"

namespace ew {

// Writes consecutive int32 entries through a double buffer.
class Appender {
  public:
    __aicore__ inline Appender(TPipe &pipe, int32_t tile) : tile_(tile) {
        pipe.InitBuffer(queue_, kDoubleBuffer, tile * sizeof(int32_t));
    }
    __aicore__ inline void Seek(GM_ADDR array, int64_t entry) {
        Flush();
        to_ = array + entry * sizeof(int32_t);
    }
    __aicore__ inline void Append(int64_t value) {
        if (count_ == 0) raw_ = queue_.AllocTensor<uint8_t>();
        As<int32_t>(raw_).SetValue(count_++, static_cast<int32_t>(value));
        if (count_ == tile_) Flush();
    }
    __aicore__ inline void Flush() {
        if (count_ == 0) return;
        raw_ = Pass(queue_, raw_);
        CopyOut(to_, raw_, Stretch(count_ * sizeof(int32_t)));
        queue_.FreeTensor(raw_);
        to_ += count_ * sizeof(int32_t);
        count_ = 0;
    }

  private:
    OutQueue queue_;
    Bytes raw_;
    GM_ADDR to_ = nullptr;
    int32_t tile_, count_ = 0;
};

// This core's equal share of some items.
struct Range {
    int64_t begin, end;

    __aicore__ inline explicit Range(int64_t total)
        : begin(Share(total, GetBlockIdx(), GetBlockNum())),
          end(Share(total, GetBlockIdx() + 1, GetBlockNum())) {}
};

// A user's ids may have any alignment, so they come by copy. A bad one is narrowed to 0.
__aicore__ inline void NarrowIds(TPipe &pipe, const Args &args, const ew_ascend_ids_tiling &t) {
    InQueue in;
    pipe.InitBuffer(in, kDoubleBuffer, t.tile * EW_ASCEND_BLOCK);
    Appender out(pipe, t.tile);
    Range share(t.count);
    int64_t size = SizeOf(t.dtype), cell = t.stride == 1 ? size : RoundUp(size, EW_ASCEND_BLOCK);
    int64_t finding[EW_ASCEND_FINDING_WORDS] = {-1, 0, 0, 0, 0, 0, 0, 0};
    out.Seek(args.at[1], share.begin);
    for (int64_t at = share.begin; at < share.end; at += t.tile) {
        int64_t count = Least(t.tile, share.end - at);
        Bytes raw = in.AllocTensor<uint8_t>();
        CopyIn(raw, args.at[0] + at * t.stride * size, {count, size, t.stride * size, cell});
        raw = Pass(in, raw);
        for (int64_t i = 0; i < count; i++) {
            int64_t id = size == 8 ? As<int64_t>(raw).GetValue(i * cell / 8)
                                   : As<int32_t>(raw).GetValue(i * cell / 4);
            bool good = id >= 0 && id < t.bound;
            if (!good && finding[EW_ASCEND_FIRST_BAD] < 0) {
                finding[EW_ASCEND_FIRST_BAD] = at + i;
                finding[EW_ASCEND_BAD_ID] = id;
            }
            finding[EW_ASCEND_SUM] += good ? id : 0;
            out.Append(good ? id : 0);
        }
        in.FreeTensor(raw);
    }
    out.Seek(args.at[2] + GetBlockIdx() * sizeof(finding), 0);
    for (int32_t half_word = 0; half_word < 2 * EW_ASCEND_FINDING_WORDS; half_word++)
        out.Append(finding[half_word / 2] >> half_word % 2 * 32);
    out.Flush();
}

// From narrowed lengths and their findings, on as many blocks, to offsets.
__aicore__ inline void ScanLengths(TPipe &pipe, const Args &args, const ew_ascend_ids_tiling &t) {
    Appender out(pipe, t.tile);
    Range share(t.count);
    Table lengths(args.at[0]);
    GlobalTensor<int64_t> findings = InGlobal<int64_t>(args.at[2]);
    int64_t offset = 0;
    for (int64_t block = 0; block < GetBlockIdx(); block++)
        offset += findings.GetValue(block * EW_ASCEND_FINDING_WORDS + EW_ASCEND_SUM);
    out.Seek(args.at[1], share.begin);
    for (int64_t i = share.begin; i < share.end; offset += lengths[i++]) out.Append(offset);
    if (GetBlockIdx() == GetBlockNum() - 1) out.Append(offset);
    out.Flush();
}

__aicore__ inline int32_t DigitOf(int64_t key, const ew_ascend_group_tiling &t) {
    return key >> t.shift & (EW_ASCEND_BUCKETS - 1);
}

__aicore__ inline void CountDigits(TPipe &pipe, const Args &args, const ew_ascend_group_tiling &t) {
    Appender out(pipe, EW_ASCEND_BUCKETS);
    Range share(t.items);
    Table keys(args.at[EW_ASCEND_GROUP_KEYS]);
    int32_t counts[EW_ASCEND_BUCKETS];
    for (int32_t digit = 0; digit < EW_ASCEND_BUCKETS; digit++) counts[digit] = 0;
    for (int64_t i = share.begin; i < share.end; i++) counts[DigitOf(keys[i], t)]++;
    out.Seek(args.at[EW_ASCEND_GROUP_COUNTS], GetBlockIdx() * EW_ASCEND_BUCKETS);
    for (int32_t digit = 0; digit < EW_ASCEND_BUCKETS; digit++) out.Append(counts[digit]);
}

// One stable pass. Scalar writes to global memory would clobber other cores' cache lines, so each
// bucket fills a burst in the unified buffer, and a copy takes that out.
class Placer {
  public:
    __aicore__ inline Placer(TPipe &pipe, const Args &args, const ew_ascend_group_tiling &t)
        : args_(args), t_(t) {
        keys_ = bursts_[0].Init(pipe, EW_ASCEND_BUCKETS * t.burst);
        order_ = bursts_[1].Init(pipe, EW_ASCEND_BUCKETS * t.burst);
        FindPlaces(pipe);
    }

    __aicore__ inline void Run() {
        Range share(t_.items);
        Table keys(args_.at[EW_ASCEND_GROUP_KEYS]), order(args_.at[EW_ASCEND_GROUP_ORDER]);
        for (int64_t i = share.begin; i < share.end; i++) {
            int32_t key = keys[i], digit = DigitOf(key, t_), at = digit * t_.burst + held_[digit]++;
            keys_.SetValue(at, key);
            order_.SetValue(at, static_cast<int32_t>(order[i]));
            if (held_[digit] == t_.burst) Flush(digit);
        }
        for (int32_t digit = 0; digit < EW_ASCEND_BUCKETS; digit++)
            if (held_[digit] > 0) Flush(digit);
    }

  private:
    // This core's items of a digit follow all lower digits, and the earlier cores' of that digit.
    __aicore__ inline void FindPlaces(TPipe &pipe) {
        pipe.InitBuffer(in_, kDoubleBuffer, EW_ASCEND_BUCKETS * sizeof(int32_t));
        Ints all = counts_[0].Init(pipe, EW_ASCEND_BUCKETS);
        Ints earlier = counts_[1].Init(pipe, EW_ASCEND_BUCKETS);
        Duplicate(all, 0, EW_ASCEND_BUCKETS);
        for (int64_t block = 0, bytes = EW_ASCEND_BUCKETS * 4; block < GetBlockNum(); block++) {
            if (block == GetBlockIdx()) Adds(earlier, all, 0, EW_ASCEND_BUCKETS);
            Bytes raw = in_.AllocTensor<uint8_t>();
            CopyIn(raw, args_.at[EW_ASCEND_GROUP_COUNTS] + block * bytes, Stretch(bytes));
            raw = Pass(in_, raw);
            Add(all, all, As<int32_t>(raw), EW_ASCEND_BUCKETS);
            in_.FreeTensor(raw);
        }
        for (int32_t digit = 0, lower = 0; digit < EW_ASCEND_BUCKETS;
             lower += all.GetValue(digit++)) {
            places_[digit] = lower + earlier.GetValue(digit);
            held_[digit] = 0;
        }
    }

    __aicore__ inline void Flush(int32_t digit) {
        int64_t at = places_[digit] * static_cast<int64_t>(sizeof(int32_t));
        Rows burst = Stretch(held_[digit] * sizeof(int32_t));
        CopyOut(args_.at[EW_ASCEND_GROUP_NEW_KEYS] + at, As<uint8_t>(keys_[digit * t_.burst]),
                burst);
        CopyOut(args_.at[EW_ASCEND_GROUP_NEW_ORDER] + at, As<uint8_t>(order_[digit * t_.burst]),
                burst);
        places_[digit] += held_[digit];
        held_[digit] = 0;
    }

    const Args &args_;
    const ew_ascend_group_tiling &t_;
    InQueue in_;
    Scratch<int32_t, TPosition::VECOUT> bursts_[2];
    Scratch<int32_t> counts_[2];
    Ints keys_, order_;
    int32_t places_[EW_ASCEND_BUCKETS], held_[EW_ASCEND_BUCKETS];
};

// Where each key begins among the sorted ones. The search gallops, so a hub costs its logarithm.
__aicore__ inline void FindOffsets(TPipe &pipe, const Args &args, const ew_ascend_group_tiling &t) {
    Appender out(pipe, EW_ASCEND_BUCKETS * t.burst / 4);
    Range share(t.keys + 1);
    Table sorted(args.at[EW_ASCEND_GROUP_KEYS]);
    out.Seek(args.at[EW_ASCEND_GROUP_OFFSETS], share.begin);
    for (int64_t key = share.begin, below = 0; key < share.end; key++) {
        int64_t step = 1;
        for (; below + step <= t.items && sorted[below + step - 1] < key; step *= 2) below += step;
        for (step /= 2; step > 0; step /= 2)
            if (below + step <= t.items && sorted[below + step - 1] < key) below += step;
        out.Append(below);
    }
    out.Flush();
}

__aicore__ inline void Measure(TPipe &pipe, const Args &args, const ew_ascend_group_tiling &t) {
    Appender out(pipe, EW_ASCEND_MEASURES);
    Range rows(t.keys), measures(EW_ASCEND_MEASURES);
    Table offsets(args.at[0]);
    int64_t longest = 0;
    for (int64_t r = rows.begin; r < rows.end; r++)
        longest = Most(longest, offsets[r + 1] - offsets[r]);
    out.Seek(args.at[1], measures.begin);
    for (int64_t m = measures.begin; m < measures.end; m++) out.Append(longest);
    out.Flush();
}

} // namespace ew
