#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "worker/tasks/link_loss.h"
#include "worker/tasks/link_queries.h"
#include "worker/tasks/metrics.h"

namespace cleave {

// Link prediction. It reports ROC AUC and average precision against one negative for each query,
// and filtered MRR and hits@k against all vertices of the answer's type.
//
// An evaluation must accumulate every vertex's embedding on exactly one worker. Each worker then
// ranks the answers among its own vertices, a tile of queries at a time.
class LinkPrediction final : public Task {
 public:
  // The references must outlive it. `popularity` is LinkQueries::Popularity, the baseline.
  // Without `reports_ranks`, the last evaluation leaves out MRR and hits.
  LinkPrediction(Device& device, Collectives& collectives, int negatives, LinkQueries queries,
                 bool reports_ranks, std::array<Metrics, 2> popularity);

  Matrix Loss(Model& model, const Batch& batch, Matrix embeddings) override {
    return loss_.Add(model, batch, embeddings);
  }
  void Accumulate(const Batch& batch, Matrix embeddings) override;
  Scores TakeScores(Model& model, std::string_view only) override;

 private:
  using Queries = std::span<const LinkQueries::Query>;
  // A tile of queries whose answers have one type.
  struct Tile {
    std::vector<float> rows;  // Each anchor's embedding, times its relation's vector.
    std::vector<CountHigherScores::Query> bounds;
  };

  // Puts this worker's vertices on the device, as the candidates to rank answers among.
  void UploadCandidates();
  SplitScores Measure(Queries queries, std::span<const float> relations, bool ranks);
  // The embeddings of each query's anchor, answer and negative, whoever has them. A negative that
  // was not found is zero.
  std::vector<float> GatherEmbeddings(Queries queries);
  // Adds the scores of the answers and of their negatives to `labeled_scores`.
  Tile Score(Queries queries, std::span<const float> relations,
             std::vector<LabeledScore>& labeled_scores);
  std::vector<double> Rank(const Tile& tile, int type);

  Device& device_;
  Collectives& collectives_;
  LinkLoss loss_;
  const LinkQueries queries_;
  const bool reports_ranks_;
  const std::array<Metrics, 2> popularity_;
  const Array<int32_t> known_;

  // Of the evaluation at hand.
  int64_t width_ = 0;
  std::vector<float> embeddings_;
  std::vector<std::pair<int32_t, int32_t>> places_;  // A vertex, and its row among those.
  Array<int32_t> candidates_;                        // Ascending, with their embeddings below.
  Array<float> candidate_rows_, query_rows_, scores_;
  Array<CountHigherScores::Query> bounds_;
  Array<int64_t> higher_counts_;
};

}  // namespace cleave
