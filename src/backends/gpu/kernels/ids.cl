/* Checking and narrowing ids, and turning lengths into offsets.
 *
 *   NARROW     each team leaves a summary: its share's sum, and its first bad position
 *   SUMMARISE  one team turns the sums into starting offsets, and writes the finding
 *   SCAN       each team writes its share's offsets
 *   MEASURE    apart from those: each team leaves the longest of its rows
 *
 * A *survey* also counts each id. The sum is then of the distinct ids, and the summary says how
 * often the commonest comes, and whether the ids ever fall. */
enum { SUM, LEAST, MOST, FALLS, SUMMARY };

#define NONE_BAD 0x7fffffff

DEVICE int64_t id_in(const tiling *t, arguments args, int64_t i) {
    GLOBAL const unsigned char *at =
        (GLOBAL const unsigned char *)args[EW_IDS_IN] + i * t->stride * t->size;
    if ((size_t)at % 8 == 0 && t->size == 8) return *(GLOBAL const int64_t *)at;
    if ((size_t)at % 4 == 0 && t->size == 4) return *(GLOBAL const int32_t *)at;
    int64_t id = (signed char)at[t->size - 1];
    for (int32_t b = t->size - 2; b >= 0; b--) id = id * 256 + at[b];
    return id;
}

/* Before a survey. */
DEVICE void clear_counts(team me, const tiling *t, arguments args) {
    const int64_t id = me.index * EW_TEAM + me.lane;
    if (id < t->bound) ((GLOBAL int32_t *)args[EW_GPU_IDS_COUNTS])[id] = 0;
}

DEVICE void ids(team me, const tiling *t, arguments args) {
    GLOBAL int32_t *out = (GLOBAL int32_t *)args[EW_IDS_OUT];
    GLOBAL int64_t *summaries = (GLOBAL int64_t *)args[EW_GPU_IDS_SUMMARIES];
    GLOBAL int32_t *counts = (GLOBAL int32_t *)args[EW_GPU_IDS_COUNTS];
    int32_t phase = t->phase, most = 0, falls = 0;
    /* Lanes take turns, but for a running sum each has a stretch of its own. */
    bool turns = phase == EW_IDS_NARROW || phase == EW_IDS_MEASURE;
    int64_t count = phase == EW_IDS_SUMMARISE ? t->teams : t->count;
    int64_t stretch = ((phase == EW_IDS_SUMMARISE ? count : t->share) + EW_TEAM - 1) / EW_TEAM;
    int64_t begin = me.index * t->share + (turns ? me.lane : me.lane * stretch);
    int64_t end = lesser(turns ? (me.index + 1) * t->share : begin + stretch, count), sum = 0;
    int32_t least = NONE_BAD; /* the first bad position; or for a measure, minus the longest row */
    for (int64_t i = begin; i < end; i += turns ? EW_TEAM : 1) {
        if (phase == EW_IDS_NARROW) {
            int64_t id = id_in(t, args, i);
            out[i] = (int32_t)id;
            if (id < 0 || id >= t->bound) {
                least = (int32_t)lesser(least, i);
            } else if (counts) {
                int32_t earlier = count_one(counts + id);
                most = earlier < most ? most : earlier + 1;
                falls |= i > 0 && id_in(t, args, i - 1) > id;
                id = earlier == 0;
            }
            sum += (int32_t)id;
        } else if (phase == EW_IDS_MEASURE) {
            least = (int32_t)lesser(least, id_in(t, args, i) - id_in(t, args, i + 1));
        } else if (phase == EW_IDS_SCAN) {
            sum += out[i];
        } else {
            GLOBAL const int64_t *summary = summaries + SUMMARY * i;
            sum += summary[SUM];
            least = (int32_t)lesser(least, summary[LEAST]);
            most = (int32_t)-lesser(-most, -summary[MOST]);
            falls |= (int32_t)summary[FALLS];
        }
    }
    int64_t before = 0; /* the sum of the lower lanes */
    for (int32_t apart = 1; apart < EW_TEAM; apart *= 2) {
        int64_t other = shuffle_long(me, sum, me.lane ^ apart);
        least = (int32_t)lesser(least, shuffle_int(me, least, me.lane ^ apart));
        most = (int32_t)-lesser(-most, -shuffle_int(me, most, me.lane ^ apart));
        falls |= shuffle_int(me, falls, me.lane ^ apart);
        before += me.lane & apart ? other : 0;
        sum += other;
    }
    if (phase == EW_IDS_SCAN) before += summaries[SUMMARY * me.index];
    for (int64_t i = begin; !turns && i < end; i++) {
        int64_t length = phase == EW_IDS_SCAN ? out[i] : summaries[SUMMARY * i];
        if (phase == EW_IDS_SCAN)
            out[i] = (int32_t)before;
        else
            summaries[SUMMARY * i] = before;
        before += length;
    }
    if (me.lane) return;
    if (phase == EW_IDS_NARROW && summaries) {
        GLOBAL int64_t *summary = summaries + SUMMARY * me.index;
        summary[SUM] = sum, summary[LEAST] = least, summary[MOST] = most, summary[FALLS] = falls;
    }
    if (phase == EW_IDS_MEASURE) out[me.index] = least == NONE_BAD ? 0 : -least;
    if (phase != EW_IDS_SUMMARISE) return;
    if (t->lengths) out[t->count] = (int32_t)sum;
    GLOBAL int64_t *finding = (GLOBAL int64_t *)args[EW_GPU_IDS_FINDING];
    if (!finding) return;
    finding[0] = least == NONE_BAD ? -1 : least;
    finding[1] = least == NONE_BAD ? 0 : id_in(t, args, least);
    finding[2] = sum, finding[3] = most, finding[4] = falls;
}
