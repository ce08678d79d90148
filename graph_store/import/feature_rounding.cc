#include "graph_store/import/feature_rounding.h"

#include <cmath>
#include <cstring>

#include "common/columns/columns.h"
#include "common/graph/cpu_clones.h"
#include "graph_store/import/chunk_columns.h"

namespace cleave::store {
namespace {

template <typename Stored>
bool Overflows(float value) {
  return std::isinf(static_cast<float>(static_cast<Stored>(value)));
}

// The index of the first value that is then infinite, or `count`.
template <typename Stored>
[[gnu::always_inline]] inline int64_t RoundTo(std::string_view values, int64_t count, char* out) {
  int overflowed = 0;
  for (int64_t i = 0; i < count; ++i) {
    const auto rounded = static_cast<Stored>(ValueAt<float>(values, i));
    std::memcpy(out + i * sizeof(Stored), &rounded, sizeof(Stored));
    overflowed |= std::isinf(static_cast<float>(rounded)) ? 1 : 0;
  }
  if (overflowed == 0) return count;
  int64_t first = 0;
  while (!Overflows<Stored>(ValueAt<float>(values, first))) ++first;
  return first;
}

// The first clone has an instruction for fp16; the other calls the compiler's library.
CLEAVE_CPU_CLONES("arch=x86-64-v3")
int64_t Round(Precision precision, std::string_view values, int64_t count, char* out) {
  if (precision == Precision::kFp16) return RoundTo<_Float16>(values, count, out);
  if (precision == Precision::kBf16) return RoundTo<__bf16>(values, count, out);
  return RoundTo<float>(values, count, out);
}

}  // namespace

int64_t RoundFeatures(const v1::VertexChunk& chunk, Precision precision, std::string& rounded) {
  const int64_t count = chunk.rows() * chunk.feature_width();
  rounded.resize(count * BytesOf(precision));
  const int64_t finite = Round(precision, chunk.features(), count, rounded.data());
  return finite == count ? chunk.rows() : finite / chunk.feature_width();
}

absl::Status RefuseFeatures(const v1::VertexChunk& chunk, int64_t row, Precision precision) {
  const int64_t width = chunk.feature_width();
  const auto values = std::string_view(chunk.features()).substr(row * width * sizeof(float));
  std::string rounded(width * BytesOf(precision), '\0');
  int64_t index = Round(precision, values, width, rounded.data());
  const auto value = ValueAt<float>(values, index);
  const Columns columns = ColumnsOf(chunk);
  auto holder = columns.begin();
  while (index >= holder->width()) index -= holder++->width();
  const bool own_column = holder->kind() == v1::Column::KIND_NUMBER;
  // A matrix is known by its file's name.
  const std::string column = chunk.feature_columns_size() == 1
                                 ? chunk.feature_columns(0)
                                 : ColumnName(chunk.origin(), holder->name());
  std::string_view problem = " is not a finite float32";
  if (std::isfinite(value)) {
    problem = precision == Precision::kFp16
                  ? " is too large for fp16, which ends at 65504; use 'precision: bf16' or fp32"
                  : " is too large for bf16; use 'precision: fp32'";
  }
  return BadInput(RowName(chunk.origin(), row), ", column ", column, ": ", value,
                  own_column ? "" : absl::StrCat(" at index ", index), problem);
}

}  // namespace cleave::store
