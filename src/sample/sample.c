/* Sampling every layer of a graph that is all here. */
#include "sample/sample.h"

#include "base/parallel.h"
#include "graph/ids.h"

typedef struct layer {
    ew_graph *block;
    ew_tensor edge_ids;
} layer;

typedef struct widen_job {
    const int32_t *narrow;
    int64_t *wide;
} widen_job;

static void widen_range(void *argument, int64_t begin, int64_t end) {
    const widen_job job = *(const widen_job *)argument;
    for (int64_t i = begin; i < end; i++) job.wide[i] = job.narrow[i];
}

static ew_status widen(const ew_runtime *runtime, const int32_t *ids, int64_t count,
                       ew_tensor *wide) {
    EW_TRY(ew_allocate_ids(runtime, count, wide));
    ew_parallel_items(runtime, count, widen_range, &(widen_job){ids, wide->buffer});
    return EW_OK;
}

/* Replaces the frontier by the new block's sources. */
static ew_status sample_layer(const ew_runtime *runtime, const ew_adjacency *from,
                              const ew_draw_rule *rule, ew_node_list *front, layer *made) {
    ew_drawn drawn;
    EW_TRY(ew_draw(runtime, from, rule, front->nodes, front->count, &drawn));
    const int64_t rows = front->count;
    ew_node_list met = {drawn.offsets[rows], drawn.neighbours}, all;
    ew_status status = ew_number(runtime, from->rows, true, front, &met, met.nodes, &all);
    if (status == EW_OK) {
        ew_release(ew_allocator_of(runtime), front->nodes);
        *front = all;
        ew_block_input input = {all.count, rows, met.count, drawn.offsets, met.nodes};
        status = ew_block_build(runtime, &input, &made->block);
    }
    if (status == EW_OK && rule->edge_ids)
        status = widen(runtime, drawn.edge_ids, met.count, &made->edge_ids);
    ew_drawn_release(runtime, &drawn);
    return status;
}

static ew_status sample_layers(const ew_runtime *runtime, const ew_graph *graph,
                               const ew_tensor *seeds, const ew_sampling *sampling, bool edge_ids,
                               layer *made, ew_tensor *nodes) {
    const ew_layout *layout = NULL;
    EW_TRY(ew_graph_plain(runtime, graph, EW_DST, &layout));
    ew_chances chances = {0};
    if (sampling->weights)
        EW_TRY(ew_chances_from(sampling->weights, 0, graph->counts[EW_EDGE], &chances));
    ew_adjacency from = {.rows = graph->counts[EW_DST],
                         .edges = graph->counts[EW_EDGE],
                         .offsets = layout->offsets,
                         .columns = layout->columns,
                         .edge_ids = layout->edge_ids,
                         .chances = &chances};
    ew_node_list front = {0};
    EW_TRY(ew_ids_load(runtime, seeds, from.rows, "seeds", &front.nodes));
    front.count = seeds->shape[0];
    ew_status status = EW_OK;
    for (int32_t l = sampling->layers - 1; l >= 0 && status == EW_OK; l--) {
        ew_draw_rule rule = {.fanouts = &sampling->fanouts[l],
                             .seed = sampling->seed,
                             .layer = l,
                             .replace = sampling->replace,
                             .self_loops = sampling->self_loops,
                             .edge_ids = edge_ids};
        status = sample_layer(runtime, &from, &rule, &front, &made[l]);
    }
    if (status == EW_OK) status = widen(runtime, front.nodes, front.count, nodes);
    ew_release(ew_allocator_of(runtime), front.nodes);
    return status;
}

ew_status ew_graph_sample(const ew_runtime *runtime, const ew_graph *graph, const ew_tensor *seeds,
                          const ew_sampling *sampling, ew_graph **blocks, ew_tensor *nodes,
                          ew_tensor *edge_ids) {
    EW_TRY(ew_graph_fetch(graph));
    EW_REQUIRE(sampling);
    EW_REQUIRE(blocks);
    EW_REQUIRE(nodes);
    if (sampling->layers < 1)
        return EW_FAIL(EW_ERROR_ARGUMENT, "there must be at least one fanout, got %d",
                       sampling->layers);
    EW_REQUIRE(sampling->fanouts);
    if (graph->counts[EW_SRC] != graph->counts[EW_DST])
        return EW_FAIL(EW_ERROR_SHAPE,
                       "sampling needs as many sources as destinations, got %" PRId64
                       " and %" PRId64,
                       graph->counts[EW_SRC], graph->counts[EW_DST]);
    layer *made = ew_allocate_zeros(ew_allocator_of(runtime), sampling->layers, sizeof *made);
    if (!made) return EW_ERROR_MEMORY;
    ew_status status = sample_layers(runtime, graph, seeds, sampling, edge_ids, made, nodes);
    for (int32_t l = 0; l < sampling->layers; l++) {
        if (status == EW_OK) {
            blocks[l] = made[l].block;
            if (edge_ids) edge_ids[l] = made[l].edge_ids;
        } else {
            ew_graph_destroy(made[l].block);
            ew_release(ew_allocator_of(runtime), made[l].edge_ids.buffer);
        }
    }
    ew_release(ew_allocator_of(runtime), made);
    return status;
}
