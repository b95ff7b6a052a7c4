/* Sums each node's in-neighbours, and then attends to them.
 *
 *     cc attention.c -ledgewise -o attention */
#include <stdio.h>

#include <edgewise/edgewise.h>

int main(void) {
    enum { NODES = 3, EDGES = 4 };
    int32_t src[EDGES] = {0, 1, 2, 0}, dst[EDGES] = {2, 2, 0, 1};
    float x[NODES] = {1, 2, 4}, el[NODES] = {0, 1, 0}, er[NODES] = {0, 0, 0};
    float sum[NODES], attended[NODES];

    /* One head of one feature: [nodes, heads] for logits, [nodes, heads, depth] for features. */
    const int64_t edges[] = {EDGES}, shape[] = {NODES, 1, 1};
    ew_tensor src_t = ew_tensor_view(src, EW_INT32, 1, edges);
    ew_tensor dst_t = ew_tensor_view(dst, EW_INT32, 1, edges);
    ew_tensor el_t = ew_tensor_view(el, EW_FLOAT32, 2, shape);
    ew_tensor er_t = ew_tensor_view(er, EW_FLOAT32, 2, shape);
    ew_tensor x_t = ew_tensor_view(x, EW_FLOAT32, 3, shape);
    ew_tensor sum_t = ew_tensor_view(sum, EW_FLOAT32, 3, shape);
    ew_tensor attended_t = ew_tensor_view(attended, EW_FLOAT32, 3, shape);
    ew_attention_inputs gat = {
        .kind = EW_ATTENTION_GAT, .src = &el_t, .dst = &er_t, .value = &x_t, .negative_slope = 0.2};

    /* A NULL runtime means the best kernels for this processor, on all its cores. */
    ew_graph *graph = NULL;
    ew_status status = ew_graph_create(NULL, &src_t, &dst_t, NODES, NODES, &graph);
    if (status == EW_OK)
        status = ew_spmm(NULL, graph, EW_OP_COPY_LHS, EW_REDUCE_SUM, &x_t, NULL, &sum_t, NULL);
    if (status == EW_OK) status = ew_attention(NULL, graph, &gat, &attended_t, NULL, NULL);
    ew_graph_destroy(graph);
    if (status != EW_OK) {
        (void)fprintf(stderr, "%s\n", ew_last_error());
        return 1;
    }
    for (int v = 0; v < NODES; v++)
        printf("node %d: sum %.2f, attention %.2f\n", v, sum[v], attended[v]);
    return 0;
}
