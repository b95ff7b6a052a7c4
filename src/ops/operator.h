/* The built-in operators, and all that one of them needs. */
#ifndef EW_OPS_OPERATOR_H
#define EW_OPS_OPERATOR_H

#include "call/invoke.h"

#define OPERATOR(name) extern const ew_operator ew_##name##_operator;
#include "tables/operators.inc"
#undef OPERATOR

/* The last is NULL. Saved plans store their names, and the order of each one's attributes, inputs
 * and outputs. Exported programs also store the names of the attributes and inputs. */
extern const ew_operator *const ew_built_in_operators[];

/* Letters, digits, dots and underscores. */
bool ew_is_plain_name(const char *name);

#endif
