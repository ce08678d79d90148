#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace cleave::store {

// An id, a label or a type name. The text "7" and the integer 7 are one value, so files with and
// without types can be mixed, and no integer needs a string until its column proves to be text.
struct Value {
  // Unless `typed`, `text` leaves its column integer if it is plainly one.
  static Value FromText(std::string_view text, bool typed);
  std::string ToString() const;

  std::optional<int64_t> integer = {};
  std::string_view text = {};  // Unless it is an integer.
  bool makes_column_text = false;
};

// A column's distinct values in order: integers by value, and text by bytes.
struct SortedValues {
  std::string ToString(size_t rank) const;

  bool text = false;
  std::vector<int64_t> integers;   // Unless `text`.
  std::vector<std::string> texts;  // If `text`.
  std::vector<uint32_t> ranks;     // By code.
};

// Gives distinct values the codes 0, 1, 2... as they first come.
class ValueDictionary {
 public:
  static constexpr uint32_t kMaxSize = std::numeric_limits<int32_t>::max();

  uint32_t size() const { return integers_.size() + texts_.size(); }

  // The value's code, which is the old size() if the value is new.
  uint32_t Add(const Value& value) {
    text_ |= value.makes_column_text;
    if (value.integer) return integers_.try_emplace(*value.integer, size()).first->second;
    return texts_.try_emplace(value.text, size()).first->second;
  }

  SortedValues Sort() const;

 private:
  absl::flat_hash_map<int64_t, uint32_t> integers_;
  absl::flat_hash_map<std::string, uint32_t> texts_;
  bool text_ = false;
};

}  // namespace cleave::store
