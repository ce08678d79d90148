#include "graph_store/import/value_dictionary.h"

#include <algorithm>
#include <charconv>
#include <utility>

namespace cleave::store {
namespace {

template <typename T>
void Rank(std::vector<std::pair<T, uint32_t>> coded, std::vector<T>& values,
          std::vector<uint32_t>& ranks) {
  std::sort(coded.begin(), coded.end());
  ranks.resize(coded.size());
  values.reserve(coded.size());
  for (auto& [value, code] : coded) {
    ranks[code] = values.size();
    values.push_back(std::move(value));
  }
}

}  // namespace

Value Value::FromText(std::string_view text, bool typed) {
  int64_t integer = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), integer);
  const bool padded = (text.size() > 1 && text[0] == '0') || text.starts_with("-0");
  if (parsed.ec != std::errc() || parsed.ptr != text.data() + text.size() || padded) {
    return {.text = text, .makes_column_text = true};
  }
  return {.integer = integer, .makes_column_text = typed};
}

std::string Value::ToString() const {
  return integer ? std::to_string(*integer) : std::string(text);
}

std::string SortedValues::ToString(size_t rank) const {
  return text ? texts[rank] : std::to_string(integers[rank]);
}

SortedValues ValueDictionary::Sort() const {
  SortedValues sorted;
  sorted.text = text_;
  if (text_) {
    std::vector<std::pair<std::string, uint32_t>> coded(texts_.begin(), texts_.end());
    for (const auto& [integer, code] : integers_) coded.emplace_back(std::to_string(integer), code);
    Rank(std::move(coded), sorted.texts, sorted.ranks);
  } else {
    Rank<int64_t>({integers_.begin(), integers_.end()}, sorted.integers, sorted.ranks);
  }
  return sorted;
}

}  // namespace cleave::store
