#include "base/checksum.h"

#include <pthread.h>
#include <string.h>

const char ew_kernel_abi[] = EW_KERNEL_ABI;

/* tables[k][b] is the effect of the byte b with k zeros after it. */
static uint32_t tables[4][256];

static void fill_tables(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 1; bit <= 32; bit++) {
            crc = crc >> 1 ^ (crc & 1 ? 0xedb88320U : 0);
            if (bit % 8 == 0) tables[bit / 8 - 1][byte] = crc;
        }
    }
}

uint32_t ew_crc32(uint32_t crc, const void *data, size_t bytes) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_tables);
    const unsigned char *at = data;
    crc = ~crc;
    for (uint32_t word; bytes >= 4; at += 4, bytes -= 4) {
        memcpy(&word, at, 4);
        crc ^= word;
        crc = tables[3][crc & 255] ^ tables[2][crc >> 8 & 255] ^ tables[1][crc >> 16 & 255] ^
              tables[0][crc >> 24];
    }
    for (; bytes; bytes--) crc = crc >> 8 ^ tables[0][(crc ^ *at++) & 255];
    return ~crc;
}
