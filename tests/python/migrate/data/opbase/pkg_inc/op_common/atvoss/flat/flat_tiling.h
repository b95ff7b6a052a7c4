#pragma once
#include "flat_struct.h"
#include "log/log.h"
#include "register/op_impl_registry.h"

#define EXPORTED __attribute__((visibility("default")))

namespace Ops::Base {
class EXPORTED ElewiseBaseTiling {
public:
    explicit ElewiseBaseTiling(gert::TilingContext* context) : context_(context) {}

    template <typename T>
    bool Tile()
    {
        auto* tiling = context_->GetTilingData<FlatTiling<T>>();
        tiling->total = context_->GetInputShape(0)->GetStorageShape().GetShapeSize();
        tiling->perCore = Share(tiling->total, 64 / sizeof(T));
        context_->SetBlockDim((tiling->total + tiling->perCore - 1) / tiling->perCore);
        return tiling->total % tiling->perCore != 0;
    }

private:
    int64_t Share(int64_t total, int64_t unit);
    gert::TilingContext* context_;
};
} // namespace Ops::Base
