/* What the emulated ACL library offers to tests, beside ACL itself. */
#ifndef EW_TEST_ACL_PROBE_H
#define EW_TEST_ACL_PROBE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Its devices. The third has the least buffer that is accepted, so that small graphs need many
 * batches, and the last is a chip of another architecture. */
enum { NPU_48_CORES, NPU_40_CORES, NPU_SMALL, NPU_FOREIGN, NPU_COUNT };

typedef struct acl_counts {
    int64_t launches, uploads, downloads, stream_waits, device_waits;
    int64_t allocations, streams, events; /* that exist now */
    int64_t queued;                       /* tasks that have not run yet */
    int64_t deepest;   /* the most that one stream has held since the last look */
    void *last_stream; /* of the latest launch */
    int64_t log_lines; /* that the vendor's runtime would write by default */
} acl_counts;

void acl_probe(acl_counts *now);

/* The most blocks that an entry has been launched on; 0 if it never was. */
int32_t acl_probe_blocks(const char *entry);

/* Fails the call that can fail after `calls` more of them, once; a negative count disarms it.
 * Returns whether the failure that was armed before has happened. */
int acl_probe_fail(int64_t calls);

/* Beyond this many bytes in all, allocations fail. */
void acl_probe_limit(int64_t bytes);

/* Lets PyTorch's CPU tensors pose as a device's: kernels may use any of the host's memory, and run
 * as soon as they are launched. */
void acl_probe_pose(void);

#ifdef __cplusplus
}
#endif
#endif
