#include "direct/operator.hpp"

#include <cstdarg>

#include "acl/acl_rt.h"
#include "direct/context.hpp"
#include "platform/platform_info.h"
#include "tiling/platform/platform_ascendc.h"

namespace direct {

std::string &Errors() {
    thread_local std::string errors;
    return errors;
}

void Error(const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    Errors() += std::string("\n  ") + text;
}

fe::PlatFormInfos *Platform() {
    // The manager loads the chip's description but keeps its copy private, so take another.
    static fe::PlatFormInfos platform = [] {
        fe::PlatFormInfos found;
        if (!platform_ascendc::PlatformAscendCManager::GetInstance() ||
            fe::PlatformInfoManager::Instance().GetRuntimePlatformInfosByDevice(0, found) != 0) {
            throw std::runtime_error("the NPU's description cannot be read");
        }
        found.SetCoreNumByCoreType("VectorCore");
        return found;
    }();
    return &platform;
}

namespace {

constexpr size_t kDeviceAlignment = 512;
constexpr uint32_t kMaxBlocks = 65535;

size_t Aligned(size_t bytes) {
    return (bytes + kDeviceAlignment - 1) / kDeviceAlignment * kDeviceAlignment;
}

[[noreturn]] void Fail(const Operator &op, const std::string &what) {
    throw std::runtime_error(op.name + (": " + what));
}

void CheckAcl(const Operator &op, aclError status, const char *what) {
    if (status != ACL_SUCCESS)
        Fail(op, what + (" failed with ACL error " + std::to_string(status)));
}

template <typename Kind>
void Invoke(const Operator &op, Hooks::Function<Kind> function, Kind &context, const char *what) {
    Errors().clear();
    if (function(&context) != ge::GRAPH_SUCCESS) Fail(op, what + (" failed" + Errors()));
}

template <typename Member> const Hooks *Having(const Operator &op, Member Hooks::*member) {
    for (const Hooks *hooks : op.hooks) {
        if (hooks->*member) return hooks;
    }
    return nullptr;
}

// Port `i`, counting through the inputs and then the outputs.
const Operator::Port &PortAt(const Operator &op, size_t i) {
    return i < op.inputs.size() ? op.inputs[i] : op.outputs[i - op.inputs.size()];
}

const Tensors &TensorsAt(const Call &call, size_t i) {
    return i < call.inputs.size() ? call.inputs[i] : call.outputs[i - call.inputs.size()];
}

size_t Ports(const Operator &op) { return op.inputs.size() + op.outputs.size(); }

void Validate(const Operator &op, const Call &call) {
    if (call.inputs.size() != op.inputs.size() || call.outputs.size() != op.outputs.size() ||
        call.attributes.size() != op.attributes.size()) {
        Fail(op, "the call does not have one item for each input, output and attribute");
    }
    for (size_t i = 0; i < Ports(op); i++) {
        const auto &[name, flags] = PortAt(op, i);
        size_t count = TensorsAt(call, i).size();
        if (count == 0 ? !(flags & kOptional) : count > 1 && !(flags & kList)) {
            Fail(op, name + (" cannot be " + std::to_string(count) + " tensors"));
        }
        for (const Tensor &tensor : TensorsAt(call, i)) {
            if (tensor.shape.size() > gert::Shape::kMaxDimNum)
                Fail(op, name + std::string(" has too many dimensions"));
        }
    }
    for (size_t i = 0; i < op.attributes.size(); i++) {
        if (call.attributes[i].index() != size_t(op.attributes[i].type)) {
            Fail(op, op.attributes[i].name + std::string(" has the wrong type"));
        }
    }
}

// The combinations that agree with every type known so far. There is at least one.
std::vector<size_t> Matching(const Operator &op, const Call &call) {
    std::vector<size_t> found;
    for (size_t row = 0; row < op.combinations.size(); row++) {
        bool agrees = true;
        for (size_t i = 0; i < Ports(op); i++) {
            for (const Tensor &tensor : TensorsAt(call, i)) {
                bool open = i >= op.inputs.size() && tensor.dtype == ge::DT_UNDEFINED;
                agrees &= open || tensor.dtype == op.combinations[row][i].dtype;
            }
        }
        if (agrees) found.push_back(row);
    }
    if (found.empty()) Fail(op, "this combination of data types is not supported");
    return found;
}

struct Store {
    using Bytes = std::unique_ptr<uint8_t[]>;

    // Spare zeroes end a string, and are what a read through too wide a type sees.
    static Bytes Copy(const void *value, size_t size) {
        auto bytes = std::make_unique<uint8_t[]>(size + 8);
        std::memcpy(bytes.get(), value, size);
        return bytes;
    }
    template <typename T> Bytes operator()(const T &value) const {
        return Copy(&value, sizeof value);
    }
    Bytes operator()(const std::string &text) const { return Copy(text.data(), text.size()); }
    template <typename T> Bytes operator()(const std::vector<T> &values) const {
        Bytes bytes = gert::ContinuousVector::Create<T>(values.size());
        auto *list = reinterpret_cast<gert::ContinuousVector *>(bytes.get());
        list->SetSize(values.size());
        std::copy(values.begin(), values.end(), static_cast<T *>(list->MutableData()));
        return bytes;
    }
};

void Fill(Context &context, const Operator &op, const Call &call, size_t row) {
    context.name = op.name;
    for (size_t i = 0; i < Ports(op); i++) {
        Side &side = i < op.inputs.size() ? context.in : context.out;
        ge::Format format = op.combinations[row][i].format;
        side.ports.push_back({side.tensors.size(), TensorsAt(call, i).size()});
        for (const Tensor &tensor : TensorsAt(call, i)) {
            gert::StorageShape shape;
            for (int64_t extent : tensor.shape) {
                shape.MutableOriginShape().AppendDim(extent);
                shape.MutableStorageShape().AppendDim(extent);
            }
            side.tensors.emplace_back(shape, gert::StorageFormat(format, format, {}), gert::kOnHost,
                                      tensor.dtype, const_cast<void *>(tensor.host));
            auto &description = side.descriptions.emplace_back();
            description.SetDataType(tensor.dtype);
            description.SetOriginFormat(format);
            description.SetStorageFormat(format);
        }
    }
    for (const Attribute &value : call.attributes) {
        context.attributes.values.push_back(std::visit(Store(), value));
    }
}

void InferTypes(const Operator &op, Call &call) {
    if (const Hooks *hooks = Having(op, &Hooks::dtype)) {
        InferDataTypeContext context;
        Fill(context, op, call, Matching(op, call)[0]);
        Invoke(op, hooks->dtype, context, "type inference");
        for (size_t i = 0; i < op.outputs.size(); i++) {
            if (op.outputs[i].flags & (kGiven | kInPlace)) continue;
            call.outputs[i][0].dtype = context.GetOutputDataType(context.out.Index(i));
        }
    }
    std::vector<size_t> rows = Matching(op, call);
    for (size_t i = 0; i < op.outputs.size(); i++) {
        auto dtype = [&](size_t row) { return op.combinations[row][op.inputs.size() + i].dtype; };
        for (Tensor &output : call.outputs[i]) {
            for (size_t row : rows) {
                if (dtype(row) != dtype(rows[0]))
                    Fail(op, op.outputs[i].name + std::string(" could have several types"));
            }
            output.dtype = dtype(rows[0]);
        }
    }
}

void InferShapes(const Operator &op, Call &call) {
    const Hooks *hooks = Having(op, &Hooks::shape);
    if (!hooks) return;
    Call blank = call; // inference may append to a shape that it takes to be empty
    for (Tensors &outputs : blank.outputs) {
        for (Tensor &output : outputs) output.shape.clear();
    }
    InferShapeContext context;
    Fill(context, op, blank, Matching(op, call)[0]);
    Invoke(op, hooks->shape, context, "shape inference");
    for (size_t i = 0; i < op.outputs.size(); i++) {
        std::string name = op.outputs[i].name;
        for (size_t j = 0; j < call.outputs[i].size(); j++) {
            size_t index = context.out.Index(i, j);
            const gert::Shape &found = context.out.tensors[index].GetOriginShape();
            std::vector<int64_t> shape;
            for (size_t k = 0; k < found.GetDimNum(); k++) shape.push_back(found.GetDim(k));
            bool known = context.touched.count(index) &&
                         std::all_of(shape.begin(), shape.end(), [](int64_t n) { return n >= 0; });
            if (!(op.outputs[i].flags & (kGiven | kInPlace))) {
                if (!known) Fail(op, "shape inference left " + name + " unknown");
                call.outputs[i][j].shape = shape;
            } else if (op.outputs[i].flags & kGiven && known && shape != call.outputs[i][j].shape) {
                Fail(op, name + " does not have the shape that the operator infers");
            }
        }
    }
}

// A list of tensors as the SDK's ListTensorDesc reads it: the offset of the addresses, the shapes,
// and the addresses. It can describe shapes only if they have one rank.
std::vector<uint64_t> ListTable(const Tensors &tensors) {
    uint64_t rank = tensors.empty() ? 0 : tensors[0].shape.size(), count = tensors.size();
    for (const Tensor &tensor : tensors) rank = tensor.shape.size() == rank ? rank : 0;
    std::vector<uint64_t> table = {0};
    if (rank == 0) table.insert(table.end(), {count << 32, 0xffffffff});
    for (uint64_t i = 0; rank != 0 && i < count; i++) {
        table.push_back(i << 32 | rank);
        table.insert(table.end(), tensors[i].shape.begin(), tensors[i].shape.end());
    }
    table[0] = table.size() * sizeof(uint64_t);
    for (const Tensor &tensor : tensors) table.push_back(reinterpret_cast<uintptr_t>(tensor.data));
    return table;
}

// What goes to the device after the workspace, with where each port's table and the tiling start.
struct Upload {
    std::vector<uint8_t> bytes;
    std::vector<size_t> offsets;

    Upload(const Operator &op, const Call &call, const Plan &plan) {
        for (size_t i = 0; i < Ports(op); i++) {
            std::vector<uint64_t> table;
            if (PortAt(op, i).flags & kList) table = ListTable(TensorsAt(call, i));
            Add(table.data(), table.size() * sizeof(uint64_t));
        }
        Add(plan.tiling.data(), op.tiling_by_value ? 0 : plan.tiling.size());
    }
    void Add(const void *data, size_t size) {
        offsets.push_back(bytes.size());
        bytes.resize(bytes.size() + Aligned(size));
        if (size) std::memcpy(&bytes[offsets.back()], data, size);
    }
};

} // namespace

bool Operator::ReadsOnHost(size_t input) const {
    bool reads = inputs[input].flags & kReadOnHost;
    for (const Hooks *each : hooks) {
        for (int32_t port : each->read_on_host) reads |= size_t(port) == input;
    }
    return reads;
}

void Operator::Infer(Call &call) const {
    call.outputs.resize(outputs.size());
    for (size_t i = 0; i < outputs.size(); i++) {
        if (!(outputs[i].flags & kGiven)) call.outputs[i] = {Tensor()};
        for (size_t j = 0; j < inputs.size() && j < call.inputs.size(); j++) {
            if (std::strcmp(inputs[j].name, outputs[i].name) == 0) call.outputs[i] = call.inputs[j];
        }
    }
    Validate(*this, call);
    InferTypes(*this, call);
    InferShapes(*this, call);
}

Plan Operator::Tile(const Call &call) const {
    Validate(*this, call);
    Plan plan;
    plan.combination = Matching(*this, call)[0];
    std::shared_ptr<void> compile_info;
    if (const Hooks *parser = Having(*this, &Hooks::parse)) {
        TilingParseContext context;
        Fill(context, *this, call, plan.combination);
        context.compile_info = (compile_info = parser->new_compile_info()).get();
        Invoke(*this, parser->parse, context, "preparing the tiling");
    }
    TilingContext context;
    Fill(context, *this, call, plan.combination);
    context.compile_info = compile_info.get();
    context.deterministic = call.deterministic;
    Invoke(*this, Having(*this, &Hooks::tiling)->tiling, context, "tiling");
    if (context.data.GetDataSize() > TilingData::kCapacity)
        Fail(*this, "the tiling data does not fit");
    if (context.workspace_count > 1) Fail(*this, "the tiling asks for several workspaces");

    plan.key = context.key;
    plan.blocks = context.blocks;
    plan.local_memory = context.local_memory;
    plan.zero_outputs = context.atomic;
    auto *bytes = static_cast<const uint8_t *>(context.data.GetData());
    plan.tiling.assign(bytes, bytes + context.data.GetDataSize());
    plan.workspace_bytes = context.workspace_count ? context.workspaces[0] : 0;
    plan.scratch_bytes = Aligned(plan.workspace_bytes) + Upload(*this, call, plan).bytes.size();
    return plan;
}

void Operator::Run(const Call &call, const Plan &plan, GM_ADDR scratch, void *stream) const {
    if (plan.blocks == 0 || plan.blocks > kMaxBlocks) {
        Fail(*this, "the tiling asks for " + std::to_string(plan.blocks) + " blocks");
    }
    Upload upload(*this, call, plan);
    GM_ADDR uploaded = scratch + Aligned(plan.workspace_bytes);
    if (size_t size = upload.bytes.size()) {
        // From pageable memory ACL has taken the bytes by the time that it returns.
        CheckAcl(*this,
                 aclrtMemcpyAsync(uploaded, size, upload.bytes.data(), size,
                                  ACL_MEMCPY_HOST_TO_DEVICE, stream),
                 "the copy to the device");
    }
    std::vector<GM_ADDR> buffers;
    for (size_t i = 0; i < Ports(*this); i++) {
        unsigned flags = PortAt(*this, i).flags;
        const Tensors &tensors = TensorsAt(call, i);
        buffers.push_back(flags & kList     ? uploaded + upload.offsets[i]
                          : tensors.empty() ? nullptr
                                            : tensors[0].data);
        bool zeroed =
            i >= inputs.size() && !(flags & kInPlace) && (flags & kZeroed || plan.zero_outputs);
        for (size_t j = 0; zeroed && j < tensors.size(); j++) {
            size_t size = ge::GetSizeByDataType(tensors[j].dtype);
            for (int64_t extent : tensors[j].shape) size *= extent;
            if (size)
                CheckAcl(*this, aclrtMemsetAsync(tensors[j].data, size, 0, size, stream),
                         "zeroing an output");
        }
    }
    std::vector<uint8_t> tiling = plan.tiling;
    tiling.resize(TilingData::kCapacity); // an entry's struct may be longer than what was written
    Launch launch = {plan.key,
                     plan.blocks,
                     plan.local_memory,
                     stream,
                     buffers.data(),
                     scratch,
                     uploaded + upload.offsets.back(),
                     tiling.data()};
    for (const auto &[served, start] : variants) {
        if (std::count(served.begin(), served.end(), plan.combination) && start(launch)) return;
    }
    Fail(*this, "the kernel has no entry for tiling key " + std::to_string(plan.key));
}

} // namespace direct
