// Copyright the authors of the common folder.
#pragma once
#include <map>
#include <memory>
#include "register/op_impl_registry.h"
#include "log/log.h"

namespace common {
int64_t CeilDiv(int64_t a, int64_t b);
int64_t NobodyCalls(int64_t a);

// Ways to tile, tried in order of priority.
struct Strategy {
    virtual ~Strategy() = default;
    virtual bool Applies(gert::TilingContext* context) = 0;
    virtual ge::graphStatus Tile(gert::TilingContext* context) = 0;
};

inline std::map<int, std::unique_ptr<Strategy>>& Strategies()
{
    static std::map<int, std::unique_ptr<Strategy>> all;
    return all;
}

inline ge::graphStatus TileSomehow(gert::TilingContext* context)
{
    for (auto& [priority, strategy] : Strategies()) {
        if (strategy->Applies(context)) {
            return strategy->Tile(context);
        }
    }
    OP_LOGE(context, "no strategy applies");
    return ge::GRAPH_FAILED;
}
} // namespace common

#define REGISTER_TILING_TEMPLATE(op, type, priority) \
    static bool enlisted_##type = (common::Strategies()[priority] = std::make_unique<type>(), true)
