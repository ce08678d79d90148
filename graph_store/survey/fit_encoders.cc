#include "graph_store/survey/fit_encoders.h"

#include <algorithm>
#include <numeric>

#include "common/columns/encoders.h"
#include "common/columns/row_encoder.h"
#include "common/columns/times.h"
#include "common/columns/words.h"

namespace cleave::store {
namespace {

// Encoded features are dense, so vocabularies are sized to give about this many floats over all
// vertices and all category and text columns, within the limits below.
constexpr int64_t kInputBudget = int64_t{1} << 27;
constexpr int64_t kFewestCategories = 64;
constexpr int64_t kMostCategories = 512;
constexpr int64_t kFewestWords = 256;
constexpr int64_t kMostWords = 4096;

Moments MomentsOf(const std::vector<double>& numbers) {
  Moments moments;
  for (const double number : numbers) moments.Add(number);
  return moments;
}

// Whether a network trains well on the numbers as they are.
bool IsOnSaneScale(const std::vector<double>& numbers, const Moments& moments) {
  constexpr double kLargestRootMeanSquare = 8;
  constexpr double kTiny = 0.01;
  // Beyond this, as with one city's latitudes, the variation is lost beside the mean.
  constexpr double kLargestMeanInDeviations = 50;
  double largest = 0;
  for (const double number : numbers) largest = std::max(largest, std::abs(number));
  const double deviation = moments.deviation();
  if (largest > kLargestUnscaled) return false;
  if (std::hypot(moments.mean, deviation) > kLargestRootMeanSquare) return false;
  if (deviation == 0) return true;
  // Normalised bags of words are small too, but mostly zero.
  const bool dense = std::ranges::count(numbers, 0.0) * 2 < std::ssize(numbers);
  return (!dense || largest >= kTiny) &&
         std::abs(moments.mean) <= kLargestMeanInDeviations * deviation;
}

// A normal distribution has a kurtosis of 3, and an exponential one of 9.
bool HasHeavyTails(const std::vector<double>& numbers, const Moments& moments) {
  constexpr double kLargestKurtosis = 6;
  double fourth_powers = 0;
  for (const double number : numbers) {
    fourth_powers += std::pow((number - moments.mean) / moments.deviation(), 4);
  }
  return fourth_powers > kLargestKurtosis * moments.count;
}

double Quantile(std::vector<double> numbers, double share) {
  const auto place = numbers.begin() + static_cast<int64_t>(share * numbers.size());
  std::ranges::nth_element(numbers, place);
  return *place;
}

// Fits the asinh that compresses heavy tails. Counts and amounts start near zero, so it is centred
// there and acts like a logarithm. For others it is centred on the median.
void FitTails(const std::vector<double>& numbers, v1::NumberScale& scale) {
  const double least = std::ranges::min(numbers);
  const double median = Quantile(numbers, 0.5);
  scale.set_center(least >= 0 && least <= median / 2 ? 0 : median);
  std::vector<double> distances;
  for (const double number : numbers) {
    if (number != scale.center()) distances.push_back(std::abs(number - scale.center()));
  }
  constexpr double kLowerQuartile = 0.25;
  scale.set_spread(Quantile(std::move(distances), kLowerQuartile));
}

v1::NumberScale FitNumbers(std::vector<double> numbers, bool may_pass_unchanged) {
  v1::NumberScale scale;
  scale.set_flags_gaps(std::erase_if(numbers, [](double number) { return std::isnan(number); }) >
                       0);
  Moments moments = MomentsOf(numbers);
  scale.set_mean(moments.mean);
  if (may_pass_unchanged && IsOnSaneScale(numbers, moments)) return scale;
  if (moments.deviation() > 0 && HasHeavyTails(numbers, moments)) {
    FitTails(numbers, scale);
    for (double& number : numbers) number = Scale(scale, number);
    moments = MomentsOf(numbers);
    scale.set_mean(moments.mean);
  }
  scale.set_deviation(moments.deviation() > 0 ? moments.deviation()
                                              : std::max(std::abs(moments.mean), 1.0));
  return scale;
}

// For a column of its own. If it does not vary in training, its weights stay random, and must not
// swamp the model when it does vary, as when it was first recorded later. A change of 1 is let
// through, since a sample may have missed a rare flag.
v1::NumberScale FitColumn(std::vector<double> numbers, bool may_pass_unchanged) {
  Moments known;
  for (const double number : numbers) {
    if (!std::isnan(number)) known.Add(number);
  }
  v1::NumberScale scale = FitNumbers(std::move(numbers), may_pass_unchanged);
  if (known.count == 0) {
    scale.set_limit(0);
    scale.set_flags_gaps(false);
  } else if (known.deviation() == 0) {
    scale.set_limit(1);
  }
  return scale;
}

void FitNumeric(const RowSample& sample, int64_t offset, v1::ColumnEncoder& encoder) {
  const v1::Column& column = encoder.column();
  if (column.width() == 1) {
    *encoder.add_numbers() = FitColumn(sample.Numbers(offset), /*may_pass_unchanged=*/true);
    return;
  }
  std::vector<bool> earlier_gaps;
  for (int64_t index = 0; index < column.width(); ++index) {
    std::vector<double> numbers = sample.Numbers(offset + index);
    std::vector<bool> gaps(numbers.size());
    for (size_t row = 0; row < gaps.size(); ++row) gaps[row] = std::isnan(numbers[row]);
    v1::NumberScale scale = FitNumbers(std::move(numbers), /*may_pass_unchanged=*/true);
    if (scale.deviation() == 0 && !scale.flags_gaps()) continue;
    // A vector that is missing as a whole needs one flag.
    if (gaps == earlier_gaps) scale.set_flags_gaps(false);
    earlier_gaps = std::move(gaps);
    scale.set_index(index);
    *encoder.add_numbers() = scale;
  }
}

struct Frequency {
  uint64_t hash;
  int64_t count;
};

// The hashes that occur at least twice, the commonest first. A model can learn nothing of the rest.
std::vector<Frequency> Repeated(std::vector<uint64_t> hashes) {
  std::ranges::sort(hashes);
  std::vector<Frequency> repeated;
  for (auto first = hashes.begin(); first != hashes.end();) {
    const auto end = std::upper_bound(first, hashes.end(), *first);
    if (end - first > 1) repeated.push_back({*first, end - first});
    first = end;
  }
  std::ranges::stable_sort(repeated, std::greater(), &Frequency::count);
  return repeated;
}

void FitCategories(const RowSample& sample, int64_t offset, int64_t most,
                   v1::ColumnEncoder& encoder) {
  const std::vector<std::string_view> cells = sample.Cells(offset);
  std::vector<uint64_t> hashes(cells.size());
  std::ranges::transform(cells, hashes.begin(), HashCategory);
  std::vector<Frequency> repeated = Repeated(std::move(hashes));
  int64_t single = std::ssize(cells);
  for (const Frequency& category : repeated) single -= category.count;
  // What comes once in a sample may be common enough in the whole table.
  if (std::ssize(repeated) > most || (!sample.is_whole() && single > most)) {
    repeated.resize(std::min(std::ssize(repeated), most / 2));
    encoder.set_buckets(static_cast<int32_t>(most / 2));
  }
  for (const Frequency& category : repeated) encoder.add_vocabulary(category.hash);
}

void FitText(const std::vector<std::string_view>& cells, int64_t most, v1::ColumnEncoder& encoder) {
  std::vector<uint64_t> hashes;
  std::vector<uint64_t> words;
  for (const std::string_view cell : cells) {
    HashWords(cell, words);
    std::ranges::sort(words);
    std::ranges::unique_copy(words, std::back_inserter(hashes));
  }
  std::vector<Frequency> repeated = Repeated(std::move(hashes));
  repeated.resize(std::min(most, std::ssize(repeated)));
  for (const auto& [hash, documents] : repeated) {
    encoder.add_vocabulary(hash);
    // Smoothed as in scikit-learn.
    encoder.add_word_weights(
        static_cast<float>(1 + std::log((1.0 + cells.size()) / (1 + documents))));
  }
}

}  // namespace

v1::VertexEncoders FitEncoders(const v1::VertexType& type, const RowSample& sample) {
  v1::VertexEncoders encoders;
  encoders.set_vertex_type(type.name());
  const Columns columns = ColumnsOf(type);
  const ColumnIndex index(columns);
  const int64_t share = kInputBudget / (type.count() * index.cell_count() + 1);
  for (const auto& [column, offset] : index.places()) {
    if (column->left_out() != v1::Column::LEFT_OUT_UNSPECIFIED) continue;
    v1::ColumnEncoder encoder;
    *encoder.mutable_column() = *column;
    encoder.mutable_column()->clear_stated();
    if (IsNumeric(*column)) {
      FitNumeric(sample, offset, encoder);
    } else if (column->kind() == v1::Column::KIND_TIMESTAMP) {
      *encoder.add_numbers() = FitColumn(sample.Timestamps(offset), /*may_pass_unchanged=*/false);
    } else if (column->kind() == v1::Column::KIND_CATEGORY) {
      FitCategories(sample, offset, std::clamp(share, kFewestCategories, kMostCategories), encoder);
    } else {
      FitText(sample.Cells(offset), std::clamp(share, kFewestWords, kMostWords), encoder);
    }
    if (EncodedWidth(encoder) > 0) *encoders.add_columns() = std::move(encoder);
  }
  // The other columns may all have turned out to be of no use.
  if (const v1::Column* time = TimeColumn(columns); time != nullptr && encoders.columns().empty()) {
    v1::ColumnEncoder& encoder = *encoders.add_columns();
    *encoder.mutable_column() = *time;
    encoder.mutable_column()->clear_left_out();
    *encoder.add_numbers() =
        FitColumn(sample.Timestamps(TimeCell(columns)), /*may_pass_unchanged=*/false);
  }
  return encoders;
}

v1::NumberScale Standardizing(const Moments& moments) {
  v1::NumberScale scale;
  scale.set_mean(moments.mean);
  scale.set_deviation(moments.deviation() > 0 ? moments.deviation() : 1);
  return scale;
}

v1::NumberScale FitTarget(const Moments& moments) {
  // A new network's outputs are about 0 ± 1, and it soon reaches targets within this factor.
  constexpr double kReach = 4;
  const double deviation = moments.deviation();
  const bool reached =
      deviation >= 1 / kReach && deviation <= kReach && std::abs(moments.mean) <= kReach;
  return reached ? v1::NumberScale() : Standardizing(moments);
}

}  // namespace cleave::store
