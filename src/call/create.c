/* Making a graph from ids that may be on a device. The host's forms are in src/graph. */
#include "call/resident.h"
#include "call/stage.h"

typedef struct lists {
    const ew_tensor *ids[2]; /* the sources, or the offsets; and the destinations */
    const ew_graph *graph;
    ew_resident *ends;
    ew_tensor offsets;      /* narrowed */
    const ew_survey *known; /* of ids that need no check */
} lists;

static bool is_on_host(const lists *l) {
    return !l->ids[0] || !l->ids[1] ||
           (l->ids[0]->device.kind == EW_DEVICE_CPU && l->ids[1]->device.kind == EW_DEVICE_CPU);
}

static ew_status check_lists(const ew_runtime *runtime, const lists *l,
                             const char *const names[2]) {
    for (int i = 0; i < 2; i++) {
        EW_TRY(ew_tensor_check_anywhere(names[i], l->ids[i]));
        EW_TRY(ew_tensor_expect_on(names[i], l->ids[i], ew_runtime_device(runtime)));
        EW_TRY(ew_tensor_expect_ids(names[i], l->ids[i]));
    }
    return EW_OK;
}

static void narrow(ew_context *context, const ew_tensor *ids, int64_t bound, ew_id_role role,
                   ew_ref out) {
    ew_ids_problem check = {ew_id_list_of(ids, bound), .role = role};
    context->backend->solvers->ids(context, &check, (ew_ref[]){ew_stage_raw(context, ids), out});
}

/* An index that is given as both ends is checked once. */
static bool is_one_list(const lists *l) {
    const ew_tensor *a = l->ids[EW_SRC], *b = l->ids[EW_DST];
    return a->buffer == b->buffer && a->offset == b->offset && a->dtype == b->dtype &&
           a->strides[0] == b->strides[0] && l->graph->counts[EW_SRC] == l->graph->counts[EW_DST];
}

static void declare_ends(ew_context *context, const void *user) {
    const lists *l = user;
    context->readbacks_last = true;
    for (int side = EW_SRC; side <= EW_DST; side++) {
        context->trusts_ids = l->known || (side == EW_DST && is_one_list(l));
        context->survey = context->backend->solvers->surveys ? &l->ends->surveys[side] : NULL;
        narrow(context, l->ids[side], l->graph->counts[side], side ? EW_ROLE_DST : EW_ROLE_SRC,
               ew_bind_array(context, l->ends->arrays[side]));
    }
}

static ew_status fill_from_ends(const ew_runtime *runtime, const ew_graph *graph, ew_resident *ends,
                                const void *user) {
    lists l = *(const lists *)user;
    l.graph = graph, l.ends = ends;
    EW_TRY(ew_launch_own(runtime, declare_ends, &l));
    if (l.known)
        memcpy(ends->surveys, l.known, sizeof ends->surveys);
    else if (is_one_list(&l))
        ends->surveys[EW_DST] = ends->surveys[EW_SRC];
    ends->settled = !l.known;
    return EW_OK;
}

static ew_status hand_over(const ew_runtime *runtime, ew_graph *made, ew_fill_ends *fill,
                           const lists *l, ew_graph **graph) {
    ew_status status = ew_graph_begin_resident(runtime, made, fill, l);
    if (status == EW_OK)
        *graph = made;
    else
        ew_graph_destroy(made);
    return status;
}

ew_status ew_graph_create_trusting(const ew_runtime *runtime, const ew_tensor *const ends[2],
                                   const int64_t counts[2], const ew_survey surveys[2],
                                   ew_graph **graph) {
    lists l = {{ends[EW_SRC], ends[EW_DST]}, .known = surveys};
    EW_TRY(check_lists(runtime, &l, (const char *[]){"src", "dst"}));
    ew_graph *made = NULL;
    EW_TRY(ew_graph_allocate_for(runtime, l.ids[EW_SRC], l.ids[EW_DST], counts[EW_SRC],
                                 counts[EW_DST], &made));
    return hand_over(runtime, made, fill_from_ends, &l, graph);
}

ew_status ew_graph_create(const ew_runtime *runtime, const ew_tensor *src, const ew_tensor *dst,
                          int64_t num_src, int64_t num_dst, ew_graph **graph) {
    lists l = {{src, dst}};
    if (is_on_host(&l)) return ew_graph_create_on_host(runtime, src, dst, num_src, num_dst, graph);
    EW_REQUIRE(graph);
    return ew_graph_create_trusting(runtime, l.ids, (int64_t[]){num_src, num_dst}, NULL, graph);
}

/* An edge's row is the number of rows that end at or before it. Grouping the rows by where they end
 * counts just that, so no kernel of its own is needed. */
static void declare_rows(ew_context *context, const void *user) {
    const lists *l = user;
    const ew_solvers *solvers = context->backend->solvers;
    int64_t rows = l->graph->counts[EW_SRC], edges = l->graph->counts[EW_EDGE];
    narrow(context, l->ids[0], edges + 1, EW_ROLE_OFFSETS,
           ew_bind_array(context, l->offsets.buffer));
    narrow(context, l->ids[1], l->graph->counts[EW_DST], EW_ROLE_COLUMNS,
           ew_bind_array(context, l->ends->arrays[EW_DST]));
    if (edges == 0) return;
    ew_ref row_ends =
        ew_context_bind(context, (ew_referent){EW_SPACE_INPUT, .buffer = {l->offsets.buffer, 4}});
    ew_ref counts = ew_context_workspace(context, 4 * (edges + 2));
    solvers->group(
        context, &(ew_group_problem){rows, edges + 1},
        (ew_ref[EW_GROUP_ARGS]){row_ends, counts, ew_context_workspace(context, 4 * rows)});
    solvers->copy(context, &(ew_copy_problem){1, 4, {edges}, {4}, {4}},
                  (ew_ref[]){ew_context_part(context, counts, 4, 4 * edges),
                             ew_bind_array(context, l->ends->arrays[EW_SRC])});
}

/* Whether the offsets rise is judged on the host, which is the one place where they visit it. */
static ew_status fill_from_rows(const ew_runtime *runtime, const ew_graph *graph, ew_resident *ends,
                                const void *user) {
    const lists *given = user;
    lists l = {{given->ids[0], given->ids[1]}, graph, ends};
    ew_tensor like = ew_tensor_view(NULL, EW_INT32, 1, given->ids[0]->shape), on_host = {0};
    int64_t max_degree = 0;
    ew_status status = ew_tensor_allocate(runtime, &like, &l.offsets);
    if (status == EW_OK) status = ew_tensor_allocate(NULL, &like, &on_host);
    if (status == EW_OK) status = ew_launch_own(runtime, declare_rows, &l);
    if (status == EW_OK) status = ew_tensor_copy(runtime, &l.offsets, &on_host);
    if (status == EW_OK)
        status = ew_check_offsets(runtime, on_host.buffer, graph->counts[EW_SRC],
                                  graph->counts[EW_EDGE], &max_degree);
    ends->surveys[EW_SRC] = (ew_survey){max_degree, -1, true};
    ends->settled = true;
    ew_tensor_release(NULL, &on_host);
    ew_tensor_release(runtime, &l.offsets);
    return status;
}

ew_status ew_graph_from_csr(const ew_runtime *runtime, const ew_tensor *offsets,
                            const ew_tensor *columns, int64_t num_dst, ew_graph **graph) {
    lists l = {{offsets, columns}};
    if (is_on_host(&l)) return ew_graph_from_csr_on_host(runtime, offsets, columns, num_dst, graph);
    EW_REQUIRE(graph);
    EW_TRY(check_lists(runtime, &l, (const char *[]){"offsets", "columns"}));
    EW_TRY(ew_check_count("the number of edges, and one more,", columns->shape[0] + 1));
    ew_graph *made = NULL;
    EW_TRY(ew_graph_allocate_for_rows(runtime, offsets, columns, num_dst, &made));
    return hand_over(runtime, made, fill_from_rows, &l, graph);
}
