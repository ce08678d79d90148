#pragma once

#include <optional>

#include "cleave/v1/worker.grpc.pb.h"
#include "common/graph/edge_split.h"
#include "common/graph/stopwatch.h"
#include "common/rpc/store_client.h"
#include "worker/service/attempt_context.h"
#include "worker/service/checkpoint_writer.h"
#include "worker/trainer.h"

namespace cleave {

// Connects a trainer to the cluster. Every rank updates its metrics and stores its predictions;
// rank 0 also reports progress, asks for checkpoints and writes them.
class AttemptObserver final : public TrainingObserver {
 public:
  // `assignment` is the call's, with any decisions and warnings that the worker has added. It, and
  // what `call` refers to, must outlive the observer.
  AttemptObserver(const v1::Assignment& assignment, const AttemptCall& call);

  void AfterStep(const History& so_far, const StepCost& cost) override;
  void BeforeEvaluation(Activity activity, const History& so_far) override;
  void AfterEvaluation() override;
  void Predicted(std::span<const int64_t> vertices, std::span<const float> logits) override;
  Request NextRequest() override;
  void SaveEmbeddings(int64_t step, Embeddings& embeddings) override;
  bool SavesCheckpoints() const override { return leads(); }
  void SaveCheckpoint(Checkpoint&& checkpoint, bool last) override;

  // Stores this rank's share of the results, and reports the final scores. `embeddings` may be
  // null.
  void Finish(TrainingResult result, Embeddings* embeddings,
              const std::optional<EdgeSplitCounts>& edge_splits);

 private:
  bool leads() const { return assignment_.rank() == 0; }
  // Tells the coordinator of each change of activity, and of steps ten times a second.
  void Report(Activity activity, const History& so_far);
  // Tells it how busy this rank is, from which it rebalances work among unequal workers.
  void ReportEffort(const StageSeconds& stages);
  v1::TrainResponse Describe(const History& so_far) const;
  // Writes `response` with the steps that have not been sent. Until the job `is_done`, the latest
  // is held back while a validation may yet give it a score.
  void Send(v1::TrainResponse response, const History& so_far, bool is_done = false);

  const v1::Assignment& assignment_;
  const JobPlan& job_;
  grpc::ServerWriter<v1::TrainResponse>& writer_;
  AttemptWatch& watch_;
  WorkerMetrics& metrics_;
  std::optional<Activity> activity_;
  v1::TrainResponse effort_;
  int64_t steps_sent_ = 0;
  Stopwatch since_report_;
  Stopwatch since_checkpoint_;
  Stopwatch evaluating_;
  std::optional<CheckpointWriter> checkpoints_;  // Only on rank 0.
  StoreClient store_;
  std::optional<StoreClient::ResultsWriter> results_;  // Opened at its first use.
};

}  // namespace cleave
