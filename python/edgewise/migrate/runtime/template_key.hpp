// Template keys. The tiling function packs them with the SDK's own code; the kernel needs none of
// it, because each entry names its template arguments.
#pragma once

#if defined(DIRECT_KERNEL_UNIT)
#define ASCENDC_TPL_ARGS_DECL(...)
#define ASCENDC_TPL_SEL(...)
#else
#include "ascendc/host_api/tiling/template_argument.h"
#endif
