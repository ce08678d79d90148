#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "common/graph/batch.h"
#include "common/graph/prefetcher.h"
#include "sampler_service/fragment_builder.h"
#include "sampler_service/frontier_exchange.h"
#include "sampler_service/graph_part.h"
#include "sampler_service/link_batches.h"

namespace cleave {

struct SamplerOptions {
  LayerSpec model = kSage;
  std::vector<int> fanouts;  // From the targets outward.
  int64_t seed = 0;
  int64_t batch_size = 1;  // Over all workers.
  int64_t steps = 0;
  int replica = 0;
  int replicas = 1;
  int64_t first_step = 0;  // Of the `steps`, those before it have been done.
  SamplerType sampler = {};
  int64_t pieces = 1;  // Of each step's batch.
  PrefetchDepth pace = {};
  std::vector<double> replica_shares = {};  // Of a batch's targets. Empty if they are even.
  std::vector<bool> finished = {};  // By stable id: what prediction leaves out. Empty if nothing.
  // The rest need a pace of one batch at a time, and links a step in one piece.
  GraphTypes types = {};
  // If not empty, draws are selective, and these replace `fanouts`: for each hop, by edge type.
  std::vector<std::vector<int32_t>> fanouts_by_type = {};
  int predicted_type = -1;  // Or all.
  bool learns_inputs = false;
  LinkOptions links = {};
};

using BuilderFactory = std::function<std::unique_ptr<FragmentBuilder>(
    const GraphPart& graph, const std::shared_ptr<Stream>& stream)>;

// The builders that run on `processor`.
BuilderFactory BuildersFor(const Processor& processor);

// Builds one part's batches for one attempt. Training batches and sweeps are built ahead, from
// the first call on; evaluation batches on the caller's thread. Waits throw Aborted once `stop` is
// requested.
class Sampler final : public BatchSource {
 public:
  // `graph` lies in the memory of `processor`. It and `exchange` must outlive the sampler.
  Sampler(const GraphPart& graph, FrontierExchange& exchange, SamplerOptions options,
          const Processor& processor, BuilderFactory make_builder, std::stop_token stop);

  const Batch& NextTraining() override;
  const Batch& NextChunk(BatchKind kind) override;
  Batch Evaluation(BatchKind kind) override;
  // Thread-safe.
  void BuildHalo(std::span<const int32_t> vertices, Batch& batch) override;

 private:
  int layers() const { return static_cast<int>(options_.fanouts.size()); }
  // A builder, and the thread that runs it ahead.
  struct Feed {
    std::unique_ptr<FragmentBuilder> builder;
    std::unique_ptr<Prefetcher> prefetcher;
  };
  struct Sweep {
    std::vector<uint8_t> hops;  // By row, to the nearest target. Used only by the feed's thread.
    Feed feed;
  };

  void BuildTraining(int64_t first, std::span<Batch> batches, const std::stop_token& stop);
  Sweep& SweepOf(BatchKind kind) { return kind == BatchKind::kPredictionChunks ? sweep_ : validation_sweep_; }
  void BuildSweep(BatchKind kind, int64_t index, std::span<Batch> batches,
                  const std::stop_token& stop);
  void MeasureHops(BatchKind kind, Batch& scratch, const std::stop_token& stop);
  std::vector<int32_t> RowsOfRun(size_t run, std::span<const uint8_t> hops, int least,
                                 int most) const;
  // Links are validated on the embeddings of all vertices.
  bool IsValidation(BatchKind kind) const {
    return (kind == BatchKind::kValidation || kind == BatchKind::kValidationChunks) &&
           options_.links.training == nullptr;
  }
  bool PredictsAll() const {
    return options_.replicas == 1 && options_.finished.empty() && options_.predicted_type < 0;
  }
  std::vector<int32_t> EvaluatedRows(bool validation) const;
  std::pair<size_t, size_t> ReplicasShare(size_t count) const;
  std::span<const int32_t> ReplicasShare(std::span<const int32_t> rows) const;
  std::vector<int32_t> TargetRows(int64_t step, int64_t piece, Batch& batch);
  std::vector<int32_t> LinkRows(int64_t step, Batch& batch, const std::stop_token& stop);
  // As LinkBatcher::Exchange.
  std::vector<int32_t> Exchange(const FrontierKey& key, std::span<const int32_t> remote,
                                Fragment& fragment, const std::stop_token& stop);
  void Draw(FragmentBuilder& builder, bool training, int layer) const;
  bool NeedsEdgesBySource(int layer) const {
    return options_.learns_inputs || options_.model.NeedsEdgesBySource(layer);
  }
  void GroupByRelation(Batch& batch, bool training) const;
  void CountEdgesOnce(Batch& piece);
  // `first` numbers the first draft among the job's batches of its kind.
  void Build(FragmentBuilder& builder, BatchKind kind, int64_t first, std::span<Draft> drafts,
             const std::stop_token& stop);

  const GraphPart& graph_;
  FrontierExchange& exchange_;
  const SamplerOptions options_;
  const Processor processor_;
  const BuilderFactory make_builder_;
  const std::stop_token stop_;

  std::vector<Array<int32_t>> fanouts_by_type_;

  // Used only by the training feed's thread.
  std::optional<LinkBatcher> links_;
  int64_t epoch_ = -1;
  std::vector<int32_t> epoch_rows_;
  std::vector<bool> drawn_for_;  // By layer and row: whether an earlier piece of the step was.

  Feed training_;
  Sweep sweep_;
  Sweep validation_sweep_;
  std::mutex halo_mutex_;
  std::unique_ptr<FragmentBuilder> halo_builder_;
};

// What its builders draw in a second, in a trial of a few hundredths of one.
double MeasureEdgesPerSecond(const Processor& processor);

}  // namespace cleave
