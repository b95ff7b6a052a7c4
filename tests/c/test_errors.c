/* Bad input gets a status and a message that names it, and no output is touched. */
#include "harness.h"

static void refused_at(int line, ew_status got, ew_status want, const char *words) {
    if (got != want || !strstr(ew_last_error(), words))
        test_fail(__FILE__, line, "status %d, '%s'; expected %d, '%s'", got, ew_last_error(), want,
                  words);
}
#define REFUSED(call, status, words) refused_at(__LINE__, call, status, words)

static int64_t src_ids[] = {0, 1, 2}, dst_ids[] = {1, 1, 0};
static float data[64];

static void bad_graphs(void) {
    ew_graph *graph = NULL;
    ew_tensor src = VIEW(src_ids, EW_INT64, 3), dst = VIEW(dst_ids, EW_INT64, 3);
    ew_tensor negative = VIEW(((int32_t[]){0, -1, 0}), EW_INT32, 3),
              shorter = VIEW(dst_ids, EW_INT64, 2);
    ew_tensor wraps = VIEW(((int64_t[]){0, 0, INT64_C(1) << 32}), EW_INT64, 3);
    ew_tensor floats = VIEW(data, EW_FLOAT32, 3), matrix = VIEW(src_ids, EW_INT64, 3, 1);
    REFUSED(ew_graph_create(NULL, &src, &negative, 3, 3, &graph), EW_ERROR_INDEX,
            "dst of edge 1 must be in [0, 3), got -1");
    REFUSED(ew_graph_create(NULL, &src, &dst, 2, 3, &graph), EW_ERROR_INDEX,
            "src of edge 2 must be in [0, 2), got 2");
    REFUSED(ew_graph_create(NULL, &wraps, &dst, 3, 3, &graph), EW_ERROR_INDEX, "got 4294967296");
    REFUSED(ew_graph_create(NULL, &src, &shorter, 3, 3, &graph), EW_ERROR_SHAPE,
            "dst must have 3 ids");
    REFUSED(ew_graph_create(NULL, &floats, &dst, 3, 3, &graph), EW_ERROR_DTYPE,
            "src must be int32 or int64, got float32");
    REFUSED(ew_graph_create(NULL, &matrix, &dst, 3, 3, &graph), EW_ERROR_SHAPE, "got shape [3, 1]");
    REFUSED(ew_graph_create(NULL, NULL, &dst, 3, 3, &graph), EW_ERROR_ARGUMENT,
            "src must be a tensor");
    REFUSED(ew_graph_create(NULL, &src, &dst, -1, 3, &graph), EW_ERROR_ARGUMENT,
            "num_src must not be negative");
    REFUSED(ew_graph_create(NULL, &src, &dst, 3, INT64_C(1) << 40, &graph), EW_ERROR_LIMIT,
            "num_dst must be at most");
    ew_tensor falling = VIEW(((int32_t[]){0, 2, 1, 3}), EW_INT32, 4);
    REFUSED(ew_graph_from_csr(NULL, &falling, &dst, 3, &graph), EW_ERROR_INDEX,
            "offsets[2] must be at least the 2");
    REFUSED(ew_graph_from_csr(NULL, &src, &dst, 3, &graph), EW_ERROR_INDEX,
            "offsets must run from 0 to 3");
    CHECK(!graph);
}

static void bad_structure(const ew_graph *graph) {
    ew_graph *result = NULL, *parts[2] = {0};
    ew_tensor ids = {0}, src = VIEW(src_ids, EW_INT64, 3), dst = VIEW(dst_ids, EW_INT64, 3);
    REFUSED(ew_graph_degrees(NULL, graph, EW_EDGE, &ids), EW_ERROR_ARGUMENT,
            "side must be EW_SRC or EW_DST");
    REFUSED(ew_graph_incident_edges(NULL, graph, EW_DST, &src, &ids), EW_ERROR_INDEX,
            "nodes[2] must be in [0, 2)");
    REFUSED(ew_graph_subgraph(NULL, graph, &src, &dst, &result, &ids), EW_ERROR_INDEX,
            "dst_nodes must list each node once, got 1");
    ew_tensor absent = VIEW(((int32_t[]){9}), EW_INT32, 1);
    CHECK(ew_graph_subgraph(NULL, graph, &absent, &absent, &result, &ids) == EW_ERROR_INDEX &&
          strcmp(ew_last_error(), "nodes[0] must be in [0, 3), got 9") == 0); /* as in Python */
    REFUSED(ew_graph_add_self_loops(NULL, graph, &result), EW_ERROR_SHAPE, "got 3 and 2");
    REFUSED(ew_graph_unbatch(NULL, graph, (int64_t[]){1, 1, 1, 2, 1, 1}, 2, parts), EW_ERROR_SHAPE,
            "3 edges, got 2");
    REFUSED(ew_graph_unbatch(NULL, graph, (int64_t[]){2, 2, 2, 1, 0, 1}, 2, parts), EW_ERROR_INDEX,
            "edge 2 must stay");
    CHECK(!result && !ids.buffer && !parts[0] && !parts[1]);
}

static void bad_messages(const ew_graph *graph, const ew_tensor *out) {
    ew_tensor x = VIEW(data, EW_FLOAT32, 3, 4), few = VIEW(data, EW_FLOAT32, 2, 4);
    ew_tensor wide = VIEW(data, EW_FLOAT32, 3, 5), halves = VIEW(data, EW_FLOAT16, 3, 4);
    ew_tensor ints = VIEW(data, EW_INT32, 3, 4), missing = VIEW(NULL, EW_FLOAT32, 3, 4);
    ew_tensor huge = VIEW(data, EW_FLOAT32, 3, 1 << 20, 1 << 20), deep = x, repeated = *out;
    deep.rank = 9;
    repeated.strides[0] = 0;
#define SPMM(op, lhs, rhs, to) ew_spmm(NULL, graph, op, EW_REDUCE_SUM, lhs, rhs, to, NULL)
    REFUSED(SPMM(EW_OP_COPY_LHS, &few, NULL, out), EW_ERROR_SHAPE,
            "lhs must have 3 rows, one for each source node, got shape [2, 4]");
    REFUSED(SPMM(EW_OP_MUL, &x, &wide, out), EW_ERROR_SHAPE, "got [3, 4] and [3, 5]");
    REFUSED(SPMM(EW_OP_MUL, &x, &halves, out), EW_ERROR_DTYPE,
            "rhs must be float32, as lhs is, got float16");
    REFUSED(SPMM(EW_OP_MUL, &x, NULL, out), EW_ERROR_ARGUMENT, "rhs must be a tensor");
    REFUSED(SPMM(EW_OP_COPY_LHS, &ints, NULL, out), EW_ERROR_DTYPE, "lhs must be float32");
    REFUSED(SPMM(EW_OP_COPY_LHS, &missing, NULL, out), EW_ERROR_ARGUMENT, "lhs must have a buffer");
    REFUSED(SPMM(EW_OP_COPY_LHS, &huge, NULL, out), EW_ERROR_LIMIT, "lhs must have at most");
    REFUSED(SPMM(EW_OP_COPY_LHS, &deep, NULL, out), EW_ERROR_SHAPE, "1 to 8 dimensions, got 9");
    REFUSED(SPMM(EW_OP_COPY_LHS, &wide, NULL, out), EW_ERROR_SHAPE,
            "out must have shape [2, 5], got [2, 4]");
    REFUSED(SPMM(EW_OP_COPY_LHS, &x, NULL, NULL), EW_ERROR_ARGUMENT, "out must be a tensor");
    REFUSED(SPMM(EW_OP_COPY_LHS, &x, NULL, &repeated), EW_ERROR_ARGUMENT, "out must have strides");
    REFUSED(SPMM(EW_OP_DOT, &x, &x, out), EW_ERROR_ARGUMENT, "op dot needs");
    REFUSED(SPMM((ew_op)99, &x, &x, out), EW_ERROR_ARGUMENT, "op must be an ew_op, got 99");
    REFUSED(ew_spmm(NULL, graph, EW_OP_ADD, EW_REDUCE_SUM, &x, &x, out, &ints), EW_ERROR_ARGUMENT,
            "winners must be NULL");
    ew_tensor shared = *out;
    shared.dtype = EW_INT32;
    REFUSED(ew_spmm(NULL, graph, EW_OP_ADD, EW_REDUCE_MAX, &x, &x, out, &shared), EW_ERROR_ARGUMENT,
            "winners must not overlap the output out");
    REFUSED(ew_spmm(NULL, NULL, EW_OP_ADD, EW_REDUCE_SUM, &x, &x, out, NULL), EW_ERROR_ARGUMENT,
            "graph");
    REFUSED(ew_edge_softmax(NULL, graph, EW_DST, &few, out), EW_ERROR_SHAPE,
            "logits must have 3 rows, one for each edge");
}

static void bad_groups(const ew_tensor *out) {
    ew_tensor x = VIEW(data, EW_FLOAT32, 3, 4), index = VIEW(src_ids, EW_INT64, 3);
    ew_tensor lengths = VIEW(dst_ids, EW_INT64, 2),
              negative = VIEW(((int32_t[]){-1, 4}), EW_INT32, 2);
    REFUSED(ew_scatter(NULL, EW_REDUCE_SUM, &x, &index, out, NULL), EW_ERROR_INDEX,
            "index[2] must be in [0, 2), got 2");
    REFUSED(ew_scatter(NULL, EW_REDUCE_SUM, &x, &lengths, out, NULL), EW_ERROR_SHAPE,
            "index must have 3 entries");
    REFUSED(ew_gather(NULL, &x, &negative, NULL, out), EW_ERROR_INDEX,
            "index[0] must be in [0, 3), got -1");
    REFUSED(ew_segment_reduce(NULL, EW_REDUCE_MAX, &x, &lengths, out, NULL), EW_ERROR_SHAPE,
            "lengths must add up to the 3 rows, got 2");
    REFUSED(ew_segment_reduce(NULL, EW_REDUCE_MAX, &x, &negative, out, NULL), EW_ERROR_INDEX,
            "lengths[0]");
}

static void bad_attention(const ew_graph *graph, const ew_tensor *flat) {
    ew_tensor el = VIEW(data, EW_FLOAT32, 3, 2), er = VIEW(data, EW_FLOAT32, 2, 2);
    ew_tensor value = VIEW(data, EW_FLOAT32, 3, 2, 2),
              out = VIEW(ew_tensor_address(flat), EW_FLOAT32, 2, 2, 2);
#define ATTEND(...) ew_attention(NULL, graph, &(ew_attention_inputs){__VA_ARGS__}, &out, NULL, NULL)
    REFUSED(ATTEND(EW_ATTENTION_GAT, &el, &el, &value), EW_ERROR_SHAPE,
            "er must have shape [2, 2], got [3, 2]");
    REFUSED(ATTEND(EW_ATTENTION_GAT, &el, &er, &el), EW_ERROR_SHAPE,
            "value must have shape [sources, heads, depth]");
    REFUSED(ATTEND(EW_ATTENTION_GAT, &el, &er, &value, .dropout = 0.5), EW_ERROR_ARGUMENT,
            "seed must be a tensor");
    REFUSED(ATTEND(EW_ATTENTION_GAT, &el, &er, &value, .dropout = 2), EW_ERROR_ARGUMENT,
            "dropout must be in [0, 1], got 2");
    REFUSED(ATTEND(EW_ATTENTION_GAT, &el, &er, &value, .bias = &er), EW_ERROR_SHAPE,
            "bias must have shape [3, 2]");
    REFUSED(ATTEND(EW_ATTENTION_GATV2, &value, &out, &value), EW_ERROR_ARGUMENT,
            "attn must be a tensor");
    REFUSED(ATTEND(EW_ATTENTION_DOT, &value, &out, &value, .scale = NAN), EW_ERROR_ARGUMENT,
            "scale must be finite");
    REFUSED(ATTEND((ew_attention_kind)3), EW_ERROR_ARGUMENT, "kind must be");
}

static void bad_runtimes(void) {
    ew_runtime *runtime = NULL;
    CHECK_OK(ew_runtime_create(&runtime));
    CHECK(setenv("EDGEWISE_ISA", "mmx", 1) == 0);
    REFUSED(ew_runtime_set_backend(runtime, "cpu"), EW_ERROR_UNSUPPORTED,
            "EDGEWISE_ISA must be one that runs here");
    CHECK(unsetenv("EDGEWISE_ISA") == 0);
    REFUSED(ew_runtime_set_backend(runtime, "abacus"), EW_ERROR_UNSUPPORTED,
            "reference), got 'abacus'");
    CHECK(setenv("EDGEWISE_ACL", "/", 1) == 0);
    for (int again = 0; again < 2; again++) {
        REFUSED(ew_runtime_set_backend(runtime, "ascend"), EW_ERROR_UNSUPPORTED,
                "/ cannot be loaded, though EDGEWISE_ACL names it: ");
        ew_fail(EW_OK, "another message");
    }
    REFUSED(ew_runtime_set_threads(runtime, -2), EW_ERROR_ARGUMENT,
            "threads must not be negative, got -2");
    REFUSED(ew_runtime_set_allocator(runtime, &(ew_allocator){0}), EW_ERROR_ARGUMENT,
            "allocate must not be NULL");
    ew_runtime_destroy(runtime);
}

int main(void) {
    bad_runtimes();
    bad_graphs();
    ew_graph *graph = NULL;
    ew_tensor src = VIEW(src_ids, EW_INT64, 3), dst = VIEW(dst_ids, EW_INT64, 3),
              like = SHAPED(EW_FLOAT32, 2, 4);
    CHECK_OK(ew_graph_create(NULL, &src, &dst, 3, 2, &graph));
    guarded out = guarded_like(&like, DENSE);
    bad_structure(graph);
    bad_messages(graph, &out.view);
    bad_groups(&out.view);
    bad_attention(graph, &out.view);
    CHECK(guarded_untouched(&out));
    guarded_free(&out);
    ew_graph_destroy(graph);
    return 0;
}
