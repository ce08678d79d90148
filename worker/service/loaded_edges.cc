#include "worker/service/loaded_edges.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <map>
#include <numeric>
#include <stdexcept>
#include <utility>
#include <vector>

#include "common/job/outputs.h"
#include "common/rpc/graph_reader.h"
#include "worker/tasks/label_summaries.h"

namespace cleave {
namespace {

constexpr float kNoLabel = edge_column::Label::kAbsent;

// Turns the labels that the store sends into the model's terms: the index of one of its own
// classes, which need not be the dataset's, or a value.
class EdgeLabels {
 public:
  EdgeLabels(const JobPlan& job, const v1::Dataset& dataset)
      : classifies_(TraitsOf(job.task).targets == TaskTargets::kClass),
        scale_(job.model.output_scales.empty() ? OutputScale() : job.model.output_scales[0]) {
    const v1::Classes outputs = OutputsOf(job.task, job.target(), dataset);
    std::map<std::string_view, float> indices;
    for (const std::string& name : outputs.names()) indices.emplace(name, indices.size());
    const v1::VertexType& rows = LabelsOf(job.task, job.target(), dataset);
    for (const std::string& name : rows.classes()) {
      const auto index = indices.find(name);
      by_class_.push_back(!classifies_             ? NumberNamed(name).value_or(kNoLabel)
                          : index != indices.end() ? index->second
                                                   : kNoLabel);
    }
  }

  bool classifies() const { return classifies_; }
  float Of(const TypedEdge& edge) const {
    if (!edge.HasLabel()) return kNoLabel;
    if (by_class_.empty()) return classifies_ ? kNoLabel : edge.label;
    return by_class_.at(static_cast<size_t>(edge.label));
  }
  // The same, with a value on the scale of the model's outputs.
  float AsInput(const TypedEdge& edge) const {
    return classifies_ ? Of(edge) : static_cast<float>(scale_.ToOutput(Of(edge)));
  }

 private:
  const bool classifies_;
  const OutputScale scale_;
  std::vector<float> by_class_;
};

class EdgesLoader {
 public:
  EdgesLoader(const v1::Assignment& assignment, const JobPlan& job, const Processor& processor,
              const std::stop_token& stop)
      : assignment_(assignment),
        job_(job),
        plan_(job.edge_inputs),
        part_(assignment.rank() % assignment.layout().parts()),
        stream_(MakeStream(processor)),
        store_(assignment.store(), stop),
        graph_(store_, assignment.dataset()),
        vertices_(graph_.ReadVertices(assignment.layout(), -1)) {
    if (!job.labels_edges()) return;
    split_ = graph_.ReadEdgeSplit(job);
    labels_.emplace(job, assignment.dataset());
  }

  LoadedEdges Load() && {
    if (job_.model.Needs().edge_ids) loaded_.table.emplace(stream_);
    ListEdges(/*held_out=*/false);
    if (split_ || tables_held_out_) ListEdges(/*held_out=*/true);
    target_features_.resize(targets_.size() * plan_.features);
    if (loaded_.table) FillTable();
    if (plan_.features > 0 && (split_ || tables_held_out_)) {
      ReadFeatures(/*held_out=*/true, [&](int64_t first, std::span<const float> features) {
        if (!tables_held_out_) return;
        WriteRows(counts_[0] + first, std::ssize(features) / plan_.features, features);
      });
    }
    if (!split_) return std::move(loaded_);
    FillTargets();
    if (job_.trains() && assignment_.rank() == 0) {
      loaded_.split_counts.emplace(*split_, graph_.Edges());
    }
    return std::move(loaded_);
  }

 private:
  struct Target {
    int64_t key;
    int64_t index;  // Among the part's edges that are stored as it is.
    TypedEdge edge;
  };
  struct Message {
    float label;  // As an input, or kNoLabel.
    bool added;
  };

  // Whether its label may be an input: a training edge's, or that of the reverse made of one.
  bool ShowsLabel(const TypedEdge& edge) const {
    return (edge.type == job_.target() || edge.added) && split_->Of(edge) == Split::kTrain;
  }

  void ListEdges(bool held_out) {
    const bool lists_messages = loaded_.table && (!held_out || tables_held_out_);
    int64_t index = 0;
    graph_.ScanPart(assignment_.layout(), part_, vertices_, held_out, [&](const TypedEdge& edge) {
      if (split_ && edge.type == job_.target() && !edge.added) {
        targets_.push_back({EdgeKey(edge.destination, edge.place, held_out), index, edge});
      }
      if (++index + counts_[0] == std::numeric_limits<int32_t>::max()) {
        throw std::length_error("a part has 2^31 edges with features; use more workers");
      }
      if (!lists_messages) return;
      destinations_.push_back(edge.destination);
      if (job_.model.module) types_.push_back(static_cast<float>(edge.type));
      if (plan_.label_width == 0) return;
      const bool shown = ShowsLabel(edge) && !split_->shares_history();
      messages_.push_back({shown ? labels_->AsInput(edge) : kNoLabel, edge.added});
    });
    counts_[held_out ? 1 : 0] = index;
  }

  // Turns each listed edge's destination into its row of the table, and gives the table its index.
  void PlaceEdges(EdgeTable& table) {
    std::vector<int32_t> next_rows(vertices_.size());
    for (const int32_t destination : destinations_) ++next_rows[destination];
    std::exclusive_scan(next_rows.begin(), next_rows.end(), next_rows.begin(), 1);
    table.first_rows.Assign(next_rows);
    rows_ = std::move(destinations_);
    for (int32_t& row : rows_) row = next_rows[row]++;
    table.rows = 1 + std::ssize(rows_);
    if (!job_.model.module) return;
    std::vector<float> types(table.rows);
    for (size_t edge = 0; edge < rows_.size(); ++edge) types[rows_[edge]] = types_[edge];
    table.types.Assign(types);
  }

  // Gives `take` the index of a chunk's first edge and its rows, and keeps the target edges' rows.
  void ReadFeatures(bool held_out,
                    const std::function<void(int64_t, std::span<const float>)>& take) {
    const int64_t width = plan_.features;
    const int64_t count = counts_[held_out ? 1 : 0];
    int64_t first = 0;
    graph_.ReadEdgeFeatures(assignment_.layout(), part_, held_out,
                            [&](std::span<const float> rows) {
                              const int64_t end = first + std::ssize(rows) / width;
                              if (end > count)
                                throw std::runtime_error("the store sent too many edge features");
                              for (; next_target_ < targets_.size(); ++next_target_) {
                                const Target& target = targets_[next_target_];
                                if (target.edge.IsHeldOut() != held_out || target.index >= end)
                                  break;
                                std::copy_n(&rows[(target.index - first) * width], width,
                                            &target_features_[next_target_ * width]);
                              }
                              take(std::exchange(first, end), rows);
                            });
    if (first != count) throw std::runtime_error("the store sent too few edge features");
  }

  void FillTable() {
    constexpr int64_t kRowsAtOnce = 1 << 14;
    EdgeTable& table = *loaded_.table;
    PlaceEdges(table);
    table.width = plan_.width();
    if (table.width == 0) return;
    const std::vector<float> zeros(table.width);
    stream_->CopyIn(table.inputs.Resize(table.rows * table.width), zeros.data(),
                    zeros.size() * sizeof(float));
    if (plan_.features > 0) {
      ReadFeatures(/*held_out=*/false, [&](int64_t first, std::span<const float> features) {
        WriteRows(first, std::ssize(features) / plan_.features, features);
      });
      return;
    }
    for (int64_t first = 0; first < std::ssize(rows_); first += kRowsAtOnce) {
      WriteRows(first, std::min(kRowsAtOnce, std::ssize(rows_) - first), {});
    }
  }

  // As EdgeInputPlan lays them out.
  void WriteRows(int64_t first, int64_t count, std::span<const float> features) {
    const int64_t width = plan_.width();
    std::vector<float> rows(count * width);
    for (int64_t i = 0; i < count; ++i) {
      float* row =
          std::copy_n(features.begin() + i * plan_.features, plan_.features, &rows[i * width]);
      if (plan_.label_width == 0) continue;
      const auto [label, added] = messages_[first + i];
      if (std::isnan(label)) continue;
      if (added && plan_.label_places > 1) row += plan_.label_width;
      row[labels_->classifies() ? static_cast<int64_t>(label) : 0] = 1;
      if (!labels_->classifies()) row[1] = label;
    }
    // Consecutive rows take one copy.
    for (int64_t begin = 0, end = 1; begin < count; begin = end++) {
      while (end < count && rows_[first + end] == rows_[first + end - 1] + 1) ++end;
      stream_->CopyIn(loaded_.table->inputs.data() + rows_[first + begin] * width,
                      &rows[begin * width], (end - begin) * width * sizeof(float));
    }
  }

  void FillTargets() {
    const int64_t width = job_.model.edge_decoder->edge_inputs;
    std::vector<int64_t> order(targets_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int64_t i) { return targets_[i].key; });
    TargetEdges& out = loaded_.targets.emplace(stream_);
    out.vertices = static_cast<int32_t>(vertices_.size());
    std::vector<float> inputs(order.size() * width);
    std::vector<LabelledEdge> edges;
    for (const int64_t i : order) {
      const TypedEdge& edge = targets_[i].edge;
      std::copy_n(target_features_.begin() + i * plan_.features, plan_.features,
                  inputs.begin() + out.size() * width);
      out.keys.push_back(targets_[i].key);
      out.sources.push_back(edge.source);
      out.times.push_back(edge.time);
      edges.push_back({edge.source, edge.destination, labels_->Of(edge), edge.time});
      out.splits.push_back(std::isnan(edges.back().label) ? Split::kNone : split_->Of(edge));
    }
    if (plan_.summary_width > 0) {
      const Matrix all{inputs.data(), out.size(), width, width};
      Summarize(edges, all.Columns(plan_.features, plan_.summaries_width()));
    }
    out.inputs.Assign(inputs);
    if (job_.trains()) FillLabels(edges, out);
  }

  void Summarize(std::span<const LabelledEdge> wanted, Matrix out) {
    std::vector<LabelledEdge> training;
    graph_.Edges()([&](const TypedEdge& edge) {
      if (edge.added || !ShowsLabel(edge)) return;
      const float label = labels_->AsInput(edge);
      if (!std::isnan(label)) training.push_back({edge.source, edge.destination, label, edge.time});
    });
    SummarizeLabels(std::move(training), wanted,
                    {.vertices = static_cast<int32_t>(vertices_.size()),
                     .classes = labels_->classifies() ? job_.model.TaskOutputs() : 0,
                     .temporal = split_->temporal()},
                    out);
  }

  void FillLabels(std::span<const LabelledEdge> edges, TargetEdges& out) const {
    std::vector<float> values;
    for (const LabelledEdge& edge : edges)
      values.push_back(std::isnan(edge.label) ? 0 : edge.label);
    out.labels.splits.Assign(out.splits);
    if (labels_->classifies()) {
      out.labels.classes.Assign(std::vector<int32_t>(values.begin(), values.end()));
    } else {
      out.labels.values.Assign(values);
    }
  }

  const v1::Assignment& assignment_;
  const JobPlan& job_;
  const EdgeInputPlan& plan_;
  const int part_;
  const std::shared_ptr<Stream> stream_;
  StoreClient store_;
  GraphReader graph_;
  const VertexTable vertices_;
  // Whether the edges that are stored as held out may carry messages, and so are in the table.
  const bool tables_held_out_ = job_.sampling.temporal && job_.links && job_.model.Needs().edge_ids;
  std::optional<EdgeSplit> split_;  // These two are only for an edge task.
  std::optional<EdgeLabels> labels_;

  std::array<int64_t, 2> counts_ =
      {};  // Of the edges that are not stored as held out, and that are.
  // These four are by edge of the table, in the order of arrival.
  std::vector<int32_t> destinations_;
  std::vector<int32_t> rows_;
  std::vector<float> types_;
  std::vector<Message> messages_;
  std::vector<Target> targets_;  // In the order of their arrival.
  std::vector<float> target_features_;
  size_t next_target_ = 0;
  LoadedEdges loaded_;
};

}  // namespace

LoadedEdges LoadEdges(const v1::Assignment& assignment, const JobPlan& job,
                      const Processor& processor, const std::stop_token& stop) {
  LoadedEdges loaded;
  if (job.model.Needs().edge_ids || job.labels_edges()) {
    loaded = EdgesLoader(assignment, job, processor, stop).Load();
  }
  loaded.times = LoadTimeline(assignment, job, processor, stop);
  return loaded;
}

}  // namespace cleave
