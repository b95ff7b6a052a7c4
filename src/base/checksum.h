/* Telling whether stored bytes are whole, and whether this very code wrote them. */
#ifndef EW_BASE_CHECKSUM_H
#define EW_BASE_CHECKSUM_H

#include "base/status.h"

/* A hash of the library's sources. */
extern const char ew_kernel_abi[];

/* As zlib's: start from 0, and pass each result on. */
uint32_t ew_crc32(uint32_t crc, const void *data, size_t bytes);

#endif
