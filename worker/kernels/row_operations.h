#pragma once

// Gathering and scattering whole rows, in the form that operations.h describes.

#include <bit>
#include <cstddef>
#include <cstdint>

#include "common/device/tiered_bytes.h"
#include "common/graph/batch.h"
#include "common/graph/lower_bound.h"
#include "common/graph/precision.h"
#include "worker/kernels/matrix.h"

namespace cleave {

// out[i] is the stored row list[i], as float32. Only the CPU's loop can read from a file.
struct LoadRows {
  int64_t rows() const { return out.rows; }
  int64_t columns() const { return out.columns; }
  CLEAVE_HOST_DEVICE int64_t row_bytes() const { return out.columns * BytesOf(precision); }
  CLEAVE_HOST_DEVICE int64_t Offset(int64_t row) const {
    return (slots != nullptr ? slots[list[row]] : list[row]) * row_bytes();
  }
  CLEAVE_HOST_DEVICE float Widen(uint16_t bits) const {
    return precision == Precision::kFp16 ? WidenFp16(bits) : WidenBf16(bits);
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t column) const {
    const std::byte* values = stored.At(Offset(row), row_bytes());
    if (precision == Precision::kFp32) {
      out[row][column] = reinterpret_cast<const float*>(values)[column];
      return;
    }
    out[row][column] = Widen(reinterpret_cast<const uint16_t*>(values)[column]);
  }

  TieredView stored;
  Precision precision;
  const int32_t* slots;  // Where each row is stored. Null if in its own place.
  const int32_t* list;
  Matrix out;
};

// Copies row i of `from`, which is contiguous, to the beginning of row list[i] of `out`. It counts
// in units of two bytes, so that it serves every Precision. A list has no repeats.
struct StoreRows {
  int64_t rows() const { return count; }
  int64_t columns() const { return width; }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t column) const {
    out[list[row] * out_stride + column] = from[row * width + column];
  }

  const uint16_t* from;
  int64_t count;
  int64_t width;
  const int32_t* list;
  uint16_t* out;
  int64_t out_stride;
};

// out[i] = from[list[i]], or from[first + i] without a list.
struct GatherRows {
  int64_t rows() const { return out.rows; }
  int64_t columns() const { return out.columns; }
  CLEAVE_HOST_DEVICE const float* Input(int64_t row) const {
    return from[list != nullptr ? list[row] : static_cast<int32_t>(first + row)];
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t column) const {
    out[row][column] = Input(row)[column];
  }

  SourceRows from;
  const int32_t* list;
  int64_t first;
  Matrix out;
};

// How many floats it takes to carry that many bfloat16 values.
CLEAVE_HOST_DEVICE inline int64_t Bf16Words(int64_t values) { return (values + 1) / 2; }

// As GatherRows from row 0, but rounds to the nearest bfloat16, and to the even one of two. A word
// of `out` holds two values, the first in its low half.
struct GatherBf16Rows {
  int64_t rows() const { return out.rows; }
  int64_t columns() const { return out.columns; }
  CLEAVE_HOST_DEVICE static uint32_t Round(float value) {
    constexpr uint32_t kNan = 0x7fc0;
    constexpr uint32_t kUnderHalf = 0x7fff;
    constexpr uint32_t kInfinityWithoutSign = 0xff000000;
    const auto bits = std::bit_cast<uint32_t>(value);
    return bits << 1 > kInfinityWithoutSign ? kNan : (bits + kUnderHalf + (bits >> 16 & 1)) >> 16;
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t column) const {
    const float* pair = from[list != nullptr ? list[row] : static_cast<int32_t>(row)] + 2 * column;
    const uint32_t second = 2 * column + 1 < from.width ? Round(pair[1]) : 0;
    out[row][column] = std::bit_cast<float>(Round(pair[0]) | second << 16);
  }

  SourceRows from;
  const int32_t* list;
  Matrix out;
};

// Undoes the packing of GatherBf16Rows.
struct WidenBf16Rows {
  int64_t rows() const { return out.rows; }
  int64_t columns() const { return words.columns; }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t column) const {
    const auto word = std::bit_cast<uint32_t>(words[row][column]);
    float* pair = out[row] + 2 * column;
    pair[0] = WidenBf16(static_cast<uint16_t>(word));
    if (2 * column + 1 < out.columns) pair[1] = WidenBf16(static_cast<uint16_t>(word >> 16));
  }

  Matrix words;
  Matrix out;
};

// out[list[i]] += from[i], or out[i] without a list. A list has no repeats.
struct AddRows {
  int64_t rows() const { return from.rows; }
  int64_t columns() const { return from.columns; }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t column) const {
    out[list != nullptr ? list[row] : row][column] += from[row][column];
  }

  Matrix from;
  const int32_t* list;
  Matrix out;
};

// out[i] += (1 + *epsilon) * from[first + i], which adds each destination's own row as GIN or a
// residual connection does. A null `epsilon` stands for 0.
struct AddOwnRows {
  int64_t rows() const { return out.rows; }
  int64_t columns() const { return out.columns; }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t column) const {
    out[row][column] +=
        (epsilon != nullptr ? 1 + *epsilon : 1) * from[static_cast<int32_t>(first + row)][column];
  }

  SourceRows from;
  int64_t first;
  const float* epsilon;
  Matrix out;
};

// Turns each EdgeId into the edge's row of a table that has each destination's edges together. Row
// 0 stands for the edges that the dataset does not store.
struct LookUpEdges {
  int64_t rows() const { return count; }
  int64_t columns() const { return 1; }
  CLEAVE_HOST_DEVICE void operator()(int64_t edge, int64_t /*column*/) const {
    const int64_t id = ids[edge];
    out[edge] = id == kNoEdgeId ? 0 : first_rows[id >> 32] + static_cast<int32_t>(id);
  }

  const int64_t* ids;
  int64_t count;
  const int32_t* first_rows;  // By stable id.
  int32_t* out;
};

// The same for a table of only some edges, whose ids are `listed` in ascending order.
struct FindEdges {
  int64_t rows() const { return count; }
  int64_t columns() const { return 1; }
  CLEAVE_HOST_DEVICE void operator()(int64_t edge, int64_t /*column*/) const {
    out[edge] = static_cast<int32_t>(LowerBound(listed, 0, listed_count, ids[edge]));
  }

  const int64_t* ids;
  int64_t count;
  const int64_t* listed;
  int64_t listed_count;
  int32_t* out;
};

}  // namespace cleave
