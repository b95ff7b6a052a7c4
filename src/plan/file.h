/* The plan file. docs/formats.md has its layout.
 *
 * The program is stored as the calls that built it, in a form that never changes within a format
 * version. The launches and the schedule follow as raw tables, behind a hash of the sources that
 * give them meaning; a reader with another hash skips them, and compiles the program afresh. */
#ifndef EW_PLAN_FILE_H
#define EW_PLAN_FILE_H

#include "base/checksum.h"
#include "device/driver.h"
#include "plan/plan.h"

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "plan files hold arrays as a little-endian processor has them"
#endif

#define EW_PLAN_MAGIC "EWPLAN\r\n"
enum { EW_PLAN_FORMAT = 2 }; /* which adds messages' programs to format 1 */

typedef struct ew_plan_header {
    char magic[8];
    uint32_t format, checksum; /* the CRC-32 of the body */
    int64_t body_bytes;
} ew_plan_header;

typedef enum ew_entry {
    EW_ENTRY_END = 0,
    EW_ENTRY_GRAPH = 1,
    EW_ENTRY_INPUT = 2,
    EW_ENTRY_CONSTANT = 3,
    EW_ENTRY_CALL = 4,
    EW_ENTRY_OUTPUT = 5,
} ew_entry;

/* What launches were declared for: any device of the same model will do. */
static inline const char *ew_target_of(const ew_backend *backend) {
    return backend->accelerator ? backend->accelerator->model : backend->name;
}

/* The lists that are stored as tables of numbers, in order. */
#define EW_PLAN_TABLES(each, plan)                                                                 \
    each((plan)->launches.all);                                                                    \
    each((plan)->launches.args);                                                                   \
    each((plan)->launches.needs);                                                                  \
    each((plan)->launches.workspace_bytes);                                                        \
    each((plan)->launches.keys);                                                                   \
    each((plan)->schedule.streams);                                                                \
    each((plan)->schedule.tasks);                                                                  \
    each((plan)->schedule.places)

/* ew_plan_load, for a body that has passed its checksum. */
ew_status ew_plan_decode(const ew_runtime *runtime, const char *body, int64_t bytes,
                         ew_plan **plan);

/* Sets `call->op` to an operator of the plan's own, which gives these outputs. */
ew_status ew_add_placeholder(ew_plan *plan, const char *name, int32_t version, int attrs,
                             const ew_tensor *outputs, ew_call *call);

/* Builds the layouts that the tables refer to, and checks that every number in them is in range. */
ew_status ew_plan_validate(const ew_runtime *runtime, const ew_plan *plan);

#endif
