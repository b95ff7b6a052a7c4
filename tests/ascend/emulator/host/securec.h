#pragma once

#include <cstring>

constexpr int EOK = 0;

inline int memset_s(void *to, size_t room, int value, size_t size) {
    if (size <= room) std::memset(to, value, size);
    return size <= room ? EOK : -1;
}
