#pragma once

#include "graph/types.h"

namespace gert {

class CompileTimeTensorDesc {
  public:
    ge::DataType GetDataType() const { return dtype_; }
    ge::Format GetOriginFormat() const { return origin_; }
    ge::Format GetStorageFormat() const { return storage_; }
    void SetDataType(ge::DataType dtype) { dtype_ = dtype; }
    void SetOriginFormat(ge::Format format) { origin_ = format; }
    void SetStorageFormat(ge::Format format) { storage_ = format; }

  private:
    ge::DataType dtype_ = ge::DT_UNDEFINED;
    ge::Format origin_ = ge::FORMAT_ND, storage_ = ge::FORMAT_ND;
};

} // namespace gert
