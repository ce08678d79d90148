#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "worker/tasks/link_loss.h"
#include "worker/tasks/link_queries.h"
#include "worker/tasks/metrics.h"
#include "worker/tasks/vertex_embeddings.h"

namespace cleave {

// Link prediction. It reports ROC AUC and average precision against one negative for each query,
// and filtered MRR, hits, recall and NDCG against all vertices of the answer's type.
//
// An evaluation must accumulate every vertex's embedding on exactly one worker. Each worker then
// ranks the answers among its own vertices, a tile of queries at a time.
//
// In time it computes the embeddings itself, as LinkBatcher has them in training. An anchor is as
// it was just before its link. For ranks, the queries are divided into periods, and all candidates
// are as they were at the period's start.
class LinkPrediction final : public Task {
 public:
  // The references must outlive it. `popularity` is LinkQueries::Popularity, the baseline.
  // Without `reports_ranks`, the last evaluation leaves out the metrics of ranks. With
  // `pages_outputs`, an evaluation's embeddings lie in a scratch file.
  LinkPrediction(Device& device, Collectives& collectives, LinkLossOptions loss,
                 LinkQueries queries, bool reports_ranks, std::array<Metrics, 2> popularity,
                 bool pages_outputs = false);

  Matrix Loss(Model& model, const Batch& batch, Matrix embeddings) override {
    return loss_.Add(model, batch, embeddings);
  }
  void Accumulate(const Batch& batch, Matrix embeddings) override {
    embeddings_.Add(batch, embeddings, *device_.stream());
  }
  bool EmbedsInTime(Inference& inference) override {
    inference_ = &inference;
    return true;
  }
  Scores TakeScores(Model& model, std::string_view only) override;

 private:
  using Queries = std::span<const LinkQueries::Query>;
  // A tile of queries whose answers have one type.
  struct Tile {
    std::vector<float> rows;  // Each anchor's embedding, times its relation's vector.
    std::vector<CountHigherScores::Query> bounds;
    std::vector<double> own_places;  // As LinkQueries::Tally takes them.
    std::vector<LabeledScore> labeled_scores;
  };
  // What a split's tiles have given so far.
  struct Outcomes {
    LinkQueries::Tally ranks;
    std::vector<LabeledScore> labeled_scores;
  };

  SplitScores Measure(Queries queries, bool ranks);
  // These three take queries whose answers have one type.
  void MeasureAmongHeld(Queries queries, bool ranks, bool labels, Outcomes& outcomes);
  void MeasureByPeriods(Queries queries, bool ranks, Outcomes& outcomes);
  void MeasureAtOwnTimes(Queries queries, Outcomes& outcomes);
  // Readies the accumulated embeddings.
  void SettleEmbeddings();
  // Puts those from row `first` up to `end` on the device, less any of removed vertices, unless
  // they are there already.
  Matrix LoadCandidates(int64_t first, int64_t end);
  // `rows` has the embeddings of each query's anchor, answer and negative, and then of the anchor
  // as a candidate.
  Tile Score(Queries queries, std::span<const float> rows);
  std::vector<double> Rank(const Tile& tile, int type);
  // Adds to `higher_counts_`, for the tile that Rank has put on the device.
  void CountHigher(Matrix loaded);

  Device& device_;
  Collectives& collectives_;
  LinkLoss loss_;
  const LinkQueries queries_;
  const bool reports_ranks_;
  const std::array<Metrics, 2> popularity_;
  const Array<int32_t> known_;
  Inference* inference_ = nullptr;  // Null unless the job is temporal.

  // Of the evaluation at hand.
  int64_t width_ = 0;
  int64_t not_finite_ = 0;
  std::vector<float> relations_;  // DistMult's vectors, or empty.
  VertexEmbeddings embeddings_;
  std::pair<int64_t, int64_t> loaded_;  // The range that LoadCandidates last took.
  Array<int32_t> candidates_;           // Ascending, with their embeddings below.
  Array<float> candidate_rows_, query_rows_, scores_;
  Array<CountHigherScores::Query> bounds_;
  Array<int64_t> higher_counts_;
};

}  // namespace cleave
