#include "graph_store/import/feature_rounding.h"

#include <cmath>
#include <cstring>

#include "graph_store/import/chunk_columns.h"

namespace cleave::store {
namespace {

template <typename Stored>
bool StaysFinite(float value) {
  return std::isfinite(static_cast<float>(static_cast<Stored>(value)));
}

// The index of the first value that does not stay finite, or `count`.
template <typename Stored>
[[gnu::always_inline]] inline int64_t RoundTo(std::string_view values, int64_t count, char* out) {
  int overflowed = 0;
  for (int64_t i = 0; i < count; ++i) {
    const auto rounded = static_cast<Stored>(ValueAt<float>(values, i));
    std::memcpy(out + i * sizeof(Stored), &rounded, sizeof(Stored));
    overflowed |= std::isfinite(static_cast<float>(rounded)) ? 0 : 1;
  }
  if (overflowed == 0) return count;
  int64_t first = 0;
  while (StaysFinite<Stored>(ValueAt<float>(values, first))) ++first;
  return first;
}

// The first clone has an instruction for fp16; the other calls the compiler's library.
[[gnu::target_clones("arch=x86-64-v3", "default")]] int64_t Round(Precision precision,
                                                                  std::string_view values,
                                                                  int64_t count, char* out) {
  if (precision == Precision::kFp16) return RoundTo<_Float16>(values, count, out);
  if (precision == Precision::kBf16) return RoundTo<__bf16>(values, count, out);
  return RoundTo<float>(values, count, out);
}

}  // namespace

absl::Status RoundFeatures(const v1::VertexChunk& chunk, Precision precision,
                           std::string& rounded) {
  const int64_t width = chunk.feature_width();
  const int64_t count = chunk.rows() * width;
  rounded.resize(count * BytesOf(precision));
  const int64_t bad = Round(precision, chunk.features(), count, rounded.data());
  if (bad == count) return absl::OkStatus();

  const auto value = ValueAt<float>(chunk.features(), bad);
  const int64_t index = bad % width;
  const auto& names = chunk.feature_columns();
  const bool own_column = names.size() == width;
  const std::string column =
      names.empty() ? ColumnName(chunk.origin(), "features") : names[own_column ? index : 0];
  std::string_view problem = " is not a finite float32";
  if (std::isfinite(value)) {
    problem = precision == Precision::kFp16
                  ? " is too large for fp16, which ends at 65504; use 'precision: bf16' or fp32"
                  : " is too large for bf16; use 'precision: fp32'";
  }
  return BadInput(RowName(chunk.origin(), bad / width), ", column ", column, ": ", value,
                  own_column ? "" : absl::StrCat(" at index ", index), problem);
}

}  // namespace cleave::store
