/* A custom operator with an attached stream: docs/custom-operators.md goes through it.
 *
 *     out[v] = the sum of x[u] over the edges u -> v, less `weight` times the mean of all of x
 *
 *     cc -O2 -shared -fPIC centre.c -o libcentre.so */
#include <edgewise/operator.h>

typedef struct tiling {
    int64_t sources, destinations, width;
} tiling;

enum { SUM_NEIGHBOURS, AVERAGE, SUBTRACT, KERNELS };

static ew_status sum_neighbours(const void *plain, void *const *args, ew_block block,
                                void *scratch) {
    (void)scratch;
    const tiling *t = plain;
    const int32_t *offsets = args[0], *columns = args[1];
    const float *x = args[2];
    float *out = args[3];
    int64_t end = t->destinations * (block.index + 1) / block.count;
    for (int64_t v = t->destinations * block.index / block.count; v < end; v++) {
        for (int64_t f = 0; f < t->width; f++) out[v * t->width + f] = 0;
        for (int64_t p = offsets[v]; p < offsets[v + 1]; p++)
            for (int64_t f = 0; f < t->width; f++)
                out[v * t->width + f] += x[columns[p] * t->width + f];
    }
    return EW_OK;
}

static ew_status average(const void *plain, void *const *args, ew_block block, void *scratch) {
    (void)block, (void)scratch;
    const tiling *t = plain;
    const float *x = args[0];
    double *mean = args[1];
    for (int64_t f = 0; f < t->width; f++) mean[f] = 0;
    for (int64_t u = 0; u < t->sources; u++)
        for (int64_t f = 0; f < t->width; f++) mean[f] += x[u * t->width + f] / (double)t->sources;
    return EW_OK;
}

static ew_status subtract(const void *plain, void *const *args, ew_block block, void *scratch) {
    (void)scratch;
    const tiling *t = plain;
    const double *mean = args[0], weight = *(const double *)args[1];
    float *out = args[2];
    int64_t end = t->destinations * (block.index + 1) / block.count;
    for (int64_t v = t->destinations * block.index / block.count; v < end; v++)
        for (int64_t f = 0; f < t->width; f++) out[v * t->width + f] -= (float)(weight * mean[f]);
    return EW_OK;
}

static const ew_kernel kernels[KERNELS] = {
    [SUM_NEIGHBOURS] = {.name = "sum_neighbours", .host = sum_neighbours},
    [AVERAGE] = {.name = "average", .host = average},
    [SUBTRACT] = {.name = "subtract", .host = subtract},
};

static ew_status infer(const ew_call *call, ew_tensor *outputs) {
    const ew_tensor *x = call->inputs[0];
    int64_t sources = ew_graph_count(call->graph, EW_SRC);
    if (x->dtype != EW_FLOAT32) return ew_fail(EW_ERROR_DTYPE, "x must be float32");
    if (x->rank != 2 || x->shape[0] != sources)
        return ew_fail(EW_ERROR_SHAPE, "x must have shape [%lld, features]", (long long)sources);
    outputs[0] = *x;
    outputs[0].shape[0] = ew_graph_count(call->graph, EW_DST);
    return EW_OK;
}

static ew_status declare(ew_context *context, const ew_call *call) {
    tiling t = {call->inputs[0]->shape[0], call->outputs[0]->shape[0], call->inputs[0]->shape[1]};
    ew_ref x = ew_context_input(context, 0, 0), out = ew_context_output(context, 0);
    ew_ref offsets = ew_context_graph(context, EW_DST, EW_GRAPH_OFFSETS);
    ew_ref columns = ew_context_graph(context, EW_DST, EW_GRAPH_COLUMNS);
    ew_ref mean = ew_context_workspace(context, t.width * (int64_t)sizeof(double));
    ew_ref weight = ew_context_value(context, &call->attrs[0].f, sizeof(double));
    int32_t blocks = 4 * ew_context_capabilities(context).workers;

    int32_t averaged = ew_context_add(
        context, &(ew_launch){.kernel = &kernels[AVERAGE],
                              .blocks = 1,
                              .tiling = &t,
                              .tiling_bytes = sizeof t,
                              .args = (ew_ref[]){x, mean},
                              .arg_count = 2,
                              .stream = ew_context_attach(context, "example.statistics")});
    ew_context_add(context, &(ew_launch){.kernel = &kernels[SUM_NEIGHBOURS],
                                         .blocks = blocks,
                                         .tiling = &t,
                                         .tiling_bytes = sizeof t,
                                         .args = (ew_ref[]){offsets, columns, x, out},
                                         .arg_count = 4});
    ew_context_add(context, &(ew_launch){.kernel = &kernels[SUBTRACT],
                                         .blocks = blocks,
                                         .tiling = &t,
                                         .tiling_bytes = sizeof t,
                                         .args = (ew_ref[]){ew_read_only(mean), weight, out},
                                         .arg_count = 3,
                                         .after = &averaged,
                                         .after_count = 1});
    return EW_OK;
}

static const ew_operator centre = {
    .name = "example.centre",
    .on_graph = true,
    .attrs = "f",
    .inputs = {"x"},
    .outputs = {"out"},
    .required_outputs = 1,
    .infer = infer,
    .declare = declare,
    .kernels = kernels,
    .kernel_count = KERNELS,
};

ew_status ew_register_operators(void) { return ew_operator_register(&centre); }
