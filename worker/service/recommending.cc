#include "worker/service/recommending.h"

#include <bit>
#include <stdexcept>
#include <utility>

#include "common/job/recommendations.h"
#include "common/rpc/attempt_calls.h"

namespace cleave {
namespace {

// The results have a row for a removed source too, which their download leaves out.
std::vector<int32_t> UnfinishedSources(const GraphTypes& types, int edge_type,
                                       const std::vector<bool>& finished) {
  const int from = types.relations[edge_type].from;
  std::vector<int32_t> sources;
  for (int32_t vertex = types.starts[from]; vertex < types.starts[from + 1]; ++vertex) {
    if (finished.empty() || !finished[vertex]) sources.push_back(vertex);
  }
  return sources;
}

// As PredictionChunk.embeddings describes it. `first` is the first vertex of the destinations'
// type.
std::vector<float> RowOfResults(std::span<const ScoredVertex> best, int32_t first) {
  std::vector<float> row;
  for (const auto& [score, vertex] : best) {
    row.push_back(score);
    row.push_back(std::bit_cast<float>(vertex == ScoredVertex::kNone ? vertex : vertex - first));
  }
  return row;
}

}  // namespace

Recommender MakeRecommender(Device& device, Collectives& collectives, Model& model,
                            const GraphTypes& types, const ComputeEmbeddings& compute) {
  const int64_t width = model.options().classes;
  VertexEmbeddings embeddings(width);
  compute([&](std::span<const int64_t> vertices, std::span<const float> rows) {
    for (size_t i = 0; i < vertices.size(); ++i) {
      if (types.IsRemoved(vertices[i])) continue;
      embeddings.Add(static_cast<int32_t>(vertices[i]), rows.subspan(i * width, width));
    }
  });
  if (embeddings.CountNotFinite() > 0) {
    throw std::invalid_argument("the model's embeddings are not finite on these features");
  }
  embeddings.Sort();
  // A gap would not show otherwise: the vertex would just never be recommended.
  int64_t count = std::ssize(embeddings.vertices());
  collectives.AllReduce({&count, 1});
  if (count != types.starts.back() - std::ssize(types.removed)) {
    throw std::logic_error("the workers did not compute one embedding for each vertex");
  }
  const ParameterBlock vectors = model.relations();
  return {device, collectives, types, std::move(embeddings),
          model.parameters().weights().ToHost(vectors.offset, vectors.rows * width)};
}

KnownLinks ReadKnownLinks(GraphReader& graph, int edge_type, const VertexEmbeddings& own) {
  KnownLinks known;
  graph.Edges()([&](const TypedEdge& edge) {
    if (edge.type != edge_type || own.Of(edge.destination).empty()) return;
    known.Add(edge.source, edge.destination);
  });
  known.Sort();
  return known;
}

void RecommendForAll(const AttemptContext& attempt, TrainedModel& model, StoreClient& store,
                     const TakeRows& take) {
  const v1::Assignment& assignment = attempt.assignment;
  const v1::RecommendConfig& wanted = assignment.config().infer().recommend();
  const absl::StatusOr<int> edge_type = RecommendedType(assignment.config(), assignment.dataset());
  ThrowIfFailed(edge_type.status());
  GraphReader graph(store, assignment.dataset());
  const GraphTypes types = graph.ReadTypes();
  // Every rank reads the same, since nothing more is stored before all have joined the search.
  const auto sources = UnfinishedSources(types, *edge_type, store.ReadFinished(assignment));

  Recommender recommender = MakeRecommender(
      attempt.device, attempt.collectives, model.model(), types, [&](const TakeRows& keep) {
        model.inference().Layerwise(BatchKind::kPrediction, [&](const TargetOutputs& outputs) {
          model.ToHost(outputs, keep);
          attempt.watch.NoteProgress();
        });
      });
  const KnownLinks known = wanted.with_known()
                               ? KnownLinks()
                               : ReadKnownLinks(graph, *edge_type, recommender.embeddings());
  const int32_t first = types.starts[types.relations[*edge_type].to];
  recommender.Recommend({*edge_type, wanted.top(), &known}, sources, attempt.watch.token(),
                        [&](int64_t source, std::span<const ScoredVertex> best) {
                          attempt.watch.NoteProgress();
                          if (assignment.rank() == 0) take({&source, 1}, RowOfResults(best, first));
                        });
}

}  // namespace cleave
