#include "graph_store/survey/survey.h"

#include <algorithm>
#include <set>

#include "common/columns/encoders.h"
#include "common/job/outputs.h"
#include "graph_store/import/edge_batch.h"
#include "graph_store/in_edge_reader.h"
#include "graph_store/row_reader.h"
#include "graph_store/survey/edge_survey.h"
#include "graph_store/survey/fit_encoders.h"
#include "graph_store/survey/revealing_columns.h"
#include "graph_store/tables/stored_targets.h"

namespace cleave::store {
namespace {

// Of the labels that a vertex has, the search for revealing columns takes this many.
constexpr int64_t kMostLabelsSearched = 4;

// Empty unless the type is timed.
absl::StatusOr<std::vector<int64_t>> TimesOfVertices(const Snapshot& snapshot,
                                                     const StoredDataset& dataset, int32_t type) {
  return snapshot.Open(dataset.object, {Array::kVertexTimes, type}).ReadAll<int64_t>();
}

// The labels of the vertex type that a job predicts. A "target" is a row of its table of targets,
// or without one a vertex.
class TargetLabels {
 public:
  // The references must outlive it.
  TargetLabels(const Snapshot& snapshot, const StoredDataset& dataset, const v1::Classes& outputs)
      : snapshot_(snapshot),
        dataset_(dataset),
        index_(outputs.vertex_type()),
        type_(dataset.description.vertex_types(index_)),
        kind_(outputs.kind()),
        width_(std::max(type_.value_names_size(), 1)) {}

  absl::Status Load() {
    CLEAVE_ASSIGN_OR_RETURN(
        targets_, has_table() ? StoredTargets::Read(snapshot_, dataset_, index_) : ReadVertices());
    for (const std::string& name : type_.classes()) {
      class_values_.push_back(are_quantities() ? NumberNamed(name).value_or(0)
                                               : class_values_.size());
    }
    return absl::OkStatus();
  }

  bool IsHeldOut(int64_t vertex) const {
    return !has_table() && (targets_.splits[vertex] == kVal || targets_.splits[vertex] == kTest);
  }

  // kTimeless if no training target has a time.
  int64_t LatestTrainingTime() const {
    int64_t latest = kTimeless;
    for (int64_t target = 0; target < std::ssize(targets_.times); ++target) {
      if (Trains(target)) latest = std::max(latest, targets_.times[target]);
    }
    return latest;
  }

  // Fills in the counts of classes or labels, or else the scales of the quantities.
  absl::Status Summarize(v1::SurveyDatasetResponse& response) const {
    const bool classifies = kind_ == v1::Classes::KIND_UNSPECIFIED;
    const int counted = classifies ? type_.classes_size() : are_quantities() ? 0 : width_;
    response.mutable_train_counts()->Resize(counted, 0);
    response.mutable_val_counts()->Resize(counted, 0);
    std::vector<Moments> moments(are_quantities() ? width_ : 0);
    CLEAVE_ASSIGN_OR_RETURN(RowReader reader, OpenValues());
    std::vector<double> values;
    for (int64_t target = 0; target < std::ssize(targets_.labels); ++target) {
      const bool trains = targets_.splits[target] == kTrain;
      if (targets_.labels[target] < 0 || (!trains && targets_.splits[target] != kVal)) continue;
      auto& counts = trains ? *response.mutable_train_counts() : *response.mutable_val_counts();
      if (classifies) {
        if (targets_.labels[target] < counted) ++counts[targets_.labels[target]];
        continue;
      }
      CLEAVE_RETURN_IF_ERROR(Read(reader, target, values));
      for (int i = 0; i < counted; ++i) counts[i] += values[i] > 0 ? 1 : 0;
      for (size_t i = 0; trains && i < moments.size(); ++i) moments[i].Add(values[i]);
    }
    for (const Moments& own : moments) *response.mutable_encoders()->add_targets() = FitTarget(own);
    return absl::OkStatus();
  }

  // Counts how often neighbours share a class, over evenly spaced training and validation vertices.
  // Only classification with few training labels needs it.
  absl::Status MeasureHomophily(v1::SurveyDatasetResponse& response) const {
    if (kind_ != v1::Classes::KIND_UNSPECIFIED || dataset_.description.vertex_types_size() > 1 ||
        has_table() || type_.splits().train() > kMostRowsSearched) {
      return absl::OkStatus();
    }
    const auto is_known = [&](int64_t vertex) {
      return targets_.labels[vertex] >= 0 &&
             (targets_.splits[vertex] == kTrain || targets_.splits[vertex] == kVal);
    };
    CLEAVE_ASSIGN_OR_RETURN(InEdgeReader reader,
                            InEdgeReader::Open(snapshot_, dataset_, index_, /*held_out=*/false));
    const int64_t stride = (type_.splits().train() + type_.splits().val()) / kMostRowsSearched + 1;
    std::vector<InEdge> edges;
    for (int64_t vertex = 0, passed = 0; vertex < std::ssize(targets_.labels); ++vertex) {
      if (!is_known(vertex) || passed++ % stride != 0) continue;
      CLEAVE_RETURN_IF_ERROR(reader.Read(vertex, edges));
      std::set<int64_t> neighbours;
      for (const InEdge& edge : edges) {
        if (edge.source != vertex && is_known(edge.source)) neighbours.insert(edge.source);
      }
      response.set_labelled_edges(response.labelled_edges() + std::ssize(neighbours));
      const auto is_alike = [&](int64_t other) {
        return targets_.labels[other] == targets_.labels[vertex];
      };
      response.set_same_class_edges(response.same_class_edges() +
                                    std::ranges::count_if(neighbours, is_alike));
    }
    return absl::OkStatus();
  }

  // The labels of the sample's training vertices, or of evenly spaced ones if there are many.
  absl::StatusOr<std::vector<SampledLabels>> Of(const RowSample& sample) const {
    std::vector<size_t> rows;
    for (size_t row = 0; const int64_t vertex : sample.vertices()) {
      if (TrainingTargetOf(vertex) >= 0) rows.push_back(row);
      ++row;
    }
    std::vector<SampledLabels> labels(std::min<int64_t>(width_, kMostLabelsSearched),
                                      {{}, {}, are_quantities()});
    CLEAVE_ASSIGN_OR_RETURN(RowReader reader, OpenValues());
    std::vector<double> values;
    for (size_t i = 0; i < rows.size(); i += rows.size() / kMostRowsSearched + 1) {
      CLEAVE_RETURN_IF_ERROR(Read(reader, TrainingTargetOf(sample.vertices()[rows[i]]), values));
      for (size_t label = 0; label < labels.size(); ++label) {
        labels[label].rows.push_back(rows[i]);
        labels[label].values.push_back(values[label]);
      }
    }
    return labels;
  }

 private:
  bool are_quantities() const { return kind_ == v1::Classes::KIND_VALUES; }

  bool has_table() const { return type_.targets() > 0; }
  bool Trains(int64_t target) const {
    return targets_.splits[target] == kTrain && targets_.labels[target] >= 0;
  }

  // The labels, splits and any times of the vertices themselves.
  absl::StatusOr<StoredTargets> ReadVertices() const {
    StoredTargets own;
    CLEAVE_ASSIGN_OR_RETURN(
        own.labels, snapshot_.Open(dataset_.object, {Array::kLabels, index_}).ReadAll<int32_t>());
    CLEAVE_ASSIGN_OR_RETURN(
        own.splits,
        snapshot_.Open(dataset_.object, dataset_.SplitArray(index_)).ReadAll<uint8_t>());
    CLEAVE_ASSIGN_OR_RETURN(own.times, TimesOfVertices(snapshot_, dataset_, index_));
    return own;
  }

  // The earliest, or -1. With more than one, any column that tells vertices apart would seem to
  // reveal a label that seldom changes.
  int64_t TrainingTargetOf(int64_t vertex) const {
    if (!has_table()) return Trains(vertex) ? vertex : -1;
    for (const int64_t& own : std::ranges::equal_range(targets_.vertices, vertex)) {
      if (const int64_t target = &own - targets_.vertices.data(); Trains(target)) return target;
    }
    return -1;
  }

  absl::StatusOr<RowReader> OpenValues() const {
    return RowReader::Open(snapshot_, dataset_, {Array::kValues, index_}, width_ * sizeof(float));
  }

  // Of a labelled target.
  absl::Status Read(RowReader& reader, int64_t target, std::vector<double>& values) const {
    if (type_.value_names().empty()) {
      values = {class_values_[targets_.labels[target]]};
      return absl::OkStatus();
    }
    if (has_table()) {
      const std::span own = std::span(targets_.values).subspan(target * width_, width_);
      values.assign(own.begin(), own.end());
      return absl::OkStatus();
    }
    std::string bytes;
    CLEAVE_RETURN_IF_ERROR(reader.Append(target, bytes));
    values.assign(ValuesIn<float>(bytes).begin(), ValuesIn<float>(bytes).end());
    return absl::OkStatus();
  }

  const Snapshot& snapshot_;
  const StoredDataset& dataset_;
  const int32_t index_;
  const v1::VertexType& type_;
  const v1::Classes::Kind kind_;
  const int width_;
  StoredTargets targets_;
  std::vector<double> class_values_;
};

bool HasAnyTimes(const v1::Dataset& dataset) {
  return std::ranges::any_of(dataset.edge_types(), &v1::EdgeType::timed) ||
         std::ranges::any_of(dataset.vertex_types(), [](const v1::VertexType& type) {
           return type.timed() || type.targets() > 0;
         });
}

// Fits one vertex type's encoders, and notes its times. `labels` is null unless it is predicted.
absl::Status SurveyVertices(const Snapshot& snapshot, const StoredDataset& dataset, int32_t index,
                            const TargetLabels* labels, TrainingTimes& seen,
                            v1::SurveyDatasetResponse& response) {
  const v1::VertexType& type = dataset.description.vertex_types(index);
  CLEAVE_ASSIGN_OR_RETURN(
      const auto removed,
      snapshot.Open(dataset.object, {Array::kRemoved, index}).ReadAll<int64_t>());
  CLEAVE_ASSIGN_OR_RETURN(const auto times, TimesOfVertices(snapshot, dataset, index));
  const auto is_usable = [&](int64_t vertex) {
    return (labels == nullptr || !labels->IsHeldOut(vertex)) &&
           (times.empty() || times[vertex] <= seen.until) &&
           !std::ranges::binary_search(removed, vertex);
  };
  for (int64_t vertex = 0; vertex < std::ssize(times); ++vertex) {
    if (is_usable(vertex)) seen.Note(times[vertex]);
  }
  CLEAVE_ASSIGN_OR_RETURN(const auto sample, RowSample::Read(snapshot, dataset, index, is_usable));
  *response.mutable_encoders()->add_vertex_types() = FitEncoders(type, sample);
  if (labels == nullptr) return absl::OkStatus();
  CLEAVE_ASSIGN_OR_RETURN(const auto sampled, labels->Of(sample));
  for (const std::string& name : FindRevealingColumns(type, sample, sampled)) {
    response.add_revealing_columns(name);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status SurveyDataset(const Database& database, const v1::SurveyDatasetRequest& request,
                           v1::SurveyDatasetResponse& response) {
  const Snapshot snapshot(database);
  CLEAVE_ASSIGN_OR_RETURN(const StoredDataset dataset, FindDataset(snapshot, request.dataset()));
  const v1::Classes& outputs = request.outputs();
  std::optional<TargetLabels> labels;
  TrainingTimes times;
  if (outputs.kind() != v1::Classes::KIND_EMBEDDINGS && !outputs.has_edge_type()) {
    CLEAVE_RETURN_IF_ERROR(CheckVertexType(dataset.description, outputs.vertex_type()));
    CLEAVE_RETURN_IF_ERROR(labels.emplace(snapshot, dataset, outputs).Load());
    CLEAVE_RETURN_IF_ERROR(labels->Summarize(response));
    CLEAVE_RETURN_IF_ERROR(labels->MeasureHomophily(response));
    times.latest_target = labels->LatestTrainingTime();
    if (times.latest_target != kTimeless) times.until = times.latest_target;
  }
  CLEAVE_RETURN_IF_ERROR(SurveyEdges(snapshot, dataset, request, times, response));
  v1::Encoders& encoders = *response.mutable_encoders();
  if (std::ranges::none_of(encoders.targets(), &v1::NumberScale::deviation))
    encoders.clear_targets();
  NoteDirections(dataset.description, encoders);
  for (int32_t index = 0; index < dataset.description.vertex_types_size(); ++index) {
    const TargetLabels* own = labels && index == outputs.vertex_type() ? &*labels : nullptr;
    CLEAVE_RETURN_IF_ERROR(SurveyVertices(snapshot, dataset, index, own, times, response));
  }
  if (HasAnyTimes(dataset.description)) encoders.set_time_span(times.Span());
  return absl::OkStatus();
}

}  // namespace cleave::store
