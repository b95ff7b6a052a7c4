#pragma once
#include "ascendc/host_api/tiling/template_argument.h"
#include "atvoss/flat/flat_struct.h"

ASCENDC_TPL_ARGS_DECL(Negate, FLAT_KEY_DECL(kRagged));
ASCENDC_TPL_SEL(ASCENDC_TPL_ARGS_SEL(FLAT_KEY_SEL(kRagged)));
