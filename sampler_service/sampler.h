#pragma once

// The way of one training batch, with the file for each step:
//
//   1. service/job_sampling.h     has common/rpc/graph_reader.h stream a part's in-edges from the
//   2. graph_part.h               store into this, which holds them for the whole attempt.
//   3. training_feed.h            takes a step's targets (targets.h), on a thread of its own.
//   4. batch_builder.h            goes through the layers from the targets to the input. In each,
//   5. fragment_builder.h         samples edges on the device,
//   6. frontier_exchange.h        tells the other parts which of their vertices are needed, and the
//                                 builder then numbers the sources.
//   7. A worker in this process takes the Batch by pointer from Sampler::NextTraining. For any
//      other, common/rpc/batch_stream.h sends it.
//
// A temporal job takes timed/timed_feed.h and timed/timed_builder.h in place of steps 3 to 5.

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <stop_token>

#include "common/graph/batch.h"
#include "sampler_service/batch_builder.h"
#include "sampler_service/chunk_feed.h"
#include "sampler_service/timed/timed_feed.h"
#include "sampler_service/training_feed.h"

namespace cleave {

// Builds one part's batches for one attempt. Training batches and chunks are built ahead, each kind
// on a thread that starts with the first call for it. The rest are built on the caller's thread.
// Waits throw Aborted once `stop` is requested.
class Sampler final : public BatchSource {
 public:
  // `graph` lies in the memory of `processor`, or in a temporal job in the host's. It and
  // `exchange` must outlive the sampler.
  Sampler(const GraphPart& graph, FrontierExchange& exchange, SamplerOptions options,
          const Processor& processor, BuilderFactory make_builder, std::stop_token stop);

  const Batch& NextTraining() override;
  const Batch& NextChunk(BatchKind kind) override;
  Batch Evaluation(BatchKind kind) override;
  // These two are thread-safe.
  void BuildHalo(std::span<const int32_t> vertices, Batch& batch) override;
  void BuildAtTimes(std::span<const TimedVertex> targets, bool hides_held_out,
                    Batch& batch) override;

 private:
  const SamplerContext context_;
  const std::stop_token stop_;

  // Each is null until its first use.
  std::unique_ptr<TrainingFeed> training_;
  std::unique_ptr<TimedFeed> timed_training_;
  std::unique_ptr<ChunkFeed> prediction_chunks_;
  std::unique_ptr<ChunkFeed> validation_chunks_;
  std::mutex halo_mutex_;
  std::unique_ptr<BatchBuilder> halo_builder_;
  std::unique_ptr<TimedBuilder> timed_builder_;  // Under the same mutex, as is its count of calls.
  int64_t timed_batches_ = 0;
};

}  // namespace cleave
