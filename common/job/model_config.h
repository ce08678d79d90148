#pragma once

// A job's `model`.

#include "absl/status/status.h"
#include "cleave/v1/job.pb.h"
#include "common/graph/layer_spec.h"

namespace cleave {

// Fills in every default. INVALID_ARGUMENT names a bad key.
absl::Status CompleteModel(v1::ModelConfig& model);

// The rest take a complete model or job.

LayerSpec LayerSpecOf(const v1::ModelConfig& model);

// For inference, `dataset` has the model's classes.
ModelOptions ModelOptionsOf(const v1::JobConfig& config, const v1::Dataset& dataset);
int64_t EmbeddingWidth(const v1::JobConfig& config, const v1::Dataset& dataset);

v1::Classes ClassesOf(const v1::Dataset& dataset);
v1::Dataset WithClasses(v1::Dataset dataset, const v1::Classes& classes);

}  // namespace cleave
