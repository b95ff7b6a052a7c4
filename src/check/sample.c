#include "check/sample.h"

#include <float.h>
#include <math.h>

static int64_t below(uint64_t *random, int64_t bound) {
    *random = *random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (int64_t)((*random >> 33) % (uint64_t)bound);
}

ew_status ew_sample_graph(const ew_runtime *runtime, const graph_spec *spec, ew_graph **graph) {
    int64_t edges = spec->edges + spec->hubs[0] + spec->hubs[1] + spec->hubs[2] + spec->hubs[3];
    int64_t *src = ew_allocate_zeros(ew_allocator_of(NULL), 2 * edges, sizeof *src), e = 0;
    if (!src) return EW_ERROR_MEMORY;
    int64_t *dst = src + edges;
    uint64_t random = 2 * (uint64_t)edges + 1;
    /* The last quarter of the nodes get no edges, and the hubs only their own. */
    int64_t first = spec->hubs[0] ? 2 : 0;
    for (int hub = -1; hub < 4; hub++)
        for (int64_t k = hub < 0 ? spec->edges : spec->hubs[hub]; k > 0; k--, e++) {
            src[e] = hub >= 2 ? hub - 2
                              : first + below(&random, spec->sources - spec->sources / 4 - first);
            dst[e] =
                hub == 0 || hub == 1
                    ? hub
                    : first + below(&random, spec->destinations - spec->destinations / 4 - first);
            if (hub < 0 && spec->community && below(&random, 10)) {
                int64_t communities = spec->sources / spec->community;
                dst[e] = src[e] % communities + below(&random, spec->community) * communities;
            }
        }
    for (e = edges - 1; e > 0; e--) {
        int64_t other = below(&random, e + 1), was[2] = {src[e], dst[e]};
        src[e] = src[other], dst[e] = dst[other];
        src[other] = was[0], dst[other] = was[1];
    }
    ew_tensor sources = ew_tensor_view(src, EW_INT64, 1, &edges),
              destinations = ew_tensor_view(dst, EW_INT64, 1, &edges);
    ew_status status =
        ew_graph_create(runtime, &sources, &destinations, spec->sources, spec->destinations, graph);
    ew_release(ew_allocator_of(NULL), src);
    return status;
}

static double draw(uint64_t *random, fill how) {
    static const double special[] = {NAN, INFINITY, -INFINITY};
    double plain = ((double)below(random, INT32_MAX) + 0.5) * 0x1p-30 - 1;
    switch (how) {
    case HARD:
        return below(random, 900) == 0 ? special[below(random, 3)] : (double)(below(random, 7) - 3);
    case DIVISOR: return (below(random, 2) ? 1 : -1) + plain / 2;
    case LARGE: return 0.75 + plain / 8;
    case LOGITS: return below(random, 4) == 0 ? -INFINITY : 20 * plain;
    case SEED: return (double)below(random, INT32_MAX) * 4099;
    case LENGTHS: return 0;
    default: return plain;
    }
}

/* Element `i` of a dense host tensor. */
static double get(const ew_tensor *tensor, int64_t i) {
    const void *data = ew_tensor_address(tensor);
    return ew_dtype_is_float(tensor->dtype) ? ew_load_float(data, tensor->dtype, i)
                                            : (double)ew_load_id(data, tensor->dtype, i);
}

static void put(const ew_tensor *tensor, int64_t i, double value) {
    if (ew_dtype_is_float(tensor->dtype))
        ew_store_float(tensor->buffer, tensor->dtype, i, value);
    else if (tensor->dtype == EW_INT32)
        ((int32_t *)tensor->buffer)[i] = (int32_t)value;
    else
        ((int64_t *)tensor->buffer)[i] = (int64_t)value;
}

static ew_status fill_winners(uint64_t *random, const ew_tensor *winners, const ew_graph *graph) {
    ew_tensor like = *winners, out = {0}, rows = {0};
    like.dtype = EW_FLOAT32;
    ew_status status = ew_tensor_allocate(NULL, &like, &out);
    like.shape[0] = graph->counts[EW_EDGE];
    if (status == EW_OK) status = ew_tensor_allocate(NULL, &like, &rows);
    for (int64_t i = 0; status == EW_OK && i < ew_tensor_elements(&like); i++)
        put(&rows, i, draw(random, HARD));
    if (status == EW_OK)
        status = ew_spmm(NULL, graph, EW_OP_COPY_RHS, EW_REDUCE_MAX, NULL, &rows, &out, winners);
    ew_tensor_release(NULL, &rows);
    ew_tensor_release(NULL, &out);
    return status;
}

static ew_status draw_input(uint64_t *random, const input_spec *spec, const ew_graph *graph,
                            ew_dtype dtype, ew_tensor *made) {
    bool ids = spec->fill == INDEX || spec->fill == LENGTHS;
    ew_tensor like = {.dtype = spec->fill == WINNERS ? EW_INT32
                               : spec->fill == SEED  ? EW_INT64
                               : spec->fill == STATS ? ew_dtype_widened(dtype)
                               : ids                 ? (dtype % 2 ? EW_INT64 : EW_INT32)
                                                     : dtype};
    if (spec->rows != HEADS) like.shape[like.rank++] = graph->counts[spec->rows];
    for (int d = 0; d < spec->rank; d++) like.shape[like.rank++] = spec->shape[d];
    EW_TRY(ew_tensor_allocate(NULL, &like, made));
    if (spec->fill == WINNERS) return fill_winners(random, made, graph);
    const int32_t *dst = graph->ends[EW_DST];
    static const double largest[EW_FLOAT_DTYPES] = {FLT_MAX, DBL_MAX, 65504, FLT_MAX};
    double scale = spec->fill == LARGE ? largest[dtype] : 1;
    for (int64_t i = 0, count = ew_tensor_elements(&like); i < count; i++)
        put(made, i, spec->fill == INDEX ? dst[i] : scale * draw(random, spec->fill));
    for (int64_t e = 0; spec->fill == LENGTHS && e < graph->counts[EW_EDGE]; e++)
        put(made, dst[e], get(made, dst[e]) + 1);
    return EW_OK;
}

ew_status ew_sample_draw(ew_sample *sample, const call_spec *spec, const ew_graph *graph,
                         ew_dtype dtype, uint64_t seed) {
    *sample = (ew_sample){{ew_operator_find(spec->op), graph}};
    EW_TRY(ew_graph_fetch(graph));
    ew_call *call = &sample->call;
    memcpy(call->attrs, spec->attrs, sizeof spec->attrs);
    /* A count that the inputs do not give is that of the groups, or of the rows to spread to. */
    if (call->op->size_attrs & 1)
        call->attrs[0].i =
            graph->counts[call->op == &ew_segment_expand_operator ? EW_EDGE : EW_DST];
    for (int i = 0, input = 0; i < EW_MAX_INPUTS; i++) {
        if (spec->inputs[i].fill == ABSENT) continue;
        EW_TRY(draw_input(&seed, &spec->inputs[i], graph, dtype, &sample->inputs[i]));
        if (call->op->inputs[i]) call->inputs[input = i] = &sample->inputs[i];
        call->input_counts[input]++;
    }
    ew_tensor outputs[EW_MAX_OUTPUTS];
    EW_TRY(ew_call_infer(call, outputs));
    for (int i = 0; i < EW_MAX_OUTPUTS; i++) {
        if (outputs[i].rank == 0 || spec->unwanted >> i & 1) continue;
        EW_TRY(ew_tensor_allocate(NULL, &outputs[i], &sample->outputs[i]));
        call->outputs[i] = &sample->outputs[i];
    }
    return EW_OK;
}

ew_status ew_sample_place(const ew_runtime *runtime, const ew_call *call, ew_sample *placed) {
    *placed = (ew_sample){*call};
    for (int i = 0; i < EW_MAX_INPUTS; i++) {
        const ew_tensor *input = ew_input_at(call, i);
        if (!input) continue;
        EW_TRY(ew_tensor_allocate(runtime, input, &placed->inputs[i]));
        EW_TRY(ew_tensor_copy(runtime, input, &placed->inputs[i]));
    }
    ew_replace_inputs(&placed->call, placed->inputs);
    for (int i = 0; i < EW_MAX_OUTPUTS; i++) {
        if (!call->outputs[i]) continue;
        EW_TRY(ew_tensor_allocate(runtime, call->outputs[i], &placed->outputs[i]));
        placed->call.outputs[i] = &placed->outputs[i];
    }
    return EW_OK;
}

ew_status ew_sample_prime(const ew_runtime *runtime, const ew_call *call) {
    if (!call->inputs[STATS_INPUT]) return EW_OK;
    ew_tensor out;
    EW_TRY(ew_tensor_allocate(runtime, call->inputs[STATS_INPUT + 1], &out));
    ew_call forward = *call;
    forward.op = call->op == &ew_gat_attention_backward_operator   ? &ew_gat_attention_operator
                 : call->op == &ew_dot_attention_backward_operator ? &ew_dot_attention_operator
                                                                   : &ew_gatv2_attention_operator;
    for (int i = STATS_INPUT; i < EW_MAX_INPUTS; i++) forward.inputs[i] = NULL;
    memset(forward.outputs, 0, sizeof forward.outputs);
    forward.outputs[0] = &out;
    forward.outputs[1] = call->inputs[STATS_INPUT];
    ew_status status = ew_invoke(runtime, &forward);
    if (status == EW_OK) status = ew_runtime_wait(runtime);
    ew_tensor_release(runtime, &out);
    return status;
}

ew_status ew_dry_run(const ew_runtime *runtime, ew_sample *sample, ew_context *context) {
    ew_context_begin(context, runtime, runtime->backend, &sample->call);
    context->dry_run = true;
    return ew_call_declare(context);
}

void ew_sample_free(const ew_runtime *runtime, ew_sample *sample) {
    for (int i = 0; i < EW_MAX_INPUTS; i++) ew_tensor_release(runtime, &sample->inputs[i]);
    for (int i = 0; i < EW_MAX_OUTPUTS; i++) ew_tensor_release(runtime, &sample->outputs[i]);
}

/* Results are rounded once, so they may differ by one unit of their dtype. Beyond that the error is
 * that of sums in float32 or float64, relative to the largest value of the tensor. */
ew_status ew_expect_close(const char *name, const ew_tensor *got, const ew_tensor *want) {
    static const double unit[EW_DTYPES] = {0x1p-23, 0x1p-52, 0x1p-10, 0x1p-7, 0, 0};
    static const double sums[EW_DTYPES] = {1e-5, 1e-13, 1e-5, 1e-5, 0, 0};
    int64_t count = ew_tensor_elements(want);
    double scale = 1;
    for (int64_t i = 0; i < count; i++) {
        double size = fabs(get(want, i));
        if (size > scale && isfinite(size)) scale = size;
    }
    for (int64_t i = 0; i < count; i++) {
        double a = get(got, i), b = get(want, i);
        bool close = isfinite(b)
                         ? fabs(a - b) <= unit[want->dtype] * fabs(b) + sums[want->dtype] * scale
                         : a == b || (isnan(a) && isnan(b));
        if (!close)
            return EW_FAIL(EW_ERROR_UNSUPPORTED,
                           "%s[%" PRId64 "] is %.17g, and %.17g in the reference", name, i, a, b);
    }
    return EW_OK;
}
