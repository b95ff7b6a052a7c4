/* Naming the kernels' variants, putting their text together, and keeping what has been compiled. */
#include <stdio.h>
#include <stdlib.h>

#include "backends/gpu/gpu.h"

/* From cmake/GpuKernels.cmake. */
extern const char ew_gpu_dialect_text[], ew_gpu_entry_text[], ew_gpu_tiling_text[],
    ew_gpu_numbers_text[], ew_gpu_walk_text[], ew_gpu_state_text[], ew_gpu_message_text[],
    ew_gpu_spmm_text[], ew_gpu_sddmm_text[], ew_gpu_softmax_text[], ew_gpu_logits_text[],
    ew_gpu_attend_text[], ew_gpu_gradients_text[], ew_gpu_map_text[], ew_gpu_copy_text[],
    ew_gpu_ids_text[], ew_gpu_sort_text[];

#define WALKING ew_gpu_numbers_text, ew_gpu_walk_text
#define ATTENDING WALKING, ew_gpu_state_text, ew_gpu_logits_text

static const struct family {
    const char *name, *tiling, *files[6];
} families[EW_GPU_FAMILIES] = {
    [EW_GPU_SPMM] = {"spmm",
                     "message",
                     {WALKING, ew_gpu_state_text, ew_gpu_message_text, ew_gpu_spmm_text}},
    [EW_GPU_SDDMM] = {"sddmm", "message", {WALKING, ew_gpu_message_text, ew_gpu_sddmm_text}},
    [EW_GPU_DOTS] = {"dots", "message", {WALKING, ew_gpu_message_text, ew_gpu_sddmm_text}},
    [EW_GPU_SOFTMAX] = {"softmax", "softmax", {WALKING, ew_gpu_state_text, ew_gpu_softmax_text}},
    [EW_GPU_ATTEND] = {"attend", "attention", {ATTENDING, ew_gpu_attend_text}},
    [EW_GPU_WEIGH] = {"weigh", "attention", {ATTENDING, ew_gpu_attend_text}},
    [EW_GPU_BY_DESTINATION] = {"by_destination", "attention", {ATTENDING, ew_gpu_gradients_text}},
    [EW_GPU_BY_SOURCE] = {"by_source", "attention", {ATTENDING, ew_gpu_gradients_text}},
    [EW_GPU_MAP] = {"map", "map", {ew_gpu_numbers_text, ew_gpu_map_text}},
    [EW_GPU_COPY] = {"copy", "copy", {ew_gpu_copy_text}},
    [EW_GPU_IDS] = {"ids", "ids", {ew_gpu_ids_text}},
    [EW_GPU_COUNT_DIGITS] = {"count_digits", "sort", {ew_gpu_sort_text}},
    [EW_GPU_PLACE_ITEMS] = {"place_items", "sort", {ew_gpu_sort_text}},
    [EW_GPU_FINISH_SORT] = {"finish_sort", "sort", {ew_gpu_sort_text}},
};

/* The kernels get the host's own values of the enums that they use. */
#define SHARE(name)                                                                                \
    { #name, name }
static const struct {
    const char *name;
    int value;
} constants[] = {
    SHARE(EW_FLOAT32),
    SHARE(EW_FLOAT16),
    SHARE(EW_OP_COPY_LHS),
    SHARE(EW_OP_ADD),
    SHARE(EW_OP_SUB),
    SHARE(EW_OP_DIV),
    SHARE(EW_REDUCE_MEAN),
    SHARE(EW_REDUCE_MAX),
    SHARE(EW_BY_ROW),
    SHARE(EW_BY_COLUMN),
    SHARE(EW_ROWS_OFFSETS),
    SHARE(EW_ROWS_COLUMNS),
    SHARE(EW_ROWS_EDGE_IDS),
    SHARE(EW_ROWS_ROW_IDS),
    SHARE(EW_MESSAGE_A),
    SHARE(EW_MESSAGE_B),
    SHARE(EW_MESSAGE_SELECT),
    SHARE(EW_MESSAGE_OUT),
    SHARE(EW_MESSAGE_WINNERS),
    SHARE(EW_MESSAGE_ARGS),
    SHARE(EW_SOFTMAX_IN),
    SHARE(EW_SOFTMAX_GRAD),
    SHARE(EW_SOFTMAX_OUT),
    SHARE(EW_SOFTMAX_ARGS),
    SHARE(EW_ATTENTION_GAT),
    SHARE(EW_ATTENTION_DOT),
    SHARE(EW_ATTENTION_SRC),
    SHARE(EW_ATTENTION_DST),
    SHARE(EW_ATTENTION_VALUE),
    SHARE(EW_ATTENTION_ATTN),
    SHARE(EW_ATTENTION_EDGE),
    SHARE(EW_ATTENTION_BIAS),
    SHARE(EW_ATTENTION_SEED),
    SHARE(EW_ATTENTION_STATS),
    SHARE(EW_ATTENTION_OUT),
    SHARE(EW_ATTENTION_WEIGHTS),
    SHARE(EW_ATTENTION_GRAD_SRC),
    SHARE(EW_ATTENTION_GRAD_DST),
    SHARE(EW_ATTENTION_GRAD_VALUE),
    SHARE(EW_ATTENTION_GRAD_ATTN),
    SHARE(EW_ATTENTION_GRAD_EDGE),
    SHARE(EW_ATTENTION_GRAD_BIAS),
    SHARE(EW_ACTIVATION_RELU),
    SHARE(EW_ACTIVATION_LEAKY_RELU),
    SHARE(EW_ACTIVATION_ELU),
    SHARE(EW_ACTIVATION_SIGMOID),
    SHARE(EW_ACTIVATION_TANH),
    SHARE(EW_ACTIVATION_CLAMP),
    SHARE(EW_COPY_FROM),
    SHARE(EW_COPY_TO),
    SHARE(EW_IDS_IN),
    SHARE(EW_IDS_OUT),
};

#define NAMES(name, macro) {#name, #macro},
static const char *const fields[][2] = {EW_GPU_VARIANT(NAMES)};
enum { FIELDS = EW_COUNT_OF(fields) };

/* Each number is a dot and hexadecimal digits. An unspecialised kernel has only its widened dtype.
 */
const ew_kernel *ew_gpu_kernel(const ew_gpu *gpu, ew_gpu_family family,
                               const ew_gpu_variant *variant) {
    char name[32 + 9 * FIELDS], *end = stpcpy(name, families[family].name);
    uint32_t numbers[FIELDS] = {0};
    int count = !variant ? 0 : gpu->unspecialised ? 1 : FIELDS;
    if (variant) memcpy(numbers, variant, sizeof numbers);
    if (count == 1) numbers[0] = ew_dtype_widened((ew_dtype)numbers[0]);
    for (int f = 0; f < count; f++) {
        *end++ = f ? '.' : ':';
        for (int shift = numbers[f] ? (31 - __builtin_clz(numbers[f])) / 4 * 4 : 0; shift >= 0;
             shift -= 4)
            *end++ = "0123456789abcdef"[numbers[f] >> shift & 15];
    }
    *end = 0;
    return ew_kernel_intern(
        &(ew_kernel){name, .needs = numbers[0] == EW_FLOAT64 ? EW_FEATURE_FLOAT64 : 0});
}

/* NULL if it is no built-in kernel's name. */
static const struct family *parse(const char *name, uint32_t numbers[FIELDS], int *count) {
    size_t length = strcspn(name, ":");
    char *at = (char *)name + length;
    for (*count = 0; *count < FIELDS && *at == (*count ? '.' : ':');)
        numbers[(*count)++] = (uint32_t)strtoul(at + 1, &at, 16);
    for (int f = 0; f < EW_GPU_FAMILIES && !*at; f++)
        if (strlen(families[f].name) == length && strncmp(families[f].name, name, length) == 0)
            return &families[f];
    return NULL;
}

const ew_kernel *ew_gpu_find_kernel(const ew_backend *backend, const char *name) {
    if (strcmp(name, ew_verdict_kernel.name) == 0) return &ew_verdict_kernel;
    if (strcmp(name, ew_gpu_product_kernel.name) == 0) return &ew_gpu_product_kernel;
    uint32_t numbers[FIELDS] = {0};
    int count = 0;
    const struct family *family = parse(name, numbers, &count);
    if (!family) return NULL;
    ew_gpu_variant variant;
    memcpy(&variant, numbers, sizeof variant);
    const ew_kernel *kernel =
        ew_gpu_kernel((const ew_gpu *)backend->accelerator, (ew_gpu_family)(family - families),
                      family - families <= EW_GPU_MAP ? &variant : NULL);
    return kernel && strcmp(kernel->name, name) == 0 ? kernel : NULL;
}

#define PRINT(...) (void)fprintf(file, __VA_ARGS__)

static void print_built_in(FILE *file, const char *name) {
    uint32_t numbers[FIELDS] = {0};
    int count = 0;
    const struct family *family = parse(name, numbers, &count);
    for (int c = 0; c < EW_COUNT_OF(constants); c++)
        PRINT("#define %s %d\n", constants[c].name, constants[c].value);
    PRINT("#define WIDE %d\n%s%s", numbers[0] == EW_FLOAT64,
          count == FIELDS ? "#define SPECIALISED\n" : "", ew_gpu_dialect_text);
    for (int f = 0; f < FIELDS; f++)
        count == FIELDS ? PRINT("#define %s %u\n", fields[f][1], numbers[f])
                        : PRINT("#define %s (t->variant.%s)\n", fields[f][1], fields[f][0]);
    PRINT("%stypedef ew_gpu_%s_tiling tiling;\n", ew_gpu_tiling_text, family->tiling);
    for (const char *const *text = family->files; *text; text++) PRINT("%s", *text);
}

ew_status ew_gpu_source(const ew_bound_launch *launch, char **source) {
    const ew_kernel *kernel = launch->kernel;
    if (!launch->tiling_bytes || !launch->arg_count)
        return EW_FAIL(EW_ERROR_ARGUMENT,
                       "on a GPU, the kernel %s must have a tiling and an argument", kernel->name);
    size_t length = 0;
    FILE *file = open_memstream(source, &length);
    if (!file) return EW_FAIL(EW_ERROR_MEMORY, "out of memory for a kernel's text");
    if (kernel->device_code)
        PRINT("%s#line 1\n%.*s\n", ew_gpu_dialect_text, (int)kernel->device_code_bytes,
              (const char *)kernel->device_code);
    else
        print_built_in(file, kernel->name);
    PRINT("#define BODY %.*s\n#define TILING_BYTES %" PRId64 "\n#define EACH_ARG(X)",
          (int)strcspn(kernel->name, ":"), kernel->name, launch->tiling_bytes);
    for (int32_t a = 0; a < launch->arg_count; a++) PRINT(" X(%d)", a);
    PRINT("\n%s", ew_gpu_entry_text);
    if (!(ferror(file) | fclose(file))) return EW_OK;
    free(*source);
    return EW_FAIL(EW_ERROR_MEMORY, "out of memory for a kernel's text");
}

static ew_gpu_program *among(ew_gpu_program *program, const ew_bound_launch *launch) {
    while (program &&
           (program->kernel != launch->kernel || program->tiling_bytes != launch->tiling_bytes ||
            program->arg_count != launch->arg_count))
        program = program->next;
    return program;
}

static ew_status build(ew_gpu *gpu, const ew_bound_launch *launch,
                       _Atomic(ew_gpu_program *) *bucket) {
    char *source = NULL;
    EW_TRY(ew_gpu_source(launch, &source));
    ew_gpu_program *program = ew_allocate(ew_allocator_of(NULL), sizeof *program);
    if (program)
        *program = (ew_gpu_program){*bucket,           launch->kernel, launch->tiling_bytes,
                                    launch->arg_count, NULL,           PTHREAD_MUTEX_INITIALIZER};
    ew_status status = program ? gpu->build(gpu, launch->kernel->name, source, &program->function)
                               : EW_ERROR_MEMORY;
    free(source);
    if (status == EW_OK)
        *bucket = program;
    else
        free(program);
    return status;
}

/* Entries are only ever put in front, so only building takes the lock. */
ew_status ew_gpu_program_of(ew_gpu *gpu, const ew_bound_launch *launch, ew_gpu_program **program) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    _Atomic(ew_gpu_program *) *bucket =
        &gpu->programs[(uintptr_t)launch->kernel / 16 % (uintptr_t)EW_COUNT_OF(gpu->programs)];
    *program = among(*bucket, launch);
    if (*program) return EW_OK;
    pthread_mutex_lock(&lock);
    ew_status status = among(*bucket, launch) ? EW_OK : build(gpu, launch, bucket);
    pthread_mutex_unlock(&lock);
    *program = among(*bucket, launch);
    return status;
}
