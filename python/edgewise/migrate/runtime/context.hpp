// A call's plain arguments, behind the accessors that tiling and inference code already uses, so
// that none of that code has to change. Shapes and tensors are still the SDK's value types.
#pragma once

// The registry's headers brought these, and tiling code leans on that.
#include <algorithm>
#include <cstring>
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <set>
#include <sstream>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "exe_graph/runtime/compute_node_info.h"
#include "exe_graph/runtime/continuous_vector.h"
#include "exe_graph/runtime/tensor.h"
#include "securec.h"

namespace gert {
struct Stride;
}
namespace optiling {} // namespace optiling
namespace fe {
class PlatFormInfos;
}

namespace direct {

// The storage of a tiling class. Its padding is zero, so equal fields give equal bytes.
template <typename Plain> class Fields {
  public:
    Fields() { std::memset(static_cast<void *>(&plain_), 0, sizeof plain_); }
    size_t GetDataSize() const { return sizeof plain_; }
    void SaveToBuffer(void *buffer, size_t capacity) const {
        if (capacity < sizeof plain_) throw std::runtime_error("the tiling data does not fit");
        std::memcpy(buffer, &plain_, sizeof plain_);
    }

  protected:
    template <typename T, size_t N> static void Assign(T (&field)[N], const T *values) {
        std::memmove(field, values, sizeof field);
    }
    Plain plain_;
};

class TilingData {
  public:
    void *GetData() { return words_.data(); }
    const void *GetData() const { return words_.data(); }
    size_t GetCapacity() const { return kCapacity; }
    size_t GetDataSize() const { return size_; }
    void SetDataSize(size_t size) { size_ = size; }
    template <typename T> ge::graphStatus Append(const T &value) { return Append(&value, 1); }
    template <typename T> ge::graphStatus Append(const T *values, size_t count) {
        if (size_ > kCapacity || count > (kCapacity - size_) / sizeof(T)) return ge::GRAPH_FAILED;
        std::memcpy(static_cast<char *>(GetData()) + size_, values, count * sizeof(T));
        size_ += count * sizeof(T);
        return ge::GRAPH_SUCCESS;
    }

    static constexpr size_t kCapacity = 64 << 10;

  private:
    std::vector<uint64_t> words_ = std::vector<uint64_t>(kCapacity / sizeof(uint64_t));
    size_t size_ = 0;
};

// As in the registry, an integer is 64 bits wide and a list is a ContinuousVector.
struct RuntimeAttrs {
    std::vector<std::unique_ptr<uint8_t[]>> values;

    size_t GetAttrNum() const { return values.size(); }
    template <typename T> const T *GetAttrPointer(size_t i) const {
        return i < values.size() ? reinterpret_cast<const T *>(values[i].get()) : nullptr;
    }
    const int64_t *GetInt(size_t i) const { return GetAttrPointer<int64_t>(i); }
    const float *GetFloat(size_t i) const { return GetAttrPointer<float>(i); }
    const bool *GetBool(size_t i) const { return GetAttrPointer<bool>(i); }
    const char *GetStr(size_t i) const { return GetAttrPointer<char>(i); }
    template <typename T> using List = gert::TypedContinuousVector<T>;
    const List<int64_t> *GetListInt(size_t i) const { return GetAttrPointer<List<int64_t>>(i); }
    const List<float> *GetListFloat(size_t i) const { return GetAttrPointer<List<float>>(i); }
};

struct AnchorInstanceInfo {
    size_t start, count;
    size_t GetInstanceStart() const { return start; }
    size_t GetInstanceNum() const { return count; }
};

// The inputs or the outputs. A plain index counts the tensors that are there, so an absent input
// moves the later ones down; the Optional, Required and Dynamic accessors count declarations.
struct Side {
    std::vector<gert::Tensor> tensors;
    std::vector<gert::CompileTimeTensorDesc> descriptions;
    std::vector<AnchorInstanceInfo> ports;

    size_t Index(size_t port, size_t instance = 0) const {
        bool there = port < ports.size() && instance < ports[port].count;
        return there ? ports[port].start + instance : SIZE_MAX;
    }
    template <typename Items> static auto At(Items &items, size_t i) {
        return i < items.size() ? &items[i] : nullptr;
    }
};

struct ComputeNodeInfo {
    const char *name = "";
    Side in, out;
    RuntimeAttrs attributes;

    const char *GetNodeName() const { return name; }
    const char *GetNodeType() const { return name; }
    const RuntimeAttrs *GetAttrs() const { return &attributes; }
    size_t GetInputsNum() const { return in.tensors.size(); }
    size_t GetOutputsNum() const { return out.tensors.size(); }
    size_t GetIrInputsNum() const { return in.ports.size(); }
    size_t GetIrOutputsNum() const { return out.ports.size(); }
    auto GetInputInstanceInfo(size_t port) const { return Side::At(in.ports, port); }
    auto GetOutputInstanceInfo(size_t port) const { return Side::At(out.ports, port); }
};

struct Context : ComputeNodeInfo {
    const ComputeNodeInfo *GetComputeNodeInfo() const { return this; }
    size_t GetComputeNodeInputNum() const { return GetInputsNum(); }
    size_t GetComputeNodeOutputNum() const { return GetOutputsNum(); }
    auto GetIrInputInstanceInfo(size_t port) const { return GetInputInstanceInfo(port); }
    auto GetIrOutputInstanceInfo(size_t port) const { return GetOutputInstanceInfo(port); }

    auto GetOutputDesc(size_t i) const { return Side::At(out.descriptions, i); }
    auto GetInputDesc(size_t i) const { return Side::At(in.descriptions, i); }
    auto GetOptionalInputDesc(size_t port) const { return GetInputDesc(in.Index(port)); }
    auto GetRequiredInputDesc(size_t port) const { return GetInputDesc(in.Index(port)); }
    auto GetDynamicInputDesc(size_t port, size_t i) const {
        return GetInputDesc(in.Index(port, i));
    }

    auto GetInputTensor(size_t i) const { return Side::At(in.tensors, i); }
    auto GetOptionalInputTensor(size_t port) const { return GetInputTensor(in.Index(port)); }
    auto GetRequiredInputTensor(size_t port) const { return GetInputTensor(in.Index(port)); }
    auto GetDynamicInputTensor(size_t port, size_t i) const {
        return GetInputTensor(in.Index(port, i));
    }
};

// Tiling sees a StorageShape where inference sees a Shape.
template <typename Shape> struct ShapedContext : Context {
    const Shape *GetInputShape(size_t i) const { return Of(GetInputTensor(i)); }
    auto GetOptionalInputShape(size_t port) const { return GetInputShape(in.Index(port)); }
    auto GetRequiredInputShape(size_t port) const { return GetInputShape(in.Index(port)); }
    auto GetDynamicInputShape(size_t port, size_t i) const {
        return GetInputShape(in.Index(port, i));
    }

  protected:
    static const Shape *Of(const gert::Tensor *tensor) {
        if constexpr (std::is_same_v<Shape, gert::Shape>) {
            return tensor ? &tensor->GetOriginShape() : nullptr;
        } else {
            return tensor ? &tensor->GetShape() : nullptr;
        }
    }
};

struct InferShapeContext : ShapedContext<gert::Shape> {
    std::set<size_t> touched;

    gert::Shape *GetOutputShape(size_t i) {
        touched.insert(i);
        return i < out.tensors.size() ? &out.tensors[i].MutableOriginShape() : nullptr;
    }
};

struct InferDataTypeContext : Context {
    static ge::DataType Of(const gert::CompileTimeTensorDesc *description) {
        return description ? description->GetDataType() : ge::DT_UNDEFINED;
    }
    ge::DataType GetInputDataType(size_t i) const { return Of(GetInputDesc(i)); }
    ge::DataType GetOptionalInputDataType(size_t port) const {
        return Of(GetOptionalInputDesc(port));
    }
    ge::DataType GetRequiredInputDataType(size_t port) const {
        return Of(GetRequiredInputDesc(port));
    }
    ge::DataType GetDynamicInputDataType(size_t port, size_t i) const {
        return Of(GetDynamicInputDesc(port, i));
    }
    ge::DataType GetOutputDataType(size_t i) const { return Of(GetOutputDesc(i)); }
    ge::graphStatus SetOutputDataType(size_t i, ge::DataType dtype) {
        if (i >= out.descriptions.size()) return ge::GRAPH_FAILED;
        out.descriptions[i].SetDataType(dtype);
        return ge::GRAPH_SUCCESS;
    }
};

fe::PlatFormInfos *Platform();

struct TilingParseContext : Context {
    void *compile_info = nullptr;

    fe::PlatFormInfos *GetPlatformInfo() const { return Platform(); }
    template <typename T> T *GetCompiledInfo() { return static_cast<T *>(compile_info); }
};

struct TilingContext : ShapedContext<gert::StorageShape> {
    const void *compile_info = nullptr;
    bool deterministic = false, atomic = false;
    uint64_t key = 0;
    uint32_t blocks = 0, local_memory = 0;
    TilingData data;
    size_t workspaces[16] = {}, workspace_count = 0;

    const gert::StorageShape *GetOutputShape(size_t i) const {
        return Of(Side::At(out.tensors, i));
    }
    fe::PlatFormInfos *GetPlatformInfo() const { return Platform(); }
    template <typename T = void> const T *GetCompileInfo() const {
        return static_cast<const T *>(compile_info);
    }
    // Every tensor is dense, and these are the registry's answers for one that is.
    bool InputIsView(size_t) const { return false; }
    bool OutputIsView(size_t) const { return false; }
    bool OptionalInputIsView(size_t) const { return false; }
    bool DynamicInputIsView(size_t, size_t) const { return false; }
    const gert::Stride *GetInputStride(size_t) const { return nullptr; }
    const gert::Stride *GetOutputStride(size_t) const { return nullptr; }
    const gert::Stride *GetOptionalInputStride(size_t) const { return nullptr; }
    const gert::Stride *GetDynamicInputStride(size_t, size_t) const { return nullptr; }
    int64_t GetInputOffset(size_t) const { return -1; }
    int32_t GetDeterministic() const { return deterministic; }
    int32_t GetDeterministicLevel() const { return deterministic; }

    TilingData *GetRawTilingData() { return &data; }
    template <typename T> T *GetTilingData() {
        static_assert(sizeof(T) <= TilingData::kCapacity);
        data.SetDataSize(sizeof(T));
        return static_cast<T *>(data.GetData());
    }
    size_t *GetWorkspaceSizes(size_t count) {
        if (count > std::size(workspaces)) return nullptr;
        workspace_count = count;
        return workspaces;
    }
    size_t GetWorkspaceNum() const { return workspace_count; }

    uint64_t GetTilingKey() const { return key; }
    uint32_t GetBlockDim() const { return blocks; }
    uint32_t GetSimdNumBlocks() const { return blocks; }
    uint32_t GetLocalMemorySize() const { return local_memory; }
    ge::graphStatus SetTilingKey(uint64_t value) { return Set(key, value); }
    ge::graphStatus SetBlockDim(uint32_t value) { return Set(blocks, value); }
    ge::graphStatus SetSimdNumBlocks(uint32_t value) { return Set(blocks, value); }
    ge::graphStatus SetLocalMemorySize(uint32_t value) { return Set(local_memory, value); }
    ge::graphStatus SetDynUBufSize(uint32_t value) { return Set(local_memory, value); }
    ge::graphStatus SetNeedAtomic(bool value) { return Set(atomic, value); }
    // The entries of an operator that calls this are all in batch mode, which is always safe.
    ge::graphStatus SetScheduleMode(uint32_t) { return ge::GRAPH_SUCCESS; }

  private:
    template <typename T> static ge::graphStatus Set(T &field, T value) {
        field = value;
        return ge::GRAPH_SUCCESS;
    }
};

// The functions that one registration named.
struct Hooks {
    template <typename Kind> using Function = ge::graphStatus (*)(Kind *);
    Function<TilingContext> tiling = nullptr;
    Function<TilingParseContext> parse = nullptr;
    Function<InferShapeContext> shape = nullptr;
    Function<InferDataTypeContext> dtype = nullptr;
    std::shared_ptr<void> (*new_compile_info)() = nullptr;
    std::vector<int32_t> read_on_host;

    Hooks &Tiling(Function<TilingContext> f, size_t = 0) { return tiling = f, *this; }
    Hooks &InferShape(Function<InferShapeContext> f) { return shape = f, *this; }
    Hooks &InferDataType(Function<InferDataTypeContext> f) { return dtype = f, *this; }
    template <typename Info> Hooks &TilingParse(Function<TilingParseContext> f) {
        new_compile_info = []() -> std::shared_ptr<void> { return std::make_shared<Info>(); };
        return parse = f, *this;
    }
    Hooks &InputsDataDependency(std::initializer_list<int32_t> ports) {
        return read_on_host.insert(read_on_host.end(), ports), *this;
    }
    Hooks &TilingInputsDataDependency(std::initializer_list<int32_t> ports) {
        return InputsDataDependency(ports);
    }
};

// What the operator's code logged as errors on this thread; the launcher throws it.
std::string &Errors();

} // namespace direct
