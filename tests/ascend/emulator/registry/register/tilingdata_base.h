// Tiling classes. The host's are laid out field by field as they are constructed, and the kernel
// is given plain structs of the same names, as the registry build generates for it.
#pragma once

#include <cstdint>
#include <cstring>

#if defined(EMULATOR_REGISTRY_KERNEL)

#define BEGIN_TILING_DATA_DEF(name) struct alignas(8) name {
#define TILING_DATA_FIELD_DEF(type, name) type name
#define TILING_DATA_FIELD_DEF_ARR(type, count, name) type name[count]
#define TILING_DATA_FIELD_DEF_STRUCT(type, name) type name
#define REGISTER_TILING_DATA_CLASS(op, name) using TilingOf##op = name;

#else
#include <vector>

namespace emulator {

class TilingDef {
  public:
    size_t GetDataSize() const { return (bytes_.size() + 7) / 8 * 8; }
    void SaveToBuffer(void *buffer, size_t /*capacity*/) {
        std::memset(buffer, 0, GetDataSize());
        std::memcpy(buffer, bytes_.data(), bytes_.size());
        for (auto [offset, inner] : nested_)
            inner->SaveToBuffer(static_cast<char *>(buffer) + offset, 0);
    }

  protected:
    size_t Place(size_t alignment, size_t size) {
        size_t offset = (bytes_.size() + alignment - 1) / alignment * alignment;
        bytes_.resize(offset + size);
        return offset;
    }
    bool Nest(TilingDef &inner) {
        nested_.emplace_back(Place(8, inner.GetDataSize()), &inner);
        return true;
    }
    template <typename T> T *At(size_t offset) { return reinterpret_cast<T *>(&bytes_[offset]); }

  private:
    std::vector<uint8_t> bytes_;
    std::vector<std::pair<size_t, TilingDef *>> nested_;
};

} // namespace emulator

#define BEGIN_TILING_DATA_DEF(name) struct name : emulator::TilingDef {
#define TILING_DATA_FIELD_DEF(type, name)                                                          \
    void set_##name(type value) { *At<type>(name##_at) = value; }                                  \
    type get_##name() { return *At<type>(name##_at); }                                             \
    size_t name##_at = Place(sizeof(type), sizeof(type))
#define TILING_DATA_FIELD_DEF_ARR(type, count, name)                                               \
    void set_##name(type *values) { std::memmove(get_##name(), values, sizeof(type[count])); }     \
    type *get_##name() { return At<type>(name##_at); }                                             \
    size_t name##_at = Place(sizeof(type), sizeof(type[count]))
#define TILING_DATA_FIELD_DEF_STRUCT(type, name)                                                   \
    type name;                                                                                     \
    bool name##_nested = Nest(name)
#define REGISTER_TILING_DATA_CLASS(op, name)

#endif
#define END_TILING_DATA_DEF }
