// The registry of host functions, and the contexts that it calls them with.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "exe_graph/runtime/compute_node_info.h"
#include "exe_graph/runtime/continuous_vector.h"
#include "exe_graph/runtime/tensor.h"
#include "platform/platform_info.h"
#include "securec.h"

namespace gert {

struct RuntimeAttrs {
    std::vector<const void *> values;

    template <typename T> const T *GetAttrPointer(size_t i) const {
        return static_cast<const T *>(values.at(i));
    }
    auto GetListInt(size_t i) const { return GetAttrPointer<TypedContinuousVector<int64_t>>(i); }
    const char *GetStr(size_t i) const { return GetAttrPointer<char>(i); }
};

struct TilingData {
    alignas(8) char bytes[4096] = {};
    size_t size = 0;

    void *GetData() { return bytes; }
    size_t GetCapacity() const { return sizeof bytes; }
    void SetDataSize(size_t value) { size = value; }
};

// One object plays every context, as the driver of a test fills it in.
struct Node {
    std::vector<std::vector<Tensor>> inputs; // by declaration
    std::vector<Shape> output_shapes;
    std::vector<ge::DataType> output_types;
    RuntimeAttrs attributes;
    std::shared_ptr<void> compile_info;
    TilingData tiling;
    uint64_t key = 0;
    uint32_t blocks = 0;
    size_t workspace = 0;

    const char *GetNodeName() const { return "node"; }
    const RuntimeAttrs *GetAttrs() const { return &attributes; }
    fe::PlatFormInfos *GetPlatformInfo() const {
        static fe::PlatFormInfos platform;
        return &platform;
    }
    const Tensor *GetDynamicInputTensor(size_t port, size_t i) const {
        return i < inputs.at(port).size() ? &inputs[port][i] : nullptr;
    }
    const Tensor *GetOptionalInputTensor(size_t port) const {
        return GetDynamicInputTensor(port, 0);
    }
    const Tensor *GetRequiredInputTensor(size_t port) const {
        return GetDynamicInputTensor(port, 0);
    }
    // A plain index counts only the tensors that are there.
    const Tensor *GetInputTensor(size_t index) const {
        for (const auto &port : inputs) {
            if (index < port.size()) return &port[index];
            index -= port.size();
        }
        return nullptr;
    }
    const Tensor *GetInputDesc(size_t index) const { return GetInputTensor(index); }
};

struct InferShapeContext : virtual Node {
    const Shape *GetInputShape(size_t i) const { return &GetInputTensor(i)->GetOriginShape(); }
    Shape *GetOutputShape(size_t i) { return &output_shapes.at(i); }
};

struct InferDataTypeContext : virtual Node {
    ge::DataType GetInputDataType(size_t i) const { return GetInputTensor(i)->GetDataType(); }
    ge::graphStatus SetOutputDataType(size_t i, ge::DataType dtype) {
        return output_types.at(i) = dtype, ge::GRAPH_SUCCESS;
    }
};

struct TilingParseContext : virtual Node {
    template <typename T> T *GetCompiledInfo() { return static_cast<T *>(compile_info.get()); }
};

struct TilingContext : virtual Node {
    const StorageShape *GetInputShape(size_t i) const { return &GetInputTensor(i)->GetShape(); }
    template <typename T> const T *GetCompileInfo() const {
        return static_cast<const T *>(compile_info.get());
    }
    TilingData *GetRawTilingData() { return &tiling; }
    template <typename T> T *GetTilingData() {
        tiling.size = sizeof(T);
        return static_cast<T *>(tiling.GetData());
    }
    size_t *GetWorkspaceSizes(size_t) { return &workspace; }
    void SetTilingKey(uint64_t value) { key = value; }
    void SetBlockDim(uint32_t value) { blocks = value; }
};

struct OpImpl {
    ge::graphStatus (*tiling)(TilingContext *);
    ge::graphStatus (*parse)(TilingParseContext *);
    ge::graphStatus (*shape)(InferShapeContext *);
    ge::graphStatus (*dtype)(InferDataTypeContext *);
    std::shared_ptr<void> (*new_compile_info)();

    static OpImpl &Of(const std::string &name) {
        static std::map<std::string, OpImpl> registry;
        return registry[name];
    }
    OpImpl &Tiling(decltype(tiling) function) { return tiling = function, *this; }
    OpImpl &InferShape(decltype(shape) function) { return shape = function, *this; }
    OpImpl &InferDataType(decltype(dtype) function) { return dtype = function, *this; }
    template <typename Info> OpImpl &TilingParse(decltype(parse) function) {
        new_compile_info = []() -> std::shared_ptr<void> { return std::make_shared<Info>(); };
        return parse = function, *this;
    }
};

} // namespace gert

#define IMPL_OP_OPTILING(op) static gert::OpImpl &g_tiling_of_##op = gert::OpImpl::Of(#op)
#define IMPL_OP_INFERSHAPE(op) static gert::OpImpl &g_inference_of_##op = gert::OpImpl::Of(#op)
