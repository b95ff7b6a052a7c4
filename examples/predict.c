/* Prints each node's class, from a plan that `edgewise train --export` wrote. It needs no Python.
 *
 *     cc predict.c -ledgewise -o predict
 *     unzip digits.npz x.npy && ./predict digits.plan x.npy */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <edgewise/edgewise.h>

/* A row-major .npy of floats, or of bytes such as word counts, with the shape of `x`. */
static ew_status read_features(FILE *file, const ew_tensor *x) {
    unsigned char start[10];
    char header[1024] = "", shape[96];
    (void)snprintf(shape, sizeof shape, "'fortran_order': False, 'shape': (%lld, %lld)",
                   (long long)x->shape[0], (long long)x->shape[1]);
    if (fread(start, 1, 10, file) == 10 && memcmp(start, "\x93NUMPY\x01", 7) == 0 && start[9] < 4)
        (void)!fread(header, 1, start[8] + 256U * start[9], file);
    bool bytes = strstr(header, "'|u1'") || strstr(header, "'|b1'");
    size_t size = bytes ? 1 : strstr(header, "'<f4'") ? 4 : strstr(header, "'<f8'") ? 8 : 0;
    if (!size || !strstr(header, shape))
        return ew_fail(EW_ERROR_FORMAT,
                       "the features must be a .npy of float32, float64 or uint8, with %s", shape);
    for (int64_t i = 0; i < x->shape[0] * x->shape[1]; i++) {
        union {
            unsigned char u1;
            float f4;
            double f8;
        } item;
        if (fread(&item, size, 1, file) != 1)
            return ew_fail(EW_ERROR_FORMAT, "the features are cut short");
        ((float *)x->buffer)[i] = bytes ? (float)item.u1 : size == 4 ? item.f4 : (float)item.f8;
    }
    return EW_OK;
}

static void print_classes(const ew_tensor *scores, const int64_t *classes) {
    for (int64_t node = 0; node < scores->shape[0]; node++) {
        const float *row = (const float *)scores->buffer + node * scores->shape[1];
        int64_t best = 0;
        for (int64_t c = 1; c < scores->shape[1]; c++) best = row[c] > row[best] ? c : best;
        printf("%lld\n", (long long)classes[best]);
    }
}

static ew_status predict(const ew_plan *plan, FILE *features) {
    ew_tensor x, outputs[2]; /* the scores, and the class that each column stands for */
    if (!ew_plan_input(plan, 0, &x) || !ew_plan_output(plan, 0, &outputs[0]) ||
        !ew_plan_output(plan, 1, &outputs[1]) || ew_plan_input(plan, 1, NULL) ||
        ew_plan_output(plan, 2, NULL) || x.dtype != EW_FLOAT32 || outputs[0].dtype != EW_FLOAT32 ||
        outputs[1].dtype != EW_INT64 || x.rank != 2 || outputs[0].rank != 2 ||
        outputs[1].rank != 1 || outputs[0].shape[1] != outputs[1].shape[0])
        return ew_fail(EW_ERROR_ARGUMENT, "the plan must be one from edgewise train --export");
    x.buffer = calloc((size_t)(x.shape[0] * x.shape[1]), sizeof(float));
    outputs[0].buffer = calloc((size_t)(outputs[0].shape[0] * outputs[0].shape[1]), sizeof(float));
    outputs[1].buffer = calloc((size_t)outputs[1].shape[0], sizeof(int64_t));
    ew_status status = EW_ERROR_MEMORY;
    ew_runner *runner = NULL;
    if (x.buffer && outputs[0].buffer && outputs[1].buffer)
        status = read_features(features, &x);
    else
        ew_fail(status, "out of memory");
    if (status == EW_OK) status = ew_runner_create(NULL, plan, &runner);
    /* A server would keep the runner, and repeat this line for each request. */
    if (status == EW_OK) status = ew_runner_run(NULL, runner, &x, outputs);
    if (status == EW_OK) print_classes(&outputs[0], outputs[1].buffer);
    ew_runner_destroy(runner);
    free(x.buffer);
    free(outputs[0].buffer);
    free(outputs[1].buffer);
    return status;
}

int main(int argc, char **argv) {
    FILE *features = argc == 3 ? fopen(argv[2], "rb") : NULL;
    if (!features) {
        if (argc == 3) perror(argv[2]);
        (void)fprintf(stderr, "usage: predict PLAN FEATURES.npy\n");
        return 2;
    }
    ew_plan *plan = NULL;
    ew_status status = ew_plan_load(NULL, argv[1], &plan);
    if (status == EW_OK) status = predict(plan, features);
    if (status != EW_OK) (void)fprintf(stderr, "%s\n", ew_last_error());
    ew_plan_destroy(plan);
    (void)fclose(features);
    return status != EW_OK;
}
