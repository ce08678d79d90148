#pragma once

#include <optional>

#include "cleave/v1/worker.grpc.pb.h"
#include "common/graph/edge_split.h"
#include "common/graph/stopwatch.h"
#include "common/rpc/store_client.h"
#include "worker/service/attempt_watch.h"
#include "worker/service/checkpoint_writer.h"
#include "worker/service/worker_metrics.h"
#include "worker/trainer.h"

namespace cleave {

// Ties a trainer to the cluster. Every rank keeps its metrics and stores its predictions; rank 0
// also reports progress, asks for checkpoints and writes them. The references must outlive it.
class AttemptObserver final : public TrainingObserver {
 public:
  AttemptObserver(const v1::Assignment& assignment, const TrainerOptions& options,
                  grpc::ServerWriter<v1::TrainResponse>& writer, AttemptWatch& watch,
                  WorkerMetrics& metrics);

  void AfterStep(const History& so_far, const StepCost& cost) override;
  void BeforeEvaluation(Activity activity, const History& so_far) override;
  void AfterEvaluation() override;
  void Predicted(std::span<const int64_t> vertices, std::span<const float> logits) override;
  Request NextRequest() override;
  void KeepEmbeddings(int64_t step, Embeddings& embeddings) override;
  bool KeepsCheckpoints() const override { return leads(); }
  void Keep(Checkpoint&& checkpoint, bool last) override;

  // Stores this rank's share of the results, and reports the final scores.
  void Finish(TrainingResult result, const std::optional<EdgeSplitCounts>& edge_splits);

 private:
  bool leads() const { return assignment_.rank() == 0; }
  // Tells the coordinator of each change of activity, and of steps ten times a second.
  void Report(Activity activity, const History& so_far);
  void ReportEffort(const StageSeconds& stages);
  v1::TrainResponse Describe(const History& so_far) const;

  const v1::Assignment& assignment_;
  const TrainerOptions& options_;
  grpc::ServerWriter<v1::TrainResponse>& writer_;
  AttemptWatch& watch_;
  WorkerMetrics& metrics_;
  std::optional<Activity> activity_;
  v1::TrainResponse effort_;
  Stopwatch since_report_;
  Stopwatch since_checkpoint_;
  Stopwatch evaluating_;
  std::optional<CheckpointWriter> checkpoints_;
  StoreClient store_;
  std::optional<StoreClient::ResultsWriter> results_;
};

}  // namespace cleave
