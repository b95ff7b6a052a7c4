/* Sampled blocks against their definition, at several thread counts, and short of memory. The
 * distributions are tested from Python. */
#include "cases.h"
#include "ledger.h"

enum { LAYERS = 3, SEEDS = 150 };

typedef struct result {
    ew_graph *blocks[LAYERS];
    ew_tensor nodes, edge_ids[LAYERS];
} result;

static ew_status sample(const ew_runtime *runtime, const ew_graph *graph, const ew_sampling *how,
                        result *r) {
    int32_t seeds[SEEDS];
    for (int i = 0; i < SEEDS; i++) seeds[i] = i * 7 % SEEDS;
    ew_tensor view = VIEW(seeds, EW_INT32, SEEDS);
    *r = (result){0};
    return ew_graph_sample(runtime, graph, &view, how, r->blocks, &r->nodes, r->edge_ids);
}

static void discard(const ew_runtime *runtime, result *r) {
    for (int l = 0; l < LAYERS; l++) {
        ew_graph_destroy(r->blocks[l]);
        ew_tensor_release(runtime, &r->edge_ids[l]);
    }
    ew_tensor_release(runtime, &r->nodes);
}

static void check_block(const ew_graph *graph, const ew_sampling *how, const result *r, int l) {
    const ew_graph *block = r->blocks[l];
    const ew_layout *layout = ew_graph_peek(block, EW_LAYOUT_PLAIN, EW_DST);
    const int64_t *nodes = r->nodes.buffer, *edge_ids = r->edge_ids[l].buffer;
    int64_t rows = block->counts[EW_DST], next = rows, max_degree = 0;
    CHECK(layout && layout->offsets[0] == 0 && layout->offsets[rows] == block->counts[EW_EDGE]);
    CHECK(rows == (l == LAYERS - 1 ? SEEDS : r->blocks[l + 1]->counts[EW_SRC]));
    for (int64_t row = 0; row < rows; row++) {
        max_degree = ew_max(max_degree, layout->offsets[row + 1] - layout->offsets[row]);
        for (int64_t e = layout->offsets[row]; e < layout->offsets[row + 1]; e++) {
            int32_t src = block->ends[EW_SRC][e];
            CHECK(layout->columns[e] == src && layout->edge_ids[e] == e);
            CHECK(block->ends[EW_DST][e] == row && src <= next);
            next += src == next;
            bool added = how->self_loops && e == layout->offsets[row + 1] - 1;
            CHECK(added == (edge_ids[e] < 0) && (!how->self_loops || added == (src == row)));
            if (added) continue;
            CHECK(graph->ends[EW_SRC][edge_ids[e]] == nodes[src]);
            CHECK(graph->ends[EW_DST][edge_ids[e]] == nodes[row]);
            CHECK(!how->weights || get(how->weights, edge_ids[e]) > 0);
        }
    }
    CHECK(next == block->counts[EW_SRC] && layout->max_degree == max_degree);
}

static void check_same(const ew_tensor *a, const ew_tensor *b) {
    CHECK(a->shape[0] == b->shape[0]);
    CHECK(memcmp(a->buffer, b->buffer, (size_t)ew_tensor_bytes(a)) == 0);
}

static void try_variant(const ew_graph *graph, int variant) {
    ew_tensor like = SHAPED(variant % EW_FLOAT_DTYPES, graph->counts[EW_EDGE]);
    guarded weights = guarded_like(&like, variant % LAYOUTS);
    for (int64_t e = 0; e < like.shape[0]; e++) put(&weights.view, e, (double)random_below(4));
    ew_sampling how = {
        .layers = LAYERS,
        .fanouts = (int64_t[]){4, variant % 3 ? 6 : EW_ALL_NEIGHBOURS, variant & 2 ? 9 : 90},
        .seed = (uint64_t)variant,
        .weights = variant & 4 ? &weights.view : NULL,
        .replace = variant & 2,
        .self_loops = variant & 1};
    ew_runtime *audited = audited_runtime("cpu", 1);
    result first;
    for (int64_t skipped = 0, failed = true; failed; skipped++) {
        books.until_failure = skipped;
        failed = settle(sample(audited, graph, &how, &first));
        CHECK(!failed || (!books.live && !first.nodes.buffer && !first.blocks[LAYERS - 1]));
    }
    for (int32_t threads = 2; threads <= 8; threads *= 4) {
        ew_runtime *runtime = runtime_for("cpu", threads);
        result again;
        CHECK_OK(sample(runtime, graph, &how, &again));
        check_same(&first.nodes, &again.nodes);
        for (int l = 0; l < LAYERS; l++) {
            check_block(graph, &how, &first, l);
            check_block(graph, &how, &again, l);
            check_same(&first.edge_ids[l], &again.edge_ids[l]);
        }
        discard(runtime, &again);
        ew_runtime_destroy(runtime);
    }
    discard(audited, &first);
    CHECK(books.live == 0);
    ew_runtime_destroy(audited);
    guarded_free(&weights);
}

int main(void) {
    static const graph_spec spec = {"hubs", 4000, 4000, 30000, {3000, 100, 2000, 0}};
    ew_graph *small = make_graph(NULL, &spec), *roomy = NULL;
    /* Among many more nodes, the same edges are numbered through a hash table. */
    ew_tensor src, dst;
    CHECK_OK(ew_graph_ends(small, EW_SRC, &src));
    CHECK_OK(ew_graph_ends(small, EW_DST, &dst));
    CHECK_OK(ew_graph_create(NULL, &src, &dst, 1 << 20, 1 << 20, &roomy));
    for (int i = 0; i < 2; i++) {
        CHECK_OK(ew_graph_prepare(NULL, i ? roomy : small));
        for (int variant = 0; variant < 8; variant++) {
            CONTEXT("graph %d, variant %d", i, variant);
            try_variant(i ? roomy : small, variant);
        }
    }
    ew_graph_destroy(small);
    ew_graph_destroy(roomy);
    return 0;
}
