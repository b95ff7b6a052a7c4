// Shapes and tensors as tiling functions see them.
#pragma once

#include <cstddef>

#include "graph/types.h"

namespace gert {

class Shape {
  public:
    static constexpr size_t kMaxDimNum = 25;

    size_t GetDimNum() const { return rank_; }
    void SetDimNum(size_t rank) { rank_ = rank; }
    int64_t GetDim(size_t i) const { return i < kMaxDimNum ? extents_[i] : INT64_MIN; }
    void SetDim(size_t i, int64_t extent) {
        extents_[i] = extent;
        if (i >= rank_) rank_ = i + 1;
    }
    Shape &AppendDim(int64_t extent) { return SetDim(rank_, extent), *this; }
    int64_t GetShapeSize() const {
        int64_t size = 1;
        for (size_t i = 0; i < rank_; i++) size *= extents_[i];
        return size;
    }

  private:
    size_t rank_ = 0;
    int64_t extents_[kMaxDimNum] = {};
};

class StorageShape {
  public:
    const Shape &GetOriginShape() const { return origin_; }
    const Shape &GetStorageShape() const { return storage_; }
    Shape &MutableOriginShape() { return origin_; }
    Shape &MutableStorageShape() { return storage_; }

  private:
    Shape origin_, storage_;
};

struct ExpandDimsType {};
struct StorageFormat {
    StorageFormat(ge::Format, ge::Format, const ExpandDimsType &) {}
};
enum TensorPlacement { kOnDeviceHbm, kOnHost };

class Tensor {
  public:
    Tensor(const StorageShape &shape, const StorageFormat &, TensorPlacement, ge::DataType dtype,
           void *data)
        : shape_(shape), dtype_(dtype), data_(data) {}

    const StorageShape &GetShape() const { return shape_; }
    const Shape &GetOriginShape() const { return shape_.GetOriginShape(); }
    const Shape &GetStorageShape() const { return shape_.GetStorageShape(); }
    Shape &MutableOriginShape() { return shape_.MutableOriginShape(); }
    int64_t GetShapeSize() const { return GetStorageShape().GetShapeSize(); }
    ge::DataType GetDataType() const { return dtype_; }
    template <typename T> const T *GetData() const { return static_cast<const T *>(data_); }

  private:
    StorageShape shape_;
    ge::DataType dtype_;
    void *data_;
};

} // namespace gert
