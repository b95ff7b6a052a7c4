/* The default launcher: threads that start on first need and sleep between calls. */
#ifndef EW_BASE_POOL_H
#define EW_BASE_POOL_H

#include <stdint.h>

enum { EW_MAX_THREADS = 256 };

/* The processors that this process may use, from 1 to EW_MAX_THREADS. */
int32_t ew_processor_count(void);

/* An ew_launcher's `run`. While one caller has the pool, others work alone on their own thread.
 * A forked child starts a pool of its own. */
void ew_pool_run(void *user, int32_t threads, void (*work)(void *argument), void *argument);

#endif
