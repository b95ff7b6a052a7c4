#include "launch/problems.h"

#define CONSTANT(name) {#name, name},
const ew_constant ew_constants[] = {
#include "tables/constants.inc"
    {NULL, 0}};
