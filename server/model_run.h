#pragma once

#include "absl/status/statusor.h"
#include "server/cluster.h"

namespace cleave {

// A complete job, and the model that it runs or starts from, if any.
struct ModelRun {
  // Fills in the job's defaults. For inference without a `model` section, they follow the weights.
  static absl::StatusOr<ModelRun> Of(v1::JobConfig config, TrainedModel model);

  // Pins the dataset's version, settles the classes, and checks that the three fit together.
  // Returns the dataset with the model's classes.
  absl::StatusOr<v1::Dataset> FitTo(const v1::Dataset& dataset);

  v1::JobConfig config;
  TrainedModel model;
};

}  // namespace cleave
