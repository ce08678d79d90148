#include "graph_store/import/split_columns.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "graph_store/array_writer.h"
#include "graph_store/names.h"

namespace cleave::store {

absl::Status SplitColumns::Load(const Snapshot& snapshot, int64_t object, int32_t type,
                                const v1::VertexType& description) {
  may_add_ = false;
  for (const v1::SplitColumn& column : description.split_columns()) {
    names_.push_back(column.name());
  }
  columns_.resize(std::max<size_t>(1, names_.size()));
  for (int column = 0; std::vector<uint8_t>& splits : columns_) {
    CLEAVE_ASSIGN_OR_RETURN(splits,
                            snapshot.Open(object, array_of_(type, column++)).ReadAll<uint8_t>());
  }
  return absl::OkStatus();
}

absl::StatusOr<size_t> SplitColumns::ColumnNamed(const std::string& name) {
  const size_t column = std::ranges::find(names_, name) - names_.begin();
  if (column < names_.size()) return column;
  if (!may_add_ && column > 0) {
    return BadCell(*origin_, 0, name,
                   absl::StrCat("an append adds no split column, and the dataset has only ",
                                columns_.size() == 1 ? "one" : ListQuoted(names_)));
  }
  CLEAVE_RETURN_IF_ERROR(Annotate(CheckName("split column's name", name), origin_->file()));
  names_.push_back(name);
  if (column > 0) columns_.emplace_back(columns_.front().size(), kNoSplit);
  return column;
}

absl::Status SplitColumns::Start(const v1::VertexChunk& chunk) {
  origin_ = &chunk.origin();
  chunk_.clear();
  if (chunk.more_splits_size() != std::max(0, chunk.split_names_size() - 1)) {
    return BadCell(*origin_, 0, "split",
                   absl::StrCat("malformed chunk: ", chunk.split_names_size(), " names for ",
                                chunk.more_splits_size() + 1, " split columns"));
  }
  const bool named = !chunk.split_names().empty();
  std::vector<size_t> columns;
  for (int i = 0; i <= chunk.more_splits_size(); ++i) {
    const std::string name = named ? chunk.split_names(i) : "split";
    const std::string& splits = i == 0 ? chunk.splits() : chunk.more_splits(i - 1);
    CLEAVE_RETURN_IF_ERROR(CheckOptionalArray(*origin_, name, splits, chunk.rows(), 1));
    CLEAVE_ASSIGN_OR_RETURN(const size_t column, named ? ColumnNamed(name) : size_t{0});
    if (std::ranges::count(columns, column) > 0) {
      return BadCell(*origin_, 0, name, "two split columns have this name");
    }
    columns.push_back(column);
    if (!splits.empty()) chunk_.push_back({column, splits});
  }
  given_ = given_ || !chunk_.empty();
  return absl::OkStatus();
}

void SplitColumns::Resize(int64_t vertices) {
  for (std::vector<uint8_t>& splits : columns_) splits.resize(vertices, kNoSplit);
}

absl::Status SplitColumns::Set(int64_t row, int64_t vertex) {
  for (const auto& [column, splits] : chunk_) {
    CLEAVE_ASSIGN_OR_RETURN(columns_[column][vertex], SplitAt(*origin_, splits, row));
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> SplitColumns::Merge(int64_t row, int64_t vertex) {
  for (const auto& [column, splits] : chunk_) {
    CLEAVE_ASSIGN_OR_RETURN(const uint8_t split, SplitAt(*origin_, splits, row));
    if (split == kNoSplit) continue;
    const uint8_t earlier = std::exchange(columns_[column][vertex], split);
    if (earlier != kNoSplit && earlier != split) return false;
  }
  return true;
}

void SplitColumns::Clear(int64_t vertex) {
  for (std::vector<uint8_t>& splits : columns_) splits[vertex] = kNoSplit;
}

void SplitColumns::Copy(int64_t from, int64_t to) {
  for (std::vector<uint8_t>& splits : columns_) splits[to] = splits[from];
}

absl::Status SplitColumns::Write(std::span<const uint32_t> order, std::span<const int32_t> labels,
                                 int32_t type, v1::VertexType& description, Draft& draft) const {
  description.clear_split_columns();
  for (int column = 0; column < std::ssize(columns_); ++column) {
    const std::vector<uint8_t>& splits = columns_[column];
    ArrayWriter written(draft, array_of_(type, column));
    std::array<int64_t, v1::Split_ARRAYSIZE> by_split = {};
    for (const uint32_t vertex : order) {
      const uint8_t split = vertex < splits.size() ? splits[vertex] : kNoSplit;
      written.Add(split);
      if (vertex < labels.size() && labels[vertex] >= 0) ++by_split[split];
    }
    CLEAVE_RETURN_IF_ERROR(written.Finish());
    v1::SplitCounts counts;
    counts.set_train(by_split[kTrain]);
    counts.set_val(by_split[kVal]);
    counts.set_test(by_split[kTest]);
    description.set_labelled(std::reduce(by_split.begin(), by_split.end()));
    if (column == 0) *description.mutable_splits() = counts;
    if (columns_.size() == 1) break;
    v1::SplitColumn& described = *description.add_split_columns();
    described.set_name(names_[column]);
    *described.mutable_splits() = counts;
  }
  return absl::OkStatus();
}

int64_t CountLabelled(std::span<const int32_t> labels) {
  return std::ranges::count_if(labels, [](int32_t label) { return label >= 0; });
}

}  // namespace cleave::store
