#pragma once

#include <cstdint>

#include "common/device/array.h"
#include "common/device/host_device.h"

namespace cleave {

// A view of row-major float32 values in a device's memory, like a 2-D tensor that owns nothing.
// `stride` counts floats from one row to the next. An empty view may have null `data`.
struct Matrix {
  // Whether they view the same elements.
  bool operator==(const Matrix&) const = default;

  CLEAVE_HOST_DEVICE float* operator[](int64_t row) const { return data + row * stride; }

  Matrix Rows(int64_t first, int64_t count) const {
    return {count == 0 ? nullptr : (*this)[first], count, columns, stride};
  }
  Matrix Columns(int64_t first, int64_t count) const {
    return {rows == 0 ? nullptr : data + first, rows, count, stride};
  }

  float* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t stride = 0;
};

// Resizes a reused buffer and views it as a contiguous matrix. If that makes it grow, its values
// are lost and earlier views of it dangle.
inline Matrix Shape(Array<float>& buffer, int64_t rows, int64_t columns) {
  return {buffer.Resize(rows * columns), rows, columns, columns};
}

// A view of the input row of each source of a fragment: PyG's `x`, without gathering it. The local
// sources' rows are read where they lie, which for the input layer is among the part's features.
// The rows that other workers sent follow them in the numbering, and lie in `remote`.
struct SourceRows {
  // `all` must be contiguous.
  static SourceRows Of(Matrix all) {
    return {all.data, nullptr, static_cast<int32_t>(all.rows), nullptr, all.columns};
  }

  CLEAVE_HOST_DEVICE const float* operator[](int32_t source) const {
    if (source >= local_count) return remote + (source - local_count) * width;
    return local + (index != nullptr ? index[source] : source) * width;
  }

  const float* local;
  const int32_t* index;  // Null if local source i is row i.
  int32_t local_count;
  const float* remote;
  int64_t width;
};

}  // namespace cleave
