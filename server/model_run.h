#pragma once

// Takes a submitted job from what its user stated to what is stored and run.

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/cluster.h"

namespace cleave {

// Asks the store about the job's dataset.
using Survey =
    std::function<absl::StatusOr<v1::SurveyDatasetResponse>(const v1::SurveyDatasetRequest&)>;

// A job, and the model that it runs or starts from, if any.
struct ModelRun {
  // Checks the job's keys. A job with weights and no `model` section gets the section that they
  // imply. A training job stays incomplete, since its defaults depend on the dataset.
  static absl::StatusOr<ModelRun> Of(v1::JobConfig config, TrainedModel model);

  // Pins the dataset's version, completes the job, settles the encoders and the classes, and checks
  // that all fit together. Returns the dataset with its encoders and, for inference, its outputs.
  // Inference needs no `survey`.
  absl::StatusOr<v1::Dataset> FitTo(v1::Dataset dataset, const Survey& survey = {});

  v1::JobConfig config;
  TrainedModel model;
  // For people, as Job has them.
  std::vector<std::string> choices = {};
  std::vector<std::string> warnings = {};
};

}  // namespace cleave
