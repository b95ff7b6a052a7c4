/* The operators by name: the built-in ones, and those that users register or load. */
#include <ctype.h>
#include <stdlib.h>

#include "base/library.h"
#include "ops/operator.h"

#define OPERATOR(name) &ew_##name##_operator,
const ew_operator *const ew_built_in_operators[] = {
#include "tables/operators.inc"
    NULL};

/* Entries are only ever put in front, so readers need no lock. */
typedef struct entry {
    const ew_operator *op;
    struct entry *next;
} entry;
static _Atomic(entry *) registered;

const ew_operator *ew_operator_find(const char *name) {
    if (!name) return NULL;
    for (const ew_operator *const *op = ew_built_in_operators; *op; op++)
        if (strcmp((*op)->name, name) == 0) return *op;
    for (const entry *e = registered; e; e = e->next)
        if (strcmp(e->op->name, name) == 0) return e->op;
    return NULL;
}

bool ew_is_plain_name(const char *name) {
    for (const char *c = name; c && *c; c++)
        if ((unsigned char)*c > 127 || !(isalnum(*c) || *c == '_' || *c == '.')) return false;
    return name && *name;
}

static int count_names(const char *const *names, int most) {
    int count = 0;
    while (count < most && names[count]) count++;
    for (int i = count; i < most; i++)
        if (names[i]) return -1;
    return count;
}

static const char *fault_of(const ew_operator *op) {
    int inputs = count_names(op->inputs, EW_MAX_INPUTS);
    int outputs = count_names(op->outputs, EW_MAX_OUTPUTS);
    if (!strchr(op->name + 1, '.') || strncmp(op->name, "ew.", 3) == 0)
        return "a prefix of your own and a dot in its name, as in acme.blur";
    if (!op->infer || !op->declare) return "an infer and a declare function";
    if (op->attrs && (strlen(op->attrs) > EW_MAX_ATTRS || op->attrs[strspn(op->attrs, "if")]))
        return "at most 8 attrs, each the letter i or f";
    if (inputs < 0 || (op->optional_inputs | op->variadic_inputs) >> inputs)
        return "a name for each input";
    if (outputs < 1 || op->required_outputs < 0 || op->required_outputs > outputs)
        return "an output, and a name for each";
    if (!op->kernels || op->kernel_count < 1) return "a list of its kernels";
    for (int32_t k = 0; k < op->kernel_count; k++) {
        const ew_kernel *kernel = &op->kernels[k];
        if (!ew_is_plain_name(kernel->name))
            return "kernel names of letters, digits, dots and underscores";
        if (!kernel->device_code != !kernel->device_code_bytes) return "a size for its device code";
        for (int32_t other = 0; other < k; other++)
            if (strcmp(op->kernels[other].name, kernel->name) == 0) return "distinct kernel names";
    }
    return NULL;
}

ew_status ew_operator_register(const ew_operator *op) {
    EW_REQUIRE(op);
    if (!ew_is_plain_name(op->name))
        return EW_FAIL(EW_ERROR_ARGUMENT,
                       "an operator's name must be letters, digits, dots and underscores, got '%s'",
                       op->name ? op->name : "");
    const char *fault = fault_of(op);
    if (fault) return EW_FAIL(EW_ERROR_ARGUMENT, "operator %s must have %s", op->name, fault);
    entry *added = malloc(sizeof *added), *first = registered;
    if (!added) return EW_FAIL(EW_ERROR_MEMORY, "out of memory for operator %s", op->name);
    const ew_operator *taken = NULL;
    do {
        *added = (entry){op, first};
        taken = ew_operator_find(op->name);
    } while (!taken && !atomic_compare_exchange_weak(&registered, &first, added));
    if (!taken) return EW_OK;
    free(added);
    if (taken == op) return EW_OK;
    return EW_FAIL(EW_ERROR_ARGUMENT, "another operator is already registered as %s", op->name);
}

ew_status ew_operator_load(const char *path) {
    EW_REQUIRE(path);
    void *library = NULL;
    EW_TRY(ew_library_open_plugin(path, &library));
    ew_status (*register_all)(void) = NULL;
    if (!ew_library_find(library, "ew_register_operators", &register_all))
        return EW_FAIL(EW_ERROR_FORMAT, "%s must define ew_register_operators, but does not", path);
    uint32_t errors = ew_error_count();
    return ew_blame(register_all(), errors, "the library", path);
}
