#pragma once

#include "absl/status/statusor.h"
#include "server/cluster.h"

namespace cleave {

// Asks the store about the job's dataset.
using Survey =
    std::function<absl::StatusOr<v1::SurveyDatasetResponse>(const v1::SurveyDatasetRequest&)>;

// A job, and the model that it runs or starts from, if any.
struct ModelRun {
  // Checks the job's keys. With weights and no `model` section, that follows the weights.
  static absl::StatusOr<ModelRun> Of(v1::JobConfig config, TrainedModel model);

  // Pins the dataset's version, completes the job, settles the encoders and the classes, and checks
  // that all fit together. Returns the dataset with those two. Inference needs no `survey`.
  absl::StatusOr<v1::Dataset> FitTo(v1::Dataset dataset, const Survey& survey = {});

  v1::JobConfig config;
  TrainedModel model;
  // For people, as Job has them.
  std::vector<std::string> choices = {};
  std::vector<std::string> warnings = {};
};

}  // namespace cleave
