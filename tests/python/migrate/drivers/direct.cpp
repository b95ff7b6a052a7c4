// Runs a migrated operator through its launcher.
#include <cstring>

#include "direct/operator.hpp"
#include "driver.hpp"

const direct::Operator &Migrated();

static direct::Attribute Convert(const Setting &setting) {
    const char *bytes = setting.bytes.data();
    if (setting.kind == 's') return setting.bytes;
    if (setting.kind == 'f') return *reinterpret_cast<const float *>(bytes);
    auto *first = reinterpret_cast<const int64_t *>(bytes);
    return std::vector<int64_t>(first, first + setting.bytes.size() / sizeof *first);
}

Reply Execute(const Request &request) {
    const direct::Operator &op = Migrated();
    direct::Call call;
    for (size_t i = 0; i < request.inputs.size(); i++) {
        call.inputs.emplace_back();
        for (const Array &array : request.inputs[i]) {
            const void *host = op.ReadsOnHost(i) ? array.bytes.data() : nullptr;
            call.inputs[i].push_back({array.shape, array.dtype, array.device, host});
        }
    }
    for (const Setting &setting : request.attributes) call.attributes.push_back(Convert(setting));
    op.Infer(call);
    direct::Tensor &inferred = call.outputs[0][0];
    Array output = {inferred.dtype, inferred.shape};
    output.device = inferred.data = inferred.data ? inferred.data : Allocate(Size(output));
    direct::Plan plan = op.Tile(call);
    op.Run(call, plan, Allocate(plan.scratch_bytes), nullptr);
    return {plan.key,
            plan.blocks,
            plan.workspace_bytes,
            {plan.tiling.begin(), plan.tiling.end()},
            output};
}
