#pragma once

// Dictionary encoding of ids, labels and type names during an import or an append.

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cleave::store {

// An id, a label or a type name. The text "7" and the integer 7 are one value, so that CSV and
// Parquet files can be mixed. `text` is a view into the chunk.
struct Value {
  // `typed` says that the file declares the column as text, as Parquet can. Otherwise text that
  // plainly spells an integer counts as one.
  static Value FromText(std::string_view text, bool typed);
  std::string ToString() const;

  std::optional<int64_t> integer = {};
  std::string_view text = {};  // Empty if it came as an integer.
  // Whether this value shows that the whole column is text, and must be sorted as such.
  bool makes_column_text = false;
};

// Gives distinct values the codes 0, 1, 2... in the order of first appearance. It holds integers
// until a value makes the column text, and then converts them. An integer takes 8 bytes, text 8
// more than its length, and either about 8 more in the index. For one thread at a time.
class ValueDictionary {
 public:
  static constexpr uint32_t kMaxSize = std::numeric_limits<int32_t>::max();
  static constexpr uint32_t kNoCode = std::numeric_limits<uint32_t>::max();

  uint32_t size() const { return entries_.size(); }
  bool is_text() const { return is_text_; }
  int64_t text_bytes() const { return std::ssize(text_); }

  // The value's code, which is the old size() if the value is new.
  uint32_t Add(const Value& value) {
    return value.makes_column_text || is_text_ ? AddByHash(value) : Add(*value.integer);
  }
  uint32_t Add(int64_t integer) {
    const uint64_t place = static_cast<uint64_t>(integer) - least_;
    if (place < consecutive_) return place;
    if (place < dense_.size() && dense_[place] != kNoCode) return dense_[place];
    return AddByHash({.integer = integer});
  }

  // The value's code, or kNoCode. It adds nothing.
  uint32_t Find(const Value& value) {
    return is_text_ || !value.integer ? FindText(value) : Find(*value.integer);
  }
  uint32_t Find(int64_t integer) {
    const uint64_t place = static_cast<uint64_t>(integer) - least_;
    if (place < consecutive_) return place;
    if (place < dense_.size()) return dense_[place];
    if (is_text_) return FindText({.integer = integer});
    return slots_.empty() ? kNoCode : SlotOf(integer);
  }

  // If the values are integers that lie close together, finds them without hashing from now on.
  // Call it once no more are expected.
  void IndexDensely();

  // The codes in the order of their values: integers by value, and text by bytes. Frees the index,
  // so nothing may be added afterwards.
  std::vector<uint32_t> Sort();

  // A code's value. Use Text if is_text(), and otherwise Integer. ToString suits both.
  int64_t Integer(uint32_t code) const { return entries_[code]; }
  std::string_view Text(uint32_t code) const {
    const int64_t start = code == 0 ? 0 : entries_[code - 1];
    return {text_.data() + start, static_cast<size_t>(entries_[code] - start)};
  }
  std::string ToString(uint32_t code) const;

 private:
  uint32_t AddByHash(const Value& value);
  uint32_t FindText(const Value& value);
  void BecomeText();
  void FreeIndex();
  void Rehash();
  // The slot that holds the value's code, or the empty one that would.
  uint32_t& SlotOf(int64_t integer);
  uint32_t& SlotOf(std::string_view text);

  bool is_text_ = false;
  std::vector<int64_t> entries_;  // By code: the integer, or where the text ends.
  std::string text_;

  // At most one of these three indexes is in use.
  std::vector<uint32_t> slots_;  // A hash table of codes alone, a third the size of a map.
  std::vector<uint32_t> dense_;  // The code of `least_` + i.
  uint64_t consecutive_ = 0;     // How many values there are, if code i is `least_` + i.
  uint64_t least_ = 0;
};

// The inverse permutation: the position of each code in `order`.
std::vector<uint32_t> RanksOf(const std::vector<uint32_t>& order);

}  // namespace cleave::store
