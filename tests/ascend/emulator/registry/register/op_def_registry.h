// OpDef. Only the functions that a definition registers are kept; the rest has to compile.
#pragma once

#include "register/op_impl_registry.h"

namespace ops {

enum Option { IGNORE, OPTIONAL, REQUIRED, DYNAMIC };

class OpDef {
  public:
    explicit OpDef(const char *name) : impl_(gert::OpImpl::Of(name)) {}

    OpDef &SetTiling(decltype(gert::OpImpl::tiling) function) {
        return impl_.Tiling(function), *this;
    }
    OpDef &SetInferShape(decltype(gert::OpImpl::shape) function) {
        return impl_.InferShape(function), *this;
    }
    OpDef &SetInferDataType(decltype(gert::OpImpl::dtype) function) {
        return impl_.InferDataType(function), *this;
    }

#define EMULATOR_IGNORED(name, ...)                                                                \
    OpDef &name(__VA_ARGS__) { return *this; }
    EMULATOR_IGNORED(Input, const char *)
    EMULATOR_IGNORED(Output, const char *)
    EMULATOR_IGNORED(Attr, const char *)
    EMULATOR_IGNORED(ParamType, Option)
    EMULATOR_IGNORED(AttrType, Option)
    EMULATOR_IGNORED(ValueDepend, Option)
    EMULATOR_IGNORED(InitValue, uint64_t)
    EMULATOR_IGNORED(DataType, std::vector<ge::DataType>)
    EMULATOR_IGNORED(Format, std::vector<ge::Format>)
    EMULATOR_IGNORED(Int, int64_t = 0)
    EMULATOR_IGNORED(Float, float = 0)
    EMULATOR_IGNORED(String, const char * = "")
    EMULATOR_IGNORED(ListInt, std::vector<int64_t> = {})
    EMULATOR_IGNORED(AICore, void)
    EMULATOR_IGNORED(AddConfig, const char *)
#undef EMULATOR_IGNORED

  private:
    gert::OpImpl &impl_;
};

} // namespace ops

#define OP_ADD(op) static op g_definition_of_##op(#op)
