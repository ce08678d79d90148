#pragma once

#include "server/cluster.h"

namespace cleave {

// Reaches the daemons at their registered addresses.
class GrpcCluster final : public Cluster {
 public:
  absl::StatusOr<v1::Dataset> GetDataset(const v1::Daemon& store,
                                         const v1::DatasetRef& dataset) override;
  absl::StatusOr<v1::SurveyDatasetResponse> SurveyDataset(
      const v1::Daemon& store, const v1::SurveyDatasetRequest& request) override;
  absl::StatusOr<TrainedModel> ReadModel(const v1::Daemon& store, const std::string& job_id,
                                         JobModel weights, const Abandoned& abandoned) override;
  absl::StatusOr<google::protobuf::RepeatedPtrField<v1::Step>> ReadSteps(
      const v1::Daemon& store, const v1::Job& job) override;
  absl::StatusOr<ExchangeRates> MeasureInterconnect(const v1::Attempt& attempt,
                                                    std::span<const v1::Daemon> workers,
                                                    const Abandoned& abandoned) override;
  absl::StatusOr<Ending> Run(const AttemptPlan& plan, AttemptMonitor& monitor,
                             const ProgressSink& sink) override;
  absl::Status DeleteCheckpoint(const v1::Daemon& store, const std::string& job_id) override;
  absl::Status DeleteResults(const v1::Daemon& store, const std::string& job_id) override;
  absl::Status DeleteDataset(const v1::Daemon& store, const std::string& name) override;
  absl::StatusOr<v1::CompactDatasetResponse> CompactDataset(
      const v1::Daemon& store, const v1::CompactDatasetRequest& request) override;
  absl::StatusOr<bool> HasResults(const v1::Daemon& store, const std::string& job_id) override;
};

}  // namespace cleave
