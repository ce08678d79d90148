#pragma once

// A job's `model`.

#include "absl/status/status.h"
#include "cleave/v1/job.pb.h"
#include "common/model/embedding_options.h"
#include "common/model/model_options.h"
#include "common/graph/precision.h"

namespace cleave {

// Fills in every default. INVALID_ARGUMENT names a bad key.
absl::Status CompleteModel(v1::ModelConfig& model);

// The rest take a complete model or job.

LayerSpec LayerSpecOf(const v1::ModelConfig& model);

// Of the embedding that starts each input row of a vertex type; 0 if it learns none.
int64_t LearnedWidth(const v1::JobConfig& config, const v1::Dataset& dataset, int type);
// Whether any type does.
bool LearnsInputs(const v1::JobConfig& config, const v1::Dataset& dataset);
// By vertex type: of that embedding and the encoded features together.
std::vector<int64_t> InputWidths(const v1::JobConfig& config, const v1::Dataset& dataset);
// How workers hold their input rows.
Precision InputPrecision(const v1::JobConfig& config, const v1::Dataset& dataset);
EmbeddingOptions EmbeddingOptionsOf(const v1::JobConfig& config, const v1::Dataset& dataset);

// For inference, `dataset` has the model's outputs.
ModelOptions ModelOptionsOf(const v1::JobConfig& config, const v1::Dataset& dataset);
// Of the embedding in a vertex's results, which follows any named outputs.
int64_t EmbeddingWidth(const v1::JobConfig& config, const v1::Dataset& dataset);

}  // namespace cleave
