/* SpMM on a graph so dense and large that its operand is packed into slices. The reference would
 * take too long there, so the oracle is the unsliced path, which must give the same bits: the same
 * rows, in a graph made sparse by sources that have no edge. */
#include "backends/cpu/cpu.h"
#include "backends/cpu/tiling.h"
#include "cases.h"

enum { DEGREE = 42, ROW_BYTES = 2304 };

static bool is_sliced(const ew_graph *graph, const ew_tensor *x, const ew_runtime *runtime) {
    ew_message_problem problem = {
        .rows = {graph->counts[EW_DST], graph->counts[EW_EDGE], 0, graph->counts[EW_SRC]},
        .dtype = x->dtype,
        .a.by = EW_BY_COLUMN,
        .broadcast = {1, {(int32_t)x->shape[1]}},
        .width = x->shape[1]};
    ew_capabilities device = {1, runtime->backend->vector_bytes};
    return ew_tile_spmm(&problem, &device, ew_cpu_near_bytes(runtime->backend), false, false)
               .slices > 0;
}

static void compare(const ew_runtime *runtime, ew_graph *const graphs[2], const ew_tensor *x,
                    ew_reduce reduce, bool with_winners) {
    guarded out[2], winners[2];
    for (int g = 0; g < 2; g++) {
        ew_tensor used = ew_with_rows(x, graphs[g]->counts[EW_SRC]);
        ew_tensor like = ew_with_rows(x, graphs[g]->counts[EW_DST]);
        CHECK(is_sliced(graphs[g], &used, runtime) == (g == 0));
        out[g] = guarded_like(&like, DENSE);
        like.dtype = EW_INT32;
        winners[g] = guarded_like(&like, DENSE);
        CHECK_OK(ew_spmm(runtime, graphs[g], EW_OP_COPY_LHS, reduce, &used, NULL, &out[g].view,
                         with_winners ? &winners[g].view : NULL));
    }
    CHECK(memcmp(out[0].view.buffer, out[1].view.buffer, out[0].bytes) == 0);
    CHECK(memcmp(winners[0].view.buffer, winners[1].view.buffer, winners[0].bytes) == 0);
    for (int g = 0; g < 2; g++) guarded_free(&out[g]), guarded_free(&winners[g]);
}

static void check_backend(const char *name) {
    ew_runtime *plain = runtime_for(name, 1);
    int64_t nodes = ew_cpu_near_bytes(plain->backend) / ROW_BYTES + 400;
    ew_runtime_destroy(plain);
    ew_graph *graphs[2] = {
        make_graph(NULL, &(graph_spec){"", nodes, nodes, DEGREE * nodes, {2500, 1}})};
    ew_tensor src, dst;
    CHECK_OK(ew_graph_ends(graphs[0], EW_SRC, &src));
    CHECK_OK(ew_graph_ends(graphs[0], EW_DST, &dst));
    CHECK_OK(ew_graph_create(NULL, &src, &dst, 2 * nodes, nodes, &graphs[1]));
    for (int dtype = 0; dtype < EW_FLOAT_DTYPES; dtype++) {
        CONTEXT("%s, %s", name, ew_dtype_name(dtype));
        /* Every other dtype has a last slice that is not full. */
        ew_tensor like =
            SHAPED(dtype, 2 * nodes, (ROW_BYTES - dtype % 2 * 64) / ew_dtype_size(dtype));
        guarded x = guarded_like(&like, PADDED);
        for (int64_t i = 0; i < nodes * like.shape[1]; i++) put(&x.view, i, random_signed());
        ew_runtime *runtime = runtime_for(name, 1 + 2 * dtype);
        compare(runtime, graphs, &x.view, dtype % 2 ? EW_REDUCE_MEAN : EW_REDUCE_SUM, false);
        compare(runtime, graphs, &x.view, dtype % 2 ? EW_REDUCE_MIN : EW_REDUCE_MAX, dtype / 2);
        ew_runtime_destroy(runtime);
        guarded_free(&x);
    }
    for (int g = 0; g < 2; g++) ew_graph_destroy(graphs[g]);
}

int main(void) {
    for (int32_t b = 0; strcmp(ew_backend_name(b), "reference") != 0; b++)
        check_backend(ew_backend_name(b));
    return 0;
}
