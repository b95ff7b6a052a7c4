/* Sums each node's in-neighbours on a GPU or an NPU.
 *
 *     cc device.c -ledgewise -o device && ./device opencl:0 */
#include <stdio.h>

#include <edgewise/edgewise.h>

enum { NODES = 3, EDGES = 4 };

static ew_status sum_on(const ew_runtime *runtime, const ew_graph *graph, const ew_tensor *host_x,
                        const ew_tensor *host_out) {
    ew_tensor x = {0}, out = {0}; /* or view a cl_mem or a CUdeviceptr of your own */
    ew_status status = ew_tensor_allocate(runtime, host_x, &x);
    if (status == EW_OK) status = ew_tensor_allocate(runtime, host_out, &out);
    if (status == EW_OK) status = ew_tensor_copy(runtime, host_x, &x);
    if (status == EW_OK)
        status = ew_spmm(runtime, graph, EW_OP_COPY_LHS, EW_REDUCE_SUM, &x, NULL, &out, NULL);
    if (status == EW_OK) status = ew_tensor_copy(runtime, &out, host_out); /* this waits */
    ew_tensor_release(runtime, &x);
    ew_tensor_release(runtime, &out);
    return status;
}

int main(int argc, char **argv) {
    const char *device = argc > 1 ? argv[1] : "cuda:0";
    int32_t src[EDGES] = {0, 1, 2, 0}, dst[EDGES] = {2, 2, 0, 1};
    float x[NODES] = {1, 2, 4}, out[NODES];
    const int64_t edges[] = {EDGES}, nodes[] = {NODES};
    ew_tensor src_t = ew_tensor_view(src, EW_INT32, 1, edges);
    ew_tensor dst_t = ew_tensor_view(dst, EW_INT32, 1, edges);
    ew_tensor x_t = ew_tensor_view(x, EW_FLOAT32, 1, nodes);
    ew_tensor out_t = ew_tensor_view(out, EW_FLOAT32, 1, nodes);

    ew_runtime *runtime = NULL;
    ew_graph *graph = NULL; /* it copies itself to the device on first use */
    ew_status status = ew_runtime_create(&runtime);
    if (status == EW_OK) status = ew_runtime_set_backend(runtime, device);
    if (status == EW_OK) status = ew_graph_create(runtime, &src_t, &dst_t, NODES, NODES, &graph);
    if (status == EW_OK) status = sum_on(runtime, graph, &x_t, &out_t);
    if (status == EW_OK)
        printf("sums on %s: %g %g %g\n", device, out[0], out[1], out[2]);
    else
        (void)fprintf(stderr, "%s\n", ew_last_error());
    ew_graph_destroy(graph);
    ew_runtime_destroy(runtime);
    return status != EW_OK;
}
