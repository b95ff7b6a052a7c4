/* Kernels that run without complaint and give wrong sums, as a faulty compiler's might. */
#include <dlfcn.h>
#include <string.h>

#include "backends/ascend/kernels/abi.h"

EW_API ew_ascend_abi_function ew_ascend_abi;
EW_API ew_ascend_launch_function ew_ascend_launch;

int32_t ew_ascend_abi(void) { return EW_ASCEND_ABI; }

int32_t ew_ascend_launch(int32_t key, uint32_t blocks, void *stream, const void *tiling,
                         uint8_t *const *args) {
    ew_ascend_launch_function *right = NULL;
    void *address = dlsym(dlopen(RIGHT_KERNELS, RTLD_NOW), "ew_ascend_launch");
    memcpy((void *)&right, (void *)&address, sizeof address);
    if (key != ew_ascend_key_spmm_merge) return right(key, blocks, stream, tiling, args);
    ew_ascend_rows_tiling wrong = *(const ew_ascend_rows_tiling *)tiling;
    if (wrong.mode == EW_REDUCE_SUM) wrong.mode = EW_REDUCE_MEAN;
    return right(key, blocks, stream, &wrong, args);
}
