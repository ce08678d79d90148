#include "graph_store/survey/edge_survey.h"

#include <algorithm>
#include <optional>

#include "common/graph/text_hash.h"
#include "common/job/dataset_view.h"
#include "common/job/job_config.h"
#include "common/job/link_plan.h"
#include "common/job/outputs.h"
#include "graph_store/id_reader.h"
#include "graph_store/in_edge_reader.h"
#include "graph_store/survey/fit_encoders.h"
#include "graph_store/survey/revealing_columns.h"

namespace cleave::store {
namespace {

// A version's edges as a job sees and splits them. This must agree with GraphReader, by which
// samplers and workers find the same split.
class JobEdges {
 public:
  // Gets each edge in both forms, and the reader that has its row.
  using Visit =
      absl::FunctionRef<absl::Status(const TypedEdge&, const AttributedEdge&, InEdgeReader&)>;

  // The references must outlive it. Training sees no edge after `until`.
  JobEdges(const Snapshot& snapshot, const StoredDataset& dataset, int64_t until)
      : snapshot_(snapshot),
        dataset_(dataset),
        until_(until),
        types_(TypesOf(dataset.description)) {}

  // Without this, only the edges that the files hold out are held out.
  absl::Status DrawSplit(const v1::SurveyDatasetRequest& request) {
    const v1::JobConfig& config = request.config();
    const LinkPlan links = CompileLinks(config, dataset_.description);
    v1::Encoders weights;
    if (request.has_trained_before()) weights.set_trained_before(request.trained_before());
    std::vector<uint64_t> id_hashes;
    CLEAVE_RETURN_IF_ERROR(ReadVertices(links.split_rule != EdgeSplit::Rule::kStored, id_hashes));
    absl::Status scanned;
    const auto scan = [&](const TakeEdge& take) {
      if (!scanned.ok()) return;
      scanned = ForEach([&](const TypedEdge& edge, const AttributedEdge&, InEdgeReader&) {
        take(edge);
        return absl::OkStatus();
      });
    };
    split_.emplace(EdgeSplitOf(links, !IsInference(config), types_, weights))
        .Settle(scan, std::move(id_hashes));
    return scanned;
  }

  Split SplitOf(const TypedEdge& edge) const {
    if (split_) return split_->Of(edge);
    return edge.IsHeldOut() ? edge.split : Split::kTrain;
  }

  // Whether training has the edge as a target or in its messages.
  bool IsSeenInTraining(const TypedEdge& edge) const {
    if (edge.time > until_) return false;
    return SplitOf(edge) == Split::kTrain ||
           (split_ && split_->CarriesMessages(edge) && edge.time < split_->first_held_out_time());
  }

  void NoteTime(const TypedEdge& edge, TrainingTimes& times) const {
    if (!IsSeenInTraining(edge)) return;
    times.Note(edge.time);
    if (split_ && split_->Of(edge) == Split::kTrain) {
      times.latest_target = std::max(times.latest_target, edge.time);
    }
  }

  // The latest time of a vertex that training may see.
  int64_t LatestVertexTime() const { return split_ ? split_->first_held_out_time() : until_; }

  absl::Status ForEach(Visit visit) const {
    for (const bool held_out : {false, true}) {
      for (int32_t type = 0; type < types_.vertex_types(); ++type) {
        CLEAVE_RETURN_IF_ERROR(ForEachInto(type, held_out, visit));
      }
    }
    return absl::OkStatus();
  }

 private:
  // Lists the removed vertices, and if they are wanted, hashes the ids of all.
  absl::Status ReadVertices(bool hashes_ids, std::vector<uint64_t>& hashes) {
    v1::ValueColumn id;
    for (int32_t type = 0; type < types_.vertex_types(); ++type) {
      const v1::VertexType& vertices = dataset_.description.vertex_types(type);
      CLEAVE_ASSIGN_OR_RETURN(IdReader ids, IdReader::Open(snapshot_, dataset_, type));
      for (const int64_t vertex : ids.removed()) {
        types_.removed.push_back(types_.starts[type] + vertex);
      }
      for (int64_t vertex = 0; hashes_ids && vertex < vertices.count(); ++vertex) {
        id.Clear();
        CLEAVE_RETURN_IF_ERROR(ids.AppendId(vertex, id));
        hashes.push_back(vertices.text_ids() ? HashText(id.data())
                                             : HashId(ValueAt<int64_t>(id.data(), 0)));
      }
    }
    return absl::OkStatus();
  }

  absl::Status ForEachInto(int32_t type, bool held_out, Visit visit) const {
    CLEAVE_ASSIGN_OR_RETURN(InEdgeReader reader,
                            InEdgeReader::Open(snapshot_, dataset_, type, held_out));
    std::vector<AttributedEdge> edges;
    for (int32_t vertex = 0; vertex < dataset_.description.vertex_types(type).count(); ++vertex) {
      CLEAVE_RETURN_IF_ERROR(reader.Read(vertex, edges));
      for (int32_t place = 0; const AttributedEdge& edge : edges) {
        const v1::EdgeType& described = dataset_.description.edge_types(edge.type);
        const TypedEdge typed = {
            .source = types_.starts[described.from()] + static_cast<int32_t>(edge.source),
            .destination = types_.starts[type] + vertex,
            .type = edge.type,
            .split = held_out ? static_cast<Split>(edge.split) : Split::kNone,
            .time = described.timed() ? edge.time : kTimeless,
            .label = reader.LabelForJobs(edge),
            .added = edge.reverse,
            .place = place++};
        CLEAVE_RETURN_IF_ERROR(visit(typed, edge, reader));
      }
    }
    return absl::OkStatus();
  }

  const Snapshot& snapshot_;
  const StoredDataset& dataset_;
  const int64_t until_;
  GraphTypes types_;
  std::optional<EdgeSplit> split_;
};

// The labels of the edge type that an edge task predicts. Another job has none.
class EdgeTargets {
 public:
  EdgeTargets(const v1::Dataset& dataset, const v1::Classes& outputs)
      : type_(outputs.has_edge_type() ? outputs.edge_type() : -1),
        are_quantities_(outputs.kind() == v1::Classes::KIND_VALUES) {
    if (type_ < 0) return;
    const auto& classes = dataset.edge_types(type_).rows().classes();
    if (!are_quantities_) {
      train_counts_.resize(classes.size());
      val_counts_.resize(classes.size());
      return;
    }
    for (const std::string& name : classes) class_values_.push_back(NumberNamed(name).value_or(0));
  }

  bool are_quantities() const { return are_quantities_; }
  bool Has(const TypedEdge& edge) const {
    return edge.type == type_ && !edge.added && edge.HasLabel();
  }
  // A quantity, or a class's number.
  double ValueOf(const TypedEdge& edge) const {
    return class_values_.empty() ? edge.label : class_values_[static_cast<size_t>(edge.label)];
  }

  void Count(const TypedEdge& edge, Split split) {
    if (split == Split::kTrain) moments_.Add(ValueOf(edge));
    if (train_counts_.empty()) return;
    if (split == Split::kTrain) ++train_counts_[static_cast<size_t>(edge.label)];
    if (split == Split::kValidation) ++val_counts_[static_cast<size_t>(edge.label)];
  }

  void Summarize(v1::SurveyDatasetResponse& response) const {
    if (type_ < 0) return;
    response.mutable_train_counts()->Assign(train_counts_.begin(), train_counts_.end());
    response.mutable_val_counts()->Assign(val_counts_.begin(), val_counts_.end());
    // Always, since an edge's label is an input too.
    if (are_quantities_) *response.mutable_encoders()->add_targets() = Standardizing(moments_);
  }

 private:
  const int32_t type_;
  const bool are_quantities_;
  std::vector<double> class_values_;  // For regression on labels that were stored as classes.
  std::vector<int64_t> train_counts_;
  std::vector<int64_t> val_counts_;
  Moments moments_;
};

// Evenly spaced ones, if there are too many to search.
SampledLabels ThinnedLabels(const SampledLabels& all) {
  SampledLabels some = {{}, {}, all.are_quantities};
  for (size_t i = 0; i < all.rows.size(); i += all.rows.size() / kMostRowsSearched + 1) {
    some.rows.push_back(all.rows[i]);
    some.values.push_back(all.values[i]);
  }
  return some;
}

// `usable` counts the given edges that training sees.
absl::Status FitEdgeFeatures(const v1::Dataset& dataset, const JobEdges& edges,
                             const EdgeTargets& targets, int64_t usable,
                             v1::SurveyDatasetResponse& response) {
  v1::VertexType features = dataset.edge_features();
  // Vocabularies are sized by how many rows will be encoded.
  for (const v1::EdgeType& type : dataset.edge_types()) {
    features.set_count(features.count() + type.count());
  }
  // Consecutive edges share a destination, so runs of them would not stand for the rest.
  RowSample sample(features, usable, RowSample::Spacing::kEven);
  SampledLabels labels = {{}, {}, targets.are_quantities()};
  EdgeRow row;
  CLEAVE_RETURN_IF_ERROR(edges.ForEach([&](const TypedEdge& edge, const AttributedEdge& stored,
                                           InEdgeReader& reader) -> absl::Status {
    if (edge.added || !edges.IsSeenInTraining(edge) || !sample.WantsNext()) return absl::OkStatus();
    if (targets.Has(edge) && edges.SplitOf(edge) == Split::kTrain) {
      labels.rows.push_back(sample.size());
      labels.values.push_back(targets.ValueOf(edge));
    }
    CLEAVE_RETURN_IF_ERROR(reader.ReadRow(stored, row));
    sample.Add(row.features, row.cells);
    return absl::OkStatus();
  }));
  *response.mutable_encoders()->mutable_edge_features() = FitEncoders(features, sample);
  if (labels.rows.empty()) return absl::OkStatus();
  for (const std::string& name : FindRevealingColumns(features, sample, {ThinnedLabels(labels)})) {
    response.add_revealing_columns(name);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status SurveyEdges(const Snapshot& snapshot, const StoredDataset& dataset,
                         const v1::SurveyDatasetRequest& request, TrainingTimes& times,
                         v1::SurveyDatasetResponse& response) {
  const v1::Dataset& description = dataset.description;
  const v1::Classes& outputs = request.outputs();
  if (outputs.has_edge_type()) {
    CLEAVE_RETURN_IF_ERROR(CheckEdgeType(description, outputs.edge_type()));
  } else if (!description.has_edge_features() &&
             std::ranges::none_of(description.edge_types(), &v1::EdgeType::timed)) {
    return absl::OkStatus();
  }
  JobEdges edges(snapshot, dataset, times.until);
  if (PredictsLinks(request.config()) || PredictsEdgeLabels(request.config())) {
    CLEAVE_RETURN_IF_ERROR(edges.DrawSplit(request));
  }
  EdgeTargets targets(description, outputs);
  int64_t usable = 0;
  CLEAVE_RETURN_IF_ERROR(
      edges.ForEach([&](const TypedEdge& edge, const AttributedEdge&, InEdgeReader&) {
        if (!edge.added && edges.IsSeenInTraining(edge)) ++usable;
        edges.NoteTime(edge, times);
        if (targets.Has(edge)) targets.Count(edge, edges.SplitOf(edge));
        return absl::OkStatus();
      }));
  times.until = edges.LatestVertexTime();
  targets.Summarize(response);
  if (!description.has_edge_features()) return absl::OkStatus();
  return FitEdgeFeatures(description, edges, targets, usable, response);
}

}  // namespace cleave::store
