#pragma once

// What foreign keys and targets need of an import's or an append's vertices. Both name vertices
// that may come later in the stream, so they are looked up only once it has ended.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "graph_store/import/chunk_columns.h"

namespace cleave::store {

// One vertex type. A vertex is known by its provisional number: an import's code, or an append's
// place.
struct KnownVertices {
  static constexpr int64_t kAbsent = -1;

  std::string name;
  // The vertex whose id is in a row of a column, or kAbsent. The row must have a value.
  std::function<absl::StatusOr<int64_t>(const v1::RowOrigin& origin, std::string_view column,
                                        const ColumnView& ids, int64_t row)>
      find;
  // Each vertex's time, or kTimeless. Empty if the type has no times.
  std::span<int64_t> times;
};

// The index of the type with this name, or -1. An empty name also stands for the only type.
inline int32_t FindKnownType(std::span<const KnownVertices> types, std::string_view name) {
  if (name.empty() && types.size() == 1) return 0;
  const auto found = std::ranges::find(types, name, &KnownVertices::name);
  return found == types.end() ? -1 : static_cast<int32_t>(found - types.begin());
}

// Counts the rows that have one fault, so that the error can name the first and say how many.
class BadRows {
 public:
  // `describe()` returns the error, and is called only for the first row.
  template <typename Describe>
  void Note(const Describe& describe) {
    if (count_++ == 0) first_ = describe();
  }

  // `way_on` is a sentence that says what to do about it.
  absl::Status Check(std::string_view way_on) const {
    if (count_ == 0) return absl::OkStatus();
    return BadInput(first_.message(), ". In all, ", count_, count_ == 1 ? " row is" : " rows are",
                    " like this. ", way_on);
  }

 private:
  absl::Status first_;
  int64_t count_ = 0;
};

}  // namespace cleave::store
