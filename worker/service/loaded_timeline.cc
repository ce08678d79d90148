#include "worker/service/loaded_timeline.h"

#include <utility>

#include "common/job/outputs.h"
#include "common/rpc/graph_reader.h"

namespace cleave {
namespace {

// The targets' numeric labels, by target.
std::vector<float> ValuesOfTargets(GraphReader& graph, const v1::Assignment& assignment,
                                   const JobPlan& job, const VertexTable& vertices,
                                   const TimedTargets& targets) {
  const v1::VertexType& type = assignment.dataset().vertex_types(job.target_type);
  if (!targets.values.empty()) return targets.values;
  const int64_t width = job.model.classes;
  std::vector<float> values(targets.size() * width);
  if (type.value_names().empty()) {
    for (int64_t target = 0; target < targets.size(); ++target) {
      if (targets.labels[target] < 0) continue;
      values[target] = NumberNamed(type.classes(targets.labels[target])).value_or(0);
    }
    return values;
  }
  // The part's vertices arrive by ascending stable id, as the targets are numbered.
  const int part = assignment.rank() % assignment.layout().parts();
  int64_t target = 0;
  graph.ReadRows(assignment.layout(), part, vertices, job.target_type, GraphReader::Rows::kValues,
                 [&](std::span<const int32_t> rows, const void* read) {
                   for (size_t i = 0; i < rows.size(); ++i, ++target) {
                     while (vertices.owners[targets.vertices[target].vertex] != part) ++target;
                     std::copy_n(static_cast<const float*>(read) + i * width, width,
                                 &values[target * width]);
                   }
                 });
  return values;
}

Labels LabelsOfTargets(const TimedTargets& targets, const VertexTable& vertices, int part,
                       const Processor& processor) {
  std::vector<Split> splits = targets.splits;
  for (int64_t target = 0; target < targets.size(); ++target) {
    if (vertices.owners[targets.vertices[target].vertex] != part) splits[target] = Split::kNone;
  }
  Labels labels(MakeStream(processor));
  labels.classes.Assign(targets.labels);
  labels.splits.Assign(splits);
  return labels;
}

// A trained model's embeddings know no held-out edge. If the split follows time, that means as of
// the first one.
int64_t CutoffOfEmbeddings(GraphReader& graph, const JobPlan& job) {
  if (job.trains()) {
    const EdgeSplit split = graph.ReadEdgeSplit(job);
    if (!split.mixes_times() && split.first_held_out_time() != kEndOfTime) {
      return split.first_held_out_time();
    }
  }
  return graph.ReadPresent();
}

}  // namespace

std::optional<LoadedTimeline> LoadTimeline(const v1::Assignment& assignment, const JobPlan& job,
                                           const Processor& processor,
                                           const std::stop_token& stop) {
  if (!job.sampling.temporal) return std::nullopt;
  StoreClient store(assignment.store(), stop);
  GraphReader graph(store, assignment.dataset());
  VertexTable vertices = graph.ReadVertices(assignment.layout(), -1);
  LoadedTimeline loaded;
  Timeline& timeline = loaded.timeline;
  if (assignment.memory().chunk_size() > 0) timeline.chunk_size = assignment.memory().chunk_size();
  if (job.predicts_links()) {
    const int64_t cutoff = CutoffOfEmbeddings(graph, job);
    for (int32_t vertex = 0; vertex < vertices.size(); ++vertex) {
      timeline.targets.push_back({cutoff, vertex});
    }
  } else if (!job.links) {
    TimedTargets targets = graph.ReadTimedTargets(job.target_type);
    if (job.trains()) {
      const int part = assignment.rank() % assignment.layout().parts();
      loaded.labels = LabelsOfTargets(targets, vertices, part, processor);
      if (TraitsOf(job.task).targets == TaskTargets::kValues) {
        loaded.labels->values.Assign(ValuesOfTargets(graph, assignment, job, vertices, targets));
      }
    }
    timeline.targets = std::move(targets.vertices);
    timeline.splits = std::move(targets.splits);
    timeline.numbers_results = job.has_target_table;
  }
  timeline.owners = std::move(vertices.owners);
  return loaded;
}

}  // namespace cleave
