/* A stable radix sort. For each digit, teams count their shares into a table [bin][team]. Each
 * bin's row is scanned, and its total put after the table. The teams then place their items. At the
 * end each key's offset is looked up in the sorted keys. */
#define ARRAY(arg) ((GLOBAL int32_t *)args[arg])

DEVICE void count_digits(team me, const tiling *t, arguments args) {
    SHARED uint32_t *counts = (SHARED uint32_t *)me.scratch;
    int32_t bins = 1 << t->bits;
    for (int32_t bin = me.lane; bin < bins; bin += EW_TEAM) counts[bin] = 0;
    team_sync();
    for (int64_t i = me.index * t->share + me.lane; i < lesser((me.index + 1) * t->share, t->items);
         i += EW_TEAM)
        shared_add(&counts[ARRAY(EW_SORT_KEYS)[i] >> t->shift & (bins - 1)], 1);
    team_sync();
    for (int32_t bin = me.lane; bin < bins; bin += EW_TEAM)
        ARRAY(EW_SORT_TABLE)[bin * t->teams + me.index] = (int32_t)counts[bin];
}

/* Of the lower lanes' values. `total` gains those of all lanes. */
DEVICE int32_t sum_before(team me, int32_t value, int32_t *total) {
    int32_t before = *total;
    for (int32_t apart = 1; apart < EW_TEAM; apart *= 2) {
        int32_t other = shuffle_int(me, value, me.lane ^ apart);
        before += me.lane & apart ? other : 0;
        value += other;
    }
    *total += value;
    return before;
}

DEVICE void scan_digits(team me, const tiling *t, arguments args) {
    GLOBAL int32_t *row = ARRAY(EW_SORT_TABLE) + me.index * t->teams;
    int32_t total = 0;
    for (int32_t at = me.lane; at - me.lane < t->teams; at += EW_TEAM) {
        int32_t before = sum_before(me, at < t->teams ? row[at] : 0, &total);
        if (at < t->teams) row[at] = before;
    }
    if (!me.lane) ARRAY(EW_SORT_TABLE)[(t->teams << t->bits) + me.index] = total;
}

/* Lanes with the same digit find each other in a mask, and go in the order of their numbers. */
DEVICE void place_items(team me, const tiling *t, arguments args) {
    int32_t bins = 1 << t->bits;
    SHARED uint32_t *next = (SHARED uint32_t *)me.scratch, *masks = next + bins;
    GLOBAL const int32_t *table = ARRAY(EW_SORT_TABLE), *totals = table + (t->teams << t->bits);
    for (int32_t bin = me.lane, total = 0; bin - me.lane < bins; bin += EW_TEAM) {
        int32_t before = sum_before(me, bin < bins ? totals[bin] : 0, &total);
        if (bin < bins)
            next[bin] = (uint32_t)(before + table[bin * t->teams + me.index]), masks[bin] = 0;
    }
    team_sync();
    int64_t end = lesser((me.index + 1) * t->share, t->items);
    for (int64_t first = me.index * t->share; first < end; first += EW_TEAM) {
        int64_t i = first + me.lane;
        int32_t key = ARRAY(EW_SORT_KEYS)[lesser(i, end - 1)], bin = key >> t->shift & (bins - 1);
        shared_add(&masks[bin], i < end ? 1u << me.lane : 0);
        team_sync();
        uint32_t mask = masks[bin],
                 to = next[bin] + (uint32_t)count_bits(mask & ((1u << me.lane) - 1));
        team_sync();
        if (i < end) {
            ARRAY(EW_SORT_KEYS_OUT)[to] = key;
            ARRAY(EW_SORT_ORDER_OUT)
            [to] = args[EW_SORT_ORDER] ? ARRAY(EW_SORT_ORDER)[i] : (int32_t)i;
            if (mask >> me.lane == 1) next[bin] = to + 1, masks[bin] = 0;
        }
        team_sync();
    }
}

DEVICE void finish_sort(team me, const tiling *t, arguments args) {
    int64_t i = me.index * EW_TEAM + me.lane, low = 0, high = t->items;
    if (i < t->items && t->sorted) ARRAY(EW_SORT_ORDER)[i] = (int32_t)i;
    if (i < t->items && args[EW_SORT_TABLE])
        ARRAY(EW_SORT_ORDER_OUT)[i] = ARRAY(EW_SORT_TABLE)[ARRAY(EW_SORT_ORDER)[i]];
    if (i > t->keys) return;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (ARRAY(EW_SORT_KEYS)[middle] < i)
            low = middle + 1;
        else
            high = middle;
    }
    ARRAY(EW_SORT_KEYS_OUT)[i] = (int32_t)low;
}
