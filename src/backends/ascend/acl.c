#include "backends/ascend/acl.h"

#include "base/library.h"

ew_acl_functions ew_acl;

#define SYMBOL(result, name, parameters) {#name, (void *)&ew_acl.name},
#define OPTIONAL(result, name, parameters) {#name, (void *)&ew_acl.name, true},

static ew_status load(void) {
    /* The second is the older name. */
    static const char *const files[] = {"libacl_rt.so", "libascendcl.so", NULL};
    static const ew_symbol symbols[] = {EW_ACL_FUNCTIONS(SYMBOL) EW_ACL_NEWER_FUNCTIONS(OPTIONAL)};
    return ew_library_bind("EDGEWISE_ACL", files, symbols, EW_COUNT_OF(symbols));
}

ew_status ew_acl_load(void) {
    static ew_loader loader = {load, PTHREAD_ONCE_INIT};
    return ew_load_once(&loader);
}

ew_status ew_acl_status(int error, const char *call) {
    if (error == 0) return EW_OK;
    bool memory = error == ACL_ERROR_BAD_ALLOC || error == ACL_ERROR_RT_MEMORY_ALLOCATION;
    const char *reason = ew_acl.aclGetRecentErrMsg();
    return EW_FAIL(memory ? EW_ERROR_MEMORY : EW_ERROR_DEVICE, "%s%s failed with ACL error %d%s%s",
                   memory ? "out of memory on the NPU: " : "", call, error, reason ? ": " : "",
                   reason ? reason : "");
}
