#include "register/op_def_registry.h"

namespace ops {
static const std::vector<ge::DataType> kTypes = {ge::DT_FLOAT};

class RowReduce : public OpDef {
public:
    explicit RowReduce(const char* name) : OpDef(name)
    {
        this->Input("x").ParamType(REQUIRED).DataType(kTypes).Format({ge::FORMAT_ND});
        this->Output("y").ParamType(REQUIRED).DataType(kTypes).Format({ge::FORMAT_ND});
        this->Attr("mode").AttrType(OPTIONAL).String("sum");
        this->AICore().AddConfig("ascend910b");
    }
};
OP_ADD(RowReduce);
} // namespace ops
