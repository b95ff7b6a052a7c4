/* Typed products, in which each row is multiplied by its type's matrix, and their gradient by those
 * matrices. The types are given by lengths (segment_*) or by an index. */
#include "ops/operator.h"

enum { NUM_TYPES };
enum { A, B, TYPES };

static bool is_indexed(const ew_call *call) {
    return call->op == &ew_gather_mm_operator || call->op == &ew_scatter_outer_operator;
}

static bool is_outer(const ew_call *call) {
    return call->op == &ew_segment_outer_operator || call->op == &ew_scatter_outer_operator;
}

/* `like` with the trailing sizes, after its rows and any heads. */
static ew_tensor shaped(const ew_tensor *like, int64_t rows, int count, const int64_t *sizes) {
    ew_tensor t = {.dtype = like->dtype, .rank = like->rank - 1, .shape = {rows, like->shape[1]}};
    for (int d = 0; d < count; d++) t.shape[t.rank++] = sizes[d];
    return t;
}

static ew_status infer(const ew_call *call, ew_tensor *outputs) {
    const ew_tensor *a = call->inputs[A], *b = call->inputs[B], *types = call->inputs[TYPES];
    const char *name = call->op->inputs[TYPES], *heads = a->rank == 3 ? "heads, " : "";
    bool outer = is_outer(call);
    EW_TRY(ew_tensor_expect_float("a", a));
    EW_TRY(ew_tensor_expect_float("b", b));
    if (a->rank != 2 && a->rank != 3)
        return EW_FAIL(EW_ERROR_SHAPE, "a must have shape [rows, in] or [rows, heads, in], got %s",
                       ew_tensor_shape_text(a).text);
    if (b->rank != a->rank + !outer)
        return EW_FAIL(EW_ERROR_SHAPE, "b must have shape [%s, %s%s], got %s",
                       outer ? "rows" : "types", heads, outer ? "out" : "in, out",
                       ew_tensor_shape_text(b).text);
    EW_TRY(ew_tensor_expect_ids(name, types));
    int64_t count = outer ? call->attrs[NUM_TYPES].i : b->shape[0];
    int64_t sizes[] = {a->shape[a->rank - 1], b->shape[b->rank - 1]};
    ew_tensor matrices = shaped(a, count, 2, sizes),
              products = shaped(a, a->shape[0], 1, sizes + 1);
    EW_TRY(ew_tensor_expect("b", b, outer ? &products : &matrices));
    ew_tensor entries = ew_with_rows(types, is_indexed(call) ? a->shape[0] : count);
    EW_TRY(ew_tensor_expect(name, types, &entries));
    outputs[0] = outer ? matrices : products;
    for (int d = 1; d < matrices.rank; d++)
        if (ew_is_symbolic(matrices.shape[d])) return EW_OK;
    return ew_check_count("the elements in a type's matrix", ew_tensor_width(&matrices));
}

static ew_status declare(ew_context *context, const ew_call *call) {
    const ew_tensor *a = call->inputs[A], *b = call->inputs[B], *out = call->outputs[0];
    ew_matmul_problem problem = {.dtype = a->dtype,
                                 .heads = a->rank == 3 ? a->shape[1] : 1,
                                 .in = a->shape[a->rank - 1],
                                 .out = b->shape[b->rank - 1]};
    int64_t types = (is_outer(call) ? out : b)->shape[0];
    ew_ref args[EW_MATMUL_ARGS];
    problem.rows = is_indexed(call)
                       ? ew_stage_groups(context, call->inputs[TYPES], types, args)
                       : ew_stage_segments(context, call->inputs[TYPES], a->shape[0], args);
    if (ew_tensor_elements(out) == 0) return EW_OK;
    args[EW_MATMUL_A] = ew_stage_input(context, a, &problem.a_stride);
    args[EW_MATMUL_B] =
        is_outer(call) ? ew_stage_input(context, b, &problem.b_stride) : ew_stage_dense(context, b);
    args[EW_MATMUL_OUT] = ew_stage_output(context, 0);
    if (is_outer(call))
        EW_SOLVE(context, outer, &problem, args);
    else
        EW_SOLVE(context, matmul, &problem, args);
    return EW_OK;
}

#define TYPED(types)                                                                               \
    .inputs = {"a", "b", types}, .outputs = {"out"}, .required_outputs = 1, .infer = infer,        \
    .declare = declare
#define COUNTED .attrs = "i", .attr_names = {"num_types"}, .size_attrs = 1 << NUM_TYPES

const ew_operator ew_segment_mm_operator = {.name = "segment_mm", TYPED("lengths")};
const ew_operator ew_gather_mm_operator = {.name = "gather_mm", TYPED("index")};
const ew_operator ew_segment_outer_operator = {.name = "segment_outer", TYPED("lengths"), COUNTED};
const ew_operator ew_scatter_outer_operator = {.name = "scatter_outer", TYPED("index"), COUNTED};

ew_status ew_segment_mm(const ew_runtime *runtime, const ew_tensor *a, const ew_tensor *b,
                        const ew_tensor *lengths, const ew_tensor *out) {
    return ew_invoke(
        runtime, &(ew_call){&ew_segment_mm_operator, .inputs = {a, b, lengths}, .outputs = {out}});
}

ew_status ew_gather_mm(const ew_runtime *runtime, const ew_tensor *a, const ew_tensor *b,
                       const ew_tensor *index, const ew_tensor *out) {
    return ew_invoke(runtime,
                     &(ew_call){&ew_gather_mm_operator, .inputs = {a, b, index}, .outputs = {out}});
}
