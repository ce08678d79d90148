#pragma once

#include <cstdint>

#include "common/device/host_device.h"
#include "common/device/array.h"

namespace cleave {

// A view of float32 rows on a device. It owns nothing.
struct Matrix {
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

// Gives a reused buffer a shape, with undefined values.
inline Matrix Shape(Array<float>& buffer, int64_t rows, int64_t columns) {
  return {buffer.Resize(rows * columns), rows, columns, columns};
}

// The input row of each source of a fragment. The input layer's local rows are read where they lie
// among the part's features, and are never copied.
struct SourceRows {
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
