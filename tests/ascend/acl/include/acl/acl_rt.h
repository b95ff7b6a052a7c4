// What the library of kernels takes from the vendor's header of this name.
#pragma once

constexpr int ACL_ERROR_INVALID_PARAM = 100000;
enum aclrtLastErrLevel { ACL_RT_THREAD_LEVEL = 0 };

extern "C" int aclrtGetThreadLastTaskId(unsigned *task);
extern "C" int aclrtGetLastError(aclrtLastErrLevel level);
