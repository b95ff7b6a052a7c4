/* Adding to a plan's program. Lists get their room first, so that a failure changes nothing. */
#include "plan/plan.h"

ew_status ew_plan_create(const ew_runtime *runtime, ew_plan **plan) {
    EW_REQUIRE(plan);
    ew_plan *made = ew_allocate_zeros(ew_allocator_of(runtime), 1, sizeof *made);
    if (!made) return EW_ERROR_MEMORY;
    made->allocator = *ew_allocator_of(runtime);
    *plan = made;
    return EW_OK;
}

static void free_ports(const ew_allocator *allocator, ew_ports *ports) {
    for (int64_t p = 0; p < ports->count; p++) ew_release(allocator, ports->at[p].name);
    EW_LIST_FREE(allocator, *ports);
}

void ew_plan_destroy(ew_plan *plan) {
    if (!plan) return;
    const ew_allocator allocator = plan->allocator;
    ew_program *program = &plan->program;
    for (int64_t s = 0; s < program->storages.count; s++)
        ew_release(&allocator, program->storages.at[s].memory);
    for (int64_t g = 0; g < program->graphs.count; g++) ew_graph_destroy(program->graphs.at[g]);
    for (int64_t n = 0; n < program->nodes.count; n++)
        if (ew_takes_steps(program->nodes.at[n].op))
            ew_release(&allocator, (void *)program->nodes.at[n].attrs[0].steps);
    for (int64_t s = 0; s < program->stand_ins.count; s++)
        ew_release(&allocator, program->stand_ins.at[s]);
    EW_LIST_FREE(&allocator, program->stand_ins);
    EW_LIST_FREE(&allocator, program->storages);
    EW_LIST_FREE(&allocator, program->uses);
    EW_LIST_FREE(&allocator, program->nodes);
    EW_LIST_FREE(&allocator, program->graphs);
    free_ports(&allocator, &program->inputs);
    free_ports(&allocator, &program->outputs);
    ew_launches_free(&allocator, &plan->launches);
    ew_schedule_free(&allocator, &plan->schedule);
    ew_release(&allocator, plan);
}

static ew_status expect_open(const ew_plan *plan) {
    EW_REQUIRE(plan);
    if (!plan->launches.backend) return EW_OK;
    return EW_FAIL(EW_ERROR_ARGUMENT, "nothing can be added to a plan that has been compiled");
}

static ew_tensor without_elements(const ew_tensor *symbolic) {
    ew_tensor view = *symbolic;
    view.device.kind = EW_DEVICE_CPU;
    view.buffer = ew_nowhere();
    return view;
}

static ew_status check_size(const char *name, const ew_tensor *tensor) {
    if (ew_tensor_bytes(tensor) >> 48 == 0) return EW_OK;
    return EW_FAIL(EW_ERROR_LIMIT, "%s must be under 2^48 bytes in a plan, got shape %s", name,
                   ew_tensor_shape_text(tensor).text);
}

/* That it is a view within one of this plan's storages. */
static ew_status check_symbolic(const ew_plan *plan, const char *name, const ew_tensor *tensor) {
    if (!tensor || tensor->device.kind != EW_DEVICE_PLAN || tensor->buffer != plan ||
        tensor->device.index < 0 || tensor->device.index >= plan->program.storages.count)
        return EW_FAIL(
            EW_ERROR_ARGUMENT,
            "%s must be an input, a constant or a result of this plan, got another tensor", name);
    ew_tensor view = without_elements(tensor);
    EW_TRY(ew_tensor_check(name, &view));
    ew_dtype dtype = ew_storage_of(plan, view.device.index)->tensor.dtype;
    if (view.dtype != dtype)
        return EW_FAIL(EW_ERROR_DTYPE, "%s must be %s, as what it views is, got %s", name,
                       ew_dtype_name(dtype), ew_dtype_name(view.dtype));
    int64_t size = ew_dtype_size(view.dtype), bytes = ew_buffer_bytes(plan, view.device.index);
    bool inside = view.offset >= 0 && view.offset <= bytes;
    int64_t reach = inside ? view.offset + size : 0;
    for (int d = 0; d < view.rank; d++) {
        inside = inside && view.strides[d] >= 0 && view.strides[d] >> 48 == 0;
        if (inside) reach += ew_size_product(ew_max(view.shape[d] - 1, 0), view.strides[d] * size);
    }
    if (inside && (reach <= bytes || ew_tensor_elements(&view) == 0)) return EW_OK;
    return EW_FAIL(EW_ERROR_SHAPE,
                   "%s must stay inside the %" PRId64 " bytes that it views, with no negative "
                   "stride, got shape %s from byte %" PRId64,
                   name, bytes, ew_tensor_shape_text(&view).text, view.offset);
}

/* There must be room for it. */
static ew_tensor add_storage(ew_plan *plan, ew_storage storage, const ew_tensor *like) {
    storage.tensor = ew_tensor_view(plan, like->dtype, like->rank, like->shape);
    storage.tensor.device = (ew_device){EW_DEVICE_PLAN, (int32_t)plan->program.storages.count};
    plan->program.storages.at[plan->program.storages.count++] = storage;
    return storage.tensor;
}

/* Makes room for a port, and a copy of its name. */
static ew_status prepare_port(ew_plan *plan, ew_ports *ports, const char *name, char **copy) {
    EW_REQUIRE(name);
    for (int64_t p = 0; p < ports->count; p++)
        if (strcmp(ports->at[p].name, name) == 0)
            return EW_FAIL(EW_ERROR_ARGUMENT, "name must be a new one, got '%s' again", name);
    EW_TRY(EW_LIST_RESERVE(&plan->allocator, *ports, 1));
    size_t bytes = strlen(name) + 1;
    *copy = ew_allocate(&plan->allocator, (int64_t)bytes);
    if (!*copy) return EW_ERROR_MEMORY;
    memcpy(*copy, name, bytes);
    return EW_OK;
}

ew_status ew_plan_add_input(ew_plan *plan, const char *name, const ew_tensor *like,
                            ew_tensor *input) {
    EW_TRY(expect_open(plan));
    EW_REQUIRE(like);
    EW_REQUIRE(input);
    ew_tensor shape = without_elements(like);
    EW_TRY(ew_tensor_check("like", &shape));
    EW_TRY(check_size("an input", &shape));
    ew_ports *ports = &plan->program.inputs;
    char *copy = NULL;
    EW_TRY(EW_LIST_RESERVE(&plan->allocator, plan->program.storages, 1));
    EW_TRY(prepare_port(plan, ports, name, &copy));
    *input = add_storage(plan, (ew_storage){EW_HOLDS_INPUT, (int32_t)ports->count}, &shape);
    ports->at[ports->count++] = (ew_port){copy, *input};
    return EW_OK;
}

static ew_call copy_of(const ew_tensor *tensor) {
    return (ew_call){&ew_concat_operator, .inputs = {tensor}, .input_counts = {1}};
}

ew_status ew_plan_add_constant(ew_plan *plan, const ew_tensor *tensor, ew_tensor *constant) {
    EW_TRY(expect_open(plan));
    EW_REQUIRE(constant);
    EW_TRY(ew_tensor_check("tensor", tensor));
    EW_TRY(EW_LIST_RESERVE(&plan->allocator, plan->program.storages, 1));
    void *memory = ew_allocate(&plan->allocator, ew_tensor_bytes(tensor) + EW_CACHE_LINE - 1);
    if (!memory) return EW_ERROR_MEMORY;
    ew_tensor dense =
        ew_tensor_view(ew_line_up(memory), tensor->dtype, tensor->rank, tensor->shape);
    ew_call copy = copy_of(tensor);
    copy.outputs[0] = &dense;
    ew_status status = ew_invoke(&(ew_runtime){.threads = 1, .allocator = plan->allocator}, &copy);
    if (status == EW_OK)
        *constant = add_storage(plan, (ew_storage){EW_HOLDS_CONSTANT, -1, 0, memory}, &dense);
    else
        ew_release(&plan->allocator, memory);
    return status;
}

ew_status ew_plan_add_edges(const ew_runtime *runtime, ew_plan *plan, const ew_tensor *src,
                            const ew_tensor *dst, int64_t num_src, int64_t num_dst,
                            const ew_graph **graph) {
    EW_TRY(EW_LIST_RESERVE(&plan->allocator, plan->program.graphs, 1));
    ew_runtime own = *ew_runtime_or_default(runtime);
    own.allocator = plan->allocator;
    ew_graph *made = NULL;
    EW_TRY(ew_graph_create(&own, src, dst, num_src, num_dst, &made));
    ew_graph_expect_reuse(made);
    *graph = plan->program.graphs.at[plan->program.graphs.count++] = made;
    return EW_OK;
}

ew_status ew_plan_add_graph(const ew_runtime *runtime, ew_plan *plan, const ew_graph *graph,
                            const ew_graph **copy) {
    EW_TRY(expect_open(plan));
    EW_REQUIRE(copy);
    ew_tensor src, dst;
    EW_TRY(ew_graph_ends(graph, EW_SRC, &src));
    EW_TRY(ew_graph_ends(graph, EW_DST, &dst));
    return ew_plan_add_edges(runtime, plan, &src, &dst, graph->counts[EW_SRC],
                             graph->counts[EW_DST], copy);
}

ew_status ew_call_of_node(const ew_plan *plan, const ew_node *node, ew_node_call *made) {
    const ew_program *program = &plan->program;
    EW_TRY(EW_LIST_RESERVE(&plan->allocator, made->inputs, node->uses));
    ew_tensor *inputs = made->inputs.at;
    for (int64_t u = 0; u < node->uses; u++)
        inputs[u] = without_elements(&program->uses.at[node->first_use + u]);
    made->call = (ew_call){node->op, node->graph < 0 ? NULL : program->graphs.at[node->graph]};
    memcpy(made->call.attrs, node->attrs, sizeof node->attrs);
    memcpy(made->call.input_counts, node->input_counts, sizeof node->input_counts);
    for (int i = 0; i < EW_MAX_INPUTS; inputs += node->input_counts[i++])
        made->call.inputs[i] = node->input_counts[i] ? inputs : NULL;
    for (int64_t i = 0, result = node->first_result; i < EW_MAX_OUTPUTS; i++) {
        if (!(node->made >> i & 1)) continue;
        made->outputs[i] = without_elements(&program->storages.at[result++].tensor);
        made->call.outputs[i] = &made->outputs[i];
    }
    return EW_OK;
}

/* Its uses go just past the end of the list. */
static ew_status draft_node(ew_plan *plan, const ew_call *call, ew_node *node) {
    ew_program *program = &plan->program;
    const ew_operator *op = call->op;
    if (ew_operator_find(op->name) != op && !ew_is_placeholder(op))
        return EW_FAIL(EW_ERROR_ARGUMENT, "an operator must be registered to be in a plan");
    *node = (ew_node){op, op->on_graph ? program->graphs.count - 1 : -1,
                      .first_use = program->uses.count, .first_result = program->storages.count};
    while (node->graph >= 0 && program->graphs.at[node->graph] != call->graph) node->graph--;
    if (op->on_graph && node->graph < 0)
        return EW_FAIL(EW_ERROR_ARGUMENT, "graph must be this plan's copy, from ew_plan_add_graph");
    memcpy(node->attrs, call->attrs, (op->attrs ? strlen(op->attrs) : 0) * sizeof(ew_attr));
    int64_t uses = 0;
    for (int i = 0; i < EW_MAX_INPUTS; i++) {
        EW_TRY(ew_check_count("an input's count", node->input_counts[i] = ew_input_count(call, i)));
        uses += node->input_counts[i];
    }
    EW_TRY(EW_LIST_RESERVE(&plan->allocator, program->uses, uses));
    for (int i = 0; i < EW_MAX_INPUTS; i++)
        for (int32_t item = 0; item < node->input_counts[i]; item++) {
            EW_TRY(check_symbolic(plan, op->inputs[i] ? op->inputs[i] : "an input",
                                  &call->inputs[i][item]));
            program->uses.at[node->first_use + node->uses++] = call->inputs[i][item];
        }
    return EW_OK;
}

ew_status ew_plan_add_call(ew_plan *plan, const ew_call *call, uint32_t wanted,
                           ew_tensor results[EW_MAX_OUTPUTS]) {
    EW_TRY(expect_open(plan));
    EW_REQUIRE(call);
    EW_REQUIRE(call->op);
    EW_REQUIRE(results);
    ew_program *program = &plan->program;
    ew_node node;
    EW_TRY(draft_node(plan, call, &node));
    ew_node_call drafted = {0};
    ew_status status = ew_call_of_node(plan, &node, &drafted);
    if (status == EW_OK) status = ew_call_infer(&drafted.call, drafted.outputs);
    EW_LIST_FREE(&plan->allocator, drafted.inputs);
    EW_TRY(status);
    node.made = ew_outputs_made(node.op, drafted.outputs, wanted);
    if (!node.made)
        return EW_FAIL(EW_ERROR_ARGUMENT, "wanted must ask for an output of %s, got none",
                       node.op->name);
    for (int i = 0; i < EW_MAX_OUTPUTS; i++)
        if (node.made >> i & 1) EW_TRY(check_size("a result", &drafted.outputs[i]));
    EW_TRY(EW_LIST_RESERVE(&plan->allocator, program->storages, EW_MAX_OUTPUTS));
    EW_TRY(EW_LIST_RESERVE(&plan->allocator, program->nodes, 1));
    if (ew_takes_steps(node.op)) {
        size_t bytes = (size_t)ew_steps_bytes(node.attrs[0].steps) + sizeof(ew_step);
        ew_step *own = ew_allocate(&plan->allocator, (int64_t)bytes);
        if (!own) return EW_ERROR_MEMORY;
        node.attrs[0].steps = memcpy(own, node.attrs[0].steps, bytes);
    }
    program->nodes.at[program->nodes.count++] = node;
    program->uses.count += node.uses;
    ew_storage result = {EW_HOLDS_RESULT, -1, program->nodes.count - 1};
    for (int i = 0; i < EW_MAX_OUTPUTS; i++)
        results[i] =
            node.made >> i & 1 ? add_storage(plan, result, &drafted.outputs[i]) : (ew_tensor){0};
    return EW_OK;
}

/* A whole result is written straight to the caller's memory, and anything else is copied there. */
ew_status ew_plan_add_output(ew_plan *plan, const char *name, const ew_tensor *tensor) {
    EW_TRY(expect_open(plan));
    EW_TRY(check_symbolic(plan, "tensor", tensor));
    ew_ports *ports = &plan->program.outputs;
    char *copy = NULL;
    EW_TRY(prepare_port(plan, ports, name, &copy));
    ew_tensor results[EW_MAX_OUTPUTS] = {*tensor}, view = without_elements(tensor);
    int64_t storage = tensor->device.index;
    if (!ew_buffer_is_in_arena(plan, storage) || view.offset || !ew_tensor_is_dense(&view, 0) ||
        ew_tensor_bytes(&view) != ew_buffer_bytes(plan, storage)) {
        ew_call call = copy_of(tensor);
        ew_status status = ew_plan_add_call(plan, &call, 0, results);
        if (status != EW_OK) ew_release(&plan->allocator, copy);
        EW_TRY(status);
    }
    plan->program.storages.at[results[0].device.index].port = (int32_t)ports->count;
    ports->at[ports->count++] = (ew_port){copy, results[0]};
    return EW_OK;
}

static const char *describe_port(const ew_ports *ports, int32_t index, ew_tensor *like) {
    if (index < 0 || index >= ports->count) return NULL;
    const ew_tensor *tensor = &ports->at[index].tensor;
    if (like) *like = ew_tensor_view(NULL, tensor->dtype, tensor->rank, tensor->shape);
    return ports->at[index].name;
}

const char *ew_plan_input(const ew_plan *plan, int32_t index, ew_tensor *like) {
    return plan ? describe_port(&plan->program.inputs, index, like) : NULL;
}

const char *ew_plan_output(const ew_plan *plan, int32_t index, ew_tensor *like) {
    return plan ? describe_port(&plan->program.outputs, index, like) : NULL;
}

void ew_launches_free(const ew_allocator *allocator, ew_launches *launches) {
    EW_LIST_FREE(allocator, launches->all);
    EW_LIST_FREE(allocator, launches->args);
    EW_LIST_FREE(allocator, launches->kernels);
    EW_LIST_FREE(allocator, launches->needs);
    EW_LIST_FREE(allocator, launches->workspace_bytes);
    EW_LIST_FREE(allocator, launches->keys);
    EW_LIST_FREE(allocator, launches->data);
    *launches = (ew_launches){0};
}
