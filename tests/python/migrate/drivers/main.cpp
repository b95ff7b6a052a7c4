#include <iostream>

#include "acl/acl_rt.h"
#include "driver.hpp"
#include "emulator/machine.hpp"

static std::vector<void *> allocations;

uint8_t *Allocate(size_t size) {
    aclrtMalloc(&allocations.emplace_back(), size, ACL_MEM_MALLOC_HUGE_FIRST);
    return static_cast<uint8_t *>(allocations.back());
}

uint8_t *Upload(const void *data, size_t size) {
    uint8_t *device = Allocate(size);
    aclrtMemcpy(device, size, data, size, ACL_MEMCPY_HOST_TO_DEVICE);
    return device;
}

size_t Size(const Array &array) {
    size_t size = ge::GetSizeByDataType(array.dtype);
    for (int64_t extent : array.shape) size *= extent;
    return size;
}

// Both streams are 64-bit numbers, and strings that follow their length.
static int64_t Number() {
    int64_t number = 0;
    std::cin.read(reinterpret_cast<char *>(&number), sizeof number);
    return number;
}

static std::string Bytes() {
    std::string bytes(Number(), 0);
    std::cin.read(bytes.data(), bytes.size());
    return bytes;
}

static void Send(int64_t number) {
    std::cout.write(reinterpret_cast<char *>(&number), sizeof number);
}

static void Send(const std::string &bytes) {
    Send(bytes.size());
    std::cout << bytes;
}

static Request Receive() {
    Request request;
    request.inputs.resize(Number());
    for (auto &port : request.inputs) {
        port.resize(Number());
        for (Array &array : port) {
            array.dtype = ge::DataType(Number());
            array.shape.resize(Number());
            for (int64_t &extent : array.shape) extent = Number();
            array.bytes = Bytes();
            array.device = Upload(array.bytes.data(), array.bytes.size());
        }
    }
    request.attributes.resize(Number());
    for (Setting &setting : request.attributes) setting = {char(Number()), Bytes()};
    return request;
}

int main() {
    while ((emulator::TheChip().cores = Number())) {
        emulator::TheChip().unified_buffer = Number();
        Request request = Receive();
        try {
            auto [key, blocks, workspace, tiling, output] = Execute(request);
            std::string values(Size(output), 0);
            aclrtMemcpy(values.data(), values.size(), output.device, values.size(),
                        ACL_MEMCPY_DEVICE_TO_HOST);
            Send("");
            for (int64_t number : {key, uint64_t(blocks), workspace, uint64_t(output.dtype)})
                Send(number);
            Send(output.shape.size());
            for (int64_t extent : output.shape) Send(extent);
            Send(tiling);
            Send(values);
        } catch (const std::exception &error) {
            Send(error.what());
        }
        for (void *address : allocations) aclrtFree(address);
        allocations.clear();
    }
}
