#include "graph_store/import/value_dictionary.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <numeric>

#include "absl/hash/hash.h"

namespace cleave::store {
namespace {

// Linear probing in a table whose size is a power of two.
template <typename Stops>
uint32_t& Probe(std::vector<uint32_t>& slots, size_t hash, Stops stops) {
  const size_t mask = slots.size() - 1;
  while (!stops(slots[hash & mask])) ++hash;
  return slots[hash & mask];
}

}  // namespace

Value Value::FromText(std::string_view text, bool typed) {
  int64_t integer = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), integer);
  const bool padded = (text.size() > 1 && text[0] == '0') || text.starts_with("-0");
  if (parsed.ec != std::errc() || parsed.ptr != text.data() + text.size() || padded) {
    return {.text = text, .makes_column_text = true};
  }
  return {.integer = integer, .text = text, .makes_column_text = typed};
}

std::string Value::ToString() const {
  return integer ? std::to_string(*integer) : std::string(text);
}

uint32_t ValueDictionary::AddByHash(const Value& value) {
  if (value.makes_column_text && !is_text_) BecomeText();
  if (!is_text_ && consecutive_ == size()) {
    // Ids that count up, as most do, need no index.
    if (entries_.empty()) least_ = *value.integer;
    if (static_cast<uint64_t>(*value.integer) - least_ == consecutive_) {
      entries_.push_back(*value.integer);
      return consecutive_++;
    }
  }
  if (4 * entries_.size() >= 3 * slots_.size()) Rehash();  // Three quarters full.
  if (!is_text_) {
    uint32_t& code = SlotOf(*value.integer);
    if (code != kNoCode) return code;
    code = size();
    entries_.push_back(*value.integer);
    return code;
  }
  const std::string digits = value.text.empty() ? value.ToString() : "";
  const std::string_view text = value.text.empty() ? digits : value.text;
  uint32_t& code = SlotOf(text);
  if (code != kNoCode) return code;
  code = size();
  entries_.push_back(std::ssize(text_.append(text)));
  return code;
}

uint32_t ValueDictionary::FindText(const Value& value) {
  if (!is_text_ || slots_.empty()) return kNoCode;
  return value.text.empty() ? SlotOf(value.ToString()) : SlotOf(value.text);
}

void ValueDictionary::IndexDensely() {
  if (is_text_ || consecutive_ == size()) return;
  const auto [least, greatest] = std::ranges::minmax(entries_);
  const uint64_t span = static_cast<uint64_t>(greatest) - static_cast<uint64_t>(least);
  if (span >= 2 * entries_.size()) return;
  FreeIndex();
  least_ = least;
  dense_.assign(span + 1, kNoCode);
  for (uint32_t code = 0; code < size(); ++code) dense_[entries_[code] - least] = code;
}

std::vector<uint32_t> ValueDictionary::Sort() {
  std::vector<uint32_t> order = std::move(dense_);
  FreeIndex();
  if (!order.empty()) {
    std::erase(order, kNoCode);
    return order;
  }
  order.resize(size());
  std::iota(order.begin(), order.end(), 0);
  if (is_text_) {
    std::ranges::sort(order, {}, [this](uint32_t code) { return Text(code); });
  } else if (!std::ranges::is_sorted(entries_)) {
    std::ranges::sort(order, {}, [this](uint32_t code) { return Integer(code); });
  }
  return order;
}

std::string ValueDictionary::ToString(uint32_t code) const {
  return is_text_ ? std::string(Text(code)) : std::to_string(Integer(code));
}

void ValueDictionary::BecomeText() {
  FreeIndex();
  for (int64_t& entry : entries_) entry = std::ssize(text_.append(std::to_string(entry)));
  is_text_ = true;
}

void ValueDictionary::FreeIndex() {
  slots_ = std::vector<uint32_t>();
  dense_ = std::vector<uint32_t>();
  consecutive_ = 0;
}

void ValueDictionary::Rehash() {
  FreeIndex();
  // With only two slots both could fill, and a search for an absent value would never end.
  slots_.assign(std::bit_ceil(entries_.size() * 3 / 2 + 4), kNoCode);
  for (uint32_t code = 0; code < size(); ++code) {
    (is_text_ ? SlotOf(Text(code)) : SlotOf(Integer(code))) = code;
  }
}

uint32_t& ValueDictionary::SlotOf(int64_t integer) {
  return Probe(slots_, absl::HashOf(integer),
               [&](uint32_t code) { return code == kNoCode || Integer(code) == integer; });
}

uint32_t& ValueDictionary::SlotOf(std::string_view text) {
  return Probe(slots_, absl::HashOf(text),
               [&](uint32_t code) { return code == kNoCode || Text(code) == text; });
}

std::vector<uint32_t> RanksOf(const std::vector<uint32_t>& order) {
  std::vector<uint32_t> ranks(order.size());
  for (uint32_t rank = 0; rank < order.size(); ++rank) ranks[order[rank]] = rank;
  return ranks;
}

}  // namespace cleave::store
