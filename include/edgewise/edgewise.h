/* edgewise is a library of graph neural network operators. This header includes all the others, and
 * so gives the whole C API. Every header also compiles as C++. */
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
