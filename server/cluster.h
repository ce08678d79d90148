#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "cleave/v1/catalog.pb.h"
#include "cleave/v1/graph_store.pb.h"
#include "server/attempt_monitor.h"
#include "server/attempt_plan.h"
#include "server/wait.h"

namespace cleave {

// Hears what a running job is doing. `progress` is null if there is no news of it.
using ProgressSink = std::function<void(const std::string& activity, const v1::Progress* progress)>;

// How an attempt ended without an error. If the job has steps left, one of these says why it
// paused: to consider another layout, to change its workers' shares, or because it was asked to.
// Otherwise the job is done.
struct Ending {
  std::optional<v1::Repartition> repartition = {};
  std::optional<v1::Speeds> speeds = {};
  bool suspended = false;  // The workers have saved a checkpoint of their last step.
};

// A model.safetensors, and what its logits stand for.
struct TrainedModel {
  JobModel weights;
  v1::Classes classes;
};

// What the coordinator asks of the other daemons, as an interface so that its tests need no
// network. Thread-safe.
class Cluster {
 public:
  virtual ~Cluster() = default;

  virtual absl::StatusOr<v1::Dataset> GetDataset(const v1::Daemon& store,
                                                 const v1::DatasetRef& dataset) = 0;

  virtual absl::StatusOr<v1::SurveyDatasetResponse> SurveyDataset(
      const v1::Daemon& store, const v1::SurveyDatasetRequest& request) = 0;

  // From a job's results. The file is appended to `weights`, which is empty.
  virtual absl::StatusOr<TrainedModel> ReadModel(const v1::Daemon& store, const std::string& job_id,
                                                 JobModel weights, const Abandoned& abandoned) = 0;

  // Those of a job that has ended: from its report if it succeeded, and else from any checkpoint.
  virtual absl::StatusOr<google::protobuf::RepeatedPtrField<v1::Step>> ReadSteps(
      const v1::Daemon& store, const v1::Job& job) = 0;

  // Has some of a running attempt's workers time their interconnect. It gives up at a deadline, or
  // once `abandoned` returns true, which it may ask from another thread. No call outlives it.
  virtual absl::StatusOr<ExchangeRates> MeasureInterconnect(const v1::Attempt& attempt,
                                                            std::span<const v1::Daemon> workers,
                                                            const Abandoned& abandoned) = 0;

  // Runs an attempt until its results are committed, it has paused, or `monitor` has a first cause.
  // No call outlives it.
  virtual absl::StatusOr<Ending> Run(const AttemptPlan& plan, AttemptMonitor& monitor,
                                     const ProgressSink& sink) = 0;

  // These two succeed if there is nothing to delete.
  virtual absl::Status DeleteCheckpoint(const v1::Daemon& store, const std::string& job_id) = 0;
  virtual absl::Status DeleteResults(const v1::Daemon& store, const std::string& job_id) = 0;
  virtual absl::Status DeleteDataset(const v1::Daemon& store, const std::string& name) = 0;
  virtual absl::StatusOr<v1::CompactDatasetResponse> CompactDataset(
      const v1::Daemon& store, const v1::CompactDatasetRequest& request) = 0;
  // Whether the store has any results, inferred parts or checkpoint of the job.
  virtual absl::StatusOr<bool> HasResults(const v1::Daemon& store, const std::string& job_id) = 0;
};

}  // namespace cleave
