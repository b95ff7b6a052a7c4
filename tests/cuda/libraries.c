/* NVRTC, as a call of the host's C++ compiler whose results are kept in the build folder; and
 * cuBLAS. */
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fake.h"

enum { INVALID_OPTION = 5, COMPILATION = 6 };

typedef struct program {
    char *source, image[1024], log[1024];
} program;

static const int architectures[] = {50, 52, 60, 61, 70, 75, 80, 86, 89, 90};
static int major(void) {
    const char *given = getenv("FAKE_NVRTC");
    return given ? (int)strtol(given, NULL, 10) : 12;
}

static int first_supported(void) { return major() >= 13 ? 5 : 0; }

static bool build(program *p, const char *path) {
    char text[1100], draft[1100], log[1100];
    (void)snprintf(text, sizeof text, "%s.%ld.cpp", path, (long)getpid());
    (void)snprintf(draft, sizeof draft, "%s.%ld", path, (long)getpid());
    (void)snprintf(log, sizeof log, "%s.%ld.log", path, (long)getpid());
    FILE *file = fopen(text, "w");
    RULE(file &&
             fprintf(file, "#include \"%s\"\n%s\nFAKE_EXPORTS\n", FAKE_PRELUDE, p->source) > 0 &&
             fclose(file) == 0,
         "cannot write %s", text);
    char *const command[] = {"cc",
                             "-std=c++17",
                             "-fno-exceptions",
                             "-O0",
                             "-w",
                             "-shared",
                             "-fPIC",
                             "-ffp-contract=off",
                             text,
                             "-lm",
                             "-o",
                             draft,
                             NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 2, log, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    pid_t child = 0;
    int status = 1;
    RULE(posix_spawnp(&child, command[0], &actions, NULL, command, environ) == 0 &&
             waitpid(child, &status, 0) == child,
         "cannot run c++");
    posix_spawn_file_actions_destroy(&actions);
    file = fopen(log, "r");
    if (file) (void)!fread(p->log, 1, sizeof p->log - 1, file), (void)fclose(file);
    unlink(text);
    unlink(log);
    return status == 0 && rename(draft, path) == 0;
}

typedef struct product {
    int m, n, k, lda, ldb, ldc, card;
    size_t size;
    const void *a, *b;
    void *c;
} product;

static double element(const product *p, const void *matrix, int i) {
    return p->size == 4 ? ((const float *)matrix)[i] : ((const double *)matrix)[i];
}

/* By columns, with the first factor transposed. */
static void multiply(const void *data) {
    const product *p = data;
    fake_expect_memory(p->a, (size_t)p->m * (size_t)p->lda * p->size, p->card);
    fake_expect_memory(p->b, (size_t)p->n * (size_t)p->ldb * p->size, p->card);
    fake_expect_memory(p->c, (size_t)p->n * (size_t)p->ldc * p->size, p->card);
    for (int i = 0; i < p->m; i++)
        for (int j = 0; j < p->n; j++) {
            double sum = 0;
            for (int l = 0; l < p->k; l++)
                sum += element(p, p->a, l + i * p->lda) * element(p, p->b, l + j * p->ldb);
            if (p->size == 4)
                ((float *)p->c)[i + j * p->ldc] = (float)sum;
            else
                ((double *)p->c)[i + j * p->ldc] = sum;
        }
}

static struct handle { void *stream; } handles[4];

static int gemm(struct handle *handle, int turn_a, int turn_b, const void *alpha, const void *beta,
                product p) {
    p.card = fake_current_card("cublas gemm");
    RULE(handle == &handles[p.card], "a cuBLAS handle is used in another context than its own");
    RULE(turn_a == 1 && turn_b == 0 && element(&p, alpha, 0) == 1 && element(&p, beta, 0) == 0,
         "the fake has no such product");
    RULE(p.lda >= p.k && p.ldb >= p.k && p.ldc >= p.m && p.k >= 1,
         "a leading dimension is too small");
    fake_enqueue(fake_queue_of(handle->stream, p.card), multiply, &p, sizeof p);
    return 0;
}

#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC visibility push(default)

int nvrtcVersion(int *first, int *second) { return *first = major(), *second = 0, 0; }
int nvrtcGetNumSupportedArchs(int *count) { return *count = 10 - first_supported(), 0; }

int nvrtcGetSupportedArchs(int *list) {
    for (int a = first_supported(); a < 10; a++) *list++ = architectures[a];
    return 0;
}

int nvrtcCreateProgram(program **made, const char *source, const char *name, int headers,
                       const char *const *texts, const char *const *names) {
    RULE(source && name && !headers && !texts && !names, "the fake takes no headers");
    *made = calloc(1, sizeof **made);
    return !*made || !((*made)->source = strdup(source));
}

int nvrtcCompileProgram(program *p, int count, const char *const *options) {
    const char *target = count ? strchr(options[0], '=') : NULL;
    if (!target || strtol(strchr(target, '_') + 1, NULL, 10) < architectures[first_supported()])
        return INVALID_OPTION;
    uint64_t hash = 0;
    for (const char *c = p->source; *c; c++)
        hash = (hash ^ (unsigned char)*c) * UINT64_C(0x100000001b3) + (hash >> 40);
    char path[900];
    (void)snprintf(path, sizeof path, "%s/%016llx.so", FAKE_FOLDER, (unsigned long long)hash);
    fake_cuda.compilations++;
    if (access(path, R_OK) != 0 && !build(p, path)) return COMPILATION;
    return snprintf(p->image, sizeof p->image, "%s %s", target + 1, path) < 0;
}

/* There is no machine code for a virtual architecture. */
int nvrtcGetCUBINSize(program *p, size_t *bytes) {
    return *bytes = p->image[0] == 's' ? strlen(p->image) + 1 : 0, 0;
}
int nvrtcGetCUBIN(program *p, char *image) {
    return p->image[0] == 's' && !memcpy(image, p->image, strlen(p->image) + 1);
}
int nvrtcGetPTXSize(program *p, size_t *bytes) { return *bytes = strlen(p->image) + 1, 0; }
int nvrtcGetPTX(program *p, char *image) { return !memcpy(image, p->image, strlen(p->image) + 1); }
int nvrtcGetProgramLogSize(program *p, size_t *bytes) { return *bytes = strlen(p->log) + 1, 0; }
int nvrtcGetProgramLog(program *p, char *log) { return !memcpy(log, p->log, strlen(p->log) + 1); }
int nvrtcDestroyProgram(program **p) { return free((*p)->source), free(*p), *p = NULL, 0; }

int cublasCreate_v2(struct handle **made) {
    return *made = &handles[fake_current_card(__func__)], 0;
}
int cublasSetStream_v2(struct handle *handle, void *stream) { return handle->stream = stream, 0; }

int cublasSgemm_v2(struct handle *h, int turn_a, int turn_b, int m, int n, int k,
                   const float *alpha, const float *a, int lda, const float *b, int ldb,
                   const float *beta, float *c, int ldc) {
    return gemm(h, turn_a, turn_b, alpha, beta,
                (product){m, n, k, lda, ldb, ldc, 0, sizeof *c, a, b, c});
}

int cublasDgemm_v2(struct handle *h, int turn_a, int turn_b, int m, int n, int k,
                   const double *alpha, const double *a, int lda, const double *b, int ldb,
                   const double *beta, double *c, int ldc) {
    return gemm(h, turn_a, turn_b, alpha, beta,
                (product){m, n, k, lda, ldb, ldc, 0, sizeof *c, a, b, c});
}
