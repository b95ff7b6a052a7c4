/* The methods below write places among the urn's candidates. */
#include "sample/pick.h"

#include <math.h>

#include "sample/random.h"

/* Floyd's method, whose cost does not grow with the degree. */
static void pick_few(uint64_t *random, int32_t count, int32_t wanted, int32_t *picks) {
    uint64_t taken = 0;
    for (int32_t k = 0, last = count - wanted; k < wanted; k++, last++) {
        int32_t pick = ew_next_below(random, last + 1);
        if (count <= 64) {
            pick = taken >> pick & 1 ? last : pick;
            taken |= UINT64_C(1) << pick;
        } else {
            int again = 0;
            for (int32_t j = 0; j < k; j++) again |= picks[j] == pick;
            pick = again ? last : pick;
        }
        picks[k] = pick;
    }
}

static void pick_uniform(ew_urn *urn, int32_t wanted, int32_t *picks) {
    const int32_t count = urn->count;
    uint64_t random = urn->random;
    if (urn->replace) {
        for (int32_t k = 0; k < wanted; k++) picks[k] = ew_next_below(&random, count);
    } else if (wanted == count) {
        for (int32_t k = 0; k < wanted; k++) picks[k] = k;
    } else if ((int64_t)wanted * wanted <= 16 * (int64_t)count) {
        pick_few(&random, count, wanted, picks);
    } else {
        for (int32_t i = 0, k = 0; k < wanted; i++)
            if (ew_next_below(&random, count - i) < wanted - k) picks[k++] = i;
    }
    urn->random = random;
}

static inline double weight_of(const ew_adjacency *from, const ew_urn *urn, int32_t i) {
    return ew_weight_at(from, urn->chances, ew_candidate(urn, i));
}

/* Ascending uniform points, made one by one, meet the running sum of the weights in one walk. */
static void pick_weighted_again(const ew_adjacency *from, ew_urn *urn, double largest,
                                int32_t wanted, int32_t *picks) {
    double total = 0, sum = 0, above = 1;
    int32_t last = 0, at = -1;
    for (int32_t i = 0; i < urn->count; i++) {
        double weight = weight_of(from, urn, i) / largest;
        total += weight;
        if (weight > 0) last = i;
    }
    for (int32_t k = 0; k < wanted; k++) {
        above *= pow(ew_next_fraction(&urn->random), 1.0 / (wanted - k));
        while (sum <= (1 - above) * total && at < last) sum += weight_of(from, urn, ++at) / largest;
        picks[k] = at;
    }
}

/* Each edge rings after an exponential time with its weight as the rate, and the first to ring are
 * drawn (Efraimidis and Spirakis, 2006). The heap has the latest of those times on top. */
static void pick_weighted_once(const ew_adjacency *from, ew_urn *urn, double largest,
                               int32_t wanted, int32_t *picks) {
    double *times = urn->heap;
    for (int32_t k = 0; k < wanted; k++) times[k] = INFINITY;
    for (int32_t i = 0; i < urn->count; i++) {
        double weight = weight_of(from, urn, i);
        if (weight == 0) continue;
        double time = fmin(-log(ew_next_fraction(&urn->random)) * (largest / weight), DBL_MAX);
        if (time >= times[0]) continue;
        int64_t hole = 0;
        for (int64_t child = 1; child < wanted; hole = child, child = 2 * child + 1) {
            if (child + 1 < wanted && times[child + 1] > times[child]) child++;
            if (times[child] <= time) break;
            times[hole] = times[child];
            picks[hole] = picks[child];
        }
        times[hole] = time;
        picks[hole] = i;
    }
}

static int32_t pick_weighted(const ew_adjacency *from, ew_urn *urn, int32_t wanted,
                             int32_t *picks) {
    int32_t positive = 0;
    double largest = 0;
    for (int32_t i = 0; i < urn->count; i++) {
        double weight = weight_of(from, urn, i);
        if (!ew_is_chance(weight)) return ~ew_candidate(urn, i);
        positive += weight > 0;
        largest = weight > largest ? weight : largest;
    }
    if (!positive || !wanted) return 0;
    if (urn->replace) {
        pick_weighted_again(from, urn, largest, wanted, picks);
    } else if (positive > wanted) {
        pick_weighted_once(from, urn, largest, wanted, picks);
    } else {
        wanted = 0;
        for (int32_t i = 0; wanted < positive; i++)
            if (weight_of(from, urn, i) > 0) picks[wanted++] = i;
    }
    return wanted;
}

int32_t ew_pick(const ew_adjacency *from, ew_urn *urn, int32_t wanted, int32_t *picks) {
    if (wanted > urn->count && !(urn->replace && urn->count)) wanted = urn->count;
    if (urn->chances)
        wanted = pick_weighted(from, urn, wanted, picks);
    else
        pick_uniform(urn, wanted, picks);
    const ew_urn known = *urn;
    for (int32_t k = 0; k < wanted; k++) picks[k] = ew_candidate(&known, picks[k]);
    return wanted;
}
