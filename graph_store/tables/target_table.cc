#include "graph_store/tables/target_table.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <tuple>

#include "absl/time/time.h"
#include "common/job/outputs.h"
#include "graph_store/array_writer.h"
#include "graph_store/import/label_values.h"
#include "graph_store/import/vertex_writer.h"
#include "graph_store/names.h"
#include "graph_store/tables/stored_targets.h"

namespace cleave::store {
namespace {

std::string ShowTime(int64_t time, bool dated) {
  if (!dated) return absl::StrCat(time);
  return absl::FormatTime("%Y-%m-%d %H:%M:%S", absl::FromUnixSeconds(time), absl::UTCTimeZone());
}

}  // namespace

void ClearLabels(v1::VertexType& description) {
  description.clear_targets();
  description.clear_dated_targets();
  description.clear_classes();
  description.clear_text_classes();
  description.clear_value_names();
  description.clear_binary_values();
  description.clear_labelled();
  description.clear_splits();
  description.clear_split_columns();
  description.clear_split_generated();
  description.clear_split_by_ids();
  description.clear_split_by_time();
}

absl::StatusOr<TargetTable::ChunkView> TargetTable::ChunkView::Check(const v1::VertexChunk& chunk) {
  const v1::RowOrigin& origin = chunk.origin();
  const int64_t rows = chunk.rows();
  if (chunk.columns().empty()) {
    return BadInput(origin.file(), ": targets need a column of times; name it in dataset.yaml, as ",
                    "columns: {time: NAME}");
  }
  if (chunk.columns_size() > 1 || chunk.cells_size() != 1 || !chunk.references().empty() ||
      chunk.cells(0).kind() != v1::ValueColumn::KIND_INTEGER) {
    return BadCell(origin, 0, "time", "malformed chunk: a target's only column is its time");
  }
  if (!chunk.value_names().empty()) CLEAVE_RETURN_IF_ERROR(CheckValueShape(chunk));
  CLEAVE_ASSIGN_OR_RETURN(const auto ids, ColumnView::Check(origin, "id", chunk.ids(), rows));
  CLEAVE_ASSIGN_OR_RETURN(const auto times,
                          ColumnView::Check(origin, chunk.columns(0).name(), chunk.cells(0), rows));
  CLEAVE_ASSIGN_OR_RETURN(const auto labels,
                          ColumnView::Check(origin, "label", chunk.labels(), rows));
  return ChunkView{chunk, ids, times, labels};
}

absl::Status TargetTable::Load(const Snapshot& snapshot, const StoredDataset& dataset,
                               int32_t type) {
  const v1::VertexType& stored = dataset.description.vertex_types(type);
  if (stored.targets() == 0) return absl::OkStatus();
  described_ = stored;
  stored_ = stored.targets();
  classes_ = ClassesOf(stored);
  CLEAVE_ASSIGN_OR_RETURN(StoredTargets targets, StoredTargets::Read(snapshot, dataset, type));
  if (stored.split_by_time()) by_time_ = SplitByTime::Recover(targets.times, targets.splits);
  vertices_.assign(targets.vertices.begin(), targets.vertices.end());
  times_ = std::move(targets.times);
  labels_ = std::move(targets.labels);
  values_ = std::move(targets.values);
  splits_by_id_.resize(stored_);
  gone_.resize(stored_);
  return splits_.Load(snapshot, dataset.object, type, stored);
}

void TargetTable::RemoveVertices(absl::FunctionRef<bool(int64_t)> is_removed) {
  for (int64_t target = 0; target < stored_; ++target) {
    if (is_removed(vertices_[target])) gone_[target] = true;
  }
}

absl::Status TargetTable::Add(const ChunkSpool& chunks, std::span<const KnownVertices> types,
                              int32_t type, bool vertices_have_labels) {
  const auto for_own = [&](Sink<v1::VertexChunk> sink) {
    return chunks.ForEach([&](const v1::VertexChunk& chunk) {
      const bool own = chunk.rows() > 0 && FindKnownType(types, chunk.type()) == type;
      return own ? sink(chunk) : absl::OkStatus();
    });
  };
  // First, so that it does not matter which file has named the values.
  CLEAVE_RETURN_IF_ERROR(for_own([&](const v1::VertexChunk& chunk) { return NoteColumns(chunk); }));
  values_.resize(stored_ * width(), NAN);
  CLEAVE_RETURN_IF_ERROR(
      for_own([&](const v1::VertexChunk& chunk) { return AddChunk(chunk, types[type]); }));
  CLEAVE_RETURN_IF_ERROR(CheckAll(types[type]));
  CLEAVE_RETURN_IF_ERROR(class_spellings_.Check(classes_));
  if (!vertices_have_labels || std::ranges::count(gone_, false) == 0) return absl::OkStatus();
  return BadInput(origins_.empty() ? "" : origins_[0].origin.file() + ": ", "the vertices",
                  types[type].name.empty() ? "" : " of type " + Quoted(types[type].name),
                  " have targets, and also labels or a split of their own. Keep those in the "
                  "targets only, and leave the vertices' out with ignore: [NAME] in dataset.yaml");
}

absl::Status TargetTable::NoteColumns(const v1::VertexChunk& chunk) {
  if (std::ranges::any_of(chunk.columns(), &v1::Column::dated)) described_.set_dated_targets(true);
  if (chunk.remove() || chunk.value_names().empty()) return absl::OkStatus();
  if (width() == 0 && classes_.size() == 0) {
    *described_.mutable_value_names() = chunk.value_names();
    described_.set_binary_values(true);
  }
  if (std::ranges::equal(chunk.value_names(), described_.value_names())) return absl::OkStatus();
  const std::vector<std::string> names(described_.value_names().begin(),
                                       described_.value_names().end());
  return BadCell(chunk.origin(), 0, chunk.value_names(0),
                 absl::StrCat("the other targets have ",
                              names.empty() ? "classes" : "the values " + ListQuoted(names),
                              ", and every file of targets needs the same"));
}

absl::Status TargetTable::AddChunk(const v1::VertexChunk& chunk, const KnownVertices& vertices) {
  const v1::RowOrigin& origin = chunk.origin();
  CLEAVE_ASSIGN_OR_RETURN(const ChunkView view, ChunkView::Check(chunk));
  if (std::ssize(times_) + chunk.rows() > ValueDictionary::kMaxSize) {
    return BadInput(origin.file(), ": a type has at most ", ValueDictionary::kMaxSize, " targets");
  }
  if (!chunk.remove()) {
    CLEAVE_RETURN_IF_ERROR(splits_.Start(chunk));
    if (described_.classes().empty()) {
      class_spellings_.Add(origin, "label", view.labels, chunk.rows());
    }
    origins_.push_back({std::ssize(times_), origin});
  }
  for (int64_t row = 0; row < chunk.rows(); ++row) {
    CLEAVE_ASSIGN_OR_RETURN(const int64_t vertex, VertexOf(view, row, vertices));
    if (vertex == KnownVertices::kAbsent) continue;
    const int64_t time = *view.times.At(row).integer;
    if (!chunk.remove()) {
      CLEAVE_RETURN_IF_ERROR(AddRow(view, row, vertex, time));
      continue;
    }
    const int64_t stored = FindStored(vertex, time);
    if (stored < 0) return BadCell(origin, row, "id", "the dataset has no such target to remove");
    gone_[stored] = true;
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> TargetTable::VertexOf(const ChunkView& view, int64_t row,
                                              const KnownVertices& vertices) {
  const v1::RowOrigin& origin = view.chunk.origin();
  const std::string& time_column = view.chunk.columns(0).name();
  if (!view.ids.Has(row)) return BadCell(origin, row, "id", "the id is missing");
  const auto id = [&] { return Quoted(view.ids.At(row).ToString()); };
  CLEAVE_ASSIGN_OR_RETURN(const int64_t vertex, vertices.find(origin, "id", view.ids, row));
  if (vertex == KnownVertices::kAbsent) {
    unknown_.Note([&] {
      return BadCell(
          origin, row, "id",
          absl::StrCat("unknown vertex ", id(),
                       vertices.name.empty() ? "" : " of type " + Quoted(vertices.name)));
    });
    return KnownVertices::kAbsent;
  }
  const int64_t time = view.times.Has(row) ? *view.times.At(row).integer : kTimeless;
  if (time == kTimeless) {
    timeless_.Note([&] { return BadCell(origin, row, time_column, "the time is missing"); });
    return KnownVertices::kAbsent;
  }
  if (view.chunk.remove() || vertices.times.empty() || vertices.times[vertex] <= time)
    return vertex;
  early_.Note([&] {
    const bool dated = described_.dated_targets();
    return BadCell(origin, row, time_column,
                   absl::StrCat("the target is at ", ShowTime(time, dated), ", but vertex ", id(),
                                " exists only from ", ShowTime(vertices.times[vertex], dated)));
  });
  return KnownVertices::kAbsent;
}

int64_t TargetTable::FindStored(int64_t vertex, int64_t time) const {
  const auto key = [this](int64_t target) {
    return std::pair<int64_t, int64_t>(vertices_[target], times_[target]);
  };
  const auto rows = std::views::iota(int64_t{0}, stored_);
  const auto found = std::ranges::lower_bound(rows, std::pair(vertex, time), {}, key);
  return found != rows.end() && key(*found) == std::pair(vertex, time) ? *found : -1;
}

absl::Status TargetTable::AddRow(const ChunkView& view, int64_t row, int64_t vertex, int64_t time) {
  const int64_t target = std::ssize(times_);
  vertices_.push_back(vertex);
  times_.push_back(time);
  labels_.push_back(-1);
  values_.resize(values_.size() + width(), NAN);
  splits_.Resize(target + 1);
  splits_by_id_.push_back(SplitsForId(view.ids.At(row).ToString()));
  gone_.push_back(false);
  // As with a vertex, a row that replaces another keeps what its file has no column for.
  if (const int64_t stored = FindStored(vertex, time); stored >= 0 && !gone_[stored]) {
    gone_[stored] = replaces_ = true;
    labels_[target] = labels_[stored];
    std::copy_n(values_.begin() + stored * width(), width(), values_.begin() + target * width());
    splits_.Copy(stored, target);
  }
  CLEAVE_RETURN_IF_ERROR(SetLabel(view, row, target));
  return splits_.Set(row, target);
}

absl::Status TargetTable::SetLabel(const ChunkView& view, int64_t row, int64_t target) {
  const v1::VertexChunk& chunk = view.chunk;
  if (!view.labels.present() && chunk.value_names().empty()) return absl::OkStatus();
  const std::span values = std::span(values_).subspan(target * width(), width());
  bool binary = described_.binary_values();
  labels_[target] = -1;
  std::ranges::fill(values, NAN);
  if (!chunk.value_names().empty()) {
    CLEAVE_ASSIGN_OR_RETURN(const bool present, HasValues(chunk, row, binary));
    if (!present) return absl::OkStatus();
    std::ranges::copy(ValuesIn<float>(chunk.values()).subspan(row * width(), width()),
                      values.begin());
  } else if (!view.labels.Has(row)) {
    return absl::OkStatus();
  } else if (values.empty()) {
    CLEAVE_ASSIGN_OR_RETURN(labels_[target],
                            AddClass(chunk.origin(), view.labels, row, described_, classes_));
    return absl::OkStatus();
  } else {
    // A file whose quantities all happen to be whole may have been sent as classes.
    const std::optional<float> number = NumberNamed(view.labels.At(row).ToString());
    if (!number || width() > 1) {
      return BadCell(chunk.origin(), row, "label",
                     "the other targets have values; name them in dataset.yaml, as values: [NAME]");
    }
    values[0] = *number;
    binary = binary && (*number == 0 || *number == 1);
  }
  labels_[target] = 0;
  described_.set_binary_values(binary);
  return absl::OkStatus();
}

std::string TargetTable::NameOf(int64_t target) const {
  const Origin& own = *--std::ranges::upper_bound(origins_, target, {}, &Origin::first);
  return RowName(own.origin, target - own.first);
}

std::vector<uint32_t> TargetTable::Sorted(absl::FunctionRef<int64_t(int64_t)> number) const {
  std::vector<uint32_t> numbers(vertices_.size());
  std::ranges::transform(vertices_, numbers.begin(), number);
  std::vector<uint32_t> order(vertices_.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [this](uint32_t target) { return gone_[target]; });
  const auto key = [&](uint32_t target) {
    return std::tuple(numbers[target], times_[target], target);
  };
  if (!std::ranges::is_sorted(order, {}, key)) std::ranges::sort(order, {}, key);
  return order;
}

absl::Status TargetTable::CheckAll(const KnownVertices& vertices) const {
  CLEAVE_RETURN_IF_ERROR(
      unknown_.Check("Every target needs a vertex: list those, or remove these"));
  CLEAVE_RETURN_IF_ERROR(timeless_.Check("A target's time is when its prediction is made"));
  CLEAVE_RETURN_IF_ERROR(early_.Check(
      "A vertex's time is when it came to exist: correct it, or remove these targets"));
  int64_t overtaken = 0;
  for (int64_t target = 0; target < stored_ && !vertices.times.empty(); ++target) {
    overtaken += !gone_[target] && times_[target] < vertices.times[vertices_[target]] ? 1 : 0;
  }
  if (overtaken > 0) {
    return BadInput("the append gives vertices of type ", Quoted(vertices.name),
                    " times that are later than ", overtaken,
                    " of their stored targets; correct the times, or remove those targets");
  }
  // No row has been skipped, so NameOf is right.
  const std::vector<uint32_t> order = Sorted([](int64_t vertex) { return vertex; });
  BadRows repeated;
  for (size_t i = 1; i < order.size(); ++i) {
    const uint32_t earlier = order[i - 1];
    const uint32_t later = order[i];
    if (vertices_[earlier] != vertices_[later] || times_[earlier] != times_[later]) continue;
    repeated.Note([&] {
      return BadInput(NameOf(later), ": repeated target: ", NameOf(earlier),
                      " has the same id and time");
    });
  }
  return repeated.Check("Keep one row for each id and time");
}

void TargetTable::DrawSplit() {
  for (size_t target = 0; target < labels_.size(); ++target) {
    if (gone_[target]) labels_[target] = -1;
  }
  const int64_t labelled = CountLabelled(labels_);
  if (!described_.split_generated()) {
    const bool given = splits_.given() || !described_.split_columns().empty() ||
                       std::ranges::any_of(splits_.first(), std::identity());
    if (given || labelled == 0 || described_.labelled() > 0) return;
    by_time_ = SplitByTime::Draw(times_, labels_);
    DescribeDrawnSplit(by_time_.has_value(), described_);
  }
  for (int64_t target = stored_; target < std::ssize(labels_); ++target) {
    if (labels_[target] < 0 || splits_.first(target) != kNoSplit) continue;
    const SplitsOfId own = splits_by_id_[target];
    const uint8_t by_id = labelled < kFewestToSplit ? kTrain : own.of_all;
    splits_.first(target) = by_time_ ? by_time_->Of(times_[target], own.of_held_out) : by_id;
  }
}

absl::Status TargetTable::Write(absl::FunctionRef<int64_t(int64_t)> stable_id, int32_t type,
                                v1::VertexType& description, Draft& draft) {
  const std::vector<uint32_t> order = Sorted(stable_id);
  if (order.empty()) return absl::OkStatus();
  DrawSplit();
  ClearLabels(description);
  description.set_targets(std::ssize(order));
  description.set_dated_targets(described_.dated_targets());
  *description.mutable_value_names() = described_.value_names();
  description.set_binary_values(described_.binary_values());
  if (described_.split_generated()) DescribeDrawnSplit(described_.split_by_time(), description);
  const std::vector<uint32_t> ranks = DescribeClasses(classes_, description);

  ArrayWriter vertices(draft, {Array::kTargetVertices, type});
  ArrayWriter times(draft, {Array::kTargetTimes, type});
  ArrayWriter labels(draft, {Array::kTargetLabels, type});
  ArrayWriter values(draft, {Array::kTargetValues, type});
  for (const uint32_t target : order) {
    const int32_t label = labels_[target];
    vertices.Add(stable_id(vertices_[target]));
    times.Add(times_[target]);
    labels.Add(label < 0 || ranks.empty() ? label : static_cast<int32_t>(ranks[label]));
    for (int64_t i = 0; i < width(); ++i) values.Add(values_[target * width() + i]);
  }
  for (ArrayWriter* array : {&vertices, &times, &labels, &values}) {
    CLEAVE_RETURN_IF_ERROR(array->Finish());
  }
  return splits_.Write(order, labels_, type, description, draft);
}

absl::StatusOr<std::set<int32_t>> TypesOfTargets(const ChunkSpool& chunks,
                                                 std::span<const KnownVertices> types) {
  std::set<int32_t> found;
  CLEAVE_RETURN_IF_ERROR(chunks.ForEach([&](const v1::VertexChunk& chunk) {
    const int32_t type = FindKnownType(types, chunk.type());
    if (type >= 0) {
      found.insert(type);
      return absl::OkStatus();
    }
    std::vector<std::string> names;
    for (const KnownVertices& known : types) names.push_back(known.name);
    return BadInput(chunk.origin().file(), ": the targets' 'type' in dataset.yaml is ",
                    chunk.type().empty() ? "missing" : Quoted(chunk.type()),
                    ", and must be one of ", ListQuoted(names));
  }));
  return found;
}

}  // namespace cleave::store
