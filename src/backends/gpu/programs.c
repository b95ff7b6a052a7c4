/* Naming the kernels' variants, putting their text together, and keeping what has been compiled. */
#include <stdio.h>
#include <stdlib.h>

#include "backends/gpu/gpu.h"

#include "tables/gpu_texts.inc"

#define WALKING numbers_cl, walk_cl
#define ATTENDING WALKING, state_cl, dropout_cl, logits_cl
#define FAMILY(constant, name, tiling, ...) {#name, #tiling, {__VA_ARGS__}},
static const struct family {
    const char *name, *tiling, *files[7];
} families[] = {EW_GPU_FAMILY_LIST(FAMILY)};

const ew_kernel ew_gpu_product_kernel = {"product"};

#define NAMES(name, macro) {#name, #macro},
static const char *const fields[][2] = {EW_GPU_VARIANT(NAMES)};
enum { FIELDS = EW_COUNT_OF(fields) };

/* Each number is a dot and hexadecimal digits. An unspecialised kernel has only its widened dtype.
 */
const ew_kernel *ew_gpu_kernel(const ew_gpu *gpu, ew_gpu_family family,
                               const ew_gpu_variant *variant, const char *text, size_t text_bytes) {
    char name[32 + 9 * FIELDS], *end = stpcpy(name, families[family].name);
    uint32_t numbers[FIELDS] = {0};
    int count = !variant ? 0 : gpu->unspecialised && family != EW_GPU_FUSED ? 1 : FIELDS;
    if (variant) memcpy(numbers, variant, sizeof numbers);
    if (count == 1) numbers[0] = ew_dtype_widened((ew_dtype)numbers[0]);
    for (int f = 0; f < count; f++) {
        *end++ = f ? '.' : ':';
        for (int shift = numbers[f] ? (31 - __builtin_clz(numbers[f])) / 4 * 4 : 0; shift >= 0;
             shift -= 4)
            *end++ = "0123456789abcdef"[numbers[f] >> shift & 15];
    }
    *end = 0;
    return ew_kernel_intern(&(ew_kernel){name, NULL, text, text_bytes,
                                         numbers[0] == EW_FLOAT64 ? EW_FEATURE_FLOAT64 : 0});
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
    if (strcmp(name, ew_readback_kernel.name) == 0) return &ew_readback_kernel;
    if (strcmp(name, ew_gpu_product_kernel.name) == 0) return &ew_gpu_product_kernel;
    uint32_t numbers[FIELDS] = {0};
    int count = 0;
    const struct family *family = parse(name, numbers, &count);
    if (!family) return NULL;
    ew_gpu_variant variant;
    memcpy(&variant, numbers, sizeof variant);
    const ew_kernel *kernel =
        ew_gpu_kernel((const ew_gpu *)backend->accelerator, (ew_gpu_family)(family - families),
                      family - families <= EW_GPU_MAP ? &variant : NULL, NULL, 0);
    return kernel && strcmp(kernel->name, name) == 0 ? kernel : NULL;
}

#define PRINT(...) (void)fprintf(file, __VA_ARGS__)

static void print_built_in(FILE *file, const char *name) {
    uint32_t numbers[FIELDS] = {0};
    int count = 0;
    const struct family *family = parse(name, numbers, &count);
    for (const ew_constant *constant = ew_constants; constant->name; constant++)
        PRINT("#define %s %d\n", constant->name, constant->value);
    PRINT("#define WIDE %d\n%s%s", numbers[0] == EW_FLOAT64,
          count == FIELDS ? "#define SPECIALISED\n" : "", dialect_cl);
    for (int f = 0; f < FIELDS; f++)
        count == FIELDS ? PRINT("#define %s %u\n", fields[f][1], numbers[f])
                        : PRINT("#define %s (t->variant.%s)\n", fields[f][1], fields[f][0]);
    PRINT("%stypedef ew_gpu_%s_tiling tiling;\n", tiling_cl, family->tiling);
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
    if (kernel->device_code && !strchr(kernel->name, ':'))
        PRINT("%s", dialect_cl);
    else
        print_built_in(file, kernel->name);
    if (kernel->device_code)
        PRINT("#line 1\n%.*s\n", (int)kernel->device_code_bytes, (const char *)kernel->device_code);
    PRINT("#define BODY %.*s\n#define TILING_BYTES %" PRId64 "\n#define EACH_ARG(X)",
          (int)strcspn(kernel->name, ":"), kernel->name, launch->tiling_bytes);
    for (int32_t a = 0; a < launch->arg_count; a++) PRINT(" X(%d)", a);
    PRINT("\n%s", entry_cl);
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
