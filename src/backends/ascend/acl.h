/* The part of the vendor's runtime, ACL, that is used. It is found at run time, so these are our
 * own declarations of it. */
#ifndef EW_ASCEND_ACL_H
#define EW_ASCEND_ACL_H

#include "device/driver.h"

enum {
    ACL_ERROR_REPEAT_INITIALIZE = 100002,
    ACL_ERROR_BAD_ALLOC = 200000,
    ACL_ERROR_RT_MEMORY_ALLOCATION = 207001,
    ACL_MEM_MALLOC_HUGE_FIRST = 0,
    ACL_MEMCPY_HOST_TO_DEVICE = 1,
    ACL_MEMCPY_DEVICE_TO_HOST = 2,
    ACL_EVENT_SYNC = 1,
    ACL_PKG_VERSION_MAX_SIZE = 128,
    ACL_DEV_ATTR_VECTOR_CORE_NUM = 201,
    ACL_RT_BINARY_LOAD_OPT_MAGIC = 2,
    ACL_RT_BINARY_MAGIC_ELF_AICORE = 0x43554245,
};

typedef struct ew_acl_load_option {
    int type;
    uint32_t value[4];
} ew_acl_load_option;

typedef struct ew_acl_load_options {
    ew_acl_load_option *options;
    size_t count;
} ew_acl_load_options;

/* X(result, name, parameters). Contexts, streams and events are `void *`, and enums are `int`. */
#define EW_ACL_FUNCTIONS(X)                                                                        \
    X(int, aclInit, (const char *configuration))                                                   \
    X(const char *, aclGetRecentErrMsg, (void))                                                    \
    X(const char *, aclrtGetSocName, (void))                                                       \
    X(int, aclrtGetDeviceCount, (uint32_t * count))                                                \
    X(int, aclrtGetDeviceInfo, (uint32_t device, int attribute, int64_t *value))                   \
    X(int, aclrtSetDevice, (int32_t device))                                                       \
    X(int, aclrtGetCurrentContext, (void **context))                                               \
    X(int, aclrtSetCurrentContext, (void *context))                                                \
    X(int, aclrtSynchronizeDevice, (void))                                                         \
    X(int, aclrtMalloc, (void **address, size_t bytes, int policy))                                \
    X(int, aclrtFree, (void *address))                                                             \
    X(int, aclrtMemcpy, (void *to, size_t room, const void *from, size_t bytes, int kind))         \
    X(int, aclrtCreateStream, (void **stream))                                                     \
    X(int, aclrtDestroyStream, (void *stream))                                                     \
    X(int, aclrtSynchronizeStream, (void *stream))                                                 \
    X(int, aclrtCreateEventExWithFlag, (void **event, uint32_t flags))                             \
    X(int, aclrtDestroyEvent, (void *event))                                                       \
    X(int, aclrtRecordEvent, (void *event, void *stream))                                          \
    X(int, aclrtStreamWaitEvent, (void *stream, void *event))

/* These are NULL in older releases. The first is of the runtime under ACL. */
#define EW_ACL_NEWER_FUNCTIONS(X)                                                                  \
    X(int, rtGetSocSpec, (const char *section, const char *key, char *value, uint32_t room))       \
    X(int, aclsysGetVersionStr, (char *package, char *version))                                    \
    X(int, aclrtBinaryLoadFromData,                                                                \
      (const void *data, size_t bytes, const ew_acl_load_options *options, void **binary))         \
    X(int, aclrtBinaryGetFunction, (void *binary, const char *name, void **function))              \
    X(int, aclrtBinaryUnLoad, (void *binary))                                                      \
    X(int, aclrtLaunchKernelWithArgsArray,                                                         \
      (void *function, uint32_t blocks, void *stream, void *configuration, void **args))

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator, not an expression */
#define EW_ACL_MEMBER(result, name, parameters) result(*name) parameters;
typedef struct ew_acl_functions {
    EW_ACL_FUNCTIONS(EW_ACL_MEMBER)
    EW_ACL_NEWER_FUNCTIONS(EW_ACL_MEMBER)
} ew_acl_functions;

/* Filled once ew_acl_load has passed. */
extern ew_acl_functions ew_acl;
ew_status ew_acl_load(void);

/* The status for what `call` returned, with ACL's own explanation in the message. */
ew_status ew_acl_status(int error, const char *call);
#define EW_ACL(name, ...) ew_acl_status(ew_acl.name(__VA_ARGS__), #name)

extern const ew_driver ew_ascend_driver;

#endif
