#include "graph_store/append/changed_vertices.h"

#include <cmath>
#include <map>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "common/job/outputs.h"
#include "graph_store/append/changed_features.h"
#include "graph_store/array_writer.h"
#include "graph_store/import/edge_batch.h"
#include "graph_store/import/feature_rounding.h"
#include "graph_store/import/label_values.h"
#include "graph_store/import/vertex_writer.h"
#include "graph_store/names.h"
#include "graph_store/scratch/row_order.h"
#include "graph_store/tables/target_table.h"

namespace cleave::store {
namespace {

std::vector<uint32_t> StableIds(std::vector<uint32_t> places, const ChangedIds& ids) {
  for (uint32_t& place : places) place = ids.StableId(place);
  return places;
}

// Writes the list of `vertices`, ascending, and returns their indexes in that order. Of two rows
// for one vertex, the later stays later.
absl::StatusOr<std::vector<uint32_t>> WriteSorted(std::span<const uint32_t> vertices, ArrayId list,
                                                  Draft& draft) {
  std::vector<uint32_t> order(vertices.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](uint32_t row) { return vertices[row]; });
  ArrayWriter written(draft, list);
  for (const uint32_t row : order) written.Add<int64_t>(vertices[row]);
  CLEAVE_RETURN_IF_ERROR(written.Finish());
  return order;
}

}  // namespace

absl::Status ChangedVertices::Load(const Snapshot& snapshot, const StoredDataset& dataset,
                                   int32_t type) {
  type_ = type;
  before_ = dataset.description.vertex_types(type);
  if (before_.targets() > 0) ClearLabels(before_);
  binary_values_ = before_.binary_values();
  classes_ = ClassesOf(before_);
  CLEAVE_ASSIGN_OR_RETURN(labels_,
                          snapshot.Open(dataset.object, {Array::kLabels, type}).ReadAll<int32_t>());
  CLEAVE_RETURN_IF_ERROR(splits_.Load(snapshot, dataset.object, type, before_));
  CLEAVE_ASSIGN_OR_RETURN(
      stored_times_, snapshot.Open(dataset.object, {Array::kVertexTimes, type}).ReadAll<int64_t>());
  times_ = stored_times_;
  takes_times_ = TimeGiver(dataset.description, type) >= 0;
  if (before_.split_by_time()) by_time_ = SplitByTime::Recover(times_, splits_.first());
  claimed_.resize(labels_.size());
  return ids_.Load(snapshot, dataset, type);
}

absl::Status ChangedVertices::CheckColumns(const v1::VertexChunk& chunk) const {
  const v1::RowOrigin& origin = chunk.origin();
  if (chunk.value_names().empty()) return absl::OkStatus();
  if (std::ranges::equal(chunk.value_names(), before_.value_names())) return CheckValueShape(chunk);
  return BadCell(
      origin, 0, "label",
      absl::StrCat("the labels are the values ", Quoted(absl::StrJoin(chunk.value_names(), ", ")),
                   ", but the dataset has ",
                   before_.value_names().empty()
                       ? "none"
                       : Quoted(absl::StrJoin(before_.value_names(), ", "))));
}

absl::Status ChangedVertices::Claim(const v1::RowOrigin& origin, const ColumnView& ids, int64_t row,
                                    int64_t place) {
  claimed_.resize(ids_.count());
  labels_.resize(ids_.count(), -1);
  splits_.Resize(ids_.count());
  if (claimed_[place]) {
    return BadCell(origin, row, "id", "repeated id " + Quoted(ids.At(row).ToString()));
  }
  claimed_[place] = true;
  return absl::OkStatus();
}

absl::Status ChangedVertices::Remove(const v1::VertexChunk& chunk, const ColumnView& ids) {
  const v1::RowOrigin& origin = chunk.origin();
  for (int64_t row = 0; row < chunk.rows(); ++row) {
    CLEAVE_ASSIGN_OR_RETURN(const int64_t place, ids_.Find(origin, "id", ids, row, /*adds=*/false));
    if (place == ChangedIds::kAbsent) {
      return BadCell(origin, row, "id",
                     "there is no vertex " + Quoted(ids.At(row).ToString()) + " to remove");
    }
    CLEAVE_RETURN_IF_ERROR(Claim(origin, ids, row, place));
    ids_.Remove(place);
    labels_[place] = -1;
    splits_.Clear(place);
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> ChangedVertices::PlaceOf(const v1::VertexChunk& chunk,
                                                 const ColumnView& ids, int64_t row) {
  const v1::RowOrigin& origin = chunk.origin();
  CLEAVE_ASSIGN_OR_RETURN(const int64_t place,
                          ids_.Find(origin, "id", ids, row, /*adds=*/!chunk.only_labels()));
  if (place == ChangedIds::kAbsent || (chunk.only_labels() && ids_.IsRemoved(place))) {
    return BadCell(origin, row, "id",
                   "there is no vertex " + Quoted(ids.At(row).ToString()) + " to label");
  }
  if (!chunk.only_labels()) CLEAVE_RETURN_IF_ERROR(Claim(origin, ids, row, place));
  replaces_ = replaces_ || place < ids_.old_count();
  if (place >= ids_.old_count() && !chunk.only_labels()) ids_.NoteType(chunk.ids());
  return place;
}

void ChangedVertices::AddFeatures(int64_t place, std::string_view features,
                                  std::string_view cells) {
  feature_places_.push_back(place);
  features_.Append(features);
  if (cells.empty()) return;
  cells_.Append(cells);
  cell_offsets_.push_back(cells_.size());
}

void ChangedVertices::AddUnlisted(int64_t place) {
  ++unlisted_;
  // All ones is NaN in every precision.
  if (!before_.value_names().empty()) {
    value_places_.push_back(place);
    values_.append(before_.value_names_size() * sizeof(float), '\xff');
  }
  if (!has_features()) return;
  const auto precision = static_cast<Precision>(before_.feature_precision());
  std::string cells;
  for (const v1::Column& column : before_.columns()) {
    if (!IsNumeric(column)) AppendCell("", cells);
  }
  AddFeatures(place, std::string(before_.feature_width() * BytesOf(precision), '\xff'), cells);
  if (before_.feature_width() > 0) before_.set_has_gaps(true);
}

void ChangedVertices::SetTime(int64_t place, std::string_view cells) {
  if (!before_.timed() || takes_times_) return;
  std::vector<std::string_view> split;
  SplitCells(cells, split);
  times_.resize(ids_.count(), kTimeless);
  times_[place] = TimeIn(split[TimeCell(before_.columns())]);
}

KnownVertices ChangedVertices::Known() {
  if (before_.timed()) times_.resize(ids_.count(), kTimeless);
  const auto find = [this](const v1::RowOrigin& origin, std::string_view column,
                           const ColumnView& ids, int64_t row) -> absl::StatusOr<int64_t> {
    CLEAVE_ASSIGN_OR_RETURN(const int64_t place,
                            ids_.Find(origin, column, ids, row, /*adds=*/false));
    return place == ChangedIds::kAbsent || ids_.IsRemoved(place) ? KnownVertices::kAbsent : place;
  };
  return {before_.name(), find, times_};
}

absl::Status ChangedVertices::Add(const v1::VertexChunk& chunk) {
  CLEAVE_RETURN_IF_ERROR(CheckRows(chunk.origin(), chunk.rows()));
  if (chunk.remove()) return AddRows(chunk);
  if (takes_times_ && !chunk.only_labels() &&
      (before_.columns_size() == 1 || !ColumnsOf(chunk).empty())) {
    if (const v1::Column* own = TimeColumn(chunk.columns())) {
      return BadCell(chunk.origin(), 0, own->name(),
                     "the dataset's rows take their times from a key, and have none of their own");
    }
    return AddRows(WithTimeColumn(chunk, TimeColumn(before_.columns())->name()));
  }
  // A dataset from before vertices had times has such a column of integers as a plain feature.
  const v1::Column* time = TimeColumn(chunk.columns());
  if (time == nullptr || before_.timed()) return AddRows(chunk);
  const Columns stored = ColumnsOf(before_);
  const ColumnIndex index(stored);
  const ColumnIndex::Place* place = index.Find(time->name());
  if (place == nullptr || place->column->kind() != v1::Column::KIND_NUMBER) return AddRows(chunk);
  CLEAVE_RETURN_IF_ERROR(ChunkFeatures::Check(chunk).status());
  return AddRows(WithTimeAsNumber(chunk));
}

absl::Status ChangedVertices::AddRows(const v1::VertexChunk& chunk) {
  const v1::RowOrigin& origin = chunk.origin();
  CLEAVE_ASSIGN_OR_RETURN(const auto ids,
                          ColumnView::Check(origin, "id", chunk.ids(), chunk.rows()));
  if (chunk.remove()) return Remove(chunk, ids);
  CLEAVE_ASSIGN_OR_RETURN(const auto labels,
                          ColumnView::Check(origin, "label", chunk.labels(), chunk.rows()));
  CLEAVE_RETURN_IF_ERROR(splits_.Start(chunk));
  CLEAVE_RETURN_IF_ERROR(CheckColumns(chunk));
  CLEAVE_ASSIGN_OR_RETURN(const ChunkFeatures given, ChunkFeatures::Check(chunk));
  std::optional<ColumnMatch> match;
  if (!given.columns().empty()) {
    CLEAVE_ASSIGN_OR_RETURN(match, ColumnMatch::Of(chunk, given, before_));
    NoteRange(chunk.features(), before_);
    if (match->lacks_numbers()) before_.set_has_gaps(true);
  }
  const auto precision = static_cast<Precision>(before_.feature_precision());
  std::string rounded;
  const int64_t finite_rows = RoundFeatures(chunk, precision, rounded);
  std::string features;
  for (int64_t row = 0; row < chunk.rows(); ++row) {
    CLEAVE_ASSIGN_OR_RETURN(const int64_t place, PlaceOf(chunk, ids, row));
    if (row == finite_rows) return RefuseFeatures(chunk, row, precision);
    if (match) {
      features.clear();
      match->AppendFeatures(rounded, row, features);
      const std::string cells = match->Cells(given, row);
      AddFeatures(place, features, cells);
      SetTime(place, cells);
      match->NoteValues(chunk, given, row, before_);
    } else if (place >= ids_.old_count() && has_features() && !chunk.only_labels()) {
      return BadCell(
          origin, row, "id",
          "vertex " + Quoted(ids.At(row).ToString()) + " is new, and the file has no features");
    }
    CLEAVE_RETURN_IF_ERROR(before_.value_names().empty() ? SetLabel(chunk, labels, row, place)
                                                         : SetValues(chunk, labels, row, place));
    generated_splits_.emplace_back(place, SplitsForId(ids.At(row).ToString()));
    CLEAVE_RETURN_IF_ERROR(splits_.Set(row, place));
  }
  return absl::OkStatus();
}

absl::Status ChangedVertices::SetLabel(const v1::VertexChunk& chunk, const ColumnView& labels,
                                       int64_t row, int64_t place) {
  if (labels.present()) labels_[place] = -1;
  if (!labels.Has(row)) return absl::OkStatus();
  CLEAVE_ASSIGN_OR_RETURN(labels_[place], AddClass(chunk.origin(), labels, row, before_, classes_));
  return absl::OkStatus();
}

absl::Status ChangedVertices::SetValues(const v1::VertexChunk& chunk, const ColumnView& labels,
                                        int64_t row, int64_t place) {
  std::vector<float> values(before_.value_names_size(), NAN);
  const size_t bytes = AsBytes(values).size();
  if (!chunk.value_names().empty()) {
    CLEAVE_RETURN_IF_ERROR(HasValues(chunk, row, binary_values_).status());
    chunk.values().copy(reinterpret_cast<char*>(values.data()), bytes, row * bytes);
  } else if (labels.Has(row)) {
    // The client saw only this append's files, so it may have sent numeric labels as classes.
    const std::optional<float> number = NumberNamed(labels.At(row).ToString());
    if (!number || values.size() > 1) {
      return BadCell(
          chunk.origin(), row, "label",
          "the dataset's labels are values; name them in dataset.yaml, as values: [NAME, ...]");
    }
    values[0] = *number;
    binary_values_ = binary_values_ && (*number == 0 || *number == 1);
  } else if (!labels.present() && place < ids_.old_count()) {
    return absl::OkStatus();
  }
  labels_[place] = std::isnan(values[0]) ? -1 : 0;
  value_places_.push_back(place);
  values_ += AsBytes(values);
  return absl::OkStatus();
}

absl::Status ChangedVertices::Write(v1::VertexType& description, Draft& draft) {
  if (description.targets() > 0) ClearLabels(description);
  description.set_binary_values(binary_values_);
  *description.mutable_columns() = before_.columns();
  description.set_has_gaps(before_.has_gaps());
  description.set_largest_feature(before_.largest_feature());
  description.clear_isolated();
  description.set_unlisted(unlisted_);
  CLEAVE_RETURN_IF_ERROR(ids_.Write(description, draft));
  CLEAVE_RETURN_IF_ERROR(WriteLabels(description, draft));
  CLEAVE_RETURN_IF_ERROR(WriteFeatures(draft));
  return WriteValues(draft);
}

void ChangedVertices::DrawSplit(v1::VertexType& description) {
  const bool first_labels = before_.classes().empty() && classes_.size() > 0;
  if (first_labels && !splits_.given() && before_.split_columns().empty()) {
    by_time_ = SplitByTime::Draw(times_, labels_);
    DescribeDrawnSplit(by_time_.has_value(), description);
  }
  const bool few = CountLabelled(labels_) < kFewestToSplit;
  for (const auto& [place, generated] : generated_splits_) {
    if (!description.split_generated() || labels_[place] < 0 || splits_.first(place) != kNoSplit)
      continue;
    splits_.first(place) = by_time_ ? by_time_->Of(times_[place], generated.of_held_out)
                           : few    ? kTrain
                                    : generated.of_all;
  }
}

absl::Status ChangedVertices::WriteLabels(v1::VertexType& description, Draft& draft) {
  DrawSplit(description);
  const std::vector<uint32_t> ranks = DescribeClasses(classes_, description);
  std::vector<int32_t> labels(ids_.count(), -1);
  std::vector<uint32_t> places(ids_.count());
  for (int64_t place = 0; place < ids_.count(); ++place) {
    const int64_t vertex = ids_.StableId(place);
    places[vertex] = place;
    if (place >= std::ssize(labels_) || labels_[place] < 0) continue;
    labels[vertex] = ranks.empty() ? 0 : static_cast<int32_t>(ranks[labels_[place]]);
  }
  CLEAVE_RETURN_IF_ERROR(draft.Append({Array::kLabels, type_}, AsBytes(labels)));
  CLEAVE_RETURN_IF_ERROR(WriteTimes(times_, places, type_, draft));
  return splits_.Write(places, labels_, type_, description, draft);
}

absl::Status ChangedVertices::WriteFeatures(Draft& draft) {
  const std::vector<uint32_t> vertices = StableIds(std::move(feature_places_), ids_);
  CLEAVE_ASSIGN_OR_RETURN(const auto order,
                          WriteSorted(vertices, {Array::kFeatureVertices, type_}, draft));
  if (cells_.size() > 0) CLEAVE_RETURN_IF_ERROR(WriteCells(order, draft));
  if (features_.size() == 0) return absl::OkStatus();
  ArrayWriter rows(draft, {Array::kFeatures, type_}, ArrayWriter::kLayerBlockBytes);
  CLEAVE_RETURN_IF_ERROR(ReadRowsByKey(std::move(features_), RanksOf(order), disk_,
                                       kAppendSortBytes,
                                       [&](std::string_view bytes) { return rows.Append(bytes); }));
  return rows.Finish();
}

absl::Status ChangedVertices::WriteCells(std::span<const uint32_t> order, Draft& draft) const {
  ArrayWriter cells(draft, {Array::kCells, type_}, ArrayWriter::kLayerBlockBytes);
  ArrayWriter places(draft, {Array::kCellPlaces, type_}, ArrayWriter::kLayerBlockBytes);
  std::string bytes;
  for (int64_t written = 0; const uint32_t row : order) {
    bytes.resize(cell_offsets_[row + 1] - cell_offsets_[row]);
    cells_.Read(cell_offsets_[row], bytes.data(), std::ssize(bytes));
    places.Add(CellsPlace{written, std::ssize(bytes)});
    written += std::ssize(bytes);
    CLEAVE_RETURN_IF_ERROR(cells.Append(bytes));
  }
  CLEAVE_RETURN_IF_ERROR(cells.Finish());
  return places.Finish();
}

absl::Status ChangedVertices::WriteValues(Draft& draft) const {
  CLEAVE_ASSIGN_OR_RETURN(const auto order, WriteSorted(StableIds(value_places_, ids_),
                                                        {Array::kValueVertices, type_}, draft));
  const size_t row_bytes = before_.value_names_size() * sizeof(float);
  ArrayWriter rows(draft, {Array::kValues, type_}, ArrayWriter::kLayerBlockBytes);
  for (const uint32_t row : order) {
    CLEAVE_RETURN_IF_ERROR(
        rows.Append(std::string_view(values_).substr(row * row_bytes, row_bytes)));
  }
  return rows.Finish();
}

}  // namespace cleave::store
