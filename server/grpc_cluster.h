#pragma once

#include "server/cluster.h"

namespace cleave {

// Reaches the daemons at their registered addresses.
class GrpcCluster final : public Cluster {
 public:
  absl::StatusOr<v1::Dataset> GetDataset(const v1::Daemon& store,
                                         const v1::DatasetRef& dataset) override;
  absl::Status Run(const AttemptPlan& plan, AttemptMonitor& monitor,
                   const ProgressSink& sink) override;
  absl::Status Discard(const v1::Daemon& store, const v1::Attempt& attempt,
                       const std::stop_token& stop) override;
};

}  // namespace cleave
