#include "backends/ascend/custom.h"

#include <stdlib.h>

typedef struct ew_ascend_custom {
    struct ew_ascend_custom *next;
    const ew_kernel *kernel;
    void *function;
} custom;

static const custom *find(ew_ascend_customs *loaded, const ew_kernel *kernel) {
    const custom *entry = *loaded;
    while (entry && entry->kernel != kernel) entry = entry->next;
    return entry;
}

static ew_status load_function(const ew_kernel *kernel, void **function) {
    if (kernel->device_code_bytes < 4 || memcmp(kernel->device_code, "\177ELF", 4) != 0)
        return EW_FAIL(EW_ERROR_UNSUPPORTED,
                       "the device_code of the kernel %s must be an ELF binary for an Ascend NPU, "
                       "got something else",
                       kernel->name);
    if (!ew_acl.aclrtBinaryLoadFromData || !ew_acl.aclrtBinaryGetFunction ||
        !ew_acl.aclrtBinaryUnLoad || !ew_acl.aclrtLaunchKernelWithArgsArray)
        return EW_FAIL(EW_ERROR_UNSUPPORTED,
                       "the kernel %s needs aclrtLaunchKernelWithArgsArray: upgrade CANN",
                       kernel->name);
    ew_acl_load_option option = {ACL_RT_BINARY_LOAD_OPT_MAGIC, {ACL_RT_BINARY_MAGIC_ELF_AICORE}};
    void *binary = NULL;
    EW_TRY(EW_ACL(aclrtBinaryLoadFromData, kernel->device_code, kernel->device_code_bytes,
                  &(ew_acl_load_options){&option, 1}, &binary));
    ew_status status = EW_ACL(aclrtBinaryGetFunction, binary, kernel->name, function);
    if (status != EW_OK) ew_acl.aclrtBinaryUnLoad(binary);
    return status;
}

/* Threads that race may each load it, which only costs the room. */
ew_status ew_ascend_load_custom(ew_ascend_customs *loaded, const ew_kernel *kernel) {
    if (find(loaded, kernel)) return EW_OK;
    custom *added = malloc(sizeof *added);
    if (!added) return EW_FAIL(EW_ERROR_MEMORY, "out of memory for the kernel %s", kernel->name);
    *added = (custom){NULL, kernel};
    ew_status status = load_function(kernel, &added->function);
    if (status != EW_OK) {
        free(added);
        return status;
    }
    while (!atomic_compare_exchange_weak(loaded, &added->next, added)) {}
    return EW_OK;
}

ew_status ew_ascend_launch_custom(ew_ascend_customs *loaded, void *stream,
                                  const ew_bound_launch *launch, uint8_t **addresses) {
    void *args[EW_MAX_ARGS + 1];
    for (int32_t a = 0; a < launch->arg_count; a++) args[a] = (void *)&addresses[a];
    args[launch->arg_count] = (void *)launch->tiling;
    return EW_ACL(aclrtLaunchKernelWithArgsArray, find(loaded, launch->kernel)->function,
                  (uint32_t)launch->blocks, stream, NULL, args);
}
