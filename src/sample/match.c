/* Greedy matching, which is the coarsening step of Graclus (Dhillon, Guan and Kulis, 2007). Each
 * choice depends on all before it, so it runs on one thread. */
#include "sample/random.h"
#include "sample/sample.h"

ew_status ew_match(const ew_adjacency *from, const int32_t *order, uint64_t seed,
                   int64_t *clusters) {
    EW_TRY(ew_adjacency_check(from));
    const ew_chances *weights = ew_chances_of(from, 0);
    for (int64_t node = 0; node < from->rows; node++) clusters[node] = -1;
    for (int64_t i = 0; i < from->rows; i++) {
        const int32_t node = order[i];
        ew_span row;
        if (!ew_find_row(from, node, &row)) return ew_blame_row(from, node);
        if (clusters[node] >= 0) continue;
        int32_t partner = node;
        double heaviest = 0;
        for (int32_t p = row.start; p < row.stop; p++) {
            int32_t other = ew_column_at(from, p);
            if (other < 0 || other >= from->rows) return ew_blame_row(from, other);
            if (other == node || clusters[other] >= 0) continue;
            double weight = weights ? ew_weight_at(from, weights, p) : ew_next_fraction(&seed);
            if (weight >= heaviest) partner = other, heaviest = weight;
        }
        clusters[node] = clusters[partner] = ew_min(node, partner);
    }
    return EW_OK;
}
