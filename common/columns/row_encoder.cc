#include "common/columns/row_encoder.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "absl/strings/numbers.h"
#include "common/columns/columns.h"
#include "common/columns/encoders.h"
#include "common/columns/times.h"
#include "common/columns/words.h"
#include "common/graph/keyed_random.h"
#include "common/status.h"

namespace cleave {
namespace {

// In standard deviations. One wild value in next week's rows must not swamp its neighbours.
constexpr double kLargestScaled = 8;
// With several signed buckets each, two categories almost never get the same inputs.
constexpr int kBucketsPerCategory = 4;

// Leaves an unscaled number alone, and returns where the next gap's flag goes.
float* EncodeNumber(const v1::NumberScale& scale, double number, float& input, float* flag) {
  const bool gap = std::isnan(number);
  if (scale.deviation() != 0) {
    input = gap ? 0 : std::clamp(Scale(scale, number), -kLargestScaled, kLargestScaled);
  } else if (gap) {
    input = static_cast<float>(scale.mean());
  }
  if (scale.has_limit()) {
    const double usual = Scale(scale, scale.mean());
    input =
        static_cast<float>(std::clamp<double>(input, usual - scale.limit(), usual + scale.limit()));
  }
  if (scale.flags_gaps()) *flag++ = gap ? 1 : 0;
  return flag;
}

void EncodeTimestamp(const v1::NumberScale& scale, double seconds, std::span<float> inputs) {
  constexpr double kDay = 24 * 60 * 60;
  EncodeNumber(scale, seconds, inputs[0], inputs.data() + 1 + kCalendarInputs);
  if (std::isnan(seconds) || (scale.has_limit() && scale.limit() == 0)) return;
  constexpr double kWeek = 7 * kDay;
  constexpr double kYear = 365.2425 * kDay;  // The Gregorian mean.
  for (size_t next = 1; const double period : {kYear, kWeek, kDay}) {
    const double angle = 2 * std::numbers::pi * std::fmod(seconds, period) / period;
    inputs[next++] = static_cast<float>(std::sin(angle));
    inputs[next++] = static_cast<float>(std::cos(angle));
  }
}

}  // namespace

double Scale(const v1::NumberScale& scale, double number) {
  if (scale.spread() != 0) number = std::asinh((number - scale.center()) / scale.spread());
  return scale.deviation() == 0 ? number : (number - scale.mean()) / scale.deviation();
}

double SecondsIn(std::string_view cell) {
  int64_t seconds = 0;
  return absl::SimpleAtoi(cell, &seconds) ? static_cast<double>(seconds) : NAN;
}

absl::StatusOr<RowEncoder> RowEncoder::For(const v1::VertexEncoders& encoders,
                                           const v1::VertexType& type, bool clips) {
  CLEAVE_ASSIGN_OR_RETURN(const std::vector<int64_t> offsets, LocateColumns(encoders, type));
  RowEncoder row;
  row.time_cell_ = TimeCell(type.columns());
  row.largest_ = clips ? kLargestUnscaled : INFINITY;
  for (const v1::ColumnEncoder& encoder : encoders.columns()) {
    Column column{&encoder, offsets[row.columns_.size()], EncodedWidth(encoder), {}};
    for (int32_t input = 0; const uint64_t hash : encoder.vocabulary()) {
      column.vocabulary.emplace(hash, input++);
    }
    row.columns_.push_back(std::move(column));
  }
  return row;
}

void RowEncoder::Encode(std::span<const float> features, std::span<const std::string_view> cells,
                        std::span<float> inputs) {
  std::ranges::fill(inputs, 0);
  for (const Column& column : columns_) {
    const std::span own = inputs.first(column.width);
    inputs = inputs.subspan(column.width);
    const v1::Column& trained = column.encoder->column();
    if (column.offset == kTimeAsNumber) {
      EncodeNumbers(column, std::array{static_cast<float>(SecondsIn(cells[time_cell_]))}, own);
      continue;
    }
    if (IsNumeric(trained)) {
      const bool empty = column.offset == kEmptyColumn;
      EncodeNumbers(column, empty ? features.first(0) : features.subspan(column.offset), own);
      continue;
    }
    const std::string_view cell = column.offset == kEmptyColumn ? "" : cells[column.offset];
    if (trained.kind() == v1::Column::KIND_TIMESTAMP) {
      EncodeTimestamp(column.encoder->numbers(0), SecondsIn(cell), own);
    } else if (trained.kind() == v1::Column::KIND_CATEGORY) {
      EncodeCategory(column, cell, own);
    } else {
      EncodeText(column, cell, own);
    }
  }
}

void RowEncoder::EncodeNumbers(const Column& column, std::span<const float> numbers,
                               std::span<float> inputs) const {
  const int64_t width = column.encoder->column().width();
  const auto number_at = [&](int64_t index) { return numbers.empty() ? NAN : numbers[index]; };
  for (int64_t i = 0; i < width; ++i) {
    if (!std::isnan(number_at(i))) inputs[i] = std::clamp(number_at(i), -largest_, largest_);
  }
  float* flag = inputs.data() + width;
  for (const v1::NumberScale& scale : column.encoder->numbers()) {
    flag = EncodeNumber(scale, number_at(scale.index()), inputs[scale.index()], flag);
  }
}

void RowEncoder::EncodeCategory(const Column& column, std::string_view cell,
                                std::span<float> inputs) {
  const uint64_t hash = HashCategory(cell);
  if (const auto known = column.vocabulary.find(hash); known != column.vocabulary.end()) {
    inputs[known->second] = 1;
    return;
  }
  const std::span buckets = inputs.last(column.encoder->buckets());
  const KeyedRandom random = KeyedRandom().With(static_cast<int64_t>(hash));
  for (int i = 0; i < kBucketsPerCategory && !buckets.empty(); ++i) {
    const int64_t sample = random.Below(2 * std::ssize(buckets), i);
    // Four values of 0.5 or -0.5 have a norm of 1, like a one-hot row.
    buckets[sample / 2] += sample % 2 == 0 ? 0.5F : -0.5F;
  }
}

// TF-IDF with logarithmic term frequencies, scaled to unit length.
void RowEncoder::EncodeText(const Column& column, std::string_view cell, std::span<float> inputs) {
  HashWords(cell, words_);
  for (const uint64_t word : words_) {
    const auto known = column.vocabulary.find(word);
    if (known != column.vocabulary.end()) ++inputs[known->second];
  }
  double squares = 0;
  for (int i = 0; i < column.encoder->vocabulary_size(); ++i) {
    if (inputs[i] == 0) continue;
    inputs[i] = (1 + std::log(inputs[i])) * column.encoder->word_weights(i);
    squares += inputs[i] * inputs[i];
  }
  if (squares == 0) return;
  const auto factor = static_cast<float>(1 / std::sqrt(squares));
  for (float& input : inputs) input *= factor;
}

}  // namespace cleave
