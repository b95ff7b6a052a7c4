/* Every query against every image of every source. Nothing is indexed or wrapped. */
#include <math.h>

#include "backends/reference/reference.h"

typedef struct search {
    const ew_search_problem *p;
    void *const *args;
    int64_t part;
} search;

typedef struct neighbour {
    double distance;
    int64_t source, image;
    double shift[3];
} neighbour;

static double number(const search *s, int arg, int64_t i) {
    return s->p->dtype == EW_FLOAT32 ? ((const float *)s->args[arg])[i]
                                     : ((const double *)s->args[arg])[i];
}

static double coordinate(const search *s, int side, int64_t point, int64_t d) {
    return number(s, EW_SEARCH_POSITIONS + side, point * s->p->strides[side] + d);
}

static double lattice(const search *s, int64_t field) {
    return s->p->periodic ? number(s, EW_SEARCH_LATTICES, s->part * s->p->lattice_stride + field)
                          : 0;
}

static int64_t first_of(const search *s, int side, int64_t part) {
    return ((const int32_t *)s->args[EW_SEARCH_BOUNDS + side])[part];
}

static double fraction(const search *s, int side, int64_t point, int64_t axis) {
    double sum = 0;
    for (int d = 0; s->p->periodic && d < 3; d++)
        sum += coordinate(s, side, point, d) * lattice(s, EW_LATTICE_DUALS + 3 * axis + d);
    return sum;
}

static int64_t image_count(const search *s, int first_axis) {
    int64_t count = 1;
    for (int a = first_axis; a < 3; a++) count *= 2 * (int64_t)lattice(s, EW_LATTICE_REACH + a) + 1;
    return count;
}

/* Images are counted through a block of cells around the one that is nearest to the query. */
static neighbour measure(const search *s, int64_t query, int64_t source, int64_t image) {
    neighbour n = {0, source, image};
    double moved[3] = {0};
    for (int64_t a = 0; s->p->periodic && a < 3; a++) {
        int64_t place = image % image_count(s, (int)a) / image_count(s, (int)a + 1);
        double steps = (double)place - lattice(s, EW_LATTICE_REACH + a) +
                       round(fraction(s, EW_DST, query, a) - fraction(s, EW_SRC, source, a));
        for (int d = 0; d < 3; d++) {
            moved[d] += steps * lattice(s, EW_LATTICE_VECTORS + 3 * a + d);
            n.shift[d] += steps * lattice(s, EW_LATTICE_STEPS + 3 * a + d);
        }
    }
    for (int64_t d = 0; d < s->p->depth; d++) {
        double gap = coordinate(s, EW_SRC, source, d) - coordinate(s, EW_DST, query, d) +
                     (d < 3 ? moved[d] : 0);
        n.distance += gap * gap;
    }
    return n;
}

/* Moves `n` on to the query's next neighbour, by source and then image. It starts at source -1. */
static bool next(const search *s, int64_t query, neighbour *n) {
    int64_t images = image_count(s, 0), source = ew_max(n->source, first_of(s, EW_SRC, s->part));
    for (int64_t image = n->source < 0 ? 0 : n->image + 1;
         source < first_of(s, EW_SRC, s->part + 1); source++, image = 0)
        for (; image < images; image++) {
            *n = measure(s, query, source, image);
            bool self = s->p->skip_self && source == query && image == images / 2;
            if (!self && (s->p->nearest || n->distance < s->p->squared_cutoff)) return true;
        }
    return false;
}

static bool is_nearer(const neighbour *a, const neighbour *b) {
    return a->distance != b->distance ? a->distance < b->distance
           : a->source != b->source   ? a->source < b->source
                                      : a->image < b->image;
}

static neighbour nearest_beyond(const search *s, int64_t query, neighbour last) {
    neighbour best = {INFINITY, INT64_MAX};
    for (neighbour n = {.source = -1}; next(s, query, &n);)
        if (is_nearer(&last, &n) && is_nearer(&n, &best)) best = n;
    return best;
}

static void write_edge(const search *s, int64_t edge, int64_t query, const neighbour *n) {
    ((int32_t *)s->args[EW_SEARCH_SRC])[edge] = (int32_t)n->source;
    ((int32_t *)s->args[EW_SEARCH_DST])[edge] = (int32_t)query;
    ((int32_t *)s->args[EW_SEARCH_EDGE_IDS])[edge] = (int32_t)edge;
    for (int d = 0; s->p->periodic && d < 3; d++) {
        if (s->p->dtype == EW_FLOAT32)
            ((float *)s->args[EW_SEARCH_SHIFTS])[3 * edge + d] = (float)n->shift[d];
        else
            ((double *)s->args[EW_SEARCH_SHIFTS])[3 * edge + d] = n->shift[d];
    }
}

static void fill(const search *s, int64_t query, int64_t edge, int64_t end) {
    bool all = end - edge < s->p->limit && !s->p->nearest;
    neighbour last = {all ? INFINITY : -1};
    for (int64_t e = edge; e < end && !all; e++) {
        last = nearest_beyond(s, query, last);
        if (s->p->nearest) write_edge(s, e, query, &last);
    }
    for (neighbour n = {.source = -1}; !s->p->nearest && edge < end && next(s, query, &n);)
        if (!is_nearer(&last, &n)) write_edge(s, edge++, query, &n);
}

/* `gaps` has each point's distance to the nearest pick, and -1 once it is one. */
static void pick_farthest(const search *s, double *gaps) {
    const int32_t *picks = (const int32_t *)s->args[EW_SEARCH_PICKS] + 2 * s->part;
    int64_t first = first_of(s, EW_SRC, s->part), end = first_of(s, EW_SRC, s->part + 1);
    for (int64_t i = first; i < end; i++) gaps[i] = INFINITY;
    for (int64_t k = picks[0], pick = picks[1]; k < picks[2]; k++) {
        ((int64_t *)s->args[EW_SEARCH_SRC])[k] = pick;
        gaps[pick] = -1;
        for (int64_t i = first; i < end; i++)
            gaps[i] = fmin(gaps[i], measure(s, pick, i, 0).distance);
        pick = first;
        for (int64_t i = first; i < end; i++) pick = gaps[i] > gaps[pick] ? i : pick;
    }
}

static bool are_usable(const search *s, int side) {
    bool usable = true;
    for (int64_t i = first_of(s, side, s->part); i < first_of(s, side, s->part + 1); i++)
        for (int64_t d = 0; d < s->p->depth; d++)
            usable &= isfinite(coordinate(s, side, i, d)) &&
                      (d >= 3 || fabs(floor(fraction(s, side, i, d))) <= EW_FARTHEST_CELL);
    return usable;
}

ew_status ew_reference_search(const void *tiling, void *const *args, ew_block block,
                              void *scratch) {
    (void)block;
    const ew_search_problem *p = tiling;
    int32_t *offsets = args[EW_SEARCH_OFFSETS];
    for (search s = {p, args, 0}; s.part < p->parts && !offsets[0]; s.part++) {
        if (p->stage == EW_STAGE_INDEX)
            offsets[0] = !are_usable(&s, EW_SRC) || !are_usable(&s, EW_DST);
        if (p->stage == EW_STAGE_FARTHEST) pick_farthest(&s, scratch);
        for (int64_t q = first_of(&s, EW_DST, s.part); q < first_of(&s, EW_DST, s.part + 1); q++) {
            if (p->stage == EW_STAGE_FILL) fill(&s, q, offsets[q], offsets[q + 1]);
            if (p->stage != EW_STAGE_COUNT) continue;
            offsets[q + 1] = 0;
            for (neighbour n = {.source = -1}; offsets[q + 1] < p->limit && next(&s, q, &n);)
                offsets[q + 1]++;
        }
    }
    return EW_OK;
}
