// Runs an operator as the registry would. It shares no code with the migrator's launcher.
#include <stdexcept>

#include "acl/acl_rt.h"
#include "driver.hpp"
#include "register/op_impl_registry.h"
#include "registry.hpp"

namespace {

struct Contexts : gert::InferShapeContext,
                  gert::InferDataTypeContext,
                  gert::TilingParseContext,
                  gert::TilingContext {};

void Check(ge::graphStatus status, const char *what) {
    if (status != ge::GRAPH_SUCCESS) throw std::runtime_error(what + std::string(" failed"));
}

gert::Tensor Describe(const Array &array) {
    gert::StorageShape shape;
    for (int64_t extent : array.shape) {
        shape.MutableOriginShape().AppendDim(extent);
        shape.MutableStorageShape().AppendDim(extent);
    }
    return {shape,
            {ge::FORMAT_ND, ge::FORMAT_ND, {}},
            gert::kOnHost,
            array.dtype,
            const_cast<char *>(array.bytes.data())};
}

uint8_t *ListTable(const std::vector<Array> &list) {
    std::vector<uint64_t> table = {24, uint64_t(list.size()) << 32, 0xffffffff};
    for (const Array &array : list) table.push_back(reinterpret_cast<uint64_t>(array.device));
    return Upload(table.data(), table.size() * sizeof table[0]);
}

} // namespace

Reply Execute(const Request &request) {
    const gert::OpImpl &op = gert::OpImpl::Of(registered.name);
    Contexts node;
    std::vector<uint8_t *> buffers;
    for (const auto &port : request.inputs) {
        node.inputs.emplace_back();
        for (const Array &array : port) node.inputs.back().push_back(Describe(array));
        bool is_list = registered.takes_list && buffers.empty();
        buffers.push_back(is_list ? ListTable(port) : port.empty() ? nullptr : port[0].device);
    }
    std::vector<std::string> values;
    for (const auto &[kind, bytes] : request.attributes) {
        size_t length = bytes.size() / sizeof(int64_t);
        values.push_back(
            std::string(reinterpret_cast<char *>(&length), kind == 'l' ? sizeof length : 0) +
            bytes);
    }
    for (const std::string &value : values) node.attributes.values.push_back(value.c_str());

    Array output = request.inputs[0][0]; // in place, unless the operator infers a shape
    node.output_shapes.resize(1);
    node.output_types = {output.dtype};
    if (op.dtype) Check(op.dtype(&node), "type inference");
    if (op.shape) {
        Check(op.shape(&node), "shape inference");
        output = {node.output_types[0]};
        for (size_t i = 0; i < node.output_shapes[0].GetDimNum(); i++)
            output.shape.push_back(node.output_shapes[0].GetDim(i));
        output.device = Allocate(Size(output));
    }
    if (registered.zeroes_output)
        aclrtMemsetAsync(output.device, Size(output), 0, Size(output), nullptr);
    if (op.parse) {
        node.compile_info = op.new_compile_info();
        Check(op.parse(&node), "preparing the tiling");
    }
    Check(op.tiling(&node), "tiling");

    buffers.insert(buffers.end(), {output.device, Allocate(node.workspace),
                                   Upload(node.tiling.bytes, node.tiling.size)});
    for (const Binary &binary : registered.binaries) {
        if (binary.dtype == request.inputs[0][0].dtype && binary.key == node.key) {
            binary.launch(node.blocks, buffers.data());
            return {node.key,
                    node.blocks,
                    node.workspace,
                    {node.tiling.bytes, node.tiling.size},
                    output};
        }
    }
    throw std::runtime_error("no binary has the key");
}
