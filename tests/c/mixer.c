#include "mixer.h"

#include <sched.h>
#include <time.h>

enum {
    MOST_LAUNCHES = 6,
    MOST_READS = 8,
    MOST_PARTS = 3,
    MOST_CALLS = 64,
    BYTES = 4 * MIXED_WORDS
};

atomic_int mixer_declarations;
atomic_bool mixer_dawdles;
_Atomic int64_t mixer_failing_seed = -1;

static uint32_t scramble(uint32_t x) {
    x = (x ^ x >> 15) * 0x2c1b3c6dU;
    return (x ^ x >> 13) * 0x297a2d39U + 1;
}

static int32_t draw(uint32_t *state, int32_t bound) {
    return (int32_t)((*state = scramble(*state)) >> 8) % bound;
}

typedef struct tiling {
    int32_t seed, token, reads, blocks;
} tiling;

static void dawdle(void) {
    static _Thread_local uint32_t state;
    int32_t lot = draw(&state, 64);
    if (lot == 0) nanosleep(&(struct timespec){0, 20000}, NULL);
    if (lot < 4) sched_yield();
    for (volatile int spin = lot < 16 ? 2000 : 0; spin > 0;) spin--;
}

static ew_status mix(const void *plain, void *const *args, ew_block block, void *scratch) {
    const tiling *t = plain;
    if (mixer_dawdles) dawdle();
    if (t->seed == mixer_failing_seed && t->token == 0)
        return ew_fail(EW_ERROR_INDEX, "it was told to fail");
    uint32_t *hash = scratch;
    for (int64_t i = block.index; i < MIXED_WORDS; i += block.count) {
        *hash = (uint32_t)(t->seed * 8 + t->token);
        for (int32_t r = 1; r <= t->reads; r++)
            *hash = scramble(*hash ^ ((const uint32_t *)args[r])[(i + r) % MIXED_WORDS]);
        ((uint32_t *)args[0])[i] = *hash ^ *(const uint32_t *)args[1 + MOST_READS];
    }
    return EW_OK;
}

/* The same for a GPU, where a block is a team. The hash goes through shared memory to its lane. */
static const char source[] =
    "typedef struct { int32_t seed, token, reads, blocks; } tiling;\n"
    "DEVICE void mix(team me, const tiling *t, arguments args) {\n"
    "    int64_t i = me.index + (me.lane ^ 1) * t->blocks;\n"
    "    uint32_t x = t->seed * 8 + t->token;\n"
    "    for (int32_t r = 1; r <= t->reads; r++) {\n"
    "        x ^= ((GLOBAL const uint32_t *)args[r])[(i + r) % 24];\n"
    "        x = (x ^ x >> 15) * 0x2c1b3c6du;\n"
    "        x = (x ^ x >> 13) * 0x297a2d39u + 1;\n"
    "    }\n"
    "    ((SHARED uint32_t *)me.scratch)[me.lane ^ 1] = x ^ *(GLOBAL const uint32_t *)args[9];\n"
    "    team_sync();\n"
    "    i = me.index + me.lane * t->blocks;\n"
    "    if (i < 24) ((GLOBAL uint32_t *)args[0])[i] = ((SHARED uint32_t *)me.scratch)[me.lane];\n"
    "}\n";

static const ew_kernel kernel = {"mix", mix, source, sizeof source - 1};

static int outputs_of(int64_t seed) { return 1 + (seed % 3 == 0); }

static ew_status infer(const ew_call *call, ew_tensor *outputs) {
    for (int i = 0; i < outputs_of(call->attrs[0].i); i++) outputs[i] = *call->inputs[0];
    return EW_OK;
}

/* The last launches write the outputs, on any stream and with no join of their own. */
static ew_status declare(ew_context *context, const ew_call *call) {
    static const char *const keys[] = {"left", "right", "far"};
    mixer_declarations++;
    int32_t seed = (int32_t)call->attrs[0].i, outputs = outputs_of(seed);
    uint32_t state = (uint32_t)seed;
    int32_t launches = outputs + draw(&state, MOST_LAUNCHES - 1), on_main = draw(&state, launches);
    ew_ref shared = ew_context_workspace(context, (int64_t)BYTES * launches),
           written[MOST_LAUNCHES];
    for (int32_t l = 0; l < launches; l++) {
        written[l] = l >= launches - outputs ? ew_context_output(context, launches - 1 - l)
                     : draw(&state, 2) ? ew_context_part(context, shared, (int64_t)BYTES * l, BYTES)
                                       : ew_context_workspace(context, BYTES + draw(&state, 500));
        ew_ref args[2 + MOST_READS] = {
            written[l], [1 + MOST_READS] = ew_context_value(context, &state, sizeof state)};
        int32_t after[MOST_LAUNCHES], count = 0, stream = EW_MAIN_STREAM;
        tiling t = {seed, l};
        for (int32_t earlier = l - 1; earlier >= 0; earlier--)
            if (draw(&state, 3) == 0)
                args[++t.reads] = ew_read_only(written[after[count++] = earlier]);
        for (int32_t p = 0; p < call->input_counts[0]; p++)
            if (!count || draw(&state, 2)) args[++t.reads] = ew_context_input(context, 0, p);
        if (l != on_main && draw(&state, 2))
            stream = ew_context_attach(context, keys[draw(&state, 3)]);
        t.blocks = draw(&state, 4) ? 1 : 2 + draw(&state, 4);
        CHECK(ew_context_add(context,
                             &(ew_launch){&kernel, t.blocks, 32 * sizeof(uint32_t), &t, sizeof t,
                                          args, 2 + MOST_READS, stream, after, count}) <= l);
    }
    return EW_OK;
}

ew_operator mixer = {"test.mixer",
                     false,
                     "i",
                     {"parts"},
                     {"mixed"},
                     1,
                     infer,
                     declare,
                     .variadic_inputs = 1,
                     .variadic_output = true,
                     .kernels = &kernel,
                     .kernel_count = 1};

/* Mostly recent values, so that there are long chains beside the independent calls. */
static int32_t pick(uint32_t *state, int32_t values) {
    return draw(state, 2) ? values - 1 - draw(state, 3) : draw(state, values);
}

static ew_call draw_call(int64_t seed, const ew_tensor *values, int32_t count, ew_tensor *parts) {
    uint32_t state = ~(uint32_t)seed;
    ew_call call = {&mixer, .attrs = {{seed}}, .inputs = {parts},
                    .input_counts = {1 + draw(&state, MOST_PARTS)}};
    for (int32_t p = 0; p < call.input_counts[0]; p++) parts[p] = values[pick(&state, count)];
    return call;
}

static int32_t output_value(int64_t seed, int port, int32_t count) {
    uint32_t state = (uint32_t)(seed + port);
    return port ? pick(&state, count) : count - 1;
}

static const char *const names[] = {"a", "b", "c"};

ew_status add_mixers(ew_plan *plan, int64_t seed, int calls) {
    CHECK(calls <= MOST_CALLS);
    CHECK_OK(ew_operator_register(&mixer));
    ew_tensor values[MOST_PORTS + 2 * MOST_CALLS + EW_MAX_OUTPUTS], parts[MOST_PARTS],
        like = SHAPED(EW_INT32, MIXED_WORDS);
    int32_t count = 0;
    for (; count < MOST_PORTS; count++)
        EW_TRY(ew_plan_add_input(plan, names[count], &like, &values[count]));
    for (int c = 0; c < calls; count += outputs_of(seed + c++)) {
        ew_call call = draw_call(seed + c, values, count, parts);
        EW_TRY(ew_plan_add_call(plan, &call, 0, &values[count]));
    }
    for (int p = 0; p < MOST_PORTS; p++)
        EW_TRY(ew_plan_add_output(plan, names[p], &values[output_value(seed, p, count)]));
    return EW_OK;
}

ew_plan *mixer_plan(const ew_runtime *runtime, int64_t seed, int calls, ew_plan_limits limits) {
    ew_plan *plan = NULL;
    CHECK_OK(ew_plan_create(runtime, &plan));
    CHECK_OK(add_mixers(plan, seed, calls));
    CHECK_OK(ew_plan_compile(runtime, plan, &limits));
    return plan;
}

words random_words(void) {
    words drawn;
    for (int p = 0; p < MOST_PORTS; p++)
        for (int i = 0; i < MIXED_WORDS; i++) drawn.at[p][i] = (int32_t)random_below(INT32_MAX);
    return drawn;
}

/* Several values side by side on the runtime's device, so that one copy moves them all. */
static ew_tensor block_of(const ew_runtime *runtime, int64_t count, const words *first,
                          ew_tensor *values) {
    ew_tensor block = SHAPED(EW_INT32, count, MIXED_WORDS),
              from = VIEW((void *)first, EW_INT32, MOST_PORTS, MIXED_WORDS);
    CHECK_OK(ew_tensor_allocate(runtime, &block, &block));
    for (int64_t v = 0; v < count; v++) {
        values[v] = VIEW(block.buffer, EW_INT32, MIXED_WORDS);
        values[v].device = block.device;
        values[v].offset = v * BYTES;
    }
    block.shape[0] = MOST_PORTS;
    CHECK_OK(ew_tensor_copy(runtime, &from, &block));
    return block;
}

static void take(const ew_runtime *runtime, const ew_tensor *value, int32_t *into) {
    ew_tensor to = VIEW(into, EW_INT32, MIXED_WORDS);
    CHECK_OK(ew_tensor_copy(runtime, value, &to));
}

words mix_eagerly(const ew_runtime *runtime, int64_t seed, int calls, const words *inputs) {
    ew_tensor values[MOST_PORTS + 2 * MOST_CALLS], parts[MOST_PARTS],
        block = block_of(runtime, MOST_PORTS + 2 * calls, inputs, values);
    int32_t count = MOST_PORTS;
    for (int c = 0; c < calls; count += outputs_of(seed + c++)) {
        ew_call call = draw_call(seed + c, values, count, parts);
        for (int i = 0; i < outputs_of(seed + c); i++) call.outputs[i] = &values[count + i];
        CHECK_OK(ew_invoke(runtime, &call));
    }
    words outputs;
    for (int p = 0; p < MOST_PORTS; p++)
        take(runtime, &values[output_value(seed, p, count)], outputs.at[p]);
    ew_tensor_release(runtime, &block);
    return outputs;
}

words mix_serially(int64_t seed, int calls, const words *inputs) {
    return mix_eagerly(&(ew_runtime){.threads = 1}, seed, calls, inputs);
}

ew_status run_on_words(const ew_runtime *runtime, ew_runner *runner, const words *inputs,
                       words *outputs) {
    ew_tensor in[MOST_PORTS], out[MOST_PORTS];
    for (int p = 0; p < MOST_PORTS; p++) {
        in[p] = VIEW((void *)inputs->at[p], EW_INT32, MIXED_WORDS);
        out[p] = VIEW(outputs->at[p], EW_INT32, MIXED_WORDS);
    }
    return ew_runner_run(runtime, runner, in, out);
}

/* Twice, back to back, with other values at other addresses. */
void check_plan_mixes(const ew_runtime *runtime, const ew_plan *plan, int64_t seed, int calls) {
    ew_runner *runner = NULL;
    CHECK_OK(ew_runner_create(runtime, plan, &runner));
    words inputs[2] = {random_words(), random_words()}, got[2];
    ew_tensor blocks[2], ports[2][2 * MOST_PORTS];
    for (int run = 0; run < 2; run++)
        blocks[run] = block_of(runtime, EW_COUNT_OF(ports[run]), &inputs[run], ports[run]);
    for (int run = 0; run < 2; run++)
        CHECK_OK(ew_runner_run(runtime, runner, ports[run], ports[run] + MOST_PORTS));
    for (int p = 0; p < 2 * MOST_PORTS; p++)
        take(runtime, &ports[p / MOST_PORTS][MOST_PORTS + p % MOST_PORTS],
             got[p / MOST_PORTS].at[p % MOST_PORTS]);
    for (int run = 0; run < 2; run++) ew_tensor_release(runtime, &blocks[run]);
    bool dawdled = atomic_exchange(&mixer_dawdles, false);
    for (int run = 0; run < 2; run++) {
        words want = mix_serially(seed, calls, &inputs[run]);
        CHECK_THAT(memcmp(&got[run], &want, sizeof want) == 0, "run %d differs from the serial one",
                   run);
    }
    mixer_dawdles = dawdled;
    ew_runner_destroy(runner);
}
