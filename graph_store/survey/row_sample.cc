#include "graph_store/survey/row_sample.h"

#include <algorithm>

#include "common/columns/encoders.h"
#include "common/columns/row_encoder.h"
#include "graph_store/raw_row_reader.h"

namespace cleave::store {
namespace {

constexpr int64_t kMostRows = 1 << 16;
constexpr int64_t kMostFeatures = 1 << 21;
constexpr int64_t kMostCellBytes = 4 << 20;
// Longer texts are cut, since their start is enough to find the common words.
constexpr size_t kLongestCell = 4 << 10;
// A cell counts as at least this long, so that the sample does not depend on whether a format
// writes "1" or "1.0", or "" or "NA".
constexpr std::ptrdiff_t kLeastCellBytes = 16;

// How many runs of consecutive rows to sample. Each costs a block from the disk, and a few suffice
// for features that are all small numbers without gaps.
int64_t RunsFor(const v1::VertexType& type, int64_t cell_count) {
  const bool prepared =
      cell_count == 0 && !type.has_gaps() && type.largest_feature() <= kLargestUnscaled;
  constexpr int64_t kPreparedRuns = 16;
  constexpr int64_t kRawRuns = 512;
  return prepared ? kPreparedRuns : kRawRuns;
}

}  // namespace

RowSample::RowSample(const v1::VertexType& type, int64_t usable, Spacing spacing)
    : width_(type.feature_width()),
      usable_(usable),
      most_rows_(std::clamp<int64_t>(kMostFeatures / (width_ + 1), 1, kMostRows)),
      runs_(most_rows_),
      cells_(ColumnIndex(type.columns()).cell_count()) {
  if (spacing == Spacing::kRuns) runs_ = std::min(runs_, RunsFor(type, std::ssize(cells_)));
  features_.reserve(std::min(most_rows_, usable) * width_);
}

bool RowSample::WantsNext() {
  // By the end of each run, the sample may have that share of its limits.
  const int64_t run = passed_++ * runs_ / usable_ + 1;
  const bool full = usable_ > most_rows_ && size_ >= most_rows_ * run / runs_;
  return !full && cell_bytes_ < kMostCellBytes * run / runs_;
}

void RowSample::Add(std::span<const float> features, std::span<const std::string_view> cells) {
  ++size_;
  std::ranges::copy(features, std::back_inserter(features_));
  for (auto texts = cells_.begin(); const std::string_view cell : cells) {
    const std::string_view kept = cell.substr(0, kLongestCell);
    texts->ends.push_back(texts->bytes.append(kept).size());
    cell_bytes_ += std::max(std::ssize(kept), kLeastCellBytes);
    ++texts;
  }
}

absl::StatusOr<RowSample> RowSample::Read(const Snapshot& snapshot, const StoredDataset& dataset,
                                          int32_t type,
                                          const std::function<bool(int64_t)>& is_usable) {
  const v1::VertexType& stored = dataset.description.vertex_types(type);
  if (ColumnsOf(stored).empty()) return RowSample(stored, 0, Spacing::kRuns);
  CLEAVE_ASSIGN_OR_RETURN(RawRowReader reader, RawRowReader::Open(snapshot, dataset, type));
  int64_t usable = 0;
  for (int64_t vertex = 0; vertex < stored.count(); ++vertex) usable += is_usable(vertex) ? 1 : 0;
  RowSample sample(stored, usable, Spacing::kRuns);
  for (int64_t vertex = 0; vertex < stored.count(); ++vertex) {
    if (!is_usable(vertex) || !sample.WantsNext()) continue;
    CLEAVE_RETURN_IF_ERROR(reader.Read(vertex));
    sample.vertices_.push_back(vertex);
    sample.Add(reader.features(), reader.cells());
  }
  return sample;
}

std::vector<double> RowSample::Numbers(int64_t offset) const {
  std::vector<double> numbers(size_);
  for (size_t row = 0; row < numbers.size(); ++row) numbers[row] = features_[row * width_ + offset];
  return numbers;
}

std::vector<double> RowSample::Timestamps(int64_t offset) const {
  std::vector<double> seconds(size_);
  std::ranges::transform(Cells(offset), seconds.begin(), SecondsIn);
  return seconds;
}

std::vector<std::string_view> RowSample::Cells(int64_t offset) const {
  const Texts& texts = cells_[offset];
  std::vector<std::string_view> cells;
  for (uint32_t start = 0; const uint32_t end : texts.ends) {
    cells.push_back(std::string_view(texts.bytes).substr(start, end - start));
    start = end;
  }
  return cells;
}

}  // namespace cleave::store
