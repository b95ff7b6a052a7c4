/* Large blocks that were released, kept for the next requests of about their size.
 *
 * malloc gives such a block back to the system, and the next one is then faulted in and cleared
 * page by page. That can cost as much as the kernel that fills it, and a loop asks for much the
 * same sizes at every step. */
#ifndef EW_BASE_REUSE_H
#define EW_BASE_REUSE_H

#include "base/status.h"

/* The most bytes that are kept: EDGEWISE_REUSE_MB, or else the lesser of 1 GiB and a sixteenth of
 * the machine's memory. */
int64_t ew_reuse_limit(void);

int64_t ew_physical_memory(void);

/* As malloc and free. `fresh` says whether the block's pages may be yet to be faulted in. */
void *ew_reuse_allocate(size_t bytes, bool *fresh);
void ew_reuse_release(void *memory);

#endif
