/* edgewise: graph neural network operators. Including this header gives the whole C API. */
#ifndef EDGEWISE_EDGEWISE_H
#define EDGEWISE_EDGEWISE_H

#include "edgewise/base.h"
#include "edgewise/device.h"
#include "edgewise/graph.h"
#include "edgewise/message.h"
#include "edgewise/operator.h"
#include "edgewise/ops.h"
#include "edgewise/plan.h"
#include "edgewise/sample.h"
#include "edgewise/spatial.h"

#endif
