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

namespace cleave::store {
namespace {

// Of the labels that a vertex has, the search for revealing columns takes this many.
constexpr int64_t kMostLabelsSearched = 4;

// The labels of the vertex type that a job predicts.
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
        labels_, snapshot_.Open(dataset_.object, {Array::kLabels, index_}).ReadAll<int32_t>());
    CLEAVE_ASSIGN_OR_RETURN(
        splits_, snapshot_.Open(dataset_.object, dataset_.SplitArray(index_)).ReadAll<uint8_t>());
    for (const std::string& name : type_.classes()) {
      class_values_.push_back(are_quantities() ? NumberNamed(name).value_or(0)
                                               : class_values_.size());
    }
    return absl::OkStatus();
  }

  bool IsHeldOut(int64_t vertex) const {
    return splits_[vertex] == kVal || splits_[vertex] == kTest;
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
    for (int64_t vertex = 0; vertex < std::ssize(labels_); ++vertex) {
      const bool trains = splits_[vertex] == kTrain;
      if (labels_[vertex] < 0 || (!trains && splits_[vertex] != kVal)) continue;
      auto& counts = trains ? *response.mutable_train_counts() : *response.mutable_val_counts();
      if (classifies) {
        if (labels_[vertex] < counted) ++counts[labels_[vertex]];
        continue;
      }
      CLEAVE_RETURN_IF_ERROR(Read(reader, vertex, values));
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
        type_.splits().train() > kMostRowsSearched) {
      return absl::OkStatus();
    }
    const auto is_known = [&](int64_t vertex) {
      return labels_[vertex] >= 0 && (splits_[vertex] == kTrain || splits_[vertex] == kVal);
    };
    CLEAVE_ASSIGN_OR_RETURN(InEdgeReader reader,
                            InEdgeReader::Open(snapshot_, dataset_, index_, /*held_out=*/false));
    const int64_t stride = (type_.splits().train() + type_.splits().val()) / kMostRowsSearched + 1;
    std::vector<InEdge> edges;
    for (int64_t vertex = 0, passed = 0; vertex < std::ssize(labels_); ++vertex) {
      if (!is_known(vertex) || passed++ % stride != 0) continue;
      CLEAVE_RETURN_IF_ERROR(reader.Read(vertex, edges));
      std::set<int64_t> neighbours;
      for (const InEdge& edge : edges) {
        if (edge.source != vertex && is_known(edge.source)) neighbours.insert(edge.source);
      }
      response.set_labelled_edges(response.labelled_edges() + std::ssize(neighbours));
      const auto is_alike = [&](int64_t other) { return labels_[other] == labels_[vertex]; };
      response.set_same_class_edges(response.same_class_edges() +
                                    std::ranges::count_if(neighbours, is_alike));
    }
    return absl::OkStatus();
  }

  // The labels of the sample's training vertices, or of evenly spaced ones if there are many.
  absl::StatusOr<std::vector<SampledLabels>> Of(const RowSample& sample) const {
    std::vector<size_t> rows;
    for (size_t row = 0; const int64_t vertex : sample.vertices()) {
      if (splits_[vertex] == kTrain && labels_[vertex] >= 0) rows.push_back(row);
      ++row;
    }
    std::vector<SampledLabels> labels(std::min<int64_t>(width_, kMostLabelsSearched),
                                      {{}, {}, are_quantities()});
    CLEAVE_ASSIGN_OR_RETURN(RowReader reader, OpenValues());
    std::vector<double> values;
    for (size_t i = 0; i < rows.size(); i += rows.size() / kMostRowsSearched + 1) {
      CLEAVE_RETURN_IF_ERROR(Read(reader, sample.vertices()[rows[i]], values));
      for (size_t label = 0; label < labels.size(); ++label) {
        labels[label].rows.push_back(rows[i]);
        labels[label].values.push_back(values[label]);
      }
    }
    return labels;
  }

 private:
  bool are_quantities() const { return kind_ == v1::Classes::KIND_VALUES; }

  absl::StatusOr<RowReader> OpenValues() const {
    return RowReader::Open(snapshot_, dataset_, {Array::kValues, index_}, width_ * sizeof(float));
  }

  // Of a labelled vertex.
  absl::Status Read(RowReader& reader, int64_t vertex, std::vector<double>& values) const {
    if (type_.value_names().empty()) {
      values = {class_values_[labels_[vertex]]};
      return absl::OkStatus();
    }
    std::string bytes;
    CLEAVE_RETURN_IF_ERROR(reader.Append(vertex, bytes));
    values.assign(ValuesIn<float>(bytes).begin(), ValuesIn<float>(bytes).end());
    return absl::OkStatus();
  }

  const Snapshot& snapshot_;
  const StoredDataset& dataset_;
  const int32_t index_;
  const v1::VertexType& type_;
  const v1::Classes::Kind kind_;
  const int width_;
  std::vector<int32_t> labels_;
  std::vector<uint8_t> splits_;
  std::vector<double> class_values_;
};

}  // namespace

absl::Status SurveyDataset(const Database& database, const v1::SurveyDatasetRequest& request,
                           v1::SurveyDatasetResponse& response) {
  const Snapshot snapshot(database);
  CLEAVE_ASSIGN_OR_RETURN(const StoredDataset dataset, FindDataset(snapshot, request.dataset()));
  const v1::Classes& outputs = request.outputs();
  std::optional<TargetLabels> labels;
  if (outputs.kind() != v1::Classes::KIND_EMBEDDINGS && !outputs.has_edge_type()) {
    CLEAVE_RETURN_IF_ERROR(CheckVertexType(dataset.description, outputs.vertex_type()));
    CLEAVE_RETURN_IF_ERROR(labels.emplace(snapshot, dataset, outputs).Load());
    CLEAVE_RETURN_IF_ERROR(labels->Summarize(response));
    CLEAVE_RETURN_IF_ERROR(labels->MeasureHomophily(response));
  }
  CLEAVE_RETURN_IF_ERROR(SurveyEdges(snapshot, dataset, request, response));
  v1::Encoders& encoders = *response.mutable_encoders();
  if (std::ranges::none_of(encoders.targets(), &v1::NumberScale::deviation))
    encoders.clear_targets();
  NoteDirections(dataset.description, encoders);
  for (int32_t index = 0; index < dataset.description.vertex_types_size(); ++index) {
    const v1::VertexType& type = dataset.description.vertex_types(index);
    const bool is_target = labels && index == outputs.vertex_type();
    CLEAVE_ASSIGN_OR_RETURN(
        const auto removed,
        snapshot.Open(dataset.object, {Array::kRemoved, index}).ReadAll<int64_t>());
    const auto is_usable = [&](int64_t vertex) {
      return !(is_target && labels->IsHeldOut(vertex)) &&
             !std::ranges::binary_search(removed, vertex);
    };
    CLEAVE_ASSIGN_OR_RETURN(const auto sample,
                            RowSample::Read(snapshot, dataset, index, is_usable));
    *encoders.add_vertex_types() = FitEncoders(type, sample);
    if (!is_target) continue;
    CLEAVE_ASSIGN_OR_RETURN(const auto sampled, labels->Of(sample));
    for (const std::string& name : FindRevealingColumns(type, sample, sampled)) {
      response.add_revealing_columns(name);
    }
  }
  return absl::OkStatus();
}

}  // namespace cleave::store
