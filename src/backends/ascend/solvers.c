/* The problems, as launches. Attention is in attention.c. */
#include "backends/ascend/launch.h"
#include "launch/readback.h"

_Static_assert((int)EW_ASCEND_OPERAND == EW_ROWS_ARGS && (int)EW_ASCEND_BY_EDGE == EW_BY_EDGE,
               "rows and lookups are passed on as they are");
_Static_assert(sizeof(ew_finding) == EW_ASCEND_FINDING_WORDS * sizeof(int64_t) &&
                   offsetof(ew_finding, sum) == EW_ASCEND_SUM * sizeof(int64_t) &&
                   (int)EW_ASCEND_MOST_FINDINGS == EW_MOST_FINDINGS &&
                   (int)EW_ASCEND_MEASURES == EW_MEASURES,
               "the kernels write what the host reads back");

static void copy(ew_context *context, const ew_copy_problem *p, const ew_ref *args) {
    for (int d = 0; d < p->rank; d++)
        if (p->shape[d] == 0) return;
    ew_ascend_copy_tiling t;
    int32_t blocks = ew_ascend_tile_copy(ew_ascend_chip_of(context), p->rank, p->element_bytes,
                                         p->shape, p->from_strides, p->to_strides, &t);
    ew_ref all[] = {ew_read_only(args[EW_COPY_FROM]), args[EW_COPY_TO]};
    ew_ascend_launch_plain(context, ew_ascend_key_copy, blocks, &t, all, EW_COUNT_OF(all));
}

static ew_ref int32_room(ew_context *context, int64_t count) {
    return ew_context_workspace(context, 4 * count);
}

static void ids(ew_context *context, const ew_ids_problem *p, const ew_ref *args) {
    ew_ascend_ids_tiling t = {p->list.count, p->list.stride, p->list.bound, p->list.dtype};
    int32_t blocks = ew_ascend_tile_ids(ew_ascend_chip_of(context), &t);
    ew_ref findings = ew_context_workspace(context, blocks * (int64_t)sizeof(ew_finding));
    ew_ref narrowed = p->lengths ? int32_room(context, t.count) : args[EW_IDS_OUT];
    ew_ref narrow[] = {ew_read_only(args[EW_IDS_IN]), narrowed, findings};
    ew_ascend_launch_plain(context, ew_ascend_key_ids_narrow, blocks, &t, narrow,
                           EW_COUNT_OF(narrow));
    ew_declare_readback(context, p, findings, blocks);
    ew_ref scan[] = {ew_read_only(narrowed), args[EW_IDS_OUT], ew_read_only(findings)};
    if (p->lengths)
        ew_ascend_launch_plain(context, ew_ascend_key_ids_scan, blocks, &t, scan,
                               EW_COUNT_OF(scan));
}

/* carried[i] = payload[order[i]] is an SDDMM whose edge ids are the order. */
static void carry(ew_context *context, int64_t items, const ew_ref *args) {
    ew_ref rows[EW_ROWS_ARGS] = {[EW_ROWS_EDGE_IDS] = args[EW_GROUP_ORDER]};
    ew_ascend_pass pass = ew_ascend_pass_over(context, &(ew_rows){items, items, 1}, rows, 1, 1);
    ew_ascend_take(&pass, EW_ASCEND_LOAD,
                   ew_ascend_view_of(args[EW_GROUP_PAYLOAD], EW_INT32, EW_ASCEND_BY_EDGE, 1, 1, 1));
    ew_ascend_to_edges(
        &pass, false,
        ew_ascend_view_of(args[EW_GROUP_CARRIED], EW_INT32, EW_ASCEND_BY_POSITION, 1, 1, 1));
}

static void group(ew_context *context, const ew_group_problem *p, const ew_ref *args) {
    ew_ascend_group_tiling t = {p->items, p->keys};
    int32_t blocks = ew_ascend_tile_group(ew_ascend_chip_of(context), &t), passes = 1;
    while (p->keys > INT64_C(1) << passes * EW_ASCEND_DIGIT_BITS) passes++;
    /* Passes go to and fro, so that the last leaves the order where it is wanted. */
    ew_ref keys[] = {int32_room(context, p->items), int32_room(context, passes > 1 ? p->items : 0)};
    ew_ref order[] = {args[EW_GROUP_ORDER], int32_room(context, passes > 1 ? p->items : 0)};
    ew_ref counts = int32_room(context, (int64_t)blocks * EW_ASCEND_BUCKETS);
    ew_ref from_keys = ew_read_only(args[EW_GROUP_KEYS]), from_order = {0};
    for (int left = passes - 1; left >= 0; left--, t.shift += EW_ASCEND_DIGIT_BITS) {
        ew_ref count[] = {from_keys, {0}, counts};
        ew_ref place[] = {from_keys, from_order, ew_read_only(counts), keys[left % 2],
                          order[left % 2]};
        ew_ascend_launch_plain(context, ew_ascend_key_group_count, blocks, &t, count,
                               EW_COUNT_OF(count));
        ew_ascend_launch_plain(context, ew_ascend_key_group_place, blocks, &t, place,
                               EW_COUNT_OF(place));
        from_keys = ew_read_only(keys[left % 2]);
        from_order = ew_read_only(order[left % 2]);
    }
    ew_ref find[] = {from_keys, [EW_ASCEND_GROUP_OFFSETS] = args[EW_GROUP_OFFSETS]};
    ew_ascend_launch_plain(context, ew_ascend_key_group_offsets, blocks, &t, find,
                           EW_COUNT_OF(find));
    if (ew_ref_present(args[EW_GROUP_PAYLOAD])) carry(context, p->items, args);
}

static void measure(ew_context *context, int64_t rows, const ew_ref *args) {
    ew_ascend_group_tiling t = {.keys = rows};
    int32_t blocks = ew_ascend_tile_group(ew_ascend_chip_of(context), &t);
    ew_ref all[] = {ew_read_only(args[EW_MEASURE_OFFSETS]), args[EW_MEASURE_OUT]};
    ew_ascend_launch_plain(context, ew_ascend_key_measure, blocks, &t, all, EW_COUNT_OF(all));
}

static ew_ascend_view operand(const ew_message_problem *p, const ew_ref *args, int which) {
    const ew_operand *given = which ? &p->b : &p->a;
    ew_ascend_view view = {args[EW_MESSAGE_A + which], {given->stride, p->dtype, given->by}};
    memcpy(view.array.steps + EW_ASCEND_DIMS - p->broadcast.rank, p->broadcast.strides[which],
           (size_t)p->broadcast.rank * sizeof(int32_t));
    return view;
}

/* Rows that are dense in the message's first `dims` dimensions. */
static ew_ascend_view dense(const ew_ascend_pass *pass, int dims, ew_ref ref, ew_dtype dtype,
                            ew_operand rows) {
    ew_ascend_view view = {ref, {rows.stride, dtype, rows.by}};
    for (int32_t d = dims - 1, step = 1; d >= 0; step *= pass->tiling.panels.shape[d--])
        view.array.steps[d] = step;
    return view;
}

static ew_ascend_pass message_pass(ew_context *context, const ew_message_problem *p,
                                   const ew_ref *args) {
    static const ew_ascend_step steps[] = {[EW_OP_ADD] = EW_ASCEND_ADD,
                                           [EW_OP_SUB] = EW_ASCEND_SUB,
                                           [EW_OP_MUL] = EW_ASCEND_MUL,
                                           [EW_OP_DIV] = EW_ASCEND_DIV,
                                           [EW_OP_DOT] = EW_ASCEND_MUL};
    ew_ascend_pass pass = ew_ascend_pass_over(context, &p->rows, args, 1, 1);
    memcpy(pass.tiling.panels.shape + EW_ASCEND_DIMS - p->broadcast.rank, p->broadcast.shape,
           (size_t)p->broadcast.rank * sizeof(int32_t));
    ew_ascend_take(&pass, EW_ASCEND_LOAD, operand(p, args, 0));
    if (p->op != EW_OP_COPY_LHS) ew_ascend_take(&pass, steps[p->op], operand(p, args, 1));
    ew_ascend_take(&pass, EW_ASCEND_SELECT,
                   dense(&pass, EW_ASCEND_DIMS, args[EW_MESSAGE_SELECT], EW_INT32, p->select));
    return pass;
}

static void spmm(ew_context *context, const ew_message_problem *p, const ew_ref *args) {
    if (!ew_ascend_accepts(context, p->dtype)) return;
    ew_ascend_pass pass = message_pass(context, p, args);
    ew_ascend_view out = dense(&pass, EW_ASCEND_DIMS, args[EW_MESSAGE_OUT], p->dtype,
                               (ew_operand){EW_BY_ROW, p->width});
    ew_ascend_to_rows(&pass, p->reduce, out, args[EW_MESSAGE_WINNERS]);
}

static void sddmm(ew_context *context, const ew_message_problem *p, const ew_ref *args) {
    if (!ew_ascend_accepts(context, p->dtype)) return;
    bool dot = p->op == EW_OP_DOT;
    ew_ascend_pass pass = message_pass(context, p, args);
    ew_ascend_view out = dense(&pass, EW_ASCEND_DIMS - dot, args[EW_MESSAGE_OUT], p->dtype,
                               (ew_operand){EW_BY_EDGE, p->width});
    ew_ascend_to_edges(&pass, dot, out);
}

static void softmax(ew_context *context, const ew_softmax_problem *p, const ew_ref *args) {
    if (!ew_ascend_accepts(context, p->dtype)) return;
    ew_ascend_pass pass = ew_ascend_pass_over(context, &p->rows, args, 1, p->width);
    const int64_t strides[] = {p->in_stride, p->grad_stride, p->width};
    ew_ascend_view views[3];
    for (int i = 0; i < 3; i++)
        views[i] = ew_ascend_view_of(args[EW_SOFTMAX_IN + i], p->dtype, EW_ASCEND_BY_EDGE,
                                     strides[i], 1, p->width);
    ew_ascend_take(&pass, EW_ASCEND_LOAD, views[0]);
    ew_ascend_take(&pass, EW_ASCEND_LOAD, views[1]);
    ew_ascend_normalise(
        &pass, ew_ref_present(args[EW_SOFTMAX_GRAD]) ? EW_ASCEND_BACKWARD : EW_ASCEND_FORWARD,
        views[2], (ew_ref){0});
}

static void linear(ew_context *context, const ew_linear_problem *p, const ew_ref *args) {
    (void)p, (void)args;
    ew_context_note(context, EW_FAIL(EW_ERROR_UNSUPPORTED,
                                     "linear has no kernel on %s, for it needs the cube cores: do "
                                     "dense products in PyTorch or with aclnnMatmul",
                                     context->backend->name));
}

static void activation(ew_context *context, const ew_activation_problem *p, const ew_ref *args) {
    if (!ew_ascend_accepts(context, p->dtype)) return;
    ew_ascend_activation_tiling t = {p->count, p->dtype, p->kind, .a = (float)p->a,
                                     .b = (float)p->b};
    int32_t blocks = ew_ascend_tile_activation(ew_ascend_chip_of(context), &t);
    ew_ref all[] = {ew_read_only(args[EW_ACTIVATION_IN]), args[EW_ACTIVATION_OUT]};
    ew_ascend_launch_plain(context, ew_ascend_key_activation, blocks, &t, all, EW_COUNT_OF(all));
}

const ew_solvers ew_ascend_solvers = {.copy = copy,
                                      .ids = ids,
                                      .group = group,
                                      .spmm = spmm,
                                      .sddmm = sddmm,
                                      .softmax = softmax,
                                      .attention = ew_ascend_attention,
                                      .attention_backward = ew_ascend_attention_backward,
                                      .linear = linear,
                                      .activation = activation,
                                      .measure = measure};
