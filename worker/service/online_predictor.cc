#include "worker/service/online_predictor.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "common/job/byte_size.h"
#include "common/job/dataset_view.h"
#include "common/job/planning/memory_plan.h"
#include "common/rpc/bytes.h"
#include "common/rpc/graph_reader.h"
#include "worker/tasks/edge_decoder.h"

namespace cleave {
namespace {

constexpr size_t kMostEdgesAsked = 16384;

// Whether a batch's halo fits `budget`, of which 0 is no limit. Throws if a single vertex's does
// not, since that cannot be halved.
bool HaloFits(const JobPlan& job, int64_t budget, const Batch& batch) {
  v1::Halo halo;
  halo.add_vertices(batch.targets());
  for (int layer = job.model.layers - 1; layer >= 0; --layer) {
    halo.add_edges(batch.Of(layer).sources.size());
    halo.add_vertices(batch.Of(layer).source_count());
  }
  const int64_t bytes = HaloBytes(job, halo);
  if (budget == 0 || bytes <= budget) return true;
  if (batch.targets() > 1) return false;
  throw std::invalid_argument(absl::StrCat(
      "one of these vertices depends on ", *halo.vertices().rbegin(),
      " others, which need an estimated ", FormatByteSize(bytes), ", and the worker has ",
      FormatByteSize(budget), " for that; use 'cleave infer', which goes a layer at a time"));
}

std::unique_ptr<PythonModules> ModulesOf(const JobPlan& job, const PythonOptions& python,
                                         const Processor& processor, Collectives& alone,
                                         const std::stop_token& stop) {
  if (job.model.Modules().empty()) return nullptr;
  auto modules = std::make_unique<PythonModules>(python, job.model, processor, /*trains=*/false);
  modules->Await(alone, /*has_micro_batches=*/false, stop);
  return modules;
}

int64_t PresentOf(const v1::Assignment& assignment, const JobPlan& job,
                  const std::stop_token& stop) {
  if (!job.has_target_table) return 0;
  StoreClient store(assignment.store(), stop);
  return GraphReader(store, assignment.dataset()).ReadPresent();
}

std::vector<int64_t> VertexTimesOf(const v1::Assignment& assignment, const JobPlan& job,
                                   const std::stop_token& stop) {
  if (!job.sampling.temporal || job.labels_edges()) return {};
  StoreClient store(assignment.store(), stop);
  return GraphReader(store, assignment.dataset()).ReadVertexTimes();
}

bool HasDatedVertices(const v1::Dataset& dataset) {
  return std::ranges::any_of(dataset.vertex_types(), [](const v1::VertexType& type) {
    return std::ranges::any_of(type.columns(), &v1::Column::dated);
  });
}

// The rows of the edges from one vertex to another, oldest first.
std::vector<int32_t> RowsBetween(const TargetEdges& edges, int32_t source, int32_t destination) {
  const auto first = std::ranges::lower_bound(edges.keys, EdgeKey(destination, 0, false));
  std::vector<int32_t> rows;
  for (auto row = static_cast<int32_t>(first - edges.keys.begin());
       row < edges.size() && edges.DestinationOf(row) == destination; ++row) {
    if (edges.sources[row] == source) rows.push_back(row);
  }
  std::ranges::stable_sort(rows, {}, [&](int32_t row) { return edges.times[row]; });
  return rows;
}

}  // namespace

OnlinePredictor::OnlinePredictor(const v1::Assignment& assignment, const JobPlan& job,
                                 const std::string& weights, const Processor& processor,
                                 const PythonOptions& python, std::shared_ptr<BatchSource> batches,
                                 std::shared_ptr<LoadedPart> part, const std::stop_token& stop)
    : assignment_(assignment),
      job_(job),
      batches_(std::move(batches)),
      part_(std::move(part)),
      device_(MakeDevice(processor)),
      alone_({}, *device_, nullptr, {}),
      edges_(LoadEdges(assignment_, job_, processor, stop)),
      modules_(ModulesOf(job_, python, processor, alone_, stop)),
      model_(assignment_, job_, ModelInMemory(weights), *device_, alone_, *part_, *batches_,
             {edges_.table_or_null(), modules_.get()}, edges_.timeline_or_null()),
      present_(PresentOf(assignment_, job_, stop)),
      vertex_times_(VertexTimesOf(assignment_, job_, stop)) {}

void OnlinePredictor::Answer(const v1::ComputeRequest& request, v1::ComputeResponse& response,
                             const std::stop_token& stop) {
  if (modules_ != nullptr) modules_->StopOn(stop);
  if (request.has_links()) {
    *response.mutable_links() = AnswerLinks(request.links(), stop);
  } else if (job_.labels_edges()) {
    PredictEdges(request, response);
  } else {
    Predict(request.vertices(), request.times(), *response.mutable_rows());
  }
}

void OnlinePredictor::Predict(std::span<const int32_t> vertices, std::span<const int64_t> times,
                              std::string& rows) {
  if (!times.empty() && (!job_.sampling.temporal || times.size() != vertices.size())) {
    throw std::invalid_argument("times need a temporal model, and one for each vertex");
  }
  if (job_.sampling.temporal) {
    std::vector<TimedVertex> wanted;
    for (size_t i = 0; i < vertices.size(); ++i) {
      if (!times.empty()) CheckExistsAt(vertices[i], times[i]);
      wanted.push_back({times.empty() ? OwnCutoff(vertices[i]) : CutoffAt(times[i]), vertices[i]});
    }
    rows.append(AsBytes(model_.RowsAtTimes(wanted)));
    return;
  }
  const auto append = [&](std::span<const int64_t> /*vertices*/, std::span<const float> values) {
    rows.append(AsBytes(values));
  };
  ComputeWithinBudget(vertices,
                      [&](const TargetOutputs& outputs) { model_.ToHost(outputs, append); });
}

void OnlinePredictor::CheckExistsAt(int32_t vertex, int64_t time) const {
  if (vertex_times_.empty() || vertex_times_.at(vertex) <= time) return;
  const bool dated = HasDatedVertices(assignment_.dataset());
  const auto spell = [&](int64_t own) {
    return dated ? absl::FormatTime("%Y-%m-%d %H:%M:%S", absl::FromUnixSeconds(own),
                                    absl::UTCTimeZone())
                 : absl::StrCat(own);
  };
  throw std::invalid_argument(absl::StrCat(
      "one of these vertices is asked about at ", spell(time), " (--at), but exists only from ",
      spell(vertex_times_[vertex]),
      dated ? "; write a date as in 2024-01-31, since an integer is seconds since 1970" : ""));
}

int64_t OnlinePredictor::OwnCutoff(int32_t vertex) const {
  if (job_.has_target_table) {
    // They are sorted by vertex and then by time.
    const auto own = std::ranges::equal_range(edges_.timeline_or_null()->targets, vertex, {},
                                              &TimedVertex::vertex);
    return own.empty() ? present_ : std::max(present_, own.back().cutoff);
  }
  const int64_t first = job_.links ? 0 : FirstVertex(assignment_.dataset(), job_.target_type);
  return edges_.timeline_or_null()->targets.at(vertex - first).cutoff;
}

// As in training: a vertex sees what happens at its own time, and a link only what came before.
int64_t OnlinePredictor::CutoffAt(int64_t time) const {
  return job_.links ? time : CutoffAfter(time);
}

void OnlinePredictor::PredictEdges(const v1::ComputeRequest& request,
                                   v1::ComputeResponse& response) {
  if (request.sources_size() != request.vertices_size()) {
    throw std::invalid_argument("an edge task needs a source for each vertex");
  }
  const TargetEdges& edges = *edges_.targets;
  const bool timed = assignment_.dataset().edge_types(job_.target()).timed();
  std::vector<int32_t> rows;
  for (int pair = 0; pair < request.sources_size(); ++pair) {
    for (const int32_t row : RowsBetween(edges, request.sources(pair), request.vertices(pair))) {
      rows.push_back(row);
      response.add_pairs(pair);
      if (timed) response.add_times(edges.times[row]);
    }
  }
  if (rows.size() > kMostEdgesAsked) {
    throw std::invalid_argument(absl::StrCat("these pairs have ", rows.size(),
                                             " edges, and a prediction takes ", kMostEdgesAsked,
                                             "; ask for fewer, or use 'cleave infer'"));
  }
  if (rows.empty()) return;
  EdgeDecoder decoder(*device_, alone_, edges);
  response.set_rows(AsBytes(decoder.PredictRows(model_.model(), rows, EmbedEnds(rows))));
}

std::vector<float> OnlinePredictor::EmbedEnds(std::span<const int32_t> rows) {
  const TargetEdges& edges = *edges_.targets;
  std::vector<int32_t> ends;
  for (const int32_t row : rows) ends.push_back(edges.sources[row]);
  for (const int32_t row : rows) ends.push_back(edges.DestinationOf(row));
  if (job_.sampling.temporal) {
    std::vector<TimedVertex> wanted;
    wanted.reserve(ends.size());
    for (size_t end = 0; end < ends.size(); ++end) {
      wanted.push_back({edges.times[rows[end % rows.size()]], ends[end]});
    }
    return model_.inference().GatherAtTimes(wanted);
  }
  std::vector distinct = ends;
  std::ranges::sort(distinct);
  distinct.erase(std::ranges::unique(distinct).begin(), distinct.end());
  VertexEmbeddings embeddings;
  ComputeWithinBudget(distinct, [&](const TargetOutputs& outputs) {
    embeddings.Add(outputs.batch, outputs.logits, *device_->stream());
  });
  embeddings.Sort();
  return embeddings.Gather(ends, job_.model.classes, alone_);
}

v1::LinkAnswer OnlinePredictor::AnswerLinks(const v1::LinkQuery& query,
                                            const std::stop_token& stop) {
  if (!job_.predicts_links()) throw std::invalid_argument("this model predicts no links");
  const auto compute = [&](std::span<const int32_t> vertices, const TakeRows& take) {
    ComputeWithinBudget(vertices, [&](const TargetOutputs& outputs) {
      ThrowIfStopped(stop);
      model_.ToHost(outputs, take);
    });
  };
  if (!links_) links_.emplace(assignment_, *device_, alone_, model_.model(), compute, stop);
  return links_->Answer(assignment_, query, stop);
}

void OnlinePredictor::ComputeWithinBudget(std::span<const int32_t> vertices,
                                          const TakeOutputs& take) {
  model_.inference().ComputeWithHalo(vertices, take, [&](const Batch& batch) {
    return HaloFits(job_, assignment_.memory().halo_bytes(), batch);
  });
}

}  // namespace cleave
