#include "graph_store/import/column_tally.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "absl/strings/ascii.h"
#include "common/columns/words.h"
#include "common/graph/text_hash.h"

namespace cleave::store {
namespace {

constexpr size_t kHashesKept = 256;
// Fewer rows may well all differ by chance.
constexpr int64_t kLeastRows = 20;
// The share of distinct values that makes an identifier. Even e-mail addresses sometimes repeat.
constexpr double kNearlyAll = 0.95;
// Phrases such as "New York" are categories while there are no more than this.
constexpr size_t kMostPhraseCategories = 100;
// From here on, float32 cannot tell neighbouring integers apart.
constexpr float kLargestExact = 1 << 24;

// As "id", "user_id", "userId" and "Account No" are, and "paid" is not.
bool IsNamedLikeId(std::string_view name) {
  if (name.size() > 2 && (name.ends_with("Id") || name.ends_with("ID")) &&
      absl::ascii_islower(name[name.size() - 3])) {
    return true;
  }
  const std::string word = absl::AsciiStrToLower(name.substr(name.find_last_of("_ .-") + 1));
  return word == "id" || word == "uid" || word == "key" || word == "no";
}

uint64_t HashNumber(float number) {
  return KeyedRandom().With(std::bit_cast<int32_t>(number)).key();
}

}  // namespace

ColumnTally::ColumnTally(const v1::Column& column)
    : open_(!column.stated() && (column.kind() == v1::Column::KIND_NUMBER ||
                                 column.kind() == v1::Column::KIND_CATEGORY)),
      named_like_id_(IsNamedLikeId(column.name())) {}

void ColumnTally::Add(float number) {
  has_gaps_ = has_gaps_ || std::isnan(number);
  // Any value shows that the column is not empty, and a NaN or a fraction that it is no id.
  open_ = std::isnan(number) ? values_ == 0 : !has_gaps_ && number == std::trunc(number);
  if (std::isnan(number)) return;
  number += 0.0F;  // -0 becomes 0.
  ++values_;
  least_ = std::min(least_, number);
  greatest_ = std::max(greatest_, number);
  summed_hashes_ += HashNumber(number);
  if (named_like_id_) Count(HashNumber(number));
}

void ColumnTally::Add(std::string_view cell) {
  if (IsGap(cell)) return;
  ++values_;
  phrases_ += HasSeveralWords(cell) ? 1 : 0;
  Count(HashText(cell));
}

void ColumnTally::Count(uint64_t hash) {
  if (smallest_.size() == kHashesKept && hash > smallest_.rbegin()->first) return;
  ++smallest_[hash];
  if (smallest_.size() > kHashesKept) smallest_.erase(std::prev(smallest_.end()));
}

double ColumnTally::DistinctShare() const {
  int64_t rows = 0;
  for (const auto& [hash, count] : smallest_) rows += count;
  // The sample may miss a few very common values, so the share is also capped by an estimate of the
  // distinct values, from the k smallest hashes.
  const double distinct =
      smallest_.size() < kHashesKept
          ? static_cast<double>(smallest_.size())
          : kHashesKept * 0x1p64 / static_cast<double>(smallest_.rbegin()->first);
  constexpr double kEstimateMargin = 1.3;
  return std::min(static_cast<double>(smallest_.size()) / rows,
                  kEstimateMargin * distinct / values_);
}

// Consecutive integers identify rows under any name. Other distinct integers may be amounts or
// times, and count only if the column is named like an id.
bool ColumnTally::NumbersIdentifyRows() const {
  const bool exact = least_ > -kLargestExact && greatest_ < kLargestExact;
  if (named_like_id_ && DistinctShare() >= kNearlyAll) return true;
  if (!exact) return named_like_id_;
  if (static_cast<int64_t>(greatest_) - static_cast<int64_t>(least_) + 1 != values_) return false;
  uint64_t expected = 0;
  for (int64_t i = 0; i < values_; ++i) expected += HashNumber(least_ + static_cast<float>(i));
  return expected == summed_hashes_;
}

void ColumnTally::Settle(v1::Column& column) const {
  if (!open_) return;
  if (values_ == 0) {
    column.set_left_out(v1::Column::LEFT_OUT_EMPTY);
  } else if (column.kind() == v1::Column::KIND_NUMBER) {
    if (values_ >= kLeastRows && NumbersIdentifyRows()) {
      column.set_left_out(v1::Column::LEFT_OUT_IDENTIFIER);
    }
  } else if (phrases_ * 2 > values_) {
    if (smallest_.size() > kMostPhraseCategories || DistinctShare() > 0.5) {
      column.set_kind(v1::Column::KIND_TEXT);
    }
  } else if (values_ >= kLeastRows && DistinctShare() >= kNearlyAll) {
    column.set_left_out(v1::Column::LEFT_OUT_IDENTIFIER);
  }
}

}  // namespace cleave::store
