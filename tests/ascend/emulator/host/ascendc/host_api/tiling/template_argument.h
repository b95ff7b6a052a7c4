// Template keys: booleans, and unsigned values from a list. A key holds the arguments from its
// lowest bit up, an unsigned one as its position in the list.
#pragma once

#define ASCENDC_TPL_1_BW 1
#define ASCENDC_TPL_2_BW 2
#define ASCENDC_TPL_4_BW 4
#define ASCENDC_TPL_8_BW 8
#define ASCENDC_TPL_SEL(...)

#if defined(ASCENDC_TPL_KERNEL)
#define ASCENDC_TPL_ARGS_DECL(...)
#else
#include <algorithm>
#include <cstdint>
#include <vector>

namespace emulator {

struct TemplateParameter {
    int bits;
    std::vector<uint64_t> values;
};

inline uint64_t TemplateKey(const std::vector<TemplateParameter> &parameters,
                            const std::vector<uint64_t> &arguments) {
    uint64_t key = 0;
    for (size_t i = parameters.size(); i-- > 0;) {
        const auto &[bits, values] = parameters[i];
        auto found = std::find(values.begin(), values.end(), arguments.at(i));
        if (found == values.end()) return UINT64_MAX;
        key = key << bits | (found - values.begin());
    }
    return key;
}

} // namespace emulator

#define ASCENDC_TPL_UINT_DECL(name, bits, form, ...)                                               \
    {                                                                                              \
        bits, { __VA_ARGS__ }                                                                      \
    }
#define ASCENDC_TPL_BOOL_DECL(name, ...)                                                           \
    {                                                                                              \
        1, { 0, 1 }                                                                                \
    }
#define ASCENDC_TPL_ARGS_DECL(op, ...)                                                             \
    static const std::vector<emulator::TemplateParameter> g_template_parameters = {__VA_ARGS__}
#define GET_TPL_TILING_KEY(...) emulator::TemplateKey(g_template_parameters, {__VA_ARGS__})
#endif
